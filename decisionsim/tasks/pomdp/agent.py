"""The planner's parameters, and what it believes of the problem's."""

import dataclasses
import math
from functools import cache
from typing import Any, Literal

from decisionsim.contract.params import Params, param
from decisionsim.contract.views import View, Viewed
from decisionsim.tasks.pomdp.model import MAX_STEPS, Pomdp

MAX_SIMULATIONS = 10_000_000
LEAST_PARTICLES = 1_000
NEGLIGIBLE_WEIGHT = 0.01
BELIEVES = "believes."


class PomdpPlanner(Params):
    """POMCP (Silver and Veness 2010) over a particle belief."""

    name = "pomcp"
    simulations: int = param("simulations per action", default=1_000, min=1, max=MAX_SIMULATIONS)
    exploration: float | None = param(
        "the UCB1 constant; null takes it from the problem's returns", default=None, min=0, max=1e12
    )
    max_depth: int | None = param(
        "steps in one simulation; null looks on until the discount falls below 0.01",
        default=None,
        min=1,
        max=MAX_STEPS,
    )
    particles: int | None = param(
        "states in the belief; null is the simulations, but at least 1,000",
        default=None,
        min=1,
        max=MAX_SIMULATIONS,
    )
    backup: Literal["mean", "best"] | None = param(
        "what a node is worth: its mean return, or its best action's; null suits the problem",
        default=None,
    )
    rollout: Literal["random"] | None = param(
        "random plays any legal action below the tree; null suits the problem",
        default=None,
        neutral=None,
    )
    temperature: float = param(
        "temperature of the softmax over action values; 0 takes the best", default=0.0, min=0
    )
    reuse_tree: bool = param("keep the subtree of the action taken", default=False)

    def depth_in(self, problem: Pomdp) -> int:
        """The most steps in one simulation of ``problem``."""
        if self.max_depth:
            return min(self.max_depth, problem.max_steps)
        if problem.discount in (0, 1):
            return problem.max_steps if problem.discount else 1
        depth = math.ceil(math.log(NEGLIGIBLE_WEIGHT) / math.log(problem.discount))
        return min(depth, problem.max_steps)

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


def believed(agent: Viewed, env: Pomdp) -> Pomdp:
    """The problem as the planner takes it to be."""
    changes: dict[str, Any] = {
        key.removeprefix(BELIEVES): value
        for key, value in agent.flat.items()
        if key.startswith(BELIEVES) and value is not None
    }
    return env.but(**changes)
