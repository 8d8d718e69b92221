"""A map as look-up tables, so that a simulated step is a handful of loads.

All tables are fields of one record. Their strides and offsets are then compile-time constants, and
the whole world costs the hot loop a single register.

A *roll* is a uniform number from 0 to 11, which divides evenly among 1, 2, 3 or 4 options. A set
of actions is a mask of four bits.
"""

from functools import cache
from typing import Any

import numpy as np

from decisionsim.common.arrays import Bools, Ints, Records
from decisionsim.contract.setup_cache import shared_setup
from decisionsim.contract.task import Input
from decisionsim.kernels.jit import helper, kernel, select
from decisionsim.kernels.lanes import Lanes, lookup, unsigned
from decisionsim.kernels.records import Record, Whole, record
from decisionsim.tasks.gridworld import sight
from decisionsim.tasks.gridworld.maps import MAX_SIZE, OFFSETS, grid_of

World = Record
"""A record with the fields of ``_layout``."""

ROLLS = 12
STAY, PREFERRED = ROLLS, ROLLS + 1
"""Further rows of ``steps``: no step, and the first free neighbour of W, S, E, N."""
CHASE = PREFERRED + 1
"""From this row on, ``steps`` has the two neighbours nearest each ``chase_row``."""
NEXT_TO, PREDATOR_SEES, SAFE_SHIFT, SEEN_AFTER_SHIFT = 1 << 6, 1 << 7, 8, 12
"""The parts of ``sight`` above the prey's bit for each facing: whether the animals are a step
apart, whether the predator sees the prey, the safe actions, and those after which it would."""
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
        ("x", np.int16, room),  # [cell]
        ("y", np.int16, room),
        ("yx", np.uint16, room),  # both in one look-up, a byte each
        ("exits", np.uint8, room),  # [cell] actions that meet no wall
        ("homeward", np.uint8, room),  # [cell] actions on a shortest path to the goal
        ("to_goal", np.int16, room),  # [cell] moves on a shortest path; -1 where there is none
        ("move", cell, (4, room)),  # [action, cell]
        ("sight", np.uint16, (room, room)),  # [prey, predator]
        # [row, predator] where it steps to. The row of a roll has a uniform free neighbour.
        ("steps", cell, (CHASE + 2 * (BEARINGS if most == LARGE else room), room)),
    ]
    return record(fields)


@shared_setup
def build_world(stored: Input, visual_range: int | None, omniscient: bool) -> Records:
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
    _fill(worlds, blocked, to_goal, visual_range or 0, omniscient)
    return worlds


@helper
def _order(first: Lanes, second: Lanes) -> Lanes:
    """0, 1 or 2, as ``first`` is the smaller, neither is, or it is the larger."""
    return unsigned(first > second) + unsigned(first >= second)


@helper
def _apart(first: Lanes, second: Lanes) -> Lanes:
    return select(first > second, first, second) - select(first > second, second, first)


@helper
def chase_row(world: World, guess: Lanes, predator: Lanes) -> Lanes:
    """The first of two rows of ``steps``. There are two for each guess or, to keep the table of a
    large map small, for each bearing."""
    if world.steps.shape[0] != CHASE + 2 * BEARINGS:  # known when compiling
        return unsigned(CHASE + 2 * guess)
    to_x, to_y = lookup(world.x, guess), lookup(world.y, guess)
    x, y = lookup(world.x, predator), lookup(world.y, predator)
    bearing = 9 * _order(to_x, x) + 3 * _order(to_y, y) + _order(_apart(to_x, x), _apart(to_y, y))
    return unsigned(CHASE + 2 * bearing)


@kernel
def _fill(worlds: Records, blocked: Bools, to_goal: Ints, reach: int, omniscient: bool) -> None:
    world = worlds[0]
    for cell in range(world.cells):
        world.y[cell], world.x[cell] = divmod(cell, world.width)
        world.yx[cell] = world.y[cell] << 8 | world.x[cell]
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
    for prey in free:
        for predator in free:
            _fill_options(world, prey, predator)


@helper
def _fill_moves(world: World, blocked: Bools, to_goal: Ints, cell: int) -> None:
    width = world.width
    world.steps[STAY, cell] = world.steps[PREFERRED, cell] = cell
    for action in range(4):
        x, y = cell % width + OFFSETS[action][0], cell // width + OFFSETS[action][1]
        target = y * width + x
        world.move[action, cell] = cell
        if 0 <= x < width and 0 <= target < world.cells and not blocked[target]:
            world.move[action, cell] = target
            world.exits[cell] |= 1 << action
            if to_goal[target] < to_goal[cell]:
                world.homeward[cell] |= 1 << action
            world.steps[PREFERRED, cell] = target
    for roll in range(ROLLS):
        world.steps[roll, cell] = world.move[PICK[world.exits[cell], roll], cell]


@helper
def _fill_chase(world: World, guess: Whole, predator: Whole) -> None:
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
    row = np.int64(chase_row(world, guess, predator))
    world.steps[row + (PREFERRED & 1), predator] = preferred
    world.steps[row + (~PREFERRED & 1), predator] = other


@helper
def _fill_view(
    world: World, blocked: Bools, first: Any, second: Any, reach: int, omniscient: bool
) -> None:
    there = back = PREDATOR_SEES if omniscient else 0
    if _line_is_clear(blocked, world.width, first, second):
        there = back = PREDATOR_SEES
        dx, dy = world.x[second] - world.x[first], world.y[second] - world.y[first]
        for facing in range(sight.ALL_ROUND + 1):
            there |= _in_view(dx, dy, facing, reach) << facing
            back |= _in_view(-dx, -dy, facing, reach) << facing
    world.sight[first, second], world.sight[second, first] = there, back


@helper
def _fill_options(world: World, prey: Whole, predator: Whole) -> None:
    """A safe action meets neither a wall nor the predator. A cornered prey has to face it."""
    exits, onto, seen_after = np.int64(world.exits[prey]), 0, 0
    for action in range(4):
        target = world.move[action, prey]
        onto |= int(target == predator) << action
        seen_after |= int(world.sight[target, predator] & PREDATOR_SEES != 0) << action
    options = (exits & ~onto or exits) << SAFE_SHIFT | seen_after << SEEN_AFTER_SHIFT
    world.sight[prey, predator] |= np.uint16(options | (NEXT_TO if onto & exits else 0))
