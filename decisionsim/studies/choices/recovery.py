"""Parameter recovery and model recovery."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from decisionsim.fitting.comparison import RECOVERABLE, confusion
from decisionsim.reporting import Estimate, Figure, Finding, Note, Table, plots
from decisionsim.reporting.scales import name_ticks, shortened
from decisionsim.studies.choices.data import Comparable, criterion, use_scale

MOST_PANELS = 24
TOLD_APART = 0.6


def parameters(setting: Comparable) -> Iterator[Finding]:
    found = setting.rows("fit_recovery", ["name", "estimate", "true", "scale"], "parameters")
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
        start = f"{setting.title(str(model))}: {name}"
        if part["true"].round(6).nunique() < 3 or len(part) < 5:
            yield Note(f"{start} has too few different fitted values to judge its recovery.")
        elif not ranks >= RECOVERABLE:
            yield Note(
                f"{start} cannot be recovered from these trials (Spearman's ρ = "
                f"{np.nan_to_num(ranks):.2f}), so its estimates say little about an individual."
            )
    columns = ["model", "parameter", "sessions", "spearman", "pearson", "bias", "error"]
    table = pd.DataFrame(rows, columns=columns)

    figure, axes = plots.panels(min(len(parts), MOST_PANELS), 4, size=(2.5, 2.4))
    colours = plots.colours("agent", found["model"].unique())
    for axis, ((model, name), part), r in zip(axes, parts, table["spearman"], strict=False):
        both = pd.concat([part["true"], part["estimate"]])
        for set_scale in axis.set_xscale, axis.set_yscale:
            use_scale(set_scale, both, part["scale"].iloc[0])
        axis.plot([both.min(), both.max()], [both.min(), both.max()], color="black", lw=0.7)
        axis.plot(part["true"], part["estimate"], "o", color=colours[model], ms=3, alpha=0.5)
        label = plots.label(str(name))
        title = f"{model}, ρ = {r:.2f}" if np.isfinite(r) else str(model)
        axis.set(title=title, xlabel=f"{label}, true", ylabel=f"{label}, fitted")
    caption = (
        "Sessions simulated at each participant's estimates, and fitted again. ρ is Spearman's."
    )
    shown = found[["model", "participant", "dataset", "name", "true", "estimate"]]
    yield Figure(
        setting.name("recovery"), setting.title("Parameter recovery"), caption, figure, shown
    )
    yield Table(
        setting.name("recovered"),
        setting.title("How well parameters are recovered"),
        "The bias is the median of fitted minus true, and the error the median of its size.",
        table,
    )


def models(setting: Comparable) -> Iterator[Finding]:
    fits = setting.rows("fit_recovery", ["aic", "bic", "ibic", "cv"])
    names = list(fits["model"].unique())
    if len(names) < 2:
        return
    column, words = criterion(fits)
    tables = {}
    for score in dict.fromkeys([column, "aic", "cv"]):
        wide = fits.pivot(
            index=["generator", "participant", "dataset"], columns="model", values=score
        )
        if len(wide := wide[names].dropna()):
            generator, makers = pd.factorize(wide.index.get_level_values("generator"))
            shares = confusion(wide.to_numpy(float), generator, len(makers))
            order = sorted(makers, key=lambda x: names.index(x) if x in names else len(names))
            tables[score] = pd.DataFrame(100 * shares, makers, names).loc[order]
    if column not in tables:
        return
    percent = tables[column]
    for name in percent.index.intersection(names):
        if percent.loc[name, name] < 100 * TOLD_APART:
            rival = percent.loc[name].drop(name).idxmax()
            yield Note(
                f"{setting.title(name)}: {words} finds this model in only "
                f"{percent.loc[name, name]:.0f} % of its own sessions, and takes it for {rival} in "
                f"{percent.loc[name, rival]:.0f} %. These trials do not tell the two apart well."
            )
    figure, (axis,) = plots.panels(size=(2.8 + 0.5 * len(names), 2.0 + 0.4 * len(percent)))
    image = axis.imshow(percent, cmap="Blues", vmin=0, vmax=100, aspect="auto")
    for (row, at), value in np.ndenumerate(percent.to_numpy()):
        ink = "white" if value > 55 else "black"
        axis.text(at, row, f"{value:.0f}", ha="center", va="center", color=ink)
    name_ticks(axis, names)
    axis.set_yticks(range(len(percent)), [shortened(name, 28) for name in percent.index])
    axis.set(xlabel=f"Model with the best {words}", ylabel="Model that made the data")
    figure.colorbar(image, label="Sessions (%)")
    yield Figure(
        setting.name("confusion"),
        setting.title("Model recovery: the confusion matrix"),
        "Each row sums to 100. The data also give the matrix by AIC and by cross-validation.",
        figure,
        pd.concat(tables, names=["criterion", "made by"]).reset_index(),
    )
