"""What a report says of models fitted to choices: which wins, its estimates, and their worth."""

from decisionsim.reporting import Findings, Note, Sweep
from decisionsim.studies.choices import checks, comparison, estimates, recovery
from decisionsim.studies.choices.data import settings

TITLE = "Models of choices"
CREDIT = (
    "The steps are those of Wilson and Collins (2019), eLife 8:e49547: fit, compare, recover "
    "parameters and models, and check predictions."
)
LABELS = {
    "nll": "Negative log likelihood",
    "ibic": "Integrated BIC",
    "cv": "Held-out negative log likelihood",
    "at_edge": "An estimate at an end of its range",
    "p_first": "Choices of the first option",
    "p_best": "Choices of the best option",
    "p_repeat": "Repeats",
    "p_repeat_after_high": "Repeats after a high outcome",
    "p_repeat_after_low": "Repeats after a low outcome",
    "env.participant": "Participant",
    "task.generator": "Model that made the data",
    "task.dataset": "Simulated data set",
}
MOST_SETTINGS = 12


def findings(sweep: Sweep) -> Findings:
    found = settings(sweep)
    sections = [
        estimates.warnings,
        comparison.models,
        estimates.parameters,
        recovery.parameters,
        recovery.models,
        checks.predictions,
    ]
    for setting in found[:MOST_SETTINGS]:
        yield from (section(setting) for section in sections)
    if len(found) > MOST_SETTINGS:
        yield Note(
            f"Only {MOST_SETTINGS} of {len(found)} settings are shown: pick some with --plan."
        )
