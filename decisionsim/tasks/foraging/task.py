"""The foraging tasks: simulate, fit, check a fit's predictions, and recover."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Literal

from decisionsim.contract.compiled_model import check_declarations
from decisionsim.contract.params import param
from decisionsim.contract.task import Cell, Input, Output, Reader, Rows, Task
from decisionsim.contract.views import Kind
from decisionsim.fitting.workflow import (
    TRUTH,
    WIDER,
    CheckStep,
    FitStep,
    FittingTask,
    Objective,
    RecoveryStep,
)
from decisionsim.tasks.foraging import defaults, participants, patches, tables
from decisionsim.tasks.foraging.agents import FITTED, Adaptive, Mvt, MvtLearn, Td
from decisionsim.tasks.foraging.design import Patches, PatchesInFolds
from decisionsim.tasks.foraging.model import ForagingModel
from decisionsim.tasks.foraging.params import (
    TYPES,
    Galaxies,
    Participants,
    ParticipantsInFolds,
    SinglePatch,
)

PARAMETERS = tuple(dict.fromkeys(name for model in FITTED for name in model.fitted()))
BELIEFS = "also store the adaptive model's clusters, uncertainty and discount on each planet"
SURFACE = "also store each candidate's loss"
SESSION_OUTPUTS = {
    "overharvest": Output("float", "mean PRT minus the benchmark's", "digs"),
    "prt": Output("float", "mean planet residence time", "digs"),
    "reward_rate": Output("float", "reward over time spent", "per second"),
    **{
        f"overharvest_{t}": Output("float", f"on {t} planets", "digs", optional=True) for t in TYPES
    },
    "total_reward": Output("float", "of the session"),
    "planets_visited": Output("int", "in the session"),
    "squared_error": Output("float", "from the participant's PRTs", "digs squared", optional=True),
    **{f"planets.{name}": Output("int") for name in ("block", "true_planet", "galaxy")},
    "planets.prt": Output("int", "digs, the first included"),
    "planets.mvt_prt": Output("int", "the benchmark's"),
    "planets.overharvest": Output("int", "prt minus mvt_prt"),
    "planets.observed_prt": Output("int", "the participant's", optional=True),
    "planets.condition": Output("str", "with env.columns.condition", optional=True),
    "planets.switch": Output("bool", "the type differs from the last one visited"),
    "planets.block_end": Output("bool", "the last planet of its block"),
    "planets.expected_decay": Output("float", "the forager's belief on leaving", optional=True),
    "planets.expected_sd": Output("float", "that belief's standard deviation", optional=True),
    "planets.clusters": Output("float", "formed so far, with task.beliefs=true", optional=True),
    "planets.uncertainty": Output("float", "on choosing to leave", "nats", optional=True),
    "planets.discount": Output("float", "the effective factor at that choice", optional=True),
    "planets.rt2_z": Output("float", "z-scored log time of the second decision", optional=True),
    **{
        f"digs.{n}": Output("int", optional=True)
        for n in ("block", "true_planet", "galaxy", "stay_num")
    },
    "digs.reward": Output("float", "with task.digs=true", optional=True),
}
FIT_OUTPUTS = {
    "cv": Output("float", "mean over folds of the summed test error", "digs squared"),
    "loss": Output("float", "mean error per planet of the best candidate", "digs squared"),
    "at_edge": Output("bool", "a parameter lies in the outer 2 % of its range, as searched"),
    "share_scored": Output("proportion", "of the participant's planets, those the fit reaches"),
    "candidate": Output("int", "the best one's number among those tried", summary=False),
    **{name: Output("float", "fitted value", optional=True) for name in PARAMETERS},
    "parameters.name": Output("str", "every fitted parameter, of any model"),
    "parameters.value": Output("float"),
    "parameters.at_edge": Output("bool"),
    **WIDER,
    "surface.candidate": Output("int", "with task.surface=true", optional=True),
    "surface.loss": Output("float", optional=True),
    "surface.point": Output(
        "str", "the values, in the order of the parameters table", optional=True
    ),
    **{f"surface.{name}": Output("float", optional=True) for name in PARAMETERS},
}


def _each_participant(cell: Cell, read: Reader, *, times: bool = False) -> Iterable[Cell]:
    cell = defaults.with_defaults(cell)
    if isinstance(cell.env, Patches):
        return patches.cells(cell, read)
    return participants.cells(cell, read, times=times)


def _count(cell: Cell, read: Reader) -> int:
    if isinstance(cell.env, Patches):
        return len(patches.chosen(cell.env, read))
    return len(participants.chosen(cell.env, read)) if isinstance(cell.env, Participants) else 1


def _with_benchmark(cell: Cell, read: Reader) -> Cell:
    if isinstance(cell.env, Patches):
        return cell
    key, parse = "benchmark_decays", tables.read_benchmark_decays
    return cell.reading(**participants.side_input(cell.env, key, f"{key}.csv", parse, read))


class Foraging(Task):
    """Dig at a depleting planet, or pay in time to move on."""

    agents = (Adaptive, Mvt, MvtLearn, Td)
    agent_base = ForagingModel
    envs = (Galaxies, SinglePatch, Participants, Patches)
    sampling_axes = ("env.participant",)
    same_trials = True
    outputs = SESSION_OUTPUTS

    digs: bool = param("also store a row per dig", default=False, output_switch=True)
    beliefs: bool = param(BELIEFS, default=False, neutral=False, output_switch=True)

    def prepare(self, cell: Cell, read: Reader) -> Iterable[Cell]:
        check_declarations(cell.agent.__class__)
        if not isinstance(cell.env, Participants | Patches):
            order = participants.order_input(cell.env, read)
            return (defaults.with_defaults(cell).reading(**order),)
        own = _each_participant(cell, read, times=self.deterministic(cell))
        return (_with_benchmark(each, read) for each in own)

    def prepared_count(self, cell: Cell, read: Reader) -> int:
        return _count(cell, read)

    def deterministic(self, cell: Cell) -> bool:
        return isinstance(cell.agent, Mvt) and isinstance(cell.env, Participants | Patches)

    def run(self, cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
        from decisionsim.tasks.foraging import simulation

        if self.deterministic(cell):
            return simulation.score_participant(cell)
        return simulation.simulate(cell, cell.agent, replicates)


class _ForagingFitting(FittingTask):
    agents = FITTED
    agent_base = ForagingModel
    envs = (ParticipantsInFolds, PatchesInFolds)
    estimate_column = "parameters.value"
    parameter_columns: ClassVar[tuple[str, ...]] = PARAMETERS

    search: Literal["converged", "published"] = param(
        "go on from the Sobol points with a local search, or stop there as the paper did",
        default="converged",
        neutral="published",
    )
    candidates: int = param("Sobol points that the search starts from", min=1, max=1_000_000)
    simulations: int = param("simulations of a promising candidate", min=1, max=100_000)
    cv_simulations: int = param("fresh simulations that score each fold", min=1, max=100_000)

    @classmethod
    def kinds(cls, agent: Any, env: Any) -> tuple[Kind, Kind]:
        check_declarations(agent)
        return defaults.search_view(agent), env

    def prepared_count(self, cell: Cell, read: Reader) -> int:
        return _count(cell, read)

    def participants(self, cell: Cell, read: Reader) -> Iterable[Cell]:
        if self.search == "converged":  # the paper's search keeps its stored cells
            cell = cell.reading(search_version=Input(2))
        return (participants.with_folds(each, read) for each in _each_participant(cell, read))

    def session_columns(self, check: Cell) -> tuple[str, ...]:
        planets = (f"planets.{name}" for name in ("true_planet", "block", "galaxy", "prt"))
        return (*planets, "digs.reward")

    def objective(self, cell: Cell, simulated: Rows | None) -> Objective:
        from decisionsim.tasks.foraging.squared_error import SquaredError

        return SquaredError(cell, simulated)

    def simulate(self, cell: Cell, model: ForagingModel, replicates: range) -> Rows:
        from decisionsim.tasks.foraging import simulation

        return simulation.simulate(cell, model, replicates)

    def fit_task(self, read: Reader) -> FittingTask:
        return self.like(ForagingFit, read)

    def check_task(self, read: Reader) -> FittingTask:
        return self.like(ForagingCheck, read, "digs")


class ForagingFit(FitStep, _ForagingFitting):
    """Fit a model to each participant by simulation, with cross-validation."""

    name = "foraging_fit"
    outputs = FIT_OUTPUTS

    surface: bool = param(SURFACE, default=False, output_switch=True)


class ForagingCheck(CheckStep, _ForagingFitting):
    """Simulate each participant at their fitted parameters."""

    name = "foraging_check"
    same_trials = True
    outputs = SESSION_OUTPUTS

    digs: bool = param("also store a row per dig", default=False, output_switch=True)
    beliefs: bool = param(BELIEFS, default=False, neutral=False, output_switch=True)

    def participants(self, cell: Cell, read: Reader) -> Iterable[Cell]:
        return (_with_benchmark(each, read) for each in _each_participant(cell, read))


class ForagingRecovery(RecoveryStep, _ForagingFitting):
    """Fit a model to sessions simulated from each participant's fit of another, or of itself."""

    name = "foraging_recovery"
    outputs = FIT_OUTPUTS | TRUTH

    surface: bool = param(SURFACE, default=False, output_switch=True)

    def label(self, cell: Cell) -> str:
        return defaults.label(cell)
