"""The gridworld's environments, its predator, and the settings of a search."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from decisionsim.contract.compiled_model import CompiledModel
from decisionsim.contract.params import Params, param
from decisionsim.tasks.gridworld.maps import MAX_SIZE

if TYPE_CHECKING:  # these modules import numba
    from decisionsim.kernels.random import Rng
    from decisionsim.solvers.model import Theta
    from decisionsim.tasks.gridworld.world import World

MAX_SIMULATIONS = 2_000_000


def _believed(key: str, **limits: Any) -> Any:
    doc = f"the planner's own env.predator.{key}; null is the true one"
    return param(doc, default=None, neutral=None, **limits)


def switch(doc: str, off: object) -> Any:
    """A parameter that leaves cells as they were before it existed while it is ``off``."""
    return param(doc, default=off, neutral=off)


class Predator(Params):
    chase: float = param("chance that a predator's step goes toward its guess", min=0, max=1)
    sprint: float = param("chance that the predator takes a second step in a turn", min=0, max=1)
    omniscient: bool = param("the predator's guess of the prey's cell is always right")
    pounce: bool = param("a random step takes a prey that is one step away")
    ties: Literal["random", "fixed"] = param(
        "how a chase picks among equally near cells; fixed prefers W, S, E, N"
    )
    second_step: Literal["same", "chase"] = switch(
        "whether the second step of a sprint is chosen like the first, or always chases", "same"
    )
    no_return: Literal["none", "chase", "random"] = switch(
        "the kind of second step that may not undo the first", "none"
    )
    lingers: bool = switch(
        "its guess stays where it last saw the prey, for as long as it sees that cell", False
    )
    sprints_when_lost: bool = switch("it also sprints while its guess is a random walk", True)


class Rewards(Params):
    turn: float = param("reward for every turn, the last included", min=-1e9, max=1e9)
    survived: float = param("reward for reaching the goal", min=-1e9, max=1e9)
    caught: float = param("reward for being caught", min=-1e9, max=1e9)
    wall: float = param("further reward for walking into a wall", min=-1e9, max=1e9)

    @property
    def span(self) -> float:
        """The scale of a return."""
        return max(abs(self.survived - self.caught), abs(self.turn))


class Pursuit(NamedTuple):
    """All that a predator knows when it takes a step."""

    cell: int
    guess: int  # the prey's cell while it is in sight, and otherwise a random walk from there
    sees_prey: bool
    second_step: bool  # whether this is the further step of a sprint


class Arena(CompiledModel):
    """The base of every gridworld environment. One that defines ``hunt`` has its own predator."""

    size: int = param("cells along each side", min=3, max=MAX_SIZE)
    visual_range: int | None = param("cells that the prey sees ahead; null is unlimited", min=1)
    spawn: int = param("number of the predator's random start", min=0)
    spawn_exclusion: int = param("no spawn this near the prey's start, in both x and y", min=0)
    predator_start: tuple[int, int] | None = param(
        "the predator's first cell as [x,y], in place of a spawn", min=0
    )
    max_steps: int = param("turns until the episode times out", min=1, max=10_000)
    discount: float = param("factor on rewards for each turn of delay", above=0, max=1)
    safe_goal: bool = switch("false lets the predator move once more when the prey arrives", True)
    leak: bool = switch("planners get the true state as one particle of their belief", False)
    predator: Predator
    reward: Rewards

    @staticmethod
    def hunt(theta: Theta, world: World, view: Pursuit, rng: Rng) -> int:
        """One step of the predator: 0 to 3 for N, E, S and W, or 4 to stay."""
        raise NotImplementedError

    @classmethod
    def has_own_predator(cls) -> bool:
        """Whether this environment defines ``hunt``."""
        return cls.defines("hunt")

    @property
    def has_solved_rules(self) -> bool:
        """Whether backward induction knows how this predator moves while it sees the prey."""
        predator = self.predator
        return self.safe_goal and predator.second_step == "same" and predator.no_return == "none"


class Aquatic(Arena):
    """Open water: nothing is blocked, and the prey sees only a short cone."""


class Terrestrial(Arena):
    """Land: blocked cells stop movement and sight."""

    entropy: float = param("clutter, in bits of the blocked share", min=0, max=1)
    map: int = param("number of the generated layout", min=0)
    layout: Path | None = param("a drawn map, in place of size, entropy and map")


class BelievedPredator(Params):
    chase: float | None = _believed("chase", min=0, max=1)
    sprint: float | None = _believed("sprint", min=0, max=1)
    omniscient: bool | None = _believed("omniscient")
    pounce: bool | None = _believed("pounce")
    ties: Literal["random", "fixed"] | None = _believed("ties")
    second_step: Literal["same", "chase"] | None = _believed("second_step")
    no_return: Literal["none", "chase", "random"] | None = _believed("no_return")
    lingers: bool | None = _believed("lingers")
    sprints_when_lost: bool | None = _believed("sprints_when_lost")

    def applied_to(self, env: Arena) -> Arena:
        """``env``, with the predator's settings that are not null here."""
        changes = {f"predator.{k}": v for k, v in self.flat.items() if v is not None}
        return env.but(**changes) if changes else env


class Believed(Params):
    """Where the predator that a planner imagines differs from the real one."""

    predator: BelievedPredator
    own_predator: bool | None = param(
        "false imagines the packaged predator where the environment has its own; null is true",
        default=None,
        neutral=None,
    )

    def applied_to(self, env: Arena) -> Arena:
        """``env`` as the planner believes it to be."""
        return self.predator.applied_to(env)


class Search(Params):
    simulations: int = param(
        "simulations per move, and particles in the belief", min=1, max=MAX_SIMULATIONS
    )
    max_depth: int = param("most turns in one simulation", min=1, max=1_000)
    exploration: float = param("the UCB1 constant", min=0, max=1e9)
    prior_visits: int = param(
        "visits of value 1 that a new node gives each action but the reverse of the last",
        min=0,
        max=10**6,
    )
    tree_observation: Literal["sighting", "cell"] = param("what the tree branches on")
    rollout: Literal["random", "goal"] = param("goal follows a shortest path 3 times in 4")
    temperature: float = param("temperature of the softmax over moves; 0 plays the best", min=0)
    reuse_tree: bool = param("keep the subtree of the move played")
    believes: Believed
