"""Planning a study: simulate a stated population, and analyse it as ``task.pool=group`` would."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, Literal

import numpy as np

from decisionsim.common.errors import InputError, suggest
from decisionsim.contract.params import param
from decisionsim.contract.task import Cell, Input, Output, Reader, Rows
from decisionsim.contract.views import Kind, View
from decisionsim.fitting.choice_model import ChoiceModel
from decisionsim.fitting.groups.hierarchy import prior_of, values_of, z_of
from decisionsim.fitting.ranges import SearchSpace, searchable
from decisionsim.fitting.trial_model import TrialModel
from decisionsim.tasks.choices import participants
from decisionsim.tasks.choices.outputs import EFFECTS
from decisionsim.tasks.choices.params import BernoulliBandit, ChoiceTable
from decisionsim.tasks.choices.task import (
    MODELS,
    Sampling,
    env_kind,
    examined,
    require_likelihood,
    require_playable,
)

SPREAD = 0.3
"""The SD of z in a population that is not stated."""
FAR = 1.959964
_OF_EACH = ("parameter", "term", "mean", "sd", "low", "high")


@cache
def _with_population(model: Any) -> View:
    view = searchable(model)
    doc = "the values between which 95 % of people lie; null is a spread around the default"
    ranges = {
        f"population.{key}": replace(
            view.leaves[f"box.{key}"], optional=True, default=None, doc=doc
        )
        for key in model.fitted()
    }
    return View(model, {**view.leaves, **ranges}, SearchSpace)


def population_of(agent: SearchSpace, name: str) -> tuple[float, float]:
    """The mean and the SD of a parameter's z."""
    ends, source = agent.flat[f"population.{name}"], f"agent.population.{name} has"
    if ends is None:
        default, (low, high) = agent.model.fields()[name].default, agent.ranges[name]
        is_inside = isinstance(default, int | float) and low < default < high
        return z_of(agent, name, default, source) if is_inside else 0.0, SPREAD
    low, high = (z_of(agent, name, end, source) for end in ends)
    if not low < high:
        raise InputError(f"{source} {ends[0]:g} and then {ends[1]:g}: put the lower end first")
    return (low + high) / 2, (high - low) / 2 / FAR


class FitPower(Sampling):
    """Simulate a study in each replicate, and see what its group fit would find."""

    name = "fit_power"
    agents, agent_base = MODELS, (ChoiceModel, TrialModel)
    envs = (BernoulliBandit, ChoiceTable)
    one_replicate_per_call = True
    outputs = {
        "detected": Output("bool", "the 95 % interval of the effect on task.parameter excludes 0"),
        "covered": Output("bool", "it holds the true effect"),
        "recovery": Output("float", "Spearman's ρ of its estimates and true values", min=-1, max=1),
        "converged": Output("bool", "the chains mixed"),
        **{f"estimates.{name}": EFFECTS[name] for name in _OF_EACH},
        "estimates.true": Output("float", "what made the data"),
        "estimates.rank": Output("proportion", "draws that lie below that"),
    }

    people: int = param("participants in all", default=40, min=4, max=100_000)
    design: Literal["groups", "within", "covariate"] = param(
        "two groups; two conditions that everyone has; or a normal covariate", default="groups"
    )
    parameter: str | None = param("the one of interest; null is the first free one", default=None)
    effect: float = param("on it, in SDs of its population", default=0.5, min=-20, max=20)
    other_effects: float = param("likewise on every other parameter", default=0.0, min=-20, max=20)
    effect_sd: float = param(
        "with two conditions, the SD of people's own effects, likewise", default=0.5, min=0, max=20
    )
    truth: Literal["stated", "prior"] = param(
        "prior draws each study's population from the priors, to test calibration", default="stated"
    )

    @classmethod
    def kinds(cls, agent: Any, env: Any) -> tuple[Kind, Kind]:
        env = env_kind(agent, env)
        return _with_population(agent), env

    def prepare(self, cell: Cell, read: Reader) -> Iterable[Cell]:
        agent = cell.agent
        require_likelihood(cell)
        if not agent.free:
            raise InputError(f"task=fit_power needs a free parameter, and {agent.name} has none")
        if self.parameter not in (None, *agent.free):
            hint = suggest(str(self.parameter), agent.free)
            raise InputError(f"task.parameter={self.parameter} is not free in {agent.name}: {hint}")
        for name in agent.free:
            prior_of(agent, name)
        means, sds = np.array([population_of(agent, name) for name in agent.free]).T
        ends = values_of(agent, np.array([means - FAR * sds, means + FAR * sds])).T
        shown = (
            f"{x} [{low:.3g},{high:.3g}]" for x, (low, high) in zip(agent.free, ends, strict=True)
        )
        if self.truth == "stated":
            read.note("95 % of the simulated people lie in:", f"{agent.name}: {', '.join(shown)}")
        cells = examined(cell, read, simulates=True)
        if not isinstance(cell.env, BernoulliBandit):
            sessions = [x.inputs["session"].value for x in cells if participants.is_sound(x)]
            if not sessions:
                raise InputError(f"{agent.name} can read no one's trials in env.data")
            return (cell.reading(sessions=Input(sessions)),)
        if issubclass(agent.model, TrialModel):
            from decisionsim.tasks.choices.examining import require_own_trials

            read.once(require_own_trials, agent)
        else:
            require_playable(agent.model, cell.env)
        return (cell,)

    def run(self, cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
        from decisionsim.tasks.choices.simulated_study import study

        population = np.array([population_of(cell.agent, name) for name in cell.agent.free])
        found = [study(cell, population, number) for number in replicates]
        return {name: [each[name] for each in found] for name in self.outputs}
