"""The gridworld as the planner imagines it: a model for the solver.

With the packaged predator and rollouts, it compiles for a scalar, for lanes and for CUDA.
"""

from typing import Any, NamedTuple

from numpy import uint64

from decisionsim.common.arrays import Records
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, rarely, select
from decisionsim.kernels.lanes import Lanes, draw, lanewise, lookup, single, unsigned
from decisionsim.kernels.masks import one_of_four
from decisionsim.kernels.records import Whole
from decisionsim.solvers.model import GenerativeModel, Theta, Transition
from decisionsim.tasks.gridworld.params import Search
from decisionsim.tasks.gridworld.rules import Rules, State, bit_of, ending, hunt
from decisionsim.tasks.gridworld.turn_randomness import draw_turn_in_lanes
from decisionsim.tasks.gridworld.world import SAFE_SHIFT

PRIOR_VALUE = 1.0
GOAL_SHARE = 0.75
NOT_SEEN = 0
"""The observation of an unseen predator. A seen one is 1 or, by cell, 1 + its cell."""


class Particle(NamedTuple):
    """A state as the planner holds it."""

    map: Lanes  # index into ``Game.worlds``
    prey: Lanes
    facing: Lanes
    predator: Lanes
    guess: Lanes
    sight: Lanes  # ``world.sight[prey, predator]``, which three steps would otherwise look up


ANY_PARTICLE = Particle(*[uint64(0)] * len(Particle._fields))


class Game(NamedTuple):
    """The maps, rules and search options that the model's functions get as ``theta``."""

    worlds: Records  # maps of one layout, width and goal
    rules: Rules
    rewards: tuple[Any, ...]  # of a turn that goes on, is caught or survives, in single precision
    width: uint64
    goal: uint64
    hides: bool  # whether the predator can lose sight of the prey in any of them
    by_cell: bool
    goal_rollout: bool
    prior_visits: float
    own: Theta  # a ``custom_model.CustomTheta``, or 0


def game_of(agent: Search, worlds: Records, rules: Rules, own: Theta = 0) -> Game:
    """The model's parameters, for one agent on some maps."""
    endings = 0, rules.reward_caught, rules.reward_survived
    return Game(
        worlds,
        rules,
        tuple(single(rules.reward_turn + end) for end in endings),
        uint64(worlds["width"][0]),
        worlds["goal"][0],
        bool(worlds["hides"].any()),
        agent.tree_observation == "cell",
        agent.rollout == "goal",
        float(agent.prior_visits),
        own,
    )


@helper
def particle_of(game: Game, number: Whole, state: State) -> Particle:
    """A state on map ``number`` as a particle."""
    sight = lookup(lookup(game.worlds, number).sight, state.prey, state.predator)
    return Particle(unsigned(number), state.prey, state.facing, state.predator, state.guess, sight)


@helper
def state_of(particle: Particle) -> State:
    """A particle as a state of ``rules.py``."""
    return State(particle.prey, particle.facing, particle.predator, particle.guess)


@helper
def observation_of(game: Game, is_seen: Lanes, predator: Lanes) -> Lanes:
    """What the tree branches on: whether the predator is seen or, by cell, also where."""
    if rarely(game.by_cell):
        return select(is_seen, unsigned(predator + 1), unsigned(NOT_SEEN))
    return unsigned(is_seen)


@helper
def transition(game: Game, after: Particle, is_caught: Lanes, has_survived: Lanes) -> Transition:
    """What a step returns. Neither the tree nor the packaged rollouts meet a wall."""
    going_on, if_caught, if_survived = game.rewards
    reward = select(is_caught, if_caught, select(has_survived, if_survived, going_on))
    observation = observation_of(game, after.sight & bit_of(after.facing) != 0, after.predator)
    return after, observation, reward, is_caught | has_survived


@helper
def _step_to(
    game: Game, before: Particle, facing: Lanes, prey: Lanes, rng: random.Rng
) -> Transition:
    world, rules = lookup(game.worlds, before.map), game.rules
    draws, moved = draw_turn_in_lanes(rules.odds, rng), (facing, prey)
    guess, first, second = hunt(
        world, rules.variants, game.hides, before, before.sight, moved, draws
    )
    is_caught, has_survived = ending(
        rules.variants, prey, game.goal, before.predator, first, second
    )
    after = Particle(before.map, prey, facing, second, guess, lookup(world.sight, prey, second))
    return transition(game, after, is_caught, has_survived)


@helper
def step(game: Game, before: Particle, action: int, rng: random.Rng) -> Transition:
    """One imagined turn against the packaged predator."""
    prey = lookup(lookup(game.worlds, before.map).move, action, before.prey)
    return _step_to(game, before, unsigned(action), prey, rng)


@lanewise
def _step_past_no_wall(game: Game, before: Particle, action: Lanes, rng: random.Rng) -> Transition:
    """``step`` for an action that meets no wall, which needs no table."""
    facing = unsigned(action)
    stride = select(facing & 1 != 0, unsigned(1), game.width)
    prey = select(facing & 2 != 0, before.prey - stride, before.prey + stride)
    return _step_to(game, before, facing, prey, rng)


@lanewise
def legal(game: Game, particle: Particle, action: Lanes) -> Lanes:
    """Whether an action meets neither a wall nor the predator."""
    return particle.sight >> unsigned(SAFE_SHIFT + action) & 1 != 0


@helper
def _reverse(facing: Lanes) -> Lanes:
    """The action that undoes the last one. Before the first, it is none of the four."""
    return unsigned(facing ^ 2)


@lanewise
def prior(game: Game, particle: Particle, action: Lanes) -> tuple[Lanes, float]:
    """A new action's visits and value. The reverse of the last move gets no visits."""
    is_reverse = unsigned(action) == _reverse(particle.facing)
    return select(is_reverse, single(0), single(game.prior_visits)), PRIOR_VALUE


@lanewise
def rollout(game: Game, particle: Particle, rng: random.Rng) -> Lanes:
    """An action drawn from the safe ones, reversing only when nothing else is left."""
    safe, (bits, spare) = unsigned(particle.sight >> SAFE_SHIFT & 15), draw(rng)
    onward = unsigned(safe & unsigned(bit_of(_reverse(particle.facing)) ^ 15))
    actions = select(onward != 0, onward, safe)
    if rarely(game.goal_rollout):
        homeward = lookup(lookup(game.worlds, particle.map).homeward, particle.prey) & safe
        actions = select((spare < int(GOAL_SHARE * 2**16)) & (homeward != 0), homeward, actions)
    return one_of_four(actions, bits)


PACKAGED = GenerativeModel(step, legal, prior, rollout)
FOR_LANES = PACKAGED._replace(step=_step_past_no_wall)
