"""Figures and claims for the food-reward model."""

from collections.abc import Iterable, Mapping

from decisionsim.reporting.findings import Finding
from decisionsim.results.summary import Tally
from decisionsim.results.sweep import Results
from decisionsim.studies.food import courses, sweeps

TITLE = "Food-reward learning (Hammond et al. 2012)"
CREDIT = (
    "After the NetLogo Food Reward Learning model of Sedlak, Kasman and Wilensky (2023). Its page "
    "gives no numbers, so only directions are scored. The gap is the top half's final value of the "
    "best food minus the bottom half's."
)


def parts(results: Results, tallies: Mapping[str, Tally]) -> list[Iterable[Finding]]:
    sections = (courses.over_time, courses.histograms, courses.worlds, sweeps.halves, sweeps.gaps)
    cells = tallies["food"].means().dropna(subset="gap")
    return [section(results, cells) for section in sections]
