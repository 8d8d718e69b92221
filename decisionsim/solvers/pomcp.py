"""POMCP (Silver and Veness 2010): Monte Carlo tree search from a belief.

A search runs many simulations, and then decides on the root's best action. Each simulation

1. draws a state from the belief, and descends the tree by UCB1 (``simulate``);
2. adds one node where it leaves the tree (``expand``);
3. values the state there, by a rollout to the horizon (``rollouts.py``);
4. backs the discounted return up along its trail (``back_up``).

``x_for(model)`` compiles the step ``x`` with the model's functions inlined. This module runs one
search, on a processor or a GPU's thread; ``lockstep.py`` takes the same steps for many at once.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy import uint64

from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, rarely
from decisionsim.kernels.lanes import Lanes, is_lanewise, lookup, mask_of, places, single, unsigned
from decisionsim.kernels.records import Record, Whole
from decisionsim.kernels.states import State, pack
from decisionsim.solvers import belief, tree
from decisionsim.solvers.model import NO_LEGAL_ACTION, GenerativeModel, ModelError, Theta
from decisionsim.solvers.rollouts import leaf_value_for, rollout_policy_for
from decisionsim.solvers.search_random import draw_bits, next_ties
from decisionsim.solvers.workspace import Workspace

LARGEST_RETURN = 1e30
"""Values are kept in single precision, and their sums must stay finite."""
BAD_OBSERVATION = "step returned an observation outside 0 to observations - 1"
BAD_RETURN = "a reward or leaf value is not a finite number of at most 1e30"


@cache
def search_for(model: GenerativeModel) -> Callable[..., tuple[int, int]]:
    """Compile a whole search."""
    begin_search, simulate = begin_search_for(model), simulate_for(model)

    @helper
    def search(
        theta: Theta, planner: Workspace, steps_left: int, rng: random.Rng
    ) -> tuple[int, int]:
        """Plan an action from the belief alone. Returns it, and the number of steps simulated."""
        begin_search(theta, planner, steps_left, rng)
        simulate(theta, planner, steps_left)
        return decide(planner), planner.status[0].simulated

    return search


@cache
def simulate_for(model: GenerativeModel) -> Callable[..., None]:
    """Compile the loop over simulations."""
    step, expand, leaf_value = model.step, expand_for(model), leaf_value_for(model)
    policy, draws_in_tree = rollout_policy_for(model), is_lanewise(model.rollout)
    descend = _widen if model.likelihood else _descend

    @helper
    def simulate(theta: Theta, planner: Workspace, steps_left: int) -> None:
        """Run the simulations that remain of a search."""
        status = planner.status[0]
        while status.remaining > 0:
            state, status.rng[0] = begin_simulation(planner)
            number, depth, done = uint64(status.root), 0, False
            while number:
                node = planner.tree[number]
                action = np.int64(node.action)  # by UCB1, when the node was last backed up
                state, observation, reward, done = step(theta, state, action, status.rng)
                _add_to_trail(planner, depth, number, reward)
                depth += 1
                if done or depth >= status.horizon:
                    break
                number, label = descend(planner, node, action, observation)
                if not number:
                    expand(theta, planner, node, label, state)
                elif draws_in_tree:  # a lane draws here, and both must give the same rows
                    policy(theta, planner, state)
            value, steps = single(0), depth
            if not done:
                value, steps = leaf_value(theta, planner, state, depth, steps_left)
            back_up(planner, depth, value, steps, status.backs_up_best)

    return simulate


@cache
def expand_for(model: GenerativeModel) -> Callable[..., None]:
    """Compile the adding of a node, below its parent's action and an observation."""
    offer = _offer_for(model)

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

    return expand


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
        node = lookup(planner.tree, step.node)
        value, ties = step.reward + discount * value, next_ties(ties)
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


@cache
def begin_search_for(model: GenerativeModel) -> Callable[..., None]:
    """Compile the start of a search: its seeds, its horizon, and a new or a kept root."""
    offer = _offer_for(model)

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

    return begin_search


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


@helper
def begin_simulation(planner: Workspace) -> tuple[State, uint64]:
    """Draw a state from the belief. Returns it, and the seed of the simulation's generator."""
    status = planner.status[0]
    seed = status.seed
    status.stream = random.advance(status.stream)
    status.seed = random.mix(status.stream)
    return belief.particle(planner, belief.drawn_index(planner, seed)), seed


@helper
def _add_to_trail(planner: Workspace, depth: Whole, node: Whole, reward: float) -> None:
    step = planner.trail[uint64(depth)]
    step.node, step.reward = node, reward


@helper
def child_of(planner: Workspace, node: tree.Node, action: Whole, observation: Whole) -> uint64:
    """The node that follows an action and an observation, or 0."""
    status = planner.status[0]
    check_observation(status, observation)
    return tree.child_of(planner.tree, node, action, uint64(observation), status.shares_slots)


@helper
def _descend(
    planner: Workspace, node: tree.Node, action: Whole, observation: Whole
) -> tuple[uint64, Whole]:
    """The child that follows, or 0, and the observation under which a new one goes."""
    return child_of(planner, node, action, observation), observation


@helper
def _widen(
    planner: Workspace, node: tree.Node, action: Whole, observation: State
) -> tuple[uint64, Whole]:
    """``_descend`` for any numbers. They are written where ``expand`` would put the new node."""
    centre = planner.tree[planner.status[0].nodes].centre
    pack(centre, observation)
    return tree.nearest_child(planner.tree, node, action, centre), 0


@helper
def check_observation(status: Record, observation: Lanes) -> None:
    """Refuse an observation that is out of the model's range."""
    if rarely(mask_of(unsigned(observation) >= status.observations)):
        raise ModelError(BAD_OBSERVATION)


@cache
def _offer_for(model: GenerativeModel) -> Callable[..., None]:
    """Compile the step that asks the model for a node's legal actions and their priors."""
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
        if rarely(not tree.choose_next(node, weight, draw_bits(planner) >> uint64(16))):
            raise ModelError(NO_LEGAL_ACTION)

    return offer
