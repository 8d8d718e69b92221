"""The agents' parameters, and what they believe of the problem's."""

import dataclasses
from functools import cache
from typing import Any, Literal, TypeVar

from decisionsim.common.errors import InputError
from decisionsim.contract.params import Params, param
from decisionsim.contract.views import View, Viewed
from decisionsim.solvers.solution import NEGLIGIBLE_WEIGHT, steps_until
from decisionsim.tasks.pomdp.model import MAX_STEPS, Pomdp

MAX_SIMULATIONS = 10_000_000
LEAST_PARTICLES = 1_000
BELIEVES = "believes."

_Problem = TypeVar("_Problem", bound=Pomdp)


class PomdpAgent(Params):
    """What the agents of a ``Pomdp`` have in common."""

    simulations: int = param(
        "futures imagined before each action or, in tables, to solve them",
        default=1_000,
        min=1,
        max=MAX_SIMULATIONS,
    )
    max_depth: int | None = param(
        "steps that it looks ahead; null sets no limit that matters",
        default=None,
        min=1,
        max=MAX_STEPS,
    )
    temperature: float = param(
        "temperature of the softmax over action values; 0 takes the best", default=0.0, min=0
    )

    def horizon_in(self, problem: Pomdp) -> int:
        """The most steps that it looks ahead in ``problem``."""
        return min(self.max_depth or MAX_STEPS, problem.max_steps)


class IdealObserver(PomdpAgent):
    """The best policy in a problem's tables, over the exact belief."""

    name = "optimal"


class PomdpPlanner(PomdpAgent):
    """A planner that imagines futures, by the method that suits the problem."""

    name = "pomcp"
    method: Literal["tables", "lookahead", "pomcp"] | None = param(
        "how it plans; null suits the true problem", default=None
    )
    exploration: float | None = param(
        "POMCP's UCB1 constant; null takes it from the returns", default=None, min=0, max=1e12
    )
    particles: int | None = param(
        "states in the belief; null is the simulations, but at least 1,000",
        default=None,
        min=1,
        max=MAX_SIMULATIONS,
    )
    backup: Literal["mean", "best"] | None = param(
        "what POMCP takes a node to be worth: its mean return, or its best action's", default=None
    )
    rollout: Literal["random"] | None = param(
        "random is POMCP with any legal action below the tree; null is the problem's own",
        default=None,
        neutral=None,
    )
    reuse_tree: bool = param("keep POMCP's subtree of the action taken", default=False)

    def __post_init__(self) -> None:
        if self.method not in (None, "pomcp") and self.pomcp_settings:
            raise InputError(
                f"agent.{self.pomcp_settings[0]} is a setting of POMCP, and does not work with "
                f"agent.method={self.method}: leave one of them out"
            )

    @property
    def pomcp_settings(self) -> list[str]:
        """The settings given that only POMCP has."""
        given = [key for key in ("exploration", "backup", "rollout") if self.flat[key] is not None]
        return given + ["reuse_tree"] * self.reuse_tree

    def depth_in(self, problem: Pomdp) -> int:
        """The most steps in one simulation of ``problem``."""
        if self.max_depth:
            return self.horizon_in(problem)
        return steps_until(NEGLIGIBLE_WEIGHT, problem.discount, problem.max_steps)

    @property
    def belief_size(self) -> int:
        """The number of particles."""
        return self.particles or max(self.simulations, LEAST_PARTICLES)


@cache
def believing(agent: type[Params], env: type[Params]) -> View:
    """The agent, with a ``believes.KEY`` for each of the problem's parameters but its length."""
    beliefs = {
        BELIEVES + key: dataclasses.replace(
            field,
            optional=True,
            default=None,
            neutral=None,
            doc=f"the planner's own env.{key}; null is the true one",
        )
        for key, field in env.fields().items()
        if key != "max_steps" and not field.output_switch
    }
    return View(agent, {**agent.fields(), **beliefs})


def believed(agent: Viewed, env: _Problem) -> _Problem:
    """The problem as the planner takes it to be."""
    changes: dict[str, Any] = {
        key.removeprefix(BELIEVES): value
        for key, value in agent.flat.items()
        if key.startswith(BELIEVES) and value is not None
    }
    return env.but(**changes)
