"""The planning agents as models of people, whose trials are the steps of a problem's episodes.

What such a model compiles and what it may believe depend on the problem. So unlike other models,
its class is derived at run time: ``believer`` adds parameters, and ``fitted_steps`` methods.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any, ClassVar, Literal

import numpy as np

from decisionsim.contract.params import Params, param
from decisionsim.fitting.trial_model import TrialModel, Trials
from decisionsim.tasks.pomdp.model import MAX_STEPS, Pomdp

MAX_SIMULATIONS = 10_000
LONGEST_RUN = 6
_KEPT = "min", "max", "above", "below", "fit", "scale"


class FittedPlanner(TrialModel):
    """A parameter that is null has the value that the agent has in ``task=pomdp``."""

    temperature: float = param(
        "of the softmax over action values", default=1.0, min=0, fit=(0.01, 100), scale="log"
    )
    max_depth: float | None = param(
        "steps that it looks ahead; 2.3 is 3 in 30 % of its decisions, and else 2",
        default=None,
        min=1,
        max=MAX_STEPS,
    )
    lapse: float = param("chance of a random action", default=0.0, min=0, max=1, fit=(0, 0.5))

    responses, columns = ("choice",), ("observation", "ends")
    world: ClassVar[Pomdp | None] = None
    """The true problem, once the class has its methods."""

    @classmethod
    def table_columns(cls) -> tuple[str, ...]:
        """A simulation has episodes of its own, so a session says only which trials end one."""
        return "observation", "episode"

    @classmethod
    def fitted(cls) -> list[str]:
        return [key for key, x in cls.fields().items() if x.type is float and key != "exploration"]

    def statistics(self, trials: Trials, /) -> Mapping[str, float]:
        """Also the length of episodes, and how long it keeps to one action."""
        found = {**super().statistics(trials), "Steps: in an episode": 1 / trials.ends.mean()}
        goes_on, changes = trials.ends[:-1] == 0, np.diff(trials.choice) != 0
        at = np.arange(len(changes))
        run = at - np.maximum.accumulate(np.where(np.r_[True, changes | ~goes_on][:-1], at, 0)) + 1
        for length in range(1, LONGEST_RUN + 1):
            own = changes[goes_on & (run == length)]
            name = f"Changes of action, by times taken in a row: {length}"
            found[name] = own.mean() if len(own) else np.nan
        return found


class FittedOptimal(FittedPlanner):
    """The ideal observer of a problem, with the beliefs and the depth that fit a person."""

    name = "optimal"
    fix: ClassVar[Mapping[str, float]] = {"lapse": 0.0}

    @classmethod
    def has_likelihood(cls) -> bool:
        return True


class FittedPomcp(FittedPlanner):
    """POMCP in a problem, with the beliefs, the depth and the budget that fit a person."""

    name = "pomcp"
    fix: ClassVar[Mapping[str, float]] = {"lapse": 0.01}
    simulations: float = param(
        "futures imagined before each action; a fraction counts as in max_depth",
        default=20.0,
        min=1,
        max=MAX_SIMULATIONS,
        fit=(2, 200),
        scale="log",
    )
    particles: int = param("states in the belief", default=1_000, min=1, max=1_000_000)
    exploration: float | None = param(
        "UCB1's constant; null takes it from the returns", default=None, min=0, max=1e12
    )
    backup: Literal["mean", "best"] | None = param(
        "what a node is worth; null is the problem's own, or else mean", default=None
    )
    rollout: Literal["random"] | None = param(
        "random is any legal action below the tree; null is the problem's own", default=None
    )


def derived(base: type[Any], **members: Any) -> Any:
    """A subclass with the same name."""
    return type(base.__name__, (base,), {"name": base.name, "__module__": __name__, **members})


@cache
def believer(agent: type[FittedPlanner], problem: type[Pomdp]) -> type[FittedPlanner]:
    """The agent, with a ``believes.KEY`` for each of the problem's floats."""
    beliefs = {}
    for key, field in problem.fields().items():
        if field.type is float and key.isidentifier() and not field.output_switch:
            kept = {name: getattr(field, name) for name in _KEPT}
            beliefs[key] = param(f"its own env.{key}", default=None, **kept)
    believes = derived(Params, __annotations__=dict.fromkeys(beliefs, float | None), **beliefs)
    made: type[FittedPlanner] = derived(agent, __annotations__={"believes": believes})
    return made
