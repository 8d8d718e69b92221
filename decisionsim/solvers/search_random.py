"""A search's own random numbers, for ties and random rollouts.

They come from a linear congruential generator, apart from the one that the model is given.
"""

from numpy import uint64

from decisionsim.kernels import random
from decisionsim.kernels.jit import helper
from decisionsim.solvers.workspace import Workspace


@helper
def next_ties(ties: uint64) -> uint64:
    """The generator's next state, by Knuth's MMIX constants. Only the high bits are good."""
    return ties * uint64(6364136223846793005) + uint64(1442695040888963407)


@helper
def draw_bits(planner: Workspace) -> uint64:
    """Draw 32 random bits."""
    status = planner.status[0]
    status.ties = next_ties(status.ties)
    return uint64(status.ties >> uint64(32))


@helper
def draw_action_ahead(planner: Workspace) -> None:
    """Turn the next draw into an action a step early, so that a branch on it need not wait.

    That saves a tenth of the time of a model that branches on its action.
    """
    status = planner.status[0]
    status.next_random = random.scaled(
        next_ties(status.ties) >> uint64(32), len(planner.tree[0].child)
    )
