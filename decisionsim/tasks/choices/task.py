"""The tasks for models of trials: simulate, fit, check a fit's predictions, and recover."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal

from decisionsim.common.errors import InputError
from decisionsim.contract.params import param
from decisionsim.contract.task import Cell, Input, Need, Output, Reader, Rows, Task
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
from decisionsim.tasks.choices import outputs, participants, problems
from decisionsim.tasks.choices.diffusion import Diffusion, LearningDiffusion
from decisionsim.tasks.choices.impulsive import SoftBeadCounter, SoftDiscounter, SoftExplorer
from decisionsim.tasks.choices.iowa import Orl, PvlDelta
from decisionsim.tasks.choices.models import Exponential, Hyperbolic, QLearning, QTwoRates, Wsls
from decisionsim.tasks.choices.params import BernoulliBandit, ChoiceTable, table_for
from decisionsim.tasks.choices.participants import is_sound, model_of
from decisionsim.tasks.choices.problems import PLANNERS, PROBLEMS, bound
from decisionsim.tasks.choices.prospect import Prospect
from decisionsim.tasks.choices.two_step import TwoStep
from decisionsim.tasks.pomdp.fitted import FittedPlanner, believer
from decisionsim.tasks.pomdp.model import Pomdp

MODELS = (
    *(QLearning, QTwoRates, Wsls, Hyperbolic, Exponential),
    *(SoftDiscounter, SoftBeadCounter, SoftExplorer),
    *(TwoStep, Orl, PvlDelta, Prospect, Diffusion, LearningDiffusion),
)
RECOVERED_SESSIONS, MOST_DATASETS = 100, 10
_SEARCH_VERSION = Input(2)


def env_kind(agent: type[ChoiceModel] | type[TrialModel], env: Any) -> Kind:
    """The environment as a model sees it, once the model's declarations are checked."""
    if issubclass(agent, ChoiceModel):
        check_choice_model(agent)
    elif not issubclass(agent, FittedPlanner):
        check_trial_model(agent)
    if issubclass(env, Pomdp):
        return problems.table_in(env, agent)
    return table_for(agent.trial_fields()) if env is ChoiceTable else env


def examined(cell: Cell, read: Reader, *, simulates: bool) -> list[Cell]:
    """Each participant's cell. A user's model is first compiled and tried, to refuse a slip."""
    model, has_table = model_of(cell.agent), not isinstance(cell.env, BernoulliBandit)
    if simulates and has_table and issubclass(model, ChoiceModel):
        _require_world(model)
    if model in MODELS and not (simulates and issubclass(model, TrialModel)):
        return list(participants.cells(cell, read)) if has_table else [cell]
    from decisionsim.tasks.choices import examining

    read.once(examining.require_compilable, cell.agent)
    cells = list(participants.cells(cell, read)) if has_table else [cell]
    if not problems.is_planner(cell.agent):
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


def require_playable(model: type[ChoiceModel], env: BernoulliBandit) -> None:
    """Refuse a model that needs more than the bandit has."""
    if other := [name for name in model.columns if name != OUTCOME]:
        raise InputError(
            f"{model.name} reads {other[0]}, which env={env.name} does not have: "
            "use env=choice_table with env.data"
        )
    if env.chances and model.option_count() not in (None, len(env.chances)):
        raise InputError(f"env.chances needs {model.option_count()} values for {model.name}")


def require_likelihood(cell: Cell) -> None:
    """Refuse a model that has only a simulator."""
    if not cell.agent.model.has_likelihood():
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
        return agent, env_kind(agent, env)

    def prepared_count(self, cell: Cell, read: Reader) -> int:
        return 1 if isinstance(cell.env, BernoulliBandit) else participants.count(cell, read)

    def prepare(self, cell: Cell, read: Reader) -> Iterable[Cell]:
        model = type(cell.agent)
        if not isinstance(cell.env, BernoulliBandit):
            return examined(cell, read, simulates=True)
        if issubclass(model, TrialModel):
            raise InputError(
                f"{model.name} needs a table's trials: use env=choice_table with env.data"
            )
        require_playable(model, cell.env)
        return examined(cell, read, simulates=True)

    def run(self, cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
        from decisionsim.tasks.choices import simulating

        return simulating.rows(cell, cell.agent, replicates, trials=self.trials)


def _width(what: str, default: float) -> Any:
    doc = f"width of the prior of {what}; null is the model's own, or else {default:g}"
    return param(doc, default=None, neutral=None, min=1e-3, max=100)


class Sampling(Task):
    """The keys of a group's posterior."""

    chains: int = param("chains of a group's posterior", default=4, neutral=4, min=2, max=1000)
    iterations: int = param(
        "the most of a chain, which stops sooner if all have converged",
        default=100_000,
        neutral=100_000,
        min=2000,
        max=10**9,
    )
    prior_intercept: float | None = _width("an intercept", 1.5)
    prior_effect: float | None = _width("an effect", 1)
    prior_sd: float | None = _width("people's SD", 1)


class _ChoiceFitting(Sampling, FittingTask):
    agents, agent_base = (*MODELS, *PLANNERS), (ChoiceModel, TrialModel)
    envs, env_base = (ChoiceTable, *PROBLEMS), (ChoiceTable, Pomdp)

    pool: Literal["none", "group"] = param(
        "fit each participant alone, or all together for a hierarchical posterior", default="none"
    )
    effects: str | None = param(
        "with task.pool=group, a formula of what acts on the parameters, such as group + age",
        default=None,
        neutral=None,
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
        table = env_kind(agent, env)
        if issubclass(agent, FittedPlanner):
            agent = believer(agent, env if issubclass(env, Pomdp) else Pomdp)
        return searchable(agent, may_be_empty=True), table

    def prepared_count(self, cell: Cell, read: Reader) -> int:
        return participants.count(self._resolved(cell, read), read)

    def participants(self, cell: Cell, read: Reader) -> Iterable[Cell]:
        simulates = not isinstance(self, FitStep | FitGroup)
        cells = map(_marked, examined(self._resolved(cell, read), read, simulates=simulates))
        return filter(is_sound, cells) if simulates else cells  # a fit fails, to name the fault

    def _resolved(self, cell: Cell, read: Reader) -> Cell:
        """``cell`` as it reads its table: with its problem, and its formula's conditions."""
        cell = bound(cell, read)
        if len(cell.agent.free) > MAX_DIMENSIONS:
            raise InputError(
                f"{cell.agent.name} has over {MAX_DIMENSIONS} free parameters: fix some"
            )
        if self.pool == "group":
            from decisionsim.tasks.choices.members import with_conditions

            require_likelihood(cell)
            return with_conditions(cell, read)
        if self.effects:
            raise InputError(f"task.effects={self.effects} needs task.pool=group")
        return cell

    def session_columns(self, check: Cell) -> tuple[str, ...]:
        has_values = issubclass(check.agent.model, TrialModel)
        return ("trials.choice", "trials.outcome", *(("values.name", "values.value") * has_values))

    def objective(self, cell: Cell, simulated: Rows | None) -> Objective:
        from decisionsim.tasks.choices import fits

        return fits.objective(cell, simulated)

    def simulate(self, cell: Cell, model: RowModel, replicates: range) -> Rows:
        from decisionsim.tasks.choices import simulating

        return simulating.check_rows(cell, model, replicates)

    def fit_task(self, read: Reader) -> FittingTask:
        return self.like(Fit, read)

    def check_task(self, read: Reader) -> FittingTask:
        return self.like(FitCheck, read)

    def group_of(self, cell: Cell, read: Reader) -> Cell:
        """The cell of the group's posterior, for one of its members."""
        from decisionsim.tasks.choices.members import group_of

        return group_of(replace(cell, task=self.like(Fit, read)), self.like(FitGroup, read), read)


class Fit(FitStep, _ChoiceFitting):
    """Fit a model to each participant's choices, with standard errors and cross-validation."""

    outputs = outputs.FIT | outputs.REGRESSORS

    trials: bool = param(
        "also store each trial's probabilities and memory", default=False, output_switch=True
    )

    def needs(self, cell: Cell, read: Reader) -> Iterable[Need]:
        is_member = self.pool == "group" and is_sound(cell)
        return [Need(self.group_of(cell, read), 1, ("fits",))] if is_member else ()

    def run(self, cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
        from decisionsim.tasks.choices import fits

        cell = bound(cell)
        found = fits.in_group(cell, *needed) if needed else self.objective(cell, None).fit()
        rows = self._fitted(cell, found)
        return {**rows, **fits.regressors(cell, self.estimates_in(rows))} if self.trials else rows


class _OfGroup(_ChoiceFitting):
    """A cell that holds a whole group. In a recovery, it fits a generator's simulations."""

    generator: str | None = param("set by a recovery: the model that made the data", default=None)
    dataset: int | None = param("set by a recovery: the number of those data", default=None)

    def prepare(self, cell: Cell, read: Reader) -> Iterable[Cell]:
        return (cell,)

    def needs(self, cell: Cell, read: Reader) -> Iterable[Need]:
        if self.generator is None or self.dataset is None:
            return []
        source = _generating(self.generator, cell, read)
        group: FitGroup = read.once(_as_task, self, FitGroup, *_OF_REAL_DATA)
        made = read.once(_as_task, group, FitSessions)
        return [
            Need(replace(group.group_of(source, read), task=made), self.dataset + 1, ("sessions",))
        ]


_OF_REAL_DATA = ("generator", None), ("dataset", None)


def _as_task(task: Task, kind: type[Task], *changes: tuple[str, Any]) -> Task:
    return kind.build(task.flat | dict(changes))


class FitChains(_OfGroup):
    """The chains of a group's posterior, one in each replicate."""

    name = "fit_chains"
    outputs = {"chain": Output("bytes", "its arrays, in NumPy's npz format")}

    held_out: bool = param("a chain is that of one fold", default=False)

    def deterministic(self, cell: Cell) -> bool:
        return False

    def run(self, cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
        from decisionsim.tasks.choices import group_fits

        return group_fits.chain_rows(bound(cell), replicates, needed)


class FitGroup(_OfGroup):
    """A group's posterior and its effects. ``task.pool=group`` runs it by itself."""

    name, version = "fit_group", 2
    outputs = outputs.GROUP

    def prepared_count(self, cell: Cell, read: Reader) -> int:
        return 1

    def prepare(self, cell: Cell, read: Reader) -> Iterable[Cell]:
        if "group" in cell.inputs:
            return (cell,)
        task = self.but(pool="group", generator=None, dataset=None)
        return (task.group_of(next(iter(task.participants(replace(cell, task=task), read))), read),)

    def needs(self, cell: Cell, read: Reader) -> Iterable[Need]:
        needs = list(super().needs(cell, read))
        for count, held_out in (self.chains, False), (self.folds, True):
            if count and cell.agent.free:
                task = read.once(_as_task, self, FitChains, ("held_out", held_out))
                needs.append(Need(replace(cell, task=task), count, ("chain",)))
        return needs

    def run(self, cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
        from decisionsim.tasks.choices import group_fits

        return group_fits.group_rows(bound(cell), needed)


class FitSessions(_OfGroup):
    """A session for everyone in a group, simulated at a draw from its posterior."""

    name = "fit_sessions"
    outputs = {"sessions": Output("bytes", "their responses and parameters, as JSON")}

    def deterministic(self, cell: Cell) -> bool:
        return False

    def needs(self, cell: Cell, read: Reader) -> Iterable[Need]:
        return [Need(replace(cell, task=self.like(FitGroup, read)), 1, ("fits", "sample"))]

    def run(self, cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
        from decisionsim.tasks.choices import fits

        cell, columns = bound(cell), self.session_columns(cell)
        return {"sessions": [fits.simulated_group(cell, x, needed[0], columns) for x in replicates]}


class FitCheck(CheckStep, _ChoiceFitting):
    """Simulate each participant's trials at their estimates, or at draws from their posterior."""

    name = "fit_check"
    outputs = outputs.CHECK

    def needs(self, cell: Cell, read: Reader) -> Iterable[Need]:
        if self.pool == "none":
            return super().needs(cell, read)
        return [Need(self.group_of(cell, read), 1, ("fits", "sample"))]

    def run(self, cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
        from decisionsim.tasks.choices import fits

        if self.pool == "none":
            return super().run(bound(cell), replicates, needed)
        return fits.posterior_checks(bound(cell), replicates, needed[0])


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

    def needs(self, cell: Cell, read: Reader) -> Iterable[Need]:
        """With ``task.pool=group``, the whole group is simulated and fitted anew."""
        if self.pool == "none":
            return super().needs(cell, read)
        group = self.group_of(cell, read)
        return [Need(group, 1, ("fits",)), next(iter(group.task.needs(group, read)))]

    def run(self, cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
        from decisionsim.tasks.choices import fits

        if self.pool == "none":
            return super().run(bound(cell), replicates, needed)
        rows = self._fitted(cell, fits.in_group(cell, needed[0]))
        is_own = self.generator == cell.agent.label
        return {**rows, "parameters.true": [fits.truth_of(cell, needed[1])]} if is_own else rows

    def source(self, cell: Cell, read: Reader) -> Cell | None:
        """The generator reads its own columns, which may have a fault in this participant."""
        made = replace(_generating(self.generator, cell, read), task=self.check_task(read))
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
        session = table.sessions.get((cell.env.flat["participant"], cell.env.flat["condition"]))
        session = session and problems.as_episodes(made, session, read)
        return made if session and "problem" not in session.value else None


def _generating(label: str | None, cell: Cell, read: Reader) -> Cell:
    """``cell`` with the agent of that label, which reads columns of its own."""
    source = read.once(_generator, label, cell.env.but(participant=None, condition=None), read)
    keys = cell.env.flat.keys() & source.env.flat.keys()
    shared = {key: cell.env.flat[key] for key in keys if not key.startswith("columns.")}
    return bound(Cell(cell.task, source.agent, source.env.but(**shared), cell.seed), read)


def _generator(label: str, env: Viewed, read: Reader) -> Cell:
    """Of the chosen cells with that agent, the one whose columns are most like ``env``'s."""
    own: list[Cell] = read.once(generators, FitRecovery.name, read)[label]
    return max(own, key=lambda x: (len(x.env.flat.items() & env.flat.items()), repr(x.env.flat)))
