"""Points that cover the unit cube evenly."""

import io
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from decisionsim.common.arrays import Floats, Ints
from decisionsim.common.atomic import publish
from decisionsim.common.cache import cache_folder
from decisionsim.contract.setup_cache import shared_setup

MOST_KEPT = 100_000
"""Numbers in a set that is kept on disk: importing scipy for it is a quarter of a small fit."""


@shared_setup
def sobol_points(dimensions: int, count: int) -> Floats:
    """``[point, axis]``: points 1 to ``count`` of the unscrambled sequence. None is on a face."""
    if dimensions == 0:
        return np.empty((count, 0))
    return _kept(f"{dimensions}x{count}", lambda: _drawn(dimensions, count))


def sobol_neighbours(dimensions: int, count: int, most: int) -> Ints:
    """``[point, rank]``: for each of ``sobol_points``, the ``most`` nearest others."""

    def nearest() -> Ints:
        from scipy.spatial import KDTree

        points = sobol_points(dimensions, count)
        found = KDTree(points).query(points, list(range(2, most + 2)))[1]
        return np.ascontiguousarray(found, np.int64)

    return _kept(f"{dimensions}x{count}_nearest_{most}", nearest)


def _kept(name: str, compute: Callable[[], NDArray[Any]]) -> NDArray[Any]:
    kept = cache_folder() / "sobol" / f"{name}.npz"  # a zip has a checksum
    with (
        suppress(OSError, ValueError, EOFError, BadZipFile),
        np.load(io.BytesIO(kept.read_bytes())) as stored,
    ):
        return np.asarray(stored["points"])
    points = compute()
    if points.size <= MOST_KEPT:
        np.savez(buffer := io.BytesIO(), points=points)
        with suppress(OSError):
            publish(kept, buffer.getvalue())
    return points


def _drawn(dimensions: int, count: int) -> Floats:
    from scipy.stats import qmc

    with warnings.catch_warnings(action="ignore"):  # scipy would rather have a power of 2
        points: Floats = qmc.Sobol(dimensions, scramble=False).random(count + 1)[1:]
    return points
