"""Two-way analysis of variance with interaction, in which all cells weigh the same."""

import math

import numpy as np
import pandas as pd
from scipy import linalg, special

from decisionsim.common.arrays import Floats
from decisionsim.common.errors import InputError
from decisionsim.stats.inference import ratio


def _contrasts(shape: tuple[int, ...], first: str, second: str) -> dict[str, Floats]:
    """Per effect, orthonormal rows that pick it out of the flattened table of means."""
    a, b = (linalg.helmert(levels, full=True) for levels in shape)
    effects = np.kron(a[1:], b[:1]), np.kron(a[:1], b[1:]), np.kron(a[1:], b[1:])
    return dict(zip((first, second, "interaction"), effects, strict=True))


def independent(n: Floats, mean: Floats, squares: Floats, first: str, second: str) -> pd.DataFrame:
    """ANOVA from each cell's moments, shaped ``[first, second]``, with type III sums."""
    error_df = int((n - 1).sum())
    if min(n.shape) < 2 or n.min() < 1 or not error_df:
        raise InputError(
            f"an ANOVA needs two or more levels of {first} and of {second}, and replicates of "
            "every combination: filter, or finish the sweep"
        )
    rows = []
    for effect, contrast in _contrasts(n.shape, first, second).items():
        gaps = contrast @ (mean - mean.mean()).ravel()
        explained = gaps @ np.linalg.solve((contrast / n.ravel()) @ contrast.T, gaps)
        f = ratio(explained / len(gaps), squares.sum() / error_df)
        rows.append((effect, len(gaps), explained, f, special.fdtrc(len(gaps), error_df, f)))
    rows.append(("error", error_df, squares.sum(), math.nan, math.nan))
    return pd.DataFrame(rows, columns=["effect", "df", "sum_of_squares", "F", "p"])


def repeated(values: Floats, first: str, second: str) -> pd.DataFrame:
    """Repeated measures, from ``values[replicate, first, second]``.

    ``p`` has both degrees of freedom times Greenhouse and Geisser's (1959) ``epsilon``.
    """
    n, rows = len(values), []
    if min(values.shape) < 2:
        raise InputError(
            f"an ANOVA needs two or more levels of {first} and of {second}, and two or more "
            "replicates that every combination has: filter, or finish the sweep"
        )
    rounding = values.size * (8 * np.spacing(abs(values).max())) ** 2
    for effect, contrast in _contrasts(values.shape[1:], first, second).items():
        scores, df = values.reshape(n, -1) @ contrast.T, len(contrast)
        explained, residuals = n * (scores.mean(0) ** 2).sum(), scores - scores.mean(0)
        products = residuals.T @ residuals
        error = products.trace() if products.trace() > rounding else 0.0
        f, epsilon = ratio(explained, error / (n - 1)), ratio(error**2, df * (products**2).sum())
        p = special.fdtrc(epsilon * df, epsilon * df * (n - 1), f)
        rows.append((effect, df, explained, f, p, df * (n - 1), epsilon))
    columns = ["effect", "df", "sum_of_squares", "F", "p", "error_df", "epsilon"]
    return pd.DataFrame(rows, columns=columns)
