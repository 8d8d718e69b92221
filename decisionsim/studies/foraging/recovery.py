"""Parameter recovery and model recovery."""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from decisionsim.fitting.comparison import wins
from decisionsim.reporting import Estimate, Figure, Finding, Table, plots
from decisionsim.studies.foraging.data import BY_PERSON, Data, by_setting, model_name, percent_grid

MOST_PANELS = 20


def _correlation(fits: pd.DataFrame, method: Literal["pearson", "spearman"]) -> float:
    return Estimate.correlation(fits["true"], fits["value"], method).value


def _panel(axis: Axes, values: pd.DataFrame, name: str, colour: str) -> str:
    """Values that crowd at 0, or just under 1, get logarithmic axes. Returns what is shown."""
    shown = plots.label(name)
    if values.to_numpy().max() <= 1 and values["true"].median() > 0.9:
        values, shown = 1 - values, f"1 − {shown}"
    numbers = values.to_numpy()
    least, most = numbers.min(), numbers.max()
    axis.plot(*numbers.T, "o", color=colour, ms=2.5, alpha=0.6, mew=0)
    axis.plot([least, most], [least, most], color="black", lw=0.7)
    if least >= 0 and np.median(numbers) < most / 10:
        top = math.floor(math.log10(most) + 0.01)
        knee = 10.0 ** (top - 3)
        ticks = [tick for tick in (0, 10.0 ** (top - 2), 10.0**top) if tick >= least - knee]
        axis.set_xscale("symlog", linthresh=knee)
        axis.set_yscale("symlog", linthresh=knee)
        for side in (axis.xaxis, axis.yaxis):
            side.set_ticks(ticks, [f"{tick:g}" for tick in ticks])
        ends = (least / 2 - knee / 3, 2 * most)
        axis.set(xlim=ends, ylim=ends)
        axis.minorticks_off()
    axis.set(xlabel="True", ylabel="Fitted")
    return shown


def parameters(data: Data) -> Iterator[Finding]:
    cells = data.fits("foraging_recovery")
    if cells.empty:
        return
    fits = data.sweep.frame(["name", "value", "true"], "parameters", cells.index.to_numpy())
    fits = fits.dropna(subset="true").join(cells[[*BY_PERSON, "design", "search"]], on="cell")
    rows = []
    for setting, ending, own in by_setting(fits):
        parts = list(own.groupby(["model", "name"], sort=False))[:MOST_PANELS]
        figure, axes = plots.panels(len(parts), 4, size=(2.4, 2.5))
        for axis, ((model, name), part) in zip(axes, parts, strict=True):
            r, ranks = (_correlation(part, method) for method in ("pearson", "spearman"))
            name_shown = _panel(axis, part[["true", "value"]], name, plots.colour("agent", model))
            agreement = f", ρ = {ranks:.2f}" if np.isfinite(ranks) else ""
            axis.set_title(f"{model_name(model)}\n{name_shown}{agreement}".replace("= -", "= −"))
            error = part["value"] - part["true"]
            rows.append(
                (setting, model, name, len(part), r, ranks, error.mean(), error.abs().median())
            )
        caption = (
            "A dot is a session, simulated at a participant's fit and fitted again. The line marks "
            "equality, and ρ is Spearman's correlation. Axes are logarithmic where the values "
            "crowd near 0. The candidates are shifted, so that the true values are not among them."
        )
        title, table = f"Parameter recovery ({setting})", own.drop(columns="cell")
        yield Figure(f"foraging_recovery_{ending}", title, caption, figure, table)
    if rows:
        columns = ["setting", "model", "parameter", "n", "r", "rank_r", "bias", "median_error"]
        caption = (
            "r is Pearson's correlation of true and fitted values, and rank_r Spearman's. A "
            "parameter for which they are low says little about an individual."
        )
        table = pd.DataFrame(rows, columns=columns)
        yield Table("foraging_recovery", "How well parameters are recovered", caption, table)


def models(data: Data) -> Iterator[Finding]:
    for setting, ending, fits in by_setting(data.fits("foraging_recovery")):
        cv = fits.pivot_table(
            index=["task.generator", "who", "task.dataset"], columns="model", values="cv"
        ).dropna()
        if cv.shape[1] < 2 or cv.empty:
            continue
        won = pd.DataFrame(wins(cv.to_numpy(float)), cv.index, cv.columns)
        shares = 100 * won.groupby("task.generator").mean()
        figure, (axis,) = plots.panels(size=(3.8, 2.7))
        percent_grid(axis, shares, "Sessions (%)")
        axis.set(
            xlabel="Model with the best cross-validation score", ylabel="Model that made the data"
        )
        title, caption = f"Model recovery ({setting})", "Each row sums to 100."
        yield Figure(f"foraging_confusion_{ending}", title, caption, figure, shares.reset_index())
