"""The figures and claims of Harhen and Bornstein (2023), and checks of the fits."""

from decisionsim.reporting import Findings, Sweep, plots
from decisionsim.studies.foraging import (
    behaviour,
    conditions,
    fit_claims,
    learning,
    models,
    parameters,
    single_patch,
    threshold,
)
from decisionsim.studies.foraging.data import (
    GAMMA_BASE,
    GAMMA_COEF,
    MODEL_NAMES,
    PEOPLE,
    PLANET_TYPE,
    ForagingCells,
)

TITLE = "Patch foraging (Harhen and Bornstein 2023)"
CREDIT = (
    "Foragers choose when to leave a patch that pays ever less. The paper proposes that people "
    "stay too long because they are still learning what kinds of patch there are. "
    "After Nora C. Harhen and Aaron M. Bornstein, PNAS 120 (13). Their claims about people are "
    "scored only on their own 116 participants. Overharvest is the number of digs beyond what the "
    "marginal value theorem (MVT) prescribes. Where there are participants, values are averaged "
    "within each, and intervals are across them."
)
LABELS = {
    **MODEL_NAMES,
    "agent.gamma_base": GAMMA_BASE,
    "agent.gamma_coef": GAMMA_COEF,
    "env.galaxy": PLANET_TYPE,
    "env.visits": "Planets played",
    "task.search": "Search",
    "task.generator": "Model that made the data",
    "cv": "Cross-validation score",
    "at_edge": "An estimate at an end of its range",
    "prt": "Stay",
}


def findings(sweep: Sweep) -> Findings:
    """Every section that the sweep has cells for."""
    data = ForagingCells(sweep)
    plots.colours("agent", [*MODEL_NAMES, PEOPLE])  # most figures show these, so they choose first
    sections = [
        learning.beliefs,
        learning.discounting,
        single_patch.overharvest,
        behaviour.task,
        behaviour.model_free,
        models.comparison,
        conditions.stays,
        models.predictions,
        threshold.clusters,
        parameters.distributions,
        parameters.relations,
        fit_claims.scored,
        models.recovered,
    ]
    return [section(data) for section in sections]
