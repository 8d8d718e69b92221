"""The least alpha at which the adaptive forager infers several clusters (Fig. 5A's threshold)."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from decisionsim.reporting import Claim, Estimate, Figure, Finding, Table, at_setting, plots
from decisionsim.studies.foraging import paper
from decisionsim.studies.foraging.data import ALPHA, ForagingCells

SHARE = 90
"""Per cent of the sessions."""
READINGS = {"two or more": 2, "three or more": 3}
PUBLISHED, MARGIN = 0.8, 0.2
"""The margin is what 100 sessions leave open, if failures fall exponentially with alpha."""
REPLICATES = 40
STEPS = [step / 10 for step in range(11)]


def crossing(alphas: pd.Series, shares: pd.Series) -> float:
    """Where ``shares`` first reach ``SHARE``, between the two nearest of the sorted ``alphas``."""
    reached = np.flatnonzero(shares.to_numpy() >= SHARE)
    if not len(reached) or reached[0] == 0:
        return np.nan
    pair = slice(reached[0] - 1, reached[0] + 1)
    return float(np.interp(SHARE, shares.iloc[pair], alphas.iloc[pair]))


def threshold(curve: pd.DataFrame) -> Estimate:
    """The ``crossing`` of a curve, with the interval that its band gives."""
    value, low, high = (crossing(curve["alpha"], curve[end]) for end in ("mean", "high", "low"))
    return Estimate(value, low, high, curve["n"].min())


def clusters(data: ForagingCells) -> Iterator[Finding]:
    """How many clusters the forager forms, by alpha."""
    cells = data.sweep_of(data.with_beliefs(), "agent.alpha")
    if cells.empty:
        return
    planets = data.sweep.frame(
        ["agent.alpha", "replicate", "clusters"], "planets", cells.index.to_numpy()
    )
    formed = planets.groupby(["agent.alpha", "cell", "replicate"])["clusters"].max()
    rows = [
        (name, alpha, *Estimate.share(own >= least).times(100), len(own))
        for name, least in READINGS.items()
        for alpha, own in formed.groupby("agent.alpha")
    ]
    table = pd.DataFrame(rows, columns=["clusters", "alpha", "mean", "low", "high", "n"])
    found = {name: threshold(curve) for name, curve in table.groupby("clusters", sort=False)}

    figure, (axis,) = plots.panels(size=(3.8, 2.7))
    plots.lines(axis, table, "alpha", "clusters", quantity="Clusters at the session's end")
    lines = {f"{SHARE} %": {"ls": ":", "lw": 0.8}, "published threshold": {"ls": "--", "lw": 0.8}}
    for draw, at, line in zip(
        (axis.axhline, axis.axvline), (SHARE, PUBLISHED), lines.values(), strict=True
    ):
        draw(at, color=plots.INK, **line)
    axis.set(xscale="linear", xlabel=ALPHA, ylabel="Sessions (%)", ylim=(0, 102))
    axis.autoscale(axis="x")
    plots.legend(figure, extra=lines)
    base, coefficient = cells.iloc[0][["agent.gamma_base", "agent.gamma_coef"]]
    caption = (
        f"The paper's threshold is the least α that gives several clusters in {SHARE} % of the "
        f"sessions. It names no discounting for them; here γ base = {base:g} and γ coef = "
        f"{coefficient:g}. Bands are 95 % intervals."
    )
    yield Figure("foraging_threshold", "When structure is learnt", caption, figure, table)
    thresholds = pd.DataFrame(map(tuple, found.values()), columns=["alpha", "low", "high"])
    thresholds.insert(0, "clusters", list(found))
    caption = f"Where each curve reaches {SHARE} %, with a 95 % interval."
    yield Table("foraging_thresholds", "Thresholds for α", caption, thresholds)

    chosen = at_setting(paper.as_published(cells), {"agent.gamma_base": 5, "agent.gamma_coef": 1})
    if len(chosen) == len(cells) and paper.are_the_participants(data.sweep, cells):
        design: paper.Design = {"agent.alpha": STEPS, "who": paper.PARTICIPANTS}
        yield Claim(
            f"The least α that gives two or more clusters in {SHARE} % of the sessions",
            found["two or more"],
            PUBLISHED,
            MARGIN,
            0,
            tolerance=MARGIN,
            source="Results, on Fig. 5A",
            lacks=data.sweep.lacks(
                cells.astype({"agent.alpha": float}), design, replicates=REPLICATES
            ),
        )
