"""A user's task, as the stored folders hold it."""

from typing import NamedTuple


class Result(NamedTuple):
    heads: int


def toss(rng, tosses: int = 10) -> Result:
    """Count heads."""
    return Result(int(rng.binomial(tosses, 0.5)))
