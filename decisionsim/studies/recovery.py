"""Parameter recovery and model recovery, for every family of models.

The frames have a row for each fit of a simulated session, or for each of its parameters, with the
columns ``model``, ``generator``, ``participant`` and ``dataset``.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from decisionsim.fitting.comparison import RECOVERABLE, confusion
from decisionsim.reporting import Estimate, Figure, Finding, Note, Table, plots
from decisionsim.reporting.scales import name_ticks, shortened

MOST_PANELS = 24
TOLD_APART = 0.6
SESSION = ["generator", "participant", "dataset"]


@dataclass(frozen=True)
class RecoverySection:
    """How the findings about one setting are named."""

    files: str  # a pattern, such as "choices_{}_2"
    label: str = ""  # of the setting, if there are several
    model_name: Callable[[str], str] = str
    simulated_at: str = "at their estimates"

    def name(self, text: str) -> str:
        """Of a finding's file."""
        return self.files.format(text)

    def title(self, text: str) -> str:
        """``text``, with the setting."""
        return f"{text}, {self.label}" if self.label else text


def parameters(section: RecoverySection, found: pd.DataFrame) -> Iterator[Finding]:
    """Each parameter's ``estimate`` against its ``true`` value, by ``name``, with any ``scale``."""
    found = found.dropna(subset="true")
    if found.empty:
        return
    parts, rows = list(found.groupby(["model", "name"], sort=False)), []
    for (model, name), part in parts:
        ranks, plain = (
            Estimate.correlation(part["true"], part["estimate"], method).value
            for method in ("spearman", "pearson")
        )
        error = part["estimate"] - part["true"]
        rows.append((model, name, len(part), ranks, plain, error.median(), error.abs().median()))
        start = f"{section.title(str(model))}: {name}"
        if part["true"].round(6).nunique() < 3 or len(part) < 5:
            yield Note(f"{start} has too few different fitted values to judge its recovery.")
        elif not ranks >= RECOVERABLE:
            yield Note(
                f"{start} cannot be recovered from these sessions (Spearman's ρ = "
                f"{np.nan_to_num(ranks):.2f}), so its estimates say little about an individual."
            )
    columns = ["model", "parameter", "sessions", "spearman", "pearson", "bias", "error"]
    table = pd.DataFrame(rows, columns=columns)

    figure, axes = plots.panels(min(len(parts), MOST_PANELS), 4, size=(2.4, 2.5))
    colours = plots.colours("agent", found["model"].unique())
    for axis, ((model, name), part), r in zip(axes, parts, table["spearman"], strict=False):
        shown = _panel(axis, part, str(name), colours[model])
        agreement = f", ρ = {r:.2f}".replace("-", "−") if np.isfinite(r) else ""
        whose = f"{section.model_name(str(model))}\n" if len(colours) > 1 else ""
        axis.set_title(f"{whose}{shown}{agreement}")
    caption = (
        f"A dot is a participant's session, simulated {section.simulated_at} and fitted again. "
        "The line marks equality, and ρ is Spearman's correlation. Axes are logarithmic where the "
        "values crowd near 0."
    )
    data = found[["model", "participant", "dataset", "name", "true", "estimate"]]
    yield Figure(
        section.name("recovery"), section.title("Parameter recovery"), caption, figure, data
    )
    yield Table(
        section.name("recovered"),
        section.title("How well parameters are recovered"),
        "The bias is the median of fitted minus true, and the error the median of its size.",
        table,
    )


def _panel(axis: Axes, part: pd.DataFrame, name: str, colour: str) -> str:
    """Values that crowd at 0, or just under 1, get logarithmic axes. Returns what is shown."""
    shown, values = plots.label(name), part[["true", "estimate"]]
    if values.to_numpy().max() <= 1 and values["true"].median() > 0.9:
        values, shown = 1 - values, f"1 − {shown}"
    numbers = values.to_numpy()
    least, most = numbers.min(), numbers.max()
    axis.plot(*numbers.T, "o", color=colour, ms=3, alpha=0.6, mew=0)
    axis.plot([least, most], [least, most], color="black", lw=0.7)
    is_log = "scale" in part and part["scale"].iloc[0] == "log"
    if least >= 0 and np.quantile(numbers, 0.1 if is_log else 0.5) < most / 10:
        top = math.floor(math.log10(most) + 0.01)
        knee = 10.0 ** (top - 3)
        ticks = [tick for tick in (0, 10.0 ** (top - 2), 10.0**top) if tick >= least - knee]
        if least > 10 * knee:  # far from 0, so that these ticks would leave only one in view
            decades = 10.0 ** np.arange(top - 2, top + 2)
            steps = np.outer(decades, (1, 3)).ravel()
            ticks = steps[(steps >= least / 2) & (steps <= 2 * most)].tolist()
        axis.set_xscale("symlog", linthresh=knee)
        axis.set_yscale("symlog", linthresh=knee)
        for side in (axis.xaxis, axis.yaxis):
            side.set_ticks(ticks, [f"{tick:g}" for tick in ticks])
        ends = (least / 2 - knee / 3, 2 * most)
        axis.set(xlim=ends, ylim=ends)
        axis.minorticks_off()
    axis.set(xlabel="True", ylabel="Fitted")
    return shown


def models(
    section: RecoverySection, fits: pd.DataFrame, scores: Sequence[str], words: str
) -> Iterator[Finding]:
    """The confusion matrix by each column of ``scores``. The first, in ``words``, is drawn."""
    names = list(fits["model"].unique())
    if len(names) < 2:
        return
    tables = {}
    for score in scores:
        wide = fits.pivot_table(score, SESSION, "model").reindex(columns=names).dropna()
        if len(wide):
            generator, makers = pd.factorize(wide.index.get_level_values("generator"))
            shares = confusion(wide.to_numpy(float), generator, len(makers))
            order = sorted(makers, key=lambda x: names.index(x) if x in names else len(names))
            tables[score] = pd.DataFrame(100 * shares, makers, names).loc[order]
    if scores[0] not in tables:
        return
    percent = tables[scores[0]]
    for name in percent.index.intersection(names):
        if percent.loc[name, name] < 100 * TOLD_APART:
            rival = percent.loc[name].drop(name).idxmax()
            yield Note(
                f"{section.title(name)}: {words} finds this model in only "
                f"{percent.loc[name, name]:.0f} % of its own sessions, and takes it for {rival} in "
                f"{percent.loc[name, rival]:.0f} %. These sessions do not tell the two apart well."
            )
    figure, (axis,) = plots.panels(size=(2.8 + 0.7 * len(names), 2.0 + 0.4 * len(percent)))
    shown = percent.rename(index=section.model_name, columns=section.model_name)
    percent_grid(axis, shown, "Sessions (%)")
    axis.set(xlabel=f"Best model by {words}", ylabel="Model that made the data")
    others = " The data also give the matrix by other scores." if len(tables) > 1 else ""
    yield Figure(
        section.name("confusion"),
        section.title("Model recovery: the confusion matrix"),
        f"Each row sums to 100.{others}",
        figure,
        pd.concat(tables, names=["criterion", "made by"]).reset_index(),
    )


def percent_grid(axis: Axes, shares: pd.DataFrame, label: str) -> None:
    """A table of percentages as shaded tiles, each with its number."""
    image = axis.imshow(shares, cmap="Greys", vmin=0, vmax=100, aspect="auto")
    for (row, column), value in np.ndenumerate(shares.to_numpy(float)):
        if np.isfinite(value):
            colour = "white" if value > 55 else "black"
            axis.text(column, row, f"{value:.0f}", ha="center", va="center", color=colour)
    name_ticks(axis, [name.replace(" ", "\n", 1) for name in shares.columns])
    axis.set_yticks(range(len(shares)), [shortened(name, 28) for name in shares.index])
    axis.figure.colorbar(image, ax=axis, label=label)
