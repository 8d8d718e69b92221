"""What a prey is: parameters, a memory, and three functions that numba can compile.

    class Fleeing(Prey):
        margin: int = param("flee from a predator this near", default=3)

        @staticmethod
        def act(theta, memory, world, view, rng):
            if view.predator >= 0 and distance(world, view.cell, view.predator) <= theta.margin:
                return away_from(world, view.cell, view.predator)
            return toward_goal(world, view.cell)

``theta`` has the parameters as attributes. A cell is the number ``y * width + x``, and the actions
0 to 3 are N, E, S and W. The packaged agents keep this contract too.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from decisionsim.common.arrays import Floats
from decisionsim.common.errors import InputError
from decisionsim.contract.compiled_model import CompiledModel
from decisionsim.contract.params import param
from decisionsim.contract.task import Cell, Input, Need, Reader, Rows
from decisionsim.tasks.gridworld.arrays import Map, as_array
from decisionsim.tasks.gridworld.maps import GridMap, grid_of
from decisionsim.tasks.gridworld.params import Arena, Believed, Pursuit

if TYPE_CHECKING:  # these modules import numba
    from decisionsim.kernels.random import Rng
    from decisionsim.solvers.model import Theta
    from decisionsim.tasks.gridworld.world import World

PreyMemory = Any
"""Whatever a prey's ``memory`` returned."""
Compiled = Any
"""A compiled function, or ``None``."""

UNSEEN = -1
MAX_RUN_TURNS = 100_000_000


class Percept(NamedTuple):
    """All that a prey knows of the present."""

    cell: int
    facing: int  # its last action; 4 before the first
    predator: int  # the predator's cell, or UNSEEN
    turn: int  # turns played so far
    turns_left: int
    episode: int  # episodes played so far in this replicate
    reward: float  # of the last turn
    discounted_return: float  # so far
    survived: bool
    caught: bool
    over: bool  # survived, caught or out of time
    leaked_predator: int = UNSEEN  # its true cell, but only with ``env.leak``
    leaked_guess: int = UNSEEN  # and its guess, as ``rules.State`` holds it


class Surroundings(NamedTuple):
    """What a prey's memory may be built from."""

    env: Arena
    map: Input
    needed: Sequence[Rows]  # the answers to ``Prey.needs``

    @property
    def grid(self) -> GridMap:
        """The map, as text."""
        return grid_of(self.map)

    @property
    def array(self) -> Map:
        """The map, as arrays."""
        return as_array(self.grid)

    @property
    def cells(self) -> int:
        """How many the map has."""
        return len(self.grid.text)


class Behaviour(NamedTuple):
    """Compiled functions, with the arguments of ``Prey``'s. ``None`` does nothing."""

    begin: Compiled = None
    act: Compiled = None
    observe: Compiled = None
    effort: Compiled = None
    belief: Compiled = None


class Prey(CompiledModel):
    """The base of every gridworld agent. Only ``act`` must be defined."""

    def memory(self, setting: Surroundings) -> PreyMemory:
        """An array, or a tuple of arrays, as every replicate is to find it."""
        return np.zeros(0)

    @staticmethod
    def begin(theta: Theta, memory: PreyMemory, world: World, view: Percept, rng: Rng) -> None:
        """Called at the start of each episode."""

    @staticmethod
    def act(theta: Theta, memory: PreyMemory, world: World, view: Percept, rng: Rng) -> int:
        """The next action."""
        raise NotImplementedError

    @staticmethod
    def observe(theta: Theta, memory: PreyMemory, world: World, view: Percept, rng: Rng) -> None:
        """Called after each turn, the last included."""

    @staticmethod
    def effort(memory: PreyMemory) -> tuple[int, int]:
        """The moves planned and the turns simulated in this episode."""
        return 0, 0

    @staticmethod
    def belief(memory: PreyMemory, chances: Floats) -> None:
        """For replays: add the chance of the predator being in each cell to ``chances[cell]``."""

    def inherited(self, env: Arena) -> Behaviour:
        """The functions that a subclass gets unless it defines them. Imports numba."""
        return Behaviour()

    @property
    def run_length(self) -> int | None:
        """The episodes of a replicate that reports their means; ``None`` for a single episode."""
        return None

    def check(self, cell: Cell) -> None:
        """Raise ``InputError`` if this prey cannot play ``cell``."""
        for name in ("hunt", "roll_out"):
            if hasattr(self, name) and not isinstance(self, Imagining):
                raise InputError(
                    f"agent={self.name} would never call {name}: derive it from Planner"
                )
        if not self.defines("act") and type(self).inherited is Prey.inherited:
            raise InputError(
                f"agent={self.name} has no act method: give {type(self).__name__} a static method "
                "act(theta, memory, world, view, rng) that returns an action from 0 to 3"
            )

    def needs(self, cell: Cell, read: Reader) -> Iterable[Need]:
        """The cells whose rows it reads."""
        return ()

    def can_play(self, setting: Surroundings) -> bool:
        """If not, it survives nothing."""
        return True

    def describe(self, setting: Surroundings) -> dict[str, Any]:
        """Outputs that are the same in every replicate."""
        return {}


class Learner(Prey):
    """A prey that keeps its memory over a run of episodes."""

    episodes: int = param(
        "episodes in one replicate, over which the agent learns", default=50, min=1, max=100_000
    )

    @property
    def run_length(self) -> int:
        """Its ``episodes``."""
        return self.episodes

    def check(self, cell: Cell) -> None:
        super().check(cell)
        check_size("agent.episodes", self.episodes, cell.env.max_steps, MAX_RUN_TURNS)


class Imagined(NamedTuple):
    """A state in a planner's rollout. Its predator is one drawn from the belief."""

    cell: int
    facing: int
    predator: int


class Imagining(Prey):
    """A prey that plans in a model of the game."""

    believes: Believed

    @staticmethod
    def hunt(theta: Theta, world: World, view: Pursuit, rng: Rng) -> int:
        """A predator to imagine in place of the real one, written as an environment's is."""
        raise NotImplementedError

    @staticmethod
    def roll_out(theta: Theta, world: World, view: Imagined, rng: Rng) -> int:
        """The action to imagine below the search tree, in place of ``agent.rollout``."""
        raise NotImplementedError

    @classmethod
    def has_own_rollouts(cls) -> bool:
        """Whether it defines ``roll_out``."""
        return cls.defines("roll_out")

    def imagined_hunter(self, env: Arena) -> Imagining | Arena | None:
        """Whose ``hunt`` it imagines; ``None`` for the packaged predator."""
        if self.defines("hunt"):
            return self
        return env if env.has_own_predator() and self.believes.own_predator is not False else None

    def imagined(self, setting: Surroundings) -> Surroundings:
        """The setting as it believes it to be."""
        return setting._replace(env=self.believes.applied_to(setting.env))


def check_size(what: str, value: int, turns: int, limit: int) -> None:
    """Refuse a key whose value, times the turns of an episode, needs too much memory."""
    if value * turns > limit:
        raise InputError(
            f"{what}={value} with env.max_steps={turns} needs too much memory: "
            f"their product may be at most {limit:,}"
        )
