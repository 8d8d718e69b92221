"""The figures and claims of Burk and Averbeck (2023)."""

from decisionsim.reporting import Findings, Sweep
from decisionsim.studies.impulsivity import bandit, beads, discounting
from decisionsim.studies.impulsivity.data import Data

TITLE = "Impulsivity (Burk and Averbeck 2023)"
CREDIT = (
    "After Diana C. Burk and Bruno B. Averbeck, PLOS Computational Biology 19 (1), e1010873. The "
    "models are reconstructed from the paper's text. I is the impulsive agent and NI the one with "
    "gamma 0.99; differences are I minus NI."
)
SECTIONS = {
    "discounting": (discounting.conditions, discounting.differences),
    "beads": (beads.traces, beads.conditions, beads.differences),
    "bandit": (bandit.replacement_rate, bandit.variations),
}


def findings(sweep: Sweep) -> Findings:
    present = [Data(sweep, task) for task in SECTIONS if task in sweep.tasks]
    return [section(data) for data in present for section in SECTIONS[data.task]]
