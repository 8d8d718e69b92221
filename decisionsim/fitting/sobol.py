"""Points that cover the unit cube evenly."""

import warnings

import numpy as np

from decisionsim.common.arrays import Floats
from decisionsim.contract.setup_cache import shared_setup


@shared_setup
def sobol_points(dimensions: int, count: int) -> Floats:
    """``[point, axis]``: points 1 to ``count`` of the unscrambled sequence. None is on a face."""
    from scipy.stats import qmc

    if dimensions == 0:
        return np.empty((count, 0))
    with warnings.catch_warnings(action="ignore"):  # scipy would rather have a power of 2
        points: Floats = qmc.Sobol(dimensions, scramble=False).random(count + 1)[1:]
    return points
