"""Maps: their geometry, generating them, and reading drawn ones.

A map is stored as its rows of text, top row first: ``#`` blocked, ``.`` free, ``S`` the prey's
start and ``G`` the goal. Cell (x, y), with y upwards, has the number ``y * width + x``.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path

from decisionsim.common.errors import InputError
from decisionsim.contract.task import Input, digest
from decisionsim.inputs.maps import read_cell_list, read_drawing

MAX_SIZE = 64
MOVES = "NESW"
OFFSETS = ((0, 1), (1, 0), (0, -1), (-1, 0))
LONGEST_WALK = 9
ATTEMPTS = 500
_NUMBERS = bytes.maketrans(MOVES.encode(), bytes(range(4)))


class GridMap:
    """A map's geometry."""

    def __init__(self, rows: Sequence[str]) -> None:
        self.width, self.height = len(rows[0]), len(rows)
        self.text = "".join(reversed(rows))
        self.start, self.goal = self.text.index("S"), self.text.index("G")
        self._spawns: dict[int, list[int]] = {}

    def xy(self, cell: int) -> tuple[int, int]:
        """A cell's x and y."""
        return cell % self.width, cell // self.width

    def step(self, cell: int, action: int) -> int:
        """The cell that ``action`` leads to: the same one at a wall."""
        target = _inside(self.width, self.height)[cell][action]
        return cell if self.text[target] == "#" else target

    def apart(self, first: int, second: int) -> int:
        """The larger of the distances in x and in y."""
        (x, y), (other_x, other_y) = self.xy(first), self.xy(second)
        return max(abs(x - other_x), abs(y - other_y))

    def walk(self, cell: int, moves: str) -> list[int]:
        """The cells visited along ``moves``, ``cell`` first. A dot is a turn without a move."""
        cells = [cell]
        for move in moves:
            cells.append(cells[-1] if move == "." else self.step(cells[-1], MOVES.index(move)))
        return cells

    @cached_property
    def blocked(self) -> list[bool]:
        """Whether each cell is blocked."""
        return [mark == "#" for mark in self.text]

    @cached_property
    def to_goal(self) -> dict[int, int]:
        """Moves to the goal, from each cell that is connected to it."""
        inside = _inside(self.width, self.height)
        distance, queue = {self.goal: 0}, [self.goal]
        for cell in queue:
            for neighbour in inside[cell]:
                if neighbour not in distance and self.text[neighbour] != "#":
                    distance[neighbour] = distance[cell] + 1
                    queue.append(neighbour)
        return distance

    @cached_property
    def shortest_path(self) -> str:
        """The moves of a shortest way from the start to the goal."""
        return self.path_from(self.start)

    def path_from(self, cell: int) -> str:
        """A shortest way to the goal, preferring N, E, S, W."""
        moves = ""
        while cell != self.goal:
            action = min(range(4), key=lambda action: self.to_goal[self.step(cell, action)])
            cell, moves = self.step(cell, action), moves + MOVES[action]
        return moves

    def spawns(self, exclusion: int) -> list[int]:
        """Where the predator may start."""
        if exclusion not in self._spawns:
            (x, y), width = self.xy(self.start), self.width
            self._spawns[exclusion] = [
                cell
                for cell in sorted(self.to_goal.keys() - {self.goal})
                if abs(cell % width - x) > exclusion or abs(cell // width - y) > exclusion
            ]
        return self._spawns[exclusion]


@lru_cache(maxsize=16)
def _inside(width: int, height: int) -> list[tuple[int, ...]]:
    """Each cell's neighbour in each direction, or the cell itself at the border."""
    return [
        tuple(
            (y + dy) * width + x + dx
            if 0 <= x + dx < width and 0 <= y + dy < height
            else y * width + x
            for dx, dy in OFFSETS
        )
        for y in range(height)
        for x in range(width)
    ]


@lru_cache(maxsize=512)
def grid_of(stored: Input) -> GridMap:
    """The geometry of a stored map."""
    return GridMap(stored.value)


def rolls(*key: object) -> Callable[[int], int]:
    """A source of integers below a given count that no library upgrade can change."""
    states = _congruential(int(digest(key), 16))
    return lambda count: (next(states) >> 32) * count >> 32


def _congruential(state: int) -> Iterator[int]:
    while True:  # Knuth's MMIX constants; only the high bits are used
        state = (state * 6364136223846793005 + 1442695040888963407) & (2**64 - 1)
        yield state


def actions_of(moves: str) -> bytes:
    """Letters of ``MOVES`` as the numbers 0 to 3."""
    return moves.encode().translate(_NUMBERS)


def entropy_of(share: float) -> float:
    """The clutter, in bits, of a map with this share of blocked cells."""
    return -sum(p * math.log2(p) for p in (share, 1 - share) if p) + 0.0


@lru_cache(maxsize=256)
def blocked_count(cells: int, entropy: float) -> int:
    """The fewest blocked cells whose share has ``entropy`` bits."""
    return next((n for n in range(cells // 2) if entropy_of(n / cells) >= entropy), cells // 2)


@lru_cache(maxsize=MAX_SIZE)
def empty_map(size: int) -> Input:
    """A square map with nothing blocked."""
    return Input(_with_ends(["." * size] * size))


def generate(seed: int, size: int, entropy: float, number: int) -> Input:
    """Lay random walks until the clutter is reached, and redraw until the goal can be reached."""
    wanted = blocked_count(size * size, entropy)
    if not wanted:
        return empty_map(size)
    empty, allowed = grid_of(empty_map(size)), _blockable(size)
    roll, inside = rolls("map", seed, size, entropy, number), _inside(size, size)
    for _ in range(ATTEMPTS if wanted <= len(allowed) else 0):
        text, blocked = list(empty.text), 0
        while blocked < wanted:
            cell = roll(size * size)
            if cell not in allowed or text[cell] == "#":
                continue
            for _ in range(1 + roll(LONGEST_WALK)):
                if cell in allowed and text[cell] != "#" and blocked < wanted:
                    text[cell], blocked = "#", blocked + 1
                cell = inside[cell][roll(4)]
        stored = Input(["".join(text[y * size : (y + 1) * size]) for y in reversed(range(size))])
        if empty.start in grid_of(stored).to_goal:
            return stored
    raise InputError(
        f"env.entropy={entropy} leaves no way to the goal at env.size={size}: use less clutter"
    )


@lru_cache(maxsize=MAX_SIZE)
def _blockable(size: int) -> frozenset[int]:
    grid = grid_of(empty_map(size))
    return frozenset(
        cell
        for cell in range(size * size)
        if grid.apart(cell, grid.start) > 1 and grid.apart(cell, grid.goal) > 1
    )


def _with_ends(rows: list[str]) -> list[str]:
    """Mark a missing goal in the middle of the top row, and a missing start in the bottom one.

    Where that row is all wall, the first row that is not takes its place.
    """
    rows, middle = list(rows), len(rows[0]) // 2
    open_rows = [at for at, row in enumerate(rows) if row.strip("#")] or [0]
    for mark, row, what in (("G", open_rows[0], "goal"), ("S", open_rows[-1], "start")):
        if mark not in "".join(rows):
            if rows[row][middle] != ".":
                raise ValueError(f"the default {what} is not free: mark one with {mark}")
            rows[row] = rows[row][:middle] + mark + rows[row][middle + 1 :]
    return rows


def read_layout(path: Path, size: int | None = None) -> dict[str, Input]:
    """A map from a file. Only a list of blocked cells needs a ``size``."""
    rows = read_cell_list(path, size) if size else read_drawing(path, MAX_SIZE)
    if any("".join(rows).count(mark) > 1 for mark in "SG"):
        raise InputError(f"env.layout={path}: it has more than one S or G")
    try:
        stored = Input(_with_ends(rows))
    except ValueError as error:
        raise InputError(f"env.layout={path}: {error}") from None
    grid = grid_of(stored)
    if grid.start not in grid.to_goal:
        raise InputError(
            f"env.layout={path}: the goal {grid.xy(grid.goal)} cannot be reached from the start "
            f"{grid.xy(grid.start)}"
        )
    return {"map": stored}
