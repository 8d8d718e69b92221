"""How replicates that run side by side last from one batch to the next."""

from typing import Any, NamedTuple


class Effort(NamedTuple):
    """What has gone into one replicate."""

    seconds: float
    state: Any = None  # from which it can go on, if it has no row yet; it is pickled


Efforts = dict[int, Effort]
"""Of one cell, by replicate."""
