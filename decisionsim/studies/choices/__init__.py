"""What a report says of models fitted to choices: which wins, its estimates, and their worth."""

from collections.abc import Iterator

from decisionsim.reporting import Finding, Findings, Note, Sweep
from decisionsim.studies import recovery
from decisionsim.studies.choices import checks, comparison, effects, estimates, statistics
from decisionsim.studies.choices.data import FitSetting, criterion, settings

TITLE = "Models of choices"
CREDIT = (
    "The steps are those of Wilson and Collins (2019), eLife 8:e49547: fit, compare, recover "
    "parameters and models, and check predictions."
)
LABELS = {
    "nll": "Negative log likelihood",
    "ibic": "Integrated BIC",
    "loo": "Leave-one-person-out deviance",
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


def _recovery(setting: FitSetting) -> Iterator[Finding]:
    found = setting.rows("fit_recovery", ["name", "estimate", "true", "scale"], "parameters")
    yield from recovery.parameters(setting, found)
    fits = setting.rows("fit_recovery", ["aic", "bic", "ibic", "loo", "cv"])
    score, words = criterion(fits)
    yield from recovery.models(setting, fits, [score, "aic", "cv"], words)


def findings(sweep: Sweep) -> Findings:
    """Every section, for each setting of the fits."""
    found = settings(sweep)
    sections = [estimates.parameters, _recovery, statistics.predictions, checks.predictions]
    yield effects.of_groups(sweep)
    yield from map(estimates.warnings, found[:MOST_SETTINGS])
    yield from map(comparison.models, settings(sweep, to_compare=True)[:MOST_SETTINGS])
    for setting in found[:MOST_SETTINGS]:
        yield from (section(setting) for section in sections)
    if len(found) > MOST_SETTINGS:
        yield Note(
            f"Only {MOST_SETTINGS} of {len(found)} settings are shown: pick some with --plan."
        )
