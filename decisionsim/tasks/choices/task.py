"""The tasks for models of trials: simulate, fit, check a fit's predictions, and recover."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

from decisionsim.common.errors import InputError
from decisionsim.contract.params import param
from decisionsim.contract.task import Cell, Input, Need, Reader, Rows, Task
from decisionsim.contract.views import Kind, Viewed
from decisionsim.fitting.choice_model import OUTCOME, ChoiceModel, check_choice_model
from decisionsim.fitting.ranges import MAX_DIMENSIONS, searchable
from decisionsim.fitting.search import MANY_DIMENSIONS
from decisionsim.fitting.trial_model import RowModel, TrialModel, check_trial_model
from decisionsim.fitting.workflow import (
    TRUTH,
    CheckStep,
    FitStep,
    FittingTask,
    Objective,
    RecoveryStep,
    generators,
)
from decisionsim.tasks.choices import outputs, participants
from decisionsim.tasks.choices.diffusion import Diffusion, LearningDiffusion
from decisionsim.tasks.choices.impulsive import SoftBeadCounter, SoftDiscounter, SoftExplorer
from decisionsim.tasks.choices.iowa import Orl, PvlDelta
from decisionsim.tasks.choices.models import Exponential, Hyperbolic, QLearning, QTwoRates, Wsls
from decisionsim.tasks.choices.params import BernoulliBandit, ChoiceTable, table_for
from decisionsim.tasks.choices.participants import is_sound, model_of
from decisionsim.tasks.choices.prospect import Prospect
from decisionsim.tasks.choices.two_step import TwoStep

MODELS = (
    *(QLearning, QTwoRates, Wsls, Hyperbolic, Exponential),
    *(SoftDiscounter, SoftBeadCounter, SoftExplorer),
    *(TwoStep, Orl, PvlDelta, Prospect, Diffusion, LearningDiffusion),
)
RECOVERED_SESSIONS, MOST_DATASETS = 100, 10
_SEARCH_VERSION = Input(2)


def _env_kind(agent: type[ChoiceModel] | type[TrialModel], env: Kind) -> Kind:
    if issubclass(agent, TrialModel):
        check_trial_model(agent)
    else:
        check_choice_model(agent)
    return table_for(agent.trial_fields()) if env is ChoiceTable else env


def _examined(cell: Cell, read: Reader, *, simulates: bool) -> list[Cell]:
    """Each participant's cell. A user's model is first compiled and tried, to refuse a slip."""
    model, has_table = model_of(cell.agent), not isinstance(cell.env, BernoulliBandit)
    if simulates and has_table and issubclass(model, ChoiceModel):
        _require_world(model)
    if model in MODELS and not (simulates and issubclass(model, TrialModel)):
        return list(participants.cells(cell, read)) if has_table else [cell]
    from decisionsim.tasks.choices import examining

    read.once(examining.require_compilable, cell.agent)
    cells = list(participants.cells(cell, read)) if has_table else [cell]
    examining.examine(cell.agent, cells if has_table else (), read, simulates=simulates)
    return cells


def _require_world(model: type[ChoiceModel]) -> None:
    """A simulation must not reward its own choices with what the participant got for others."""
    is_learner = model.columns and model.defines("learn")
    if (
        is_learner
        and OUTCOME not in model.columns
        and not all(map(model.is_exogenous, model.columns))
    ):
        raise InputError(
            f"{model.name} cannot be simulated, because it learns but has no column outcome: "
            "give that name to the column that depends on the choice (env.columns.outcome maps it "
            "to your table's), or, if none does, set exogenous = True in the class"
        )
    if OUTCOME in model.columns and len(model.columns) > 1 and not model.defines("outcome"):
        raise InputError(
            f"{model.name} cannot be simulated, because its outcomes may depend on its other "
            "columns: give it a static method outcome(theta, memory, trial, choice, rng)"
        )


def _require_likelihood(cell: Cell, *, pooled: bool) -> None:
    if pooled and not cell.agent.model.has_likelihood():
        raise InputError(f"{cell.agent.name} needs a log_density for task.pool=group")


def _responses(cell: Cell) -> set[str]:
    model = model_of(cell.agent)
    return set(model.responses) if issubclass(model, TrialModel) else {"choice"}


def _marked(cell: Cell) -> Cell:
    """The search of many parameters has a version of its own, so that other fits keep their ids."""
    is_large = len(cell.agent.free) >= MANY_DIMENSIONS
    return cell.reading(search_version=_SEARCH_VERSION) if is_large else cell


class Choices(Task):
    """A model of choices with given parameters, on a bandit or on the trials that people had."""

    agents, agent_base = MODELS, (ChoiceModel, TrialModel)
    envs = (BernoulliBandit, ChoiceTable)
    sampling_axes = ("env.participant",)
    same_trials = True
    outputs = outputs.SIMULATED

    trials: bool = param("also store a row per trial", default=False, output_switch=True)

    @classmethod
    def kinds(cls, agent: Any, env: Any) -> tuple[Kind, Kind]:
        return agent, _env_kind(agent, env)

    def prepared_count(self, cell: Cell, read: Reader) -> int:
        return 1 if isinstance(cell.env, BernoulliBandit) else participants.count(cell, read)

    def prepare(self, cell: Cell, read: Reader) -> Iterable[Cell]:
        model = type(cell.agent)
        if not isinstance(cell.env, BernoulliBandit):
            return _examined(cell, read, simulates=True)
        if issubclass(model, TrialModel):
            raise InputError(
                f"{model.name} needs a table's trials: use env=choice_table with env.data"
            )
        if other := [name for name in model.columns if name != OUTCOME]:
            raise InputError(
                f"{model.name} reads {other[0]}, which env={cell.env.name} does not have: "
                "use env=choice_table with env.data"
            )
        if cell.env.chances and model.option_count() not in (None, len(cell.env.chances)):
            raise InputError(f"env.chances needs {model.option_count()} values for {model.name}")
        return _examined(cell, read, simulates=True)

    def run(self, cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
        from decisionsim.tasks.choices import simulating

        return simulating.rows(cell, cell.agent, replicates, trials=self.trials)


class _ChoiceFitting(FittingTask):
    agents, agent_base = MODELS, (ChoiceModel, TrialModel)
    envs = (ChoiceTable,)

    pool: Literal["none", "group"] = param(
        "fit each participant alone, or under a prior that is learnt from all", default="none"
    )
    folds: int = param("folds of the cross-validation; 0 leaves it out", default=3, min=0, max=100)
    points: int | None = param(
        "Sobol points that look for basins; null is 32 for one free parameter, and doubles with "
        "each further one, up to 2,048",
        default=None,
        min=2,
        max=2**17,
    )
    starts: int | None = param(
        "basins that are descended; null is 3 for one free parameter, and 2 more with each other",
        default=None,
        min=1,
        max=100,
    )

    @classmethod
    def kinds(cls, agent: Any, env: Any) -> tuple[Kind, Kind]:
        env = _env_kind(agent, env)
        return searchable(agent, may_be_empty=True), env

    def prepared_count(self, cell: Cell, read: Reader) -> int:
        return participants.count(cell, read)

    def participants(self, cell: Cell, read: Reader) -> Iterable[Cell]:
        if len(cell.agent.free) > MAX_DIMENSIONS:
            raise InputError(
                f"{cell.agent.name} has over {MAX_DIMENSIONS} free parameters: fix some"
            )
        _require_likelihood(cell, pooled=self.pool == "group")
        simulates = not isinstance(self, FitStep)
        cells = map(_marked, _examined(cell, read, simulates=simulates))
        return filter(is_sound, cells) if simulates else cells  # a fit fails, to name the fault

    def session_columns(self, check: Cell) -> tuple[str, ...]:
        has_values = issubclass(check.agent.model, TrialModel)
        return ("trials.choice", "trials.outcome", *(("values.name", "values.value") * has_values))

    def objective(self, cell: Cell, simulated: Rows | None, priors: Sequence[Rows]) -> Objective:
        from decisionsim.tasks.choices import fits

        return fits.objective(cell, simulated, priors)

    def simulate(self, cell: Cell, model: RowModel, replicates: range) -> Rows:
        from decisionsim.tasks.choices import simulating

        return simulating.check_rows(cell, model, replicates)

    def fit_task(self, read: Reader) -> FittingTask:
        return self.like(Fit, read)

    def check_task(self, read: Reader) -> FittingTask:
        return self.like(FitCheck, read)

    def priors(self, cell: Cell, read: Reader) -> list[Need]:
        if self.pool == "none" or not is_sound(cell):
            return []
        group = Cell(self.like(FitGroup, read), cell.agent, cell.env, cell.seed)
        return [Need(group, 1, ("prior.mean", "prior.sd", "converged", "participants", "trials"))]


class Fit(FitStep, _ChoiceFitting):
    """Fit a model to each participant's choices, with standard errors and cross-validation."""

    outputs = outputs.FIT | outputs.REGRESSORS

    trials: bool = param(
        "also store each trial's probabilities and memory", default=False, output_switch=True
    )

    def run(self, cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
        from decisionsim.tasks.choices import fits

        rows = super().run(cell, replicates, needed)
        return {**rows, **fits.regressors(cell, self.estimates_in(rows))} if self.trials else rows


class FitGroup(_ChoiceFitting):
    """The prior of a group fit. ``task.pool=group`` runs it by itself."""

    name = "fit_group"
    sampling_axes = ()
    outputs = outputs.GROUP

    def prepared_count(self, cell: Cell, read: Reader) -> int:
        return 1

    def prepare(self, cell: Cell, read: Reader) -> Iterator[Cell]:
        _require_likelihood(cell, pooled=True)
        for condition, group in participants.groups_of(cell, read).items():
            if cell.env.flat["condition"] in (None, condition):
                if len(group.value) < 2:
                    where = f" with env.condition={condition}" if condition else ""
                    raise InputError(f"task.pool=group needs two or more participants{where}")
                env = cell.env.but(condition=condition, participant=None, covariates=None)
                yield _marked(replace(cell, env=env, inputs={"group": group}))

    def run(self, cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
        from decisionsim.tasks.choices import fits

        return fits.group_rows(cell)


class FitCheck(CheckStep, _ChoiceFitting):
    """Simulate each participant's trials at their fitted parameters."""

    name = "fit_check"
    outputs = outputs.CHECK


class FitRecovery(RecoveryStep, _ChoiceFitting):
    """Fit a model to sessions simulated from each participant's fit of another, or of itself."""

    name = "fit_recovery"
    outputs = outputs.FIT | TRUTH

    dataset: int | None = param(  # type: ignore[assignment]
        "number of the simulated session; null takes up to 10, for 100 sessions in all",
        default=None,
        min=0,
        max=10_000,
    )

    def datasets(self, cell: Cell, read: Reader) -> Iterable[int]:
        if self.dataset is not None:
            return (self.dataset,)
        table = participants.table_of(cell, read)
        assert not isinstance(table, InputError)
        return range(min(MOST_DATASETS, math.ceil(RECOVERED_SESSIONS / len(table.sessions))))

    def source(self, cell: Cell, read: Reader) -> Cell | None:
        """The generator reads its own columns, which may have a fault in this participant."""
        shared = {key: cell.env.flat[key] for key in ChoiceTable.fields()}
        source = read.once(
            _generator, self.generator, cell.env.but(participant=None, condition=None), read
        )
        made = Cell(self.check_task(read), source.agent, source.env.but(**shared), cell.seed)
        if _responses(made) != _responses(cell):
            note = f"{cell.agent.name} is not fitted to simulations of {made.agent.name}"
            read.note("Models with different responses cannot be compared:", note)
            return None
        model, known = cell.agent.model, made.agent.model.columns
        replayed = [x for x in model.columns if x not in known and not model.is_exogenous(x)]
        if replayed and issubclass(model, TrialModel):
            note = f"{model.name}, on simulations of {made.agent.name}: {', '.join(replayed)}"
            read.note(participants.REPLAYED, note)
        table = participants.table_of(made, read)
        if isinstance(table, InputError):
            return None
        session = table.sessions.get((shared["participant"], shared["condition"]))
        return made if session and "problem" not in session.value else None


def _generator(label: str, env: Viewed, read: Reader) -> Cell:
    """Of the chosen cells with that agent, the one whose columns are most like ``env``'s."""
    own: list[Cell] = read.once(generators, FitRecovery.name, read)[label]
    return max(own, key=lambda x: (len(x.env.flat.items() & env.flat.items()), repr(x.env.flat)))
