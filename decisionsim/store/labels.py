"""Short names for cells and replicates, in messages."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from decisionsim.contract.params import show
from decisionsim.store.coverage import distinct
from decisionsim.store.plan import GROUPS, Plan, cell_name

SHOWN_RANGES = 12


class Labels:
    """Names a plan's cells by their ids and by the values in which they differ."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    @cached_property
    def _varying(self) -> set[str]:
        cells, first, keys = self._plan.cells, dict[str, object](), set()
        for group in GROUPS:
            used = distinct(cells[group][cells[group] >= 0])
            for part in self._plan.parts.take(used):
                for key, value in (part.columns(group) | {group: part.name}).items():
                    if first.setdefault(key, value) != value:
                        keys.add(key)
        return keys | {"seed"} if np.ptp(cells["seed"]) else keys

    def values(self, row: int) -> str:
        """The values in which a cell differs from the others, as ``key=value``."""
        pairs = self._plan.values(row)
        return " ".join(f"{key}={show(value)}" for key, value in pairs if key in self._varying)

    def of(self, row: int) -> str:
        """A cell's id, with those values."""
        name, values = f"cell {cell_name(self._plan.cells['id'][row])}", self.values(row)
        return f"{name} ({values})" if values else name


def numbered(ranges: Iterable[tuple[int, int]]) -> str:
    """Ordered ranges of replicates in words, such as ``replicates 3, 7-9``."""
    joined: list[tuple[int, int]] = []
    for start, stop in ranges:
        joined.append((joined.pop()[0] if joined and joined[-1][1] == start else start, stop))
    words = [str(start) if stop == start + 1 else f"{start}-{stop - 1}" for start, stop in joined]
    if len(words) > SHOWN_RANGES:
        words[SHOWN_RANGES:] = ["..."]
    is_one = sum(stop - start for start, stop in joined) == 1
    return f"{'replicate' if is_one else 'replicates'} {', '.join(words)}"
