"""POMCP (Silver and Veness 2010): Monte Carlo tree search from a belief.

A simulation draws a particle, descends the tree by UCB1, adds one node, rolls out to the horizon,
and backs the discounted return up along its trail. ``search_for`` takes these steps for one search
on a processor or a GPU's thread; ``lockstep.py`` takes the same ones for many at once.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy import uint64

from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, rarely
from decisionsim.kernels.lanes import Lanes, is_lanewise, lookup, mask_of, places, single, unsigned
from decisionsim.kernels.records import Record, Whole
from decisionsim.kernels.states import State
from decisionsim.solvers import belief, tree
from decisionsim.solvers.model import (
    GenerativeModel,
    ModelError,
    Theta,
    always_legal,
    any_legal_action,
)
from decisionsim.solvers.planner import Workspace

LARGEST_RETURN = 1e30
"""Values are kept in single precision, and their sums must stay finite."""
BAD_OBSERVATION = "step returned an observation outside 0 to observations - 1"
BAD_RETURN = "a reward or leaf value is not a finite number of at most 1e30"


@helper
def _next(ties: uint64) -> uint64:
    """The constants are Knuth's, from MMIX. Only the high bits are good."""
    return ties * uint64(6364136223846793005) + uint64(1442695040888963407)


@helper
def roll(planner: Workspace) -> uint64:
    """32 random bits."""
    status = planner.status[0]
    status.ties = _next(status.ties)
    return uint64(status.ties >> uint64(32))


@helper
def _draw_ahead(planner: Workspace) -> None:
    """Turn the next ``roll`` into an action a step early, so that a branch on it need not wait.

    That saves a tenth of the time of a model that branches on its action.
    """
    status = planner.status[0]
    status.next_random = random.scaled(_next(status.ties) >> uint64(32), len(planner.tree[0].child))


@helper
def begin_simulation(planner: Workspace) -> tuple[State, uint64]:
    """A particle, and the seed of the simulation's generator."""
    status = planner.status[0]
    seed = status.seed
    status.stream = random.advance(status.stream)
    status.seed = random.mix(status.stream)
    return belief.particle(planner, belief.drawn_index(planner, seed)), seed


@helper
def note(planner: Workspace, depth: Whole, node: Whole, reward: float) -> None:
    step = planner.trail[uint64(depth)]
    step.node, step.reward = node, reward


@helper
def check_observation(status: Record, observation: Lanes) -> None:
    if rarely(mask_of(unsigned(observation) >= status.observations)):
        raise ModelError(BAD_OBSERVATION)


@helper
def child_of(planner: Workspace, node: tree.Node, action: Whole, observation: Whole) -> uint64:
    status = planner.status[0]
    check_observation(status, observation)
    return tree.child_of(planner.tree, node, action, uint64(observation), status.shares_slots)


@helper
def back_up(planner: Workspace, depth: Whole, value: float, steps: Whole, of_best: bool) -> None:
    """End a simulation of ``steps``: ``depth`` in the tree, and then a return of ``value``.

    A node hands up the return itself or, ``of_best``, whatever makes the mean of all that it has
    handed up equal the value of its best action. That is Bellman's backup, a sample at a time.
    """
    status = planner.status[0]
    ties, discount = status.ties, status.discount
    for level in range(np.int64(depth) - 1, -1, -1):
        step = lookup(planner.trail, level)
        node, value, ties = (
            lookup(planner.tree, step.node),
            step.reward + discount * value,
            _next(ties),
        )
        if rarely(of_best):
            if rarely(not abs(value) <= single(LARGEST_RETURN)):  # the best would hide it
                break
            handed_up = tree.best_total(node)
            tree.add_return(node, value)
            value = single(tree.best_total(node) - handed_up)
        else:
            tree.add_return(node, value)
        tree.choose_next(node, lookup(planner.weights, node.total), ties >> uint64(48))
    status.ties = ties
    if rarely(not abs(value) <= single(LARGEST_RETURN)):
        raise ModelError(BAD_RETURN)
    status.simulated += np.int64(steps)
    status.remaining -= 1


@helper
def decide(planner: Workspace) -> int:
    """The tried action with the highest mean. Gumbel noise makes that choice a softmax."""
    status = planner.status[0]
    root, chosen, top, ties = planner.tree[status.root], 0, -np.inf, 0
    status.rng[0] = status.seed
    for action in range(len(root.child)):
        visits, mean = tree.statistics(root, action)
        if visits > 0 and mean > -np.inf:
            noise = -math.log(-math.log(random.uniform(status.rng) + 2.0**-60))
            appeal = np.float64(mean) + status.temperature * noise
            if appeal > top:
                top, ties = appeal, 0
            if appeal == top:
                ties += 1
                chosen = action if random.below(status.rng, ties) == 0 else chosen
    return chosen


@helper
def forget(planner: Workspace) -> None:
    """Drop the tree, as an episode starts."""
    planner.status[0].root = 0


@helper
def advance(planner: Workspace, action: Whole, observation: Whole) -> None:
    """After a real step, keep the subtree that matches it, or nothing."""
    status = planner.status[0]
    root, status.root = status.root, 0
    if status.reuse_tree and root:
        child = child_of(planner, planner.tree[root], action, observation)
        if child:
            status.nodes = tree.keep_below(planner.tree, child, status.nodes, planner.numbers)
            status.root = 1


@cache
def growth_for(model: GenerativeModel) -> tuple[Callable[..., None], Callable[..., None]]:
    """``begin_search`` and ``expand``: the steps that ask the model for actions and priors."""
    legal, prior = model.legal, model.prior

    @helper
    def ask_each(theta: Theta, node: tree.Node, state: State) -> None:
        for action in range(len(node.child)):
            visits, value = prior(theta, state, action)
            tree.offer_one(node, action, legal(theta, state, action), visits, value)

    @helper
    def ask_rows(theta: Theta, node: tree.Node, state: State) -> None:
        for row in range(len(node.value)):
            actions = places(node.value, row)
            visits, value = prior(theta, state, actions)
            is_legal = legal(theta, state, actions) & (actions < len(node.child))
            tree.offer_row(node, row, is_legal, visits, value)

    ask = ask_rows if is_lanewise(legal, prior) else ask_each

    @helper
    def offer(
        theta: Theta, planner: Workspace, node: tree.Node, state: State, weight: float | None
    ) -> None:
        """Give ``node`` the actions of ``state``. Those that it has already keep their values."""
        ask(theta, node, state)
        if rarely(not tree.choose_next(node, weight, roll(planner) >> uint64(16))):
            raise ModelError("no action is legal in a state that is not done")

    @helper
    def begin_search(theta: Theta, planner: Workspace, steps_left: int, rng: random.Rng) -> None:
        status = planner.status[0]
        status.stream, status.seed = random.bits(rng), random.bits(rng)
        status.ties = random.bits(rng)
        status.remaining, status.simulated = status.simulations, 0
        status.horizon = min(status.max_depth, steps_left)
        if not status.root or status.nodes + uint64(status.simulations) > len(planner.tree):
            status.root, status.nodes = 1, 2
            tree.clear(planner.tree[1], 0)
        root = planner.tree[status.root]
        offer(theta, planner, root, belief.particle(planner, 0), planner.weights[root.total])

    @helper
    def expand(
        theta: Theta, planner: Workspace, parent: tree.Node, observation: Whole, state: State
    ) -> None:
        status = planner.status[0]
        new = status.nodes
        status.nodes += uint64(1)
        tree.attach(planner.tree, parent, uint64(observation), new)
        tree.clear(planner.tree[new], observation)
        offer(theta, planner, planner.tree[new], state, None)

    return begin_search, expand


@cache
def _estimate_for(model: GenerativeModel) -> Callable[..., Any]:
    """The return from a state below the tree, and the depth at which it ended."""
    step, leaf = model.step, model.leaf
    policy = _policy_for(model)

    @helper
    def by_rollout(
        theta: Theta, planner: Workspace, state: State, depth: int, steps_left: int
    ) -> tuple[float, int]:
        status = planner.status[0]
        total, weight, discount, horizon = single(0), single(1), status.discount, status.horizon
        _draw_ahead(planner)
        while depth < horizon:
            action = policy(theta, planner, state)
            state, _, reward, done = step(theta, state, action, status.rng)
            total, weight, depth = total + weight * single(reward), weight * discount, depth + 1
            if done:
                break
        return total, depth

    if leaf is None:
        return by_rollout

    @helper
    def by_leaf(
        theta: Theta, planner: Workspace, state: State, depth: int, steps_left: int
    ) -> tuple[float, int]:
        if depth >= steps_left:
            return single(0), depth
        return single(leaf(theta, state, steps_left - depth, planner.status[0].rng)), depth

    return by_leaf


@cache
def _policy_for(model: GenerativeModel) -> Callable[..., Any]:
    rollout, any_legal = model.rollout, any_legal_action(model.legal)

    @helper
    def any_action(theta: Theta, planner: Workspace, state: State) -> int:
        action = planner.status[0].next_random
        roll(planner)
        _draw_ahead(planner)
        return int(action)

    @helper
    def legal_action(theta: Theta, planner: Workspace, state: State) -> int:
        return int(any_legal(theta, state, len(planner.tree[0].child), planner.status[0].rng))

    if rollout is None:
        return any_action if model.legal is always_legal else legal_action

    @helper
    def own_action(theta: Theta, planner: Workspace, state: State) -> int:
        return int(np.int64(rollout(theta, state, planner.status[0].rng)))

    return own_action


@cache
def simulations_for(model: GenerativeModel) -> Callable[..., None]:
    step, (_, expand), estimate = model.step, growth_for(model), _estimate_for(model)
    policy, draws_in_tree = _policy_for(model), is_lanewise(model.rollout)

    @helper
    def simulate(theta: Theta, planner: Workspace, steps_left: int) -> None:
        """Run the simulations that remain of a search."""
        status = planner.status[0]
        while status.remaining > 0:
            state, status.rng[0] = begin_simulation(planner)
            number, depth, done = uint64(status.root), 0, False
            while number:
                node = planner.tree[number]
                action = np.int64(node.action)
                state, observation, reward, done = step(theta, state, action, status.rng)
                note(planner, depth, number, reward)
                depth += 1
                if done or depth >= status.horizon:
                    break
                number = child_of(planner, node, action, observation)
                if not number:
                    expand(theta, planner, node, observation, state)
                elif draws_in_tree:  # as a lane must
                    policy(theta, planner, state)
            value, steps = single(0), depth
            if not done:
                value, steps = estimate(theta, planner, state, depth, steps_left)
            back_up(planner, depth, value, steps, status.backs_up_best)

    return simulate


@cache
def search_for(model: GenerativeModel) -> Callable[..., tuple[int, int]]:
    (begin_search, _), simulate = growth_for(model), simulations_for(model)

    @helper
    def search(
        theta: Theta, planner: Workspace, steps_left: int, rng: random.Rng
    ) -> tuple[int, int]:
        """Plan an action from the belief alone. Returns it, and the number of steps simulated."""
        begin_search(theta, planner, steps_left, rng)
        simulate(theta, planner, steps_left)
        return decide(planner), planner.status[0].simulated

    return search
