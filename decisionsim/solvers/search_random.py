"""A search's own random numbers, for ties and random rollouts.

They come from a linear congruential generator, apart from the one that the model is given.
"""

from numpy import uint64

from decisionsim.kernels import random
from decisionsim.kernels.jit import helper
from decisionsim.kernels.records import Whole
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


@helper
def seed_stratum(rng: random.Rng, key: Whole, stratum: int, strata: int) -> None:
    """Seed ``rng`` so that its first draw lies in the middle of one of ``strata`` equal ranges."""
    middle = uint64((stratum + 0.5) / strata * 2.0**40) << uint64(24)
    word = middle | random.substream(key, stratum) >> uint64(40)
    word ^= word >> uint64(31) ^ word >> uint64(62)  # from here on, ``random.mix`` in reverse
    word *= uint64(0x319642B2D24D8EC3)
    word ^= word >> uint64(27) ^ word >> uint64(54)
    word *= uint64(0x96DE1B173F119089)
    rng[0] = (word ^ word >> uint64(30) ^ word >> uint64(60)) - uint64(random.STRIDE)
