"""POMCP (Silver and Veness 2010): Monte Carlo tree search from a belief.

A simulation draws a particle, descends the tree by UCB1, adds one node, rolls out to the end of
the game or ``max_depth``, and backs the discounted return up along its path.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from decisionsim.contract.setup_cache import shared_setup
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, rarely, select
from decisionsim.kernels.records import record
from decisionsim.tasks.gridworld.dice import CUP, CUP_SIZE, fill, take
from decisionsim.tasks.gridworld.params import MAX_SIZE, Arena, Search
from decisionsim.tasks.gridworld.rules import (
    CAUGHT,
    SURVIVED,
    TIMEOUT,
    Rules,
    State,
    prey_sees,
    safe_actions,
    turn,
)
from decisionsim.tasks.gridworld.tree import (
    NODE,
    back_up,
    exploration_weights,
    fresh_nodes,
    highest,
    restrict,
)
from decisionsim.tasks.gridworld.world import PICK, ROLLS, World, reverse_of

PARTICLE = record([("predator", np.uint16), ("guess", np.uint16)])
MEMORY = record([("root", np.uint32), ("nodes", np.uint32), ("particles", np.uint32)])
GOAL_SHARE = 0.75
LIKELY_TURNS = 16
"""A guess at a simulation's length, so that a small search throws few dice in vain."""


class Mind(NamedTuple):
    """A planner's settings and workspace."""

    simulations: int
    max_depth: int
    temperature: float
    by_cell: bool
    goal_rollout: bool
    reuse_tree: bool
    returns: Any  # [outcome, turns] discounted return of a game that ends so
    weights: Any  # [node visits] UCB1's weight on exploration
    fresh: Any  # [actions, facing] a new NODE
    tree: Any  # NODEs; 0 is unused, so that it can mean "no child"
    trail: Any  # [depth] the nodes of the current simulation
    cup: Any  # one CUP of dice
    belief: Any  # PARTICLEs
    spare: Any  # PARTICLEs, for the next belief
    unseen: Any  # cells out of view
    memory: Any  # one MEMORY: the kept root (0 for none), and nodes and particles in use


WORKSPACE = Mind._fields[Mind._fields.index("tree") :]
"""The fields that a search writes to."""


@shared_setup
def mind_of(agent: Search, env: Any) -> Mind:
    """``env`` is ``game_of(an Arena)``, which leaves out what differs from map to map."""
    max_steps, discount, reward = env
    kept = agent.simulations * (max_steps if agent.reuse_tree else 1)
    discounts = discount ** np.arange(agent.max_depth)
    returns = np.zeros((3, agent.max_depth + 1), np.float32)
    for outcome, final in ((TIMEOUT, 0.0), (CAUGHT, reward.caught), (SURVIVED, reward.survived)):
        returns[outcome, 1:] = reward.turn * discounts.cumsum() + final * discounts
    return Mind(
        agent.simulations,
        agent.max_depth,
        agent.temperature,
        agent.tree_observation == "cell",
        agent.rollout == "goal",
        agent.reuse_tree,
        returns,
        exploration_weights(agent.exploration, kept),
        fresh_nodes(agent.prior_visits),
        np.empty(kept + max_steps + 2, NODE),
        np.empty(agent.max_depth, np.uint32),
        np.empty(1, CUP),
        np.empty(agent.simulations, PARTICLE),
        np.empty(agent.simulations, PARTICLE),
        np.empty(MAX_SIZE**2, np.uint16),
        np.zeros(1, MEMORY),
    )


def game_of(env: Arena) -> Any:
    return env.max_steps, env.discount, env.reward


@helper
def _rollout_action(
    world: World, mind: Mind, state: State, roll: uint64, rng: random.Rng
) -> uint64:
    """Uniform over the safe actions, reversing only when nothing else is left."""
    if rarely(mind.goal_rollout) and random.uniform(rng) < GOAL_SHARE:
        homeward = world.homeward[state.prey] & safe_actions(world, state)
        if homeward:
            return uint64(PICK[homeward, roll])
    action = uint64(world.stroll[roll, state.facing, state.prey])
    if rarely(world.move[action, state.prey] == state.predator):
        safe = safe_actions(world, state)
        onward = safe & ~reverse_of(state.facing)
        return uint64(PICK[select(onward != 0, onward, safe), uint64(random.below(rng, ROLLS))])
    return action


@helper
def _rollout(
    world: World, rules: Rules, mind: Mind, state: State, die: uint64, end: uint64, rng: random.Rng
) -> tuple[int, uint64]:
    """Play on with the dice from ``die`` to ``end``. Returns the outcome and the next die."""
    cup = mind.cup[0]
    while die < end:
        dice = take(cup, die)
        die += uint64(1)
        action = _rollout_action(world, mind, state, dice.prey, rng)
        state, outcome, _ = turn(world, rules, state, action, dice)
        if outcome != TIMEOUT:
            return outcome, die
    return TIMEOUT, die


@helper
def _child(mind: Mind, node: uint64, state: State, seen: uint64) -> uint64:
    """The node that follows the last action and what was then observed, or 0."""
    child = uint64(mind.tree[node].child[state.facing, seen])
    if rarely(mind.by_cell) and seen:
        while child and mind.tree[child].observed != state.predator:
            child = uint64(mind.tree[child].sibling)
    return child


@helper
def _expand(
    world: World,
    mind: Mind,
    parent: uint64,
    node: uint64,
    state: State,
    seen: uint64,
    rng: random.Rng,
) -> None:
    tree = mind.tree
    tree[node] = mind.fresh[safe_actions(world, state), state.facing]
    tree[node].action = PICK[tree[node].best, uint64(random.below(rng, ROLLS))]
    tree[node].observed = state.predator
    tree[node].sibling = tree[parent].child[state.facing, seen]
    tree[parent].child[state.facing, seen] = node


@helper
def _simulate(
    world: World,
    rules: Rules,
    mind: Mind,
    state: State,
    root: uint64,
    new: uint64,
    start: uint64,
    rng: random.Rng,
) -> uint64:
    """Simulate with the dice from ``start``. It may fill node ``new``; returns its turns."""
    cup = mind.cup[0]
    node, die, end = root, start, start + uint64(mind.max_depth)
    while True:
        mind.trail[die - start] = node
        state, outcome, _ = turn(
            world, rules, state, uint64(mind.tree[node].action), take(cup, die)
        )
        left_tree = die = die + uint64(1)
        if outcome != TIMEOUT or die == end:
            break
        seen = prey_sees(world, state)
        child = _child(mind, node, state, seen)
        if not child:
            _expand(world, mind, node, new, state, seen, rng)
            outcome, die = _rollout(world, rules, mind, state, die, end, rng)
            break
        node = child

    # No simulated move meets a wall, so a return depends only on the outcome and the turns left.
    # The prey's rolls were not needed in the tree; they break the ties of the next choices.
    for step in range(start, left_tree):
        value = mind.returns[uint64(outcome), die - step]
        back_up(mind.tree[mind.trail[step - start]], value, mind.weights, uint64(cup.prey[step]))
    return die - start


@helper
def _play(root: Any, temperature: float, rng: random.Rng) -> uint64:
    """The tried action with the highest mean. Gumbel noise makes that choice a softmax."""
    return uint64(
        PICK[
            highest(
                _appeal(root, 0, temperature, rng),
                _appeal(root, 1, temperature, rng),
                _appeal(root, 2, temperature, rng),
                _appeal(root, 3, temperature, rng),
            ),
            random.below(rng, ROLLS),
        ]
    )


@helper
def _appeal(root: Any, action: int, temperature: float, rng: random.Rng) -> float:
    if root.visits[action] == 0:
        return -np.inf
    noise = -math.log(-math.log(random.uniform(rng) + 2.0**-60)) if temperature > 0 else 0.0
    return float(root.value[action] + temperature * noise)


@helper
def search(
    world: World, rules: Rules, mind: Mind, prey: uint64, facing: uint64, rng: random.Rng
) -> tuple[uint64, int]:
    """Plan one move from the belief alone. Returns it, and the number of turns simulated."""
    memory, believed = mind.memory[0], mind.belief[0]
    # A predator next to the prey is always seen, so any particle tells which actions are safe.
    known = State(prey, facing, uint64(believed.predator), prey)
    fresh = mind.fresh[safe_actions(world, known), facing]
    if not memory.root:
        memory.root, memory.nodes = 1, 2
        mind.tree[1] = fresh
    restrict(mind.tree[memory.root], fresh, mind.weights, uint64(random.below(rng, ROLLS)))

    root, first_new, particles = uint64(memory.root), uint64(memory.nodes), uint64(memory.particles)
    simulated = die = thrown = uint64(0)
    for number in range(mind.simulations):
        if die + uint64(mind.max_depth) > thrown:
            likely = mind.max_depth + LIKELY_TURNS * (mind.simulations - number)
            die, thrown = uint64(0), uint64(min(likely, CUP_SIZE))
            fill(mind.cup[0], rules.odds, np.int64(thrown), rng)
        particle = mind.belief[uint64(random.below(rng, particles)) if particles > 1 else uint64(0)]
        state = State(prey, facing, uint64(particle.predator), uint64(particle.guess))
        turns = _simulate(world, rules, mind, state, root, first_new + uint64(number), die, rng)
        die, simulated = die + turns, simulated + turns
    memory.nodes += mind.simulations
    return _play(mind.tree[root], mind.temperature, rng), int(simulated)


@helper
def advance_root(mind: Mind, state: State, seen: uint64) -> None:
    """After a real turn, keep the subtree that matches it, or nothing."""
    memory = mind.memory[0]
    if mind.reuse_tree and memory.root:
        memory.root = _child(mind, uint64(memory.root), state, seen)
    else:
        memory.root = 0
