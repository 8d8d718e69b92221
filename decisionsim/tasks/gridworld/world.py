"""A map as look-up tables, so that a simulated step is a handful of loads.

All tables are fields of one record. Their strides and offsets are then compile-time constants, and
the whole world costs the hot loop a single register.

A *roll* is a uniform number from 0 to 11, which divides evenly among 1, 2, 3 or 4 options. A set
of actions is a mask of four bits.
"""

from functools import cache
from typing import Any

import numpy as np

from decisionsim.contract.setup_cache import shared_setup
from decisionsim.contract.task import Input
from decisionsim.kernels.jit import helper, kernel
from decisionsim.kernels.records import record
from decisionsim.tasks.gridworld import sight
from decisionsim.tasks.gridworld.maps import OFFSETS, grid_of
from decisionsim.tasks.gridworld.params import MAX_SIZE

World = Any
"""A record with the fields of ``_layout``."""

ROLLS = 12
STAY, PREFERRED = ROLLS, ROLLS + 1
"""Further rows of ``wander``: no step, and the first free neighbour of W, S, E, N."""
PREDATOR_SEES = 1 << 7
BEARINGS = 27
SMALL, MEDIUM, LARGE = 16**2, 32**2, MAX_SIZE**2
"""The most cells of each layout. Kernels are compiled once for each."""

PICK = np.array(
    [
        [options[roll % len(options)] for roll in range(ROLLS)]
        for options in ([a for a in range(4) if mask >> a & 1] or [0] for mask in range(16))
    ],
    np.uint8,
)
"""``PICK[mask, roll]`` is a uniform member of a set of actions."""

_line_is_clear = helper(sight.line_is_clear)
_in_view = helper(sight.in_view)


@cache
def _layout(most: int) -> np.dtype[Any]:
    # One-byte cells keep the tables of the paper's grid near the first-level cache. Large rows
    # are padded so that they do not all fall into one cache set.
    cell, room = (np.uint8, most) if most == SMALL else (np.uint16, most + 32)
    fields = [
        ("width", np.int64),
        ("cells", np.int64),
        ("start", np.uint64),
        ("goal", np.uint64),
        ("free_count", np.int64),
        ("free_cells", cell, room),
        ("hides", np.bool_),  # whether the predator can ever lose sight of the prey
        ("obscures", np.bool_),  # whether the prey can ever lose sight of the predator
        ("x", np.int16, room),  # [cell]
        ("y", np.int16, room),
        ("exits", np.uint8, room),  # [cell] actions that meet no wall
        ("homeward", np.uint8, room),  # [cell] actions on a shortest path to the goal
        ("to_goal", np.int16, room),  # [cell] moves on a shortest path; -1 where there is none
        ("move", cell, (4, room)),  # [action, cell]
        ("wander", cell, (PREFERRED + 1, room)),  # [roll, cell] a uniform free neighbour
        ("stroll", np.uint8, (ROLLS, 4, room)),  # [roll, facing, cell] an action, not the reverse
        ("sight", np.uint8, (room, room)),  # [prey, predator] a bit per facing, and PREDATOR_SEES
        # [chase_row, coin, predator] the neighbour nearest the guess
        ("chase", cell, (BEARINGS if most == LARGE else room, 2, room)),
    ]
    return record(fields)


@shared_setup
def build_world(stored: Input, visual_range: int | None, omniscient: bool) -> Any:
    """An array that holds the one ``World`` of a map."""
    grid = grid_of(stored)
    blocked = np.array(grid.blocked)
    to_goal = np.full(blocked.size, -1)
    to_goal[list(grid.to_goal)] = list(grid.to_goal.values())
    worlds = np.zeros(1, _layout(min(n for n in (SMALL, MEDIUM, LARGE) if n >= blocked.size)))
    world = worlds[0]
    world["width"], world["cells"] = grid.width, blocked.size
    world["start"], world["goal"] = grid.start, grid.goal
    world["hides"] = blocked.any() and not omniscient
    world["obscures"] = blocked.any() or visual_range is not None
    _fill(worlds, blocked, to_goal, visual_range or 0, omniscient)
    return worlds


@helper
def reverse_of(facing: Any) -> Any:
    """The mask of the action that undoes the last move; empty before the first."""
    return np.uint64(0x02184 >> (4 * np.int64(facing)) & 15)


@helper
def _sign(number: Any) -> Any:
    """0, 1 or 2."""
    return np.int64(number > 0) + np.int64(number >= 0)


@helper
def chase_row(world: World, guess: Any, predator: Any) -> Any:
    """The guess itself. On a large map it is the bearing, whose small table is twice as fast."""
    if world.chase.shape[0] != BEARINGS:  # known when compiling
        return np.uint64(guess)
    dx, dy = world.x[guess] - world.x[predator], world.y[guess] - world.y[predator]
    return np.uint64(9 * _sign(dx) + 3 * _sign(dy) + _sign(abs(dx) - abs(dy)))


@kernel
def _fill(worlds: Any, blocked: Any, to_goal: Any, reach: int, omniscient: bool) -> None:
    world = worlds[0]
    for cell in range(world.cells):
        world.y[cell], world.x[cell] = divmod(cell, world.width)
        world.to_goal[cell] = to_goal[cell]
        if not blocked[cell]:
            world.free_cells[world.free_count] = cell
            world.free_count += 1
            _fill_moves(world, blocked, to_goal, cell)
    free = world.free_cells[: world.free_count]
    for first in free:
        for second in free:
            _fill_chase(world, np.int64(first), np.int64(second))
            if first <= second:
                _fill_view(world, blocked, np.int64(first), np.int64(second), reach, omniscient)


@helper
def _fill_moves(world: World, blocked: Any, to_goal: Any, cell: int) -> None:
    width = world.width
    for action in range(4):
        x, y = cell % width + OFFSETS[action][0], cell // width + OFFSETS[action][1]
        target = y * width + x
        world.move[action, cell] = cell
        if 0 <= x < width and 0 <= target < world.cells and not blocked[target]:
            world.move[action, cell] = target
            world.exits[cell] |= 1 << action
            if to_goal[target] < to_goal[cell]:
                world.homeward[cell] |= 1 << action
            world.wander[PREFERRED, cell] = target
    world.wander[STAY, cell] = cell
    exits = world.exits[cell]
    for roll in range(ROLLS):
        world.wander[roll, cell] = world.move[PICK[exits, roll], cell]
        for facing in range(4):
            world.stroll[roll, facing, cell] = PICK[exits & ~reverse_of(facing) or exits, roll]


@helper
def _fill_chase(world: World, guess: Any, predator: Any) -> None:
    """At most two neighbours tie, unless the predator stands on its guess; then all do."""
    dx, dy = world.x[guess] - world.x[predator], world.y[guess] - world.y[predator]
    best, preferred, other = np.int64(-MAX_SIZE), predator, predator
    for action in (3, 2, 1, 0):  # W, S, E, N
        if world.exits[predator] >> action & 1:
            # A unit step lowers the squared distance by twice this, less one.
            gain = dx * OFFSETS[action][0] + dy * OFFSETS[action][1]
            if gain > best:
                best, preferred = gain, world.move[action, predator]
            if gain == best:
                other = world.move[action, predator]
    row = chase_row(world, guess, predator)
    world.chase[row, PREFERRED & 1, predator] = preferred
    world.chase[row, ~PREFERRED & 1, predator] = other


@helper
def _fill_view(
    world: World, blocked: Any, first: Any, second: Any, reach: int, omniscient: bool
) -> None:
    there = back = PREDATOR_SEES if omniscient else 0
    if _line_is_clear(blocked, world.width, first, second):
        there = back = PREDATOR_SEES
        dx, dy = world.x[second] - world.x[first], world.y[second] - world.y[first]
        for facing in range(sight.ALL_ROUND + 1):
            there |= _in_view(dx, dy, facing, reach) << facing
            back |= _in_view(-dx, -dy, facing, reach) << facing
    world.sight[first, second], world.sight[second, first] = there, back
