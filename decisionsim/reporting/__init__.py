"""The report, and the public names with which a study adds its figures and claims to it."""

from decisionsim.reporting import plots
from decisionsim.reporting.estimate import Estimate
from decisionsim.reporting.findings import Claim, Figure, Finding, Note, Table
from decisionsim.reporting.look import labels
from decisionsim.reporting.study import Findings, Sweep
from decisionsim.results.cell_parameters import at_setting
from decisionsim.results.formatting import entry

__all__ = [
    "Claim",
    "Estimate",
    "Figure",
    "Finding",
    "Findings",
    "Note",
    "Sweep",
    "Table",
    "at_setting",
    "entry",
    "labels",
    "plots",
]
