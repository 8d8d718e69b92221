"""Sobol indices by the estimators of Saltelli et al. (2010), less the share of sampling noise.

Each estimator is a quadratic form Q in the means. If the columns e of ``noise`` are independent
draws whose covariances sum to that of the means, then Q(means) - sum Q(e) is free of their bias.
That holds whether or not the points met the same trials.
"""

import numpy as np

from decisionsim.common.arrays import Floats

RESAMPLES = 300


def indices(means: Floats, noise: Floats) -> Floats | None:
    """Rows of value, low and high: all first-order indices, and then all total ones.

    ``means[block, point]`` holds the blocks A, B, and A with each column taken from B, and
    ``noise[block, point, :]`` their errors. ``None`` if the means vary no more than their noise.
    """
    values = np.concatenate([means[..., None], noise], axis=-1)
    values -= values[:2].mean(axis=(0, 1))
    a, b, mixed = values[0], values[1], values[2:]
    forms = np.concatenate([[(a**2 + b**2) / 2], b * (mixed - a), (mixed - a) ** 2 / 2])
    terms = forms[..., 0] - forms[..., 1:].sum(axis=-1)  # [variance and then each index, point]
    if not np.ptp(means[:2]) or terms[0].mean() <= 0:
        return None
    rng, n = np.random.default_rng(0), means.shape[1]
    draws = np.array([terms[:, rng.integers(n, size=n)].mean(axis=1) for _ in range(RESAMPLES)])
    shares = draws[:, 1:] / np.where(draws[:, :1] > 0, draws[:, :1], np.nan)
    low = np.quantile(np.nan_to_num(shares, nan=0.0), 0.025, axis=0)  # no variance: any share
    high = np.quantile(np.nan_to_num(shares, nan=1.0), 0.975, axis=0)
    return np.column_stack([terms[1:].mean(axis=1) / terms[0].mean(), low, high]).clip(0, 1)
