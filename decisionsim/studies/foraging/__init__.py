"""The figures and claims of Harhen and Bornstein (2023), and checks of the fits."""

from collections.abc import Iterable, Mapping

from decisionsim.reporting.findings import Finding
from decisionsim.results.summary import Tally
from decisionsim.results.sweep import Results
from decisionsim.studies.foraging import behaviour, learning, models, recovery
from decisionsim.studies.foraging.data import Data

TITLE = "Patch foraging (Harhen and Bornstein 2023)"
CREDIT = (
    "After Nora C. Harhen and Aaron M. Bornstein, PNAS 120 (13). The published values are for "
    "their 116 participants; with other data, the verdicts say whether these behave alike. "
    "Values are averaged within participant, and intervals are across participants."
)


def parts(results: Results, tallies: Mapping[str, Tally]) -> list[Iterable[Finding]]:
    data = Data(results, tallies)
    sections = [
        learning.beliefs,
        learning.single_patch,
        behaviour.model_free,
        models.comparison,
        models.predictions,
        models.parameters,
        recovery.parameters,
        recovery.models,
    ]
    return [section(data) for section in sections]
