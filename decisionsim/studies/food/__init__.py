"""Figures and claims for the food-reward model."""

from decisionsim.reporting import Findings, Sweep
from decisionsim.studies.food import courses, sweeps

TITLE = "Food-reward learning (Hammond et al. 2012)"
CREDIT = (
    "After the NetLogo Food Reward Learning model of Sedlak, Kasman and Wilensky (2023). Its page "
    "gives no numbers, so only directions are scored. The gap is the top half's final value of the "
    "best food minus the bottom half's."
)


def findings(sweep: Sweep) -> Findings:
    sections = (courses.over_time, courses.histograms, courses.worlds, sweeps.halves, sweeps.gaps)
    cells = sweep.means("food").dropna(subset="gap")
    return [section(sweep, cells) for section in sections]
