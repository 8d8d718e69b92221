"""Lines of sight and the prey's field of view, in plain Python that numba can also compile."""

from collections.abc import Sequence

from decisionsim.common.arrays import Bools

ALL_ROUND = 4
"""The facing before the first move. Facings 0 to 3 are the moves N, E, S, W."""


def line_is_clear(blocked: Sequence[bool] | Bools, width: int, first: int, second: int) -> bool:
    """Bresenham's line, walked along its longer axis in increasing order, so it is symmetric."""
    dx, dy = second % width - first % width, second // width - first // width
    if abs(dx) >= abs(dy):
        major, minor, along, across = dx, dy, 1, width
    else:
        major, minor, along, across = dy, dx, width, 1
    cell = first
    if major < 0:
        cell, major, minor = second, -major, -minor
    if minor < 0:
        minor, across = -minor, -across
    error = major // 2
    for _ in range(major):
        if blocked[cell]:
            return False
        cell += along
        error -= minor
        if error < 0:
            cell += across
            error += major
    return not blocked[cell]


def in_view(dx: int, dy: int, facing: int, reach: int) -> bool:
    """Whether an offset from the prey lies in its field of view. A ``reach`` of 0 is unlimited."""
    if reach == 0 or abs(dx) + abs(dy) <= 1:
        return True
    if facing == ALL_ROUND:
        return max(abs(dx), abs(dy)) <= reach
    ahead, sideways = (dy, dx) if facing % 2 == 0 else (dx, dy)
    if facing >= 2:
        ahead = -ahead
    return 1 <= ahead <= reach and abs(sideways) <= ahead
