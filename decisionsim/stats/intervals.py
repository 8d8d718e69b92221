"""95 % intervals. Each function takes numbers or arrays, and gives NaN where there is none."""

from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from decisionsim.common.arrays import Floats

ALPHA = 0.05
Z_95 = 1.959963984540054
Limits = tuple[Floats, Floats]


def critical_t(df: ArrayLike, alpha: float = ALPHA) -> Floats:
    """Student's t at which a two-sided test has the level ``alpha``."""
    from scipy.special import stdtrit  # a sweep imports this module, and seldom needs scipy

    distinct, which = np.unique(df, return_inverse=True)
    return np.asarray(stdtrit(distinct, 1 - alpha / 2)[which].reshape(np.shape(df)))


def student(mean: Floats | float, sem: Floats | float, df: ArrayLike) -> Limits:
    """Student's interval of a mean."""
    reach = np.where(np.equal(sem, 0), 0.0, critical_t(df) * sem)
    return mean - reach, mean + reach


def wilson(share: ArrayLike, n: ArrayLike, alpha: float = ALPHA) -> Limits:
    """Wilson's interval of a share of ``n`` independent zeros and ones."""
    p, z = np.asarray(share, float), Z_95 if alpha == ALPHA else -NormalDist().inv_cdf(alpha / 2)
    with np.errstate(divide="ignore", invalid="ignore"):
        pull = z**2 / np.asarray(n, float)
        centre = (p + pull / 2) / (1 + pull)
        half = np.sqrt(pull * p * (1 - p) + pull**2 / 4) / (1 + pull)
    return np.where(p == 0, 0.0, centre - half), np.where(p == 1, 1.0, centre + half)


def fisher(r: ArrayLike, variance: ArrayLike) -> Limits:
    """Fisher's interval of a correlation, from the variance of its inverse hyperbolic tangent."""
    with np.errstate(divide="ignore"):
        z, reach = np.arctanh(r), Z_95 * np.sqrt(variance)
    return np.tanh(z - reach), np.tanh(z + reach)


def standard_error(n: ArrayLike, squares: ArrayLike) -> Floats:
    """The standard error of a mean of ``n`` values, from their sum of squared deviations."""
    count = np.asarray(n, float)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(count > 1, np.sqrt(squares / (count - 1) / count), np.nan)


def interval(n: Floats, mean: Floats, squares: Floats, binary: ArrayLike) -> tuple[Floats, ...]:
    """The standard error and limits of a mean: Student's, or Wilson's where ``binary`` is true."""
    sem = standard_error(n, squares)
    low, high = np.where(binary, wilson(mean, n), student(mean, sem, n - 1))
    return sem, low, high
