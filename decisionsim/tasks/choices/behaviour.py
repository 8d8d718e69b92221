"""Measures of behaviour that need no model. People and simulations are measured alike."""

from collections.abc import Sequence

import numpy as np

from decisionsim.common.arrays import Floats, Ints


def measures(choices: Ints, outcomes: Floats, starts: Sequence[int]) -> dict[str, Floats]:
    """Each is ``[session, trial]``, as the arguments are. A block's first choice repeats none.

    An outcome is high if it lies in the upper half of its session's range.
    """
    repeats = (choices == np.roll(choices, 1, axis=1)).astype(float)
    repeats[:, starts] = np.nan
    before = np.roll(outcomes, 1, axis=1)
    middle = (outcomes.min(axis=1, keepdims=True) + outcomes.max(axis=1, keepdims=True)) / 2
    return {
        "mean_outcome": outcomes,
        "p_first": (choices == 0).astype(float),
        "p_repeat": repeats,
        "p_repeat_after_high": np.where(before > middle, repeats, np.nan),
        "p_repeat_after_low": np.where(before < middle, repeats, np.nan),
    }


def averages(choices: Ints, outcomes: Floats, starts: Sequence[int]) -> dict[str, Floats]:
    """Each is ``[session]``, and NaN where no trial has the measure."""
    with np.errstate(invalid="ignore"):
        return {
            name: np.nansum(values, axis=1) / np.isfinite(values).sum(axis=1)
            for name, values in measures(choices, outcomes, starts).items()
        }
