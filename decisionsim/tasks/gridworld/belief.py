"""The prey's particle belief over the predator's cell and the predator's guess."""

from numpy import uint64

from decisionsim.kernels import random
from decisionsim.kernels.jit import helper
from decisionsim.tasks.gridworld.dice import throw
from decisionsim.tasks.gridworld.prey import UNSEEN, View
from decisionsim.tasks.gridworld.rules import TIMEOUT, Rules, State, first_guess, prey_sees, turn
from decisionsim.tasks.gridworld.search import Mind
from decisionsim.tasks.gridworld.world import World

TRIES_PER_PARTICLE = 4
SCATTERED_ONE_IN = 10


@helper
def observed(view: View) -> State:
    """The state as far as the prey sees it."""
    return State(uint64(view.cell), uint64(view.facing), uint64(view.predator), uint64(view.cell))


@helper
def _collapse(mind: Mind, state: State) -> None:
    """The sight line is clear, so the predator's guess is right too."""
    mind.belief[0].predator, mind.belief[0].guess = state.predator, state.prey
    mind.memory[0].particles = 1


@helper
def _scatter(
    world: World, mind: Mind, prey: uint64, facing: uint64, kept: int, count: int, rng: random.Rng
) -> None:
    """After ``kept`` particles, place ``count`` on uniform unseen cells."""
    unseen = 0
    for cell in world.free_cells[: world.free_count]:
        mind.unseen[unseen] = cell
        unseen += prey_sees(world, State(prey, facing, uint64(cell), prey)) == 0
    for particle in mind.belief[kept : kept + count]:
        particle.predator = mind.unseen[random.below(rng, unseen)]
        particle.guess = first_guess(world, prey, uint64(particle.predator), rng)
    mind.memory[0].particles = kept + count


@helper
def begin(world: World, mind: Mind, view: View, rng: random.Rng) -> None:
    mind.memory[0].root, state = 0, observed(view)
    if view.predator != UNSEEN:
        _collapse(mind, state)
    else:
        _scatter(world, mind, state.prey, state.facing, 0, mind.simulations, rng)


@helper
def update(
    world: World, rules: Rules, mind: Mind, came_from: uint64, view: View, rng: random.Rng
) -> None:
    """Filter by rejection after the move from ``came_from`` that led to ``view``."""
    state = observed(view)
    if view.predator != UNSEEN:
        _collapse(mind, state)
        return
    action = state.facing
    scattered = max(1, mind.simulations // SCATTERED_ONE_IN)
    kept = 0
    for _ in range(TRIES_PER_PARTICLE * mind.simulations):
        if kept == mind.simulations - scattered:
            break
        particle = mind.belief[uint64(random.below(rng, mind.memory[0].particles))]
        before = State(came_from, action, uint64(particle.predator), uint64(particle.guess))
        after, outcome, _step = turn(
            world, rules, before, action, throw(rules.odds, random.bits(rng))
        )
        mind.spare[kept].predator, mind.spare[kept].guess = after.predator, after.guess
        kept += (outcome == TIMEOUT) & (prey_sees(world, after) == 0)
    for index in range(kept):
        mind.belief[index] = mind.spare[index]
    _scatter(world, mind, state.prey, action, kept, scattered, rng)
