"""Questions about the map, for users' prey, predators and rollouts. Only kernels can call them."""

import numpy as np
from numpy import uint64

from decisionsim.kernels.jit import helper
from decisionsim.tasks.gridworld.rules import predator_sees
from decisionsim.tasks.gridworld.world import PICK, World


@helper
def _on_map(world: World, cell: int) -> uint64:
    if not 0 <= cell < world.cells:
        raise IndexError("a cell is not on the map: is view.predator -1, for unseen?")
    return uint64(cell)


@helper
def xy(world: World, cell: int) -> tuple[int, int]:
    """A cell's x and y."""
    at = _on_map(world, cell)
    return int(np.int64(world.x[at])), int(np.int64(world.y[at]))


@helper
def neighbour(world: World, cell: int, action: int) -> int:
    """The cell that ``action`` leads to: ``cell`` itself at a wall."""
    if not 0 <= action < 4:
        raise IndexError("an action is 0, 1, 2 or 3, for N, E, S or W")
    return int(np.int64(world.move[action, _on_map(world, cell)]))


@helper
def distance(world: World, first: int, second: int) -> int:
    """Moves between two cells if nothing were blocked."""
    (x, y), (other_x, other_y) = xy(world, first), xy(world, second)
    return abs(x - other_x) + abs(y - other_y)


@helper
def to_goal(world: World, cell: int) -> int:
    """Moves on a shortest path to the goal; -1 where there is none."""
    return int(np.int64(world.to_goal[_on_map(world, cell)]))


@helper
def in_sight(world: World, first: int, second: int) -> bool:
    """Whether a predator in one cell would see a prey in the other."""
    return bool(predator_sees(world, _on_map(world, first), _on_map(world, second)))


@helper
def toward_goal(world: World, cell: int) -> int:
    """The first of N, E, S and W that is on a shortest path to the goal."""
    return int(np.int64(PICK[world.homeward[_on_map(world, cell)], 0]))


@helper
def _steer(world: World, cell: int, target: int, sign: int) -> int:
    (x, y), best, best_action = xy(world, target), -np.inf, 0
    for action in range(4):
        onto = neighbour(world, cell, action)
        there_x, there_y = xy(world, onto)
        score = sign * ((there_x - x) ** 2 + (there_y - y) ** 2)
        if onto != cell and score > best:
            best, best_action = score, action
    return best_action


@helper
def toward(world: World, cell: int, target: int) -> int:
    """The first action onto the free neighbour nearest ``target``, in a straight line."""
    return _steer(world, cell, target, -1)


@helper
def away_from(world: World, cell: int, target: int) -> int:
    """The first action onto the free neighbour furthest from ``target``, in a straight line."""
    return _steer(world, cell, target, 1)
