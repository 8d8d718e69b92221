"""What a report is made of: figures, tables, and claims with computed verdicts."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Literal, NamedTuple

import matplotlib.figure
import pandas as pd

from decisionsim.common.errors import InputError
from decisionsim.reporting.estimate import Estimate

REPRODUCED, SAME_SIGN, ALSO_NO_EFFECT = "reproduced", "same sign", "also no effect"
DIRECTION_ONLY, NOT_REPRODUCED = "direction only", "not reproduced"
SIZE_UNSETTLED, TOO_LITTLE_DATA = "size unsettled", "too little data"
EXCLUDES_PUBLISHED = "excludes published"
UPHELD, REJECTED = {REPRODUCED, SAME_SIGN, ALSO_NO_EFFECT}, {DIRECTION_ONLY, NOT_REPRODUCED}
FEWEST_UNITS = 10
"""With fewer, skewed or discrete values often give an interval that is narrow by luck."""
ROUNDING = 1e-9


class Figure(NamedTuple):
    """A Matplotlib figure for the report, with its caption and its numbers."""

    name: str  # of its files
    title: str
    caption: str
    figure: matplotlib.figure.Figure
    data: pd.DataFrame | None = None  # the numbers shown
    letters: bool = True  # whether its panels get a, b, c


class Table(NamedTuple):
    """A pandas frame for the report, with its caption."""

    name: str
    title: str
    caption: str
    data: pd.DataFrame


class Note(NamedTuple):
    """A paragraph, such as the reason why a figure is missing."""

    text: str


@dataclass(frozen=True)
class Claim:
    """A statement of a paper, as one quantity, judged by an equivalence test.

    The paper alone fixes a ``target`` range. The claim is upheld if our whole interval lies inside
    it, and rejected if the whole interval lies outside. So a wider interval can only unsettle it.

    ``margin`` is the half-width of the published value's own 95 % interval. ``direction`` is the
    side of ``null`` on which the paper puts the quantity; 0 claims a value, or no effect.
    ``lacks`` says how the run falls short of the study's design, which withholds the verdict.
    """

    text: str
    ours: Estimate
    published: float | None = None
    margin: float = 0.0
    direction: Literal[-1, 0, 1] | None = None
    null: float = 0.0
    _: KW_ONLY
    tolerance: float | None = None
    source: str = ""
    lacks: str = ""

    def __post_init__(self) -> None:
        problem = None
        if not isinstance(self.ours, Estimate):
            problem = "ours must be an Estimate, such as Estimate.mean(values)"
        elif not all(map(math.isfinite, (self._effect, self.margin, self.tolerance or 0))):
            problem = "published, null, margin and tolerance must be finite"
        elif min(self.margin, self.tolerance or 0) < 0:
            problem = "margin and tolerance cannot be negative"
        elif self.direction not in (None, -1, 0, 1):
            problem = f"direction={self.direction!r} is not -1, 0 or 1"
        elif (self.direction or 0) * self._effect < 0:
            problem = f"published={self.published} contradicts direction={self.direction}"
        if problem:
            raise InputError(f"the claim {self.text!r}: {problem}")

    @property
    def _effect(self) -> float:
        return 0.0 if self.published is None else self.published - self.null

    @property
    def side(self) -> int:
        """1 if the paper puts the quantity above ``null``, -1 if below, 0 if it finds no effect."""
        if self.direction:
            return self.direction
        is_null = self.published is not None and self._effect == 0
        if is_null or (self.direction == 0 and abs(self._effect) <= self.margin):
            return 0
        return -1 if self._effect < 0 else 1

    @property
    def _tolerance(self) -> float:
        """Two margins leave room for the paper's error and for that of a run of the same size."""
        if self.tolerance is not None:
            return self.tolerance
        if self.margin or self.direction == 0:
            return min(max(abs(self._effect) / 2, self.margin), 2 * self.margin)
        return abs(self._effect) / 10

    @property
    def target(self) -> tuple[float, float]:
        """The values that uphold the claim. Nothing in it depends on our data."""
        published, reach = self.null + self._effect, self._tolerance
        if not self.side:  # near to no effect, and near to what was published
            return max(published, self.null) - reach, min(published, self.null) + reach
        reach = reach if self._effect else math.inf
        if self.side > 0:
            return max(published - reach, self.null), published + reach
        return published - reach, min(published + reach, self.null)

    @property
    def published_text(self) -> str:
        """What the paper says, as the scorecard shows it."""
        if self.published is None:
            return "only a sign" if self.side else "no effect"
        return f"{self.published:g}" + (f" ± {self.margin:.2g}" if self.margin else "")

    @property
    def target_text(self) -> str:
        """``target``, as the scorecard shows it."""
        least, most = self.target
        if math.isinf(most - least):
            return f"{'above' if self.side > 0 else 'below'} {self.null:g}"
        return f"{least:.4g} to {most:.4g}" if least != most else f"{least:g}"

    @property
    def withheld(self) -> str:
        """Why our interval cannot be judged, or ''."""
        value, low, high = self.ours
        if self.lacks:
            return self.lacks
        if not math.isfinite(value):
            return "the sweep has no data for it"
        if self.ours.n is not None and self.ours.n < FEWEST_UNITS:
            return f"a verdict needs {FEWEST_UNITS} independent units, not {self.ours.n:g}"
        if not math.isfinite(high - low):
            return "there is no interval"
        if high - low <= ROUNDING * abs(value) and self.ours.n != math.inf:
            return "the values do not vary, so their error is unknown"
        return ""

    @property
    def verdict(self) -> str:
        """How our interval lies to the target, in the scorecard's words."""
        if self.withheld:
            return TOO_LITTLE_DATA
        (_, low, high), (least, most) = self.ours, self.target
        slack = ROUNDING * abs(self.published or 0)
        nearest, furthest = sorted(self.side * (limit - self.null) for limit in (low, high))
        if self.side and furthest <= 0:
            return NOT_REPRODUCED
        has_direction = nearest > 0 and self.direction != 0
        if high < least - slack or low > most + slack:
            return DIRECTION_ONLY if has_direction else NOT_REPRODUCED
        if least - slack <= low and high <= most + slack:
            if not self.side:
                return ALSO_NO_EFFECT
            if nearest > 0:
                return REPRODUCED if self._effect else SAME_SIGN
        if has_direction:
            return SIZE_UNSETTLED
        is_a_value = self.published is not None or not self.side  # and not only a sign
        excludes = is_a_value and not low - slack <= self.null + self._effect <= high + slack
        return EXCLUDES_PUBLISHED if excludes else TOO_LITTLE_DATA


Finding = Figure | Table | Note | Claim
