"""The gridworld's environments and agents."""

from pathlib import Path
from typing import Literal

from decisionsim.contract.params import Params, param

MAX_SIZE = 64
MAX_SIMULATIONS = 2_000_000


class Predator(Params):
    chase: float = param("chance that a step goes toward the guess", min=0, max=1)
    sprint: float = param("chance of a second step in a turn", min=0, max=1)
    omniscient: bool = param("the guess is always right")
    pounce: bool = param("a random step takes a prey that is one step away")
    ties: Literal["random", "fixed"] = param("among equally near cells; fixed prefers W, S, E, N")


class Rewards(Params):
    turn: float = param("for every turn, the last included", min=-1e9, max=1e9)
    survived: float = param("for reaching the goal", min=-1e9, max=1e9)
    caught: float = param("for being caught", min=-1e9, max=1e9)
    wall: float = param("for walking into a wall", min=-1e9, max=1e9)


class Arena(Params):
    size: int = param("cells along each side", min=3, max=MAX_SIZE)
    visual_range: int | None = param("cells that the prey sees ahead; null is unlimited", min=1)
    spawn: int = param("number of the predator's random start", min=0)
    spawn_exclusion: int = param("no spawn this near the prey's start, in both x and y", min=0)
    predator_start: tuple[int, int] | None = param("[x,y], in place of a spawn", min=0)
    max_steps: int = param("turns until the episode times out", min=1, max=10_000)
    discount: float = param("per turn", above=0, max=1)
    predator: Predator
    reward: Rewards


class Aquatic(Arena):
    """Open water: nothing is blocked, and the prey sees only a short cone."""


class Terrestrial(Arena):
    """Land: blocked cells stop movement and sight."""

    entropy: float = param("clutter, in bits of the blocked share", min=0, max=1)
    map: int = param("number of the generated layout", min=0)
    layout: Path | None = param("a drawn map, in place of size, entropy and map")


class Search(Params):
    simulations: int = param("per move; also the number of particles", min=1, max=MAX_SIMULATIONS)
    max_depth: int = param("turns in one simulation", min=1, max=1_000)
    exploration: float = param("the UCB1 constant", min=0, max=1e9)
    prior_visits: int = param(
        "visits of value 1 that a new node gives each action but the reverse of the last",
        min=0,
        max=10**6,
    )
    tree_observation: Literal["sighting", "cell"] = param("what the tree branches on")
    rollout: Literal["random", "goal"] = param("goal follows a shortest path 3 times in 4")
    temperature: float = param("of the softmax over root values; 0 plays the best", min=0)
    reuse_tree: bool = param("keep the subtree of the move played")


class Planner(Search):
    """POMCP (Silver and Veness 2010) over a particle belief."""


class Library(Search):
    episodes: int = param("planner episodes read per spawn", min=1, max=100_000)
    spawns: int = param("spawns pooled when the predator starts unseen", min=1, max=1_000)


class Habit(Params):
    """Replays the planner's surviving paths without looking, and learns which of them pay."""

    episodes: int = param("in one replicate, over which the agent learns", min=1, max=100_000)
    tau_step: float = param("rise of the inverse temperature after a survival", min=0, max=1e6)
    library: Library


class Hybrid(Habit, Search):
    """Follows a habit, and plans where the map opens up."""

    epsilon: float = param("change in eigencentrality that makes a transition count", min=0)
    switch_back: Literal["next_cell", "paper"] = param("compare with the next cell, or with all")


class Direct(Params):
    """Walks a fixed path, blind."""

    path: str | None = param("moves such as NNE; null takes a shortest path")


class Optimal(Params):
    """The policy with the highest survival, where both animals always see each other."""

    may_wait: bool = param("may stand still by walking into a wall, which the planner never does")
