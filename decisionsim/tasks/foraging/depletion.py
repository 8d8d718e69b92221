"""Whether recorded rewards agree with the depletion that models meet beyond a participant's digs.

If they do not, a model that stays longer than the participant did is in another world, and its fit
means nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from decisionsim.common.arrays import Bools, Floats, Ints
from decisionsim.tasks.foraging.design import PatchType

TAIL = 1e-6
"""A sampled decay is out of range if the chance of one so far out is below this."""
ODD_SHARE, ODD_COUNT = 0.2, 5
"""Sampled decays contradict their distribution when this many are out of range. Real tasks have a
few that are: Harhen and Bornstein's paid nothing after 15 to 22 digs."""
SLACK = 0.005
"""The relative error allowed of a fixed schedule, whose rates are given to a few digits."""


class Digs(NamedTuple):
    """A participant's digs, end to end."""

    reward: Floats
    previous: Floats  # the reward before, in the same patch; NaN on a first dig
    first: Floats  # the patch's first reward
    done: Ints  # digs before this one in the patch
    kind: Floats  # [dig, field of PatchType]

    @classmethod
    def of(cls, rewards: list[list[float]], kinds: Sequence[PatchType]) -> "Digs":
        """``rewards`` and ``kinds`` have an item for each patch."""
        stays = np.array(list(map(len, rewards)))
        reward, starts = np.concatenate(rewards), (stays.cumsum() - stays).repeat(stays)
        done = np.arange(len(reward)) - starts
        previous = np.where(done > 0, np.roll(reward, 1), np.nan)
        return cls(reward, previous, reward[starts], done, np.array(kinds).repeat(stays, axis=0))

    @property
    def unit(self) -> float:
        """What the rewards were rounded to."""
        units = 10.0 ** -np.arange(7)
        whole = (np.allclose(self.reward / u, np.rint(self.reward / u), 0, 1e-6) for u in units)
        return float(next((u for u, fits in zip(units, whole, strict=True) if fits), units[-1]))

    def decay_range(self) -> tuple[Floats, Floats]:
        """``[dig]`` twice: the least and the greatest plausible decay."""
        shapes, which = np.unique(self.kind[:, 3:], axis=0, return_inverse=True)
        low, high = (special.betaincinv(*shapes.T, q)[which.ravel()] for q in (TAIL, 1 - TAIL))
        return low, high


def schedule(
    first: Floats | float, decay: Floats | float, drop: Floats | float, done: Ints
) -> Floats:
    """The expected reward after ``done`` digs."""
    rewards: Floats = np.maximum(first * decay**done - drop * done, 0)
    return rewards


def odd_first_rewards(digs: Digs, sd: float) -> Bools:
    """The first digs whose reward lies too far from its type's mean."""
    mean = digs.kind[:, 0]
    odd: Bools = (digs.done == 0) & (
        abs(digs.reward - mean) > 6 * sd + digs.unit / 2 + SLACK * mean
    )
    return odd


def contradictions(digs: Digs) -> Bools:
    """The later digs that show the configured depletion to be wrong; none if it may be right."""
    unit, (_, decay, drop, shape, _) = digs.unit, digs.kind.T
    if shape.any():
        low, high = digs.decay_range()
        odd: Bools = digs.reward < (digs.previous - unit / 2) * low - unit / 2
        odd |= digs.reward > (digs.previous + unit / 2) * high + unit / 2
        enough = odd.sum() >= max(ODD_COUNT, ODD_SHARE * (digs.done > 0).sum())
        return odd if enough else np.zeros_like(odd)
    # A task may round what it shows, or carry the rounded reward on to the next dig.
    shown = schedule(digs.first, decay, drop, digs.done)
    carried = schedule(digs.previous, decay, drop, np.ones_like(digs.done))
    odd = abs(digs.reward - shown) > unit + SLACK * shown
    return odd & (abs(digs.reward - carried) > unit / 2 + 1e-9)


def allows_rounding(digs: Digs) -> bool:
    """Whether each reward may be the one before, times a sampled decay, rounded.

    Under that rule a small reward never falls again: 0.93 times 6 rounds to 6. A model that waits
    for less would dig to the end of the block, so the rule must not be put on tasks without it.
    """
    stuck = digs.previous * digs.decay_range()[0] > digs.previous - 0.5
    return digs.unit == 1 and not (stuck & (digs.reward > 0) & (digs.reward < digs.previous)).any()
