"""Resumable sweeps of decision-making models.

Names are imported on first use, so that each command loads only what it needs.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from decisionsim.errors import InputError, RunError
    from decisionsim.results.comparing import anova, compare
    from decisionsim.results.loading import load, summarise
    from decisionsim.results.sensitivity import sobol_indices
    from decisionsim.results.statistics import compare_samples, power, required_n
    from decisionsim.sweep import run
    from decisionsim.tasks.contract import Cell, Input, Need, Output, Task
    from decisionsim.tasks.function import generator
    from decisionsim.tasks.params import Params, param
    from decisionsim.tasks.setup_cache import shared_setup

_HOMES = {
    "errors": ("InputError", "RunError"),
    "results.loading": ("load", "summarise"),
    "results.comparing": ("anova", "compare"),
    "results.sensitivity": ("sobol_indices",),
    "results.statistics": ("compare_samples", "power", "required_n"),
    "sweep": ("run",),
    "tasks.contract": ("Cell", "Input", "Need", "Output", "Task"),
    "tasks.function": ("generator",),
    "tasks.params": ("Params", "param"),
    "tasks.setup_cache": ("shared_setup",),
}
__all__ = [
    "Cell",
    "Input",
    "InputError",
    "Need",
    "Output",
    "Params",
    "RunError",
    "Task",
    "anova",
    "compare",
    "compare_samples",
    "generator",
    "load",
    "param",
    "power",
    "required_n",
    "run",
    "shared_setup",
    "sobol_indices",
    "summarise",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"decisionsim.{module}"), name)
    raise AttributeError(f"module 'decisionsim' has no attribute {name!r}")
