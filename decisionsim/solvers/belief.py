"""A belief as equally likely particles, and a filter that updates it by rejection."""

from collections.abc import Callable
from functools import cache

from numpy import uint64

from decisionsim.kernels import random
from decisionsim.kernels.jit import helper
from decisionsim.kernels.lanes import prefetch
from decisionsim.kernels.records import Whole
from decisionsim.kernels.states import State, pack, unpack
from decisionsim.solvers.model import GenerativeModel, ModelError, Theta
from decisionsim.solvers.workspace import Workspace

ANYTHING = -1
"""In place of an observation: keep a particle whatever it shows."""
_AHEAD = uint64(8 * random.STRIDE % 2**64)
"""The filter sends for a particle eight draws early: a search has pushed most out of the cache."""


@helper
def size(planner: Workspace) -> int:
    """The number of particles in the belief."""
    return int(planner.status[0].particles)


@helper
def clear(planner: Workspace) -> None:
    """Empty the belief."""
    planner.status[0].particles = 0


@helper
def add(planner: Workspace, state: State) -> None:
    """Add a particle to the belief."""
    status = planner.status[0]
    if status.particles >= planner.particles.shape[1]:
        raise ModelError("the belief has no room for another particle")
    pack(planner.particles[status.side, status.particles], state)
    status.particles += uint64(1)


@helper
def particle(planner: Workspace, index: Whole) -> State:
    """The state of one particle."""
    return unpack(planner.particles[planner.status[0].side, uint64(index)], planner.like)


@helper
def put_next(planner: Workspace, index: Whole, state: State) -> None:
    """Write a particle of the next belief, while this one can still be read."""
    pack(planner.particles[1 - planner.status[0].side, uint64(index)], state)


@helper
def take_next(planner: Workspace, count: int) -> None:
    """Make the ``count`` particles that ``put_next`` wrote the belief."""
    status = planner.status[0]
    status.side, status.particles = 1 - status.side, count


@helper
def drawn_index(planner: Workspace, bits: uint64) -> uint64:
    """The index of a uniformly drawn particle, from the high half of 64 random bits."""
    return random.scaled(bits >> uint64(32), planner.status[0].particles)


@cache
def filter_for(model: GenerativeModel) -> Callable[..., int]:
    """Compile the update of a belief after an action and an observation."""
    step = model.step

    @helper
    def update(
        theta: Theta,
        planner: Workspace,
        action: int,
        observation: int,
        wanted: int,
        tries: int,
        rng: random.Rng,
    ) -> int:
        """Step particles until ``wanted`` show ``observation`` and go on, or ``tries`` are spent.

        Those become the belief, and their number is returned. With none, the belief is unchanged.
        Particles are taken in golden-ratio strides, which loses fewer than independent draws do.
        """
        status, kept = planner.status[0], 0
        wanted, position = min(wanted, planner.particles.shape[1]), random.bits(rng)
        status.rng[0] = random.bits(rng)
        for _ in range(tries):
            if kept >= wanted:
                break
            position = random.advance(position)
            prefetch(planner.particles[status.side], drawn_index(planner, position + _AHEAD))
            before = particle(planner, drawn_index(planner, position))
            state, shown, _, done = step(theta, before, action, status.rng)
            put_next(planner, kept, state)
            kept += ((shown == observation) | (observation == ANYTHING)) & (not done)
        if kept:
            take_next(planner, kept)
        return kept

    return update
