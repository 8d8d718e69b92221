"""A kept subtree is the same tree after it has moved."""

import numpy as np
import pytest

from decisionsim.solvers import tree


def plain(function):
    return getattr(function, "py_func", function)


def nested(nodes, number, actions, observations):
    """A node's own mark, and its children as ``child_of`` finds them."""
    below = {}
    for action in range(actions):
        for seen in range(observations):
            if child := plain(tree.child_of)(nodes, nodes[number], action, np.uint64(seen), True):
                below[action, seen] = nested(nodes, child, actions, observations)
    return int(nodes[number].total), below


def size(subtree):
    return 1 + sum(map(size, subtree[1].values()))


@pytest.mark.parametrize("seed", range(10))
def test_a_kept_subtree_moves_whole_to_the_front(seed):
    chance, count = np.random.default_rng(seed), 150
    actions, observations = chance.integers(1, 4), chance.choice([2, 3, 9])
    nodes = np.zeros(count, tree.node_type(actions, observations, count, vectors=False))
    nodes["total"] = np.arange(count)
    for new in range(2, count):
        child = 1
        while child:
            parent, seen = nodes[child], np.uint64(chance.integers(observations))
            parent.action = chance.integers(actions)
            child = plain(tree.child_of)(nodes, parent, parent.action, seen, True)
        plain(tree.attach)(nodes, parent, seen, new)
        nodes[new].observation = seen
    root = np.uint64(chance.integers(2, 6))
    before = nested(nodes, root, actions, observations)
    end = plain(tree.keep_below)(nodes, root, count, chance.integers(9, size=count, dtype="u4"))
    assert nested(nodes, 1, actions, observations) == before
    assert end == 1 + size(before)
