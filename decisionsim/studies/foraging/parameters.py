"""The adaptive model's fitted parameters, against behaviour and against each other (Fig. 5)."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from decisionsim.reporting import Estimate, Figure, Finding, plots
from decisionsim.stats import intervals
from decisionsim.studies.foraging.behaviour import AFTER_SWITCH, SLOWING, contrasts
from decisionsim.studies.foraging.data import (
    ALPHA,
    GAMMA_BASE,
    GAMMA_COEF,
    PAPERS_METHOD,
    ForagingCells,
    main_settings,
)

THRESHOLDS = {"alpha": 0.8, "gamma_coef": 0}
VALIDATED_BY = {"alpha": SLOWING, "gamma_coef": AFTER_SWITCH}
AXES = {
    "alpha": ALPHA,
    "gamma_base": GAMMA_BASE,
    "gamma_coef": GAMMA_COEF,
    SLOWING: "Decision time, switch minus no switch (z)",
    AFTER_SWITCH: "Overharvest, switch minus no switch (digs)",
}
PARAMETERS = ["alpha", "gamma_base", "gamma_coef"]


def curvature(x: pd.Series, y: pd.Series) -> Estimate:
    """The coefficient of x squared in a quadratic regression. It is positive for a U shape."""
    if len(x) < 5 or x.nunique() < 3:
        return Estimate()
    coefficients, covariance = np.polyfit(x, y, 2, cov=True)
    low, high = intervals.student(coefficients[0], np.sqrt(covariance[0, 0]), len(x) - 3)
    return Estimate(float(coefficients[0]), float(low), float(high), len(x))


def _fitted(data: ForagingCells) -> pd.DataFrame:
    """A row per participant and main setting, for the first form of the adaptive model."""
    fits = data.cells("foraging_fit").query("agent == 'adaptive'")
    if fits.empty:
        return fits
    fits = fits[fits["model"] == fits["model"].iloc[0]]
    parts = (fits[fits["setting"] == setting] for setting in main_settings(fits))
    return pd.concat(parts).drop_duplicates(["setting", "who"])[["setting", "who", *PARAMETERS]]


def _settings(table: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, dict[str, Any], str]]:
    for at, (setting, part) in enumerate(table.groupby("setting", sort=False)):
        colour = plots.INK if setting == PAPERS_METHOD else plots.colour("Setting", setting)
        yield part, {"color": colour, "label": setting}, plots.MARKERS[at]


def _scatter(axis: Axes, table: pd.DataFrame, x: str, y: str, degree: int) -> None:
    for part, style, marker in _settings(table.dropna(subset=[x, y])):
        axis.plot(part[x], part[y], marker, ms=3, alpha=0.55, mew=0, color=style["color"])
        if part[x].nunique() > degree + 1:
            axis.plot(*np.polynomial.Polynomial.fit(part[x], part[y], degree).linspace(), **style)
    axis.set(xlabel=AXES[x], ylabel=AXES[y])


def distributions(data: ForagingCells) -> Iterator[Finding]:
    """Fig. 5: the fitted values, alone and against behaviour."""
    table = _fitted(data)
    if table.empty:
        return
    found = contrasts(data.people) if len(data.people) else {}
    table = table.assign(**{t: table["who"].map(found[t]) for t in VALIDATED_BY.values() if found})
    panels: list[tuple[str, str | None]] = []
    for name, test in VALIDATED_BY.items():
        panels += [(name, None)] + [(name, test)] * bool(found and table[test].count())
    figure, axes = plots.panels(len(panels), 3 if len(panels) == 3 else 2, size=(3.6, 2.7))
    for axis, (name, against) in zip(axes, panels, strict=True):
        if against:
            _scatter(axis, table, name, against, 1)
            continue
        for part, style, _ in _settings(table):
            axis.plot(np.arange(len(part)) + 1, np.sort(part[name]), ".-", ms=3, lw=0.6, **style)
        axis.axhline(THRESHOLDS[name], color=plots.INK, ls=":", lw=1)
        axis.set(xlabel="Participants, in order of the value", ylabel=AXES[name])
    plots.legend(figure, extra={"the paper's threshold": {"ls": ":", "lw": 1}})
    caption = (
        "Fig. 5, for the adaptive model. A dot is a participant. Straight lines are least-squares "
        "fits, on all types of planet."
    )
    yield Figure("foraging_parameters", "Fitted parameters", caption, figure, table)


def relations(data: ForagingCells) -> Iterator[Finding]:
    """The fitted values against each other."""
    table = _fitted(data)
    if table.empty or table["who"].nunique() < 2:
        return
    figure, axes = plots.panels(3, size=(2.6, 2.5))
    _scatter(axes[0], table, "alpha", "gamma_base", 2)
    _scatter(axes[1], table, "alpha", "gamma_coef", 2)
    _scatter(axes[2], table, "gamma_base", "gamma_coef", 1)
    plots.legend(figure)
    caption = (
        "The adaptive model's parameters against each other. A dot is a participant. Curves are "
        "least-squares fits: quadratic in α, and straight in γ base."
    )
    yield Figure("foraging_relations", "Relations between parameters", caption, figure, table)
