"""Resumable sweeps of decision-making models.

Names are imported on first use, so that each command loads only what it needs.
"""

import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

from decisionsim.common.release import __version__ as __version__

if TYPE_CHECKING:
    from decisionsim.aggregate import aggregate as aggregate
    from decisionsim.cancel import cancel as cancel
    from decisionsim.common.errors import InputError as InputError
    from decisionsim.common.errors import RunError as RunError
    from decisionsim.contract.params import Params as Params
    from decisionsim.contract.params import param as param
    from decisionsim.contract.seeding import generator as generator
    from decisionsim.contract.setup_cache import shared_setup as shared_setup
    from decisionsim.contract.task import Cell as Cell
    from decisionsim.contract.task import Input as Input
    from decisionsim.contract.task import Need as Need
    from decisionsim.contract.task import Output as Output
    from decisionsim.contract.task import Task as Task
    from decisionsim.debug import debug as debug
    from decisionsim.drop import drop as drop
    from decisionsim.files import files as files
    from decisionsim.fit import fit as fit
    from decisionsim.fitting.choice_model import ChoiceModel as ChoiceModel
    from decisionsim.fitting.choice_model import softmax as softmax
    from decisionsim.fitting.trial_model import TrialModel as TrialModel
    from decisionsim.logs import logs as logs
    from decisionsim.merge import merge as merge
    from decisionsim.pack import pack as pack
    from decisionsim.plan import plan as plan
    from decisionsim.publish import publish as publish
    from decisionsim.report import report as report
    from decisionsim.results.anova import anova as anova
    from decisionsim.results.arrays import load_array as load_array
    from decisionsim.results.best_cells import best as best
    from decisionsim.results.comparison import compare as compare
    from decisionsim.results.loading import load as load
    from decisionsim.results.posterior import posterior as posterior
    from decisionsim.results.searches import candidates as candidates
    from decisionsim.results.searches import winners as winners
    from decisionsim.results.sensitivity import sobol_indices as sobol_indices
    from decisionsim.results.summary import summarise as summarise
    from decisionsim.results.sweep_cell import SweepCell as SweepCell
    from decisionsim.resume import resume as resume
    from decisionsim.stats.inference import compare_samples as compare_samples
    from decisionsim.stats.inference import power as power
    from decisionsim.stats.inference import required_n as required_n
    from decisionsim.status import status as status
    from decisionsim.studies.gridworld.tables import load_maps as load_maps
    from decisionsim.studies.gridworld.tables import load_paths as load_paths
    from decisionsim.sweep import run as run
    from decisionsim.tasks.foraging.model import ForagingModel as ForagingModel
    from decisionsim.tasks.pomdp.model import Pomdp as Pomdp

_HOMES = {
    "cancel": ("cancel",),
    "debug": ("debug",),
    "logs": ("logs",),
    "merge": ("merge",),
    "pack": ("pack",),
    "plan": ("plan",),
    "publish": ("publish",),
    "resume": ("resume",),
    "status": ("status",),
    "aggregate": ("aggregate",),
    "common.errors": ("InputError", "RunError"),
    "contract.seeding": ("generator",),
    "contract.params": ("Params", "param"),
    "contract.setup_cache": ("shared_setup",),
    "contract.task": ("Cell", "Input", "Need", "Output", "Task"),
    "report": ("report",),
    "results.comparison": ("compare",),
    "results.anova": ("anova",),
    "results.arrays": ("load_array",),
    "results.sweep_cell": ("SweepCell",),
    "results.best_cells": ("best",),
    "results.searches": ("candidates", "winners"),
    "results.loading": ("load",),
    "results.posterior": ("posterior",),
    "results.sensitivity": ("sobol_indices",),
    "results.summary": ("summarise",),
    "stats.inference": ("compare_samples", "power", "required_n"),
    "studies.gridworld.tables": ("load_maps", "load_paths"),
    "fit": ("fit",),
    "fitting.choice_model": ("ChoiceModel", "softmax"),
    "fitting.trial_model": ("TrialModel",),
    "files": ("files",),
    "drop": ("drop",),
    "sweep": ("run",),
    "tasks.foraging.model": ("ForagingModel",),
    "tasks.pomdp.model": ("Pomdp",),
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names}
__all__ = sorted(_HOME_OF)


class _Package(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name not in _HOME_OF:
            raise AttributeError(f"module 'decisionsim' has no attribute {name!r}")
        return getattr(importlib.import_module(f"decisionsim.{_HOME_OF[name]}"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        """Importing a command's module must not hide the function of the same name."""
        if not (name in _HOME_OF and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
