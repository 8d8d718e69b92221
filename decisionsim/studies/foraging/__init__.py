"""The figures and claims of Harhen and Bornstein (2023), and checks of the fits."""

from decisionsim.reporting import Findings, Sweep
from decisionsim.studies.foraging import behaviour, conditions, learning, models, recovery
from decisionsim.studies.foraging.data import Data

TITLE = "Patch foraging (Harhen and Bornstein 2023)"
CREDIT = (
    "After Nora C. Harhen and Aaron M. Bornstein, PNAS 120 (13). The published values are for "
    "their 116 participants; with other data, the verdicts say whether these behave alike. "
    "Values are averaged within participant, and intervals are across participants."
)


def findings(sweep: Sweep) -> Findings:
    data = Data(sweep)
    sections = [
        learning.beliefs,
        learning.single_patch,
        behaviour.model_free,
        models.comparison,
        conditions.stays,
        models.predictions,
        models.parameters,
        recovery.parameters,
        recovery.models,
    ]
    return [section(data) for section in sections]
