"""Parameter recovery and model recovery."""

from collections.abc import Iterator

import pandas as pd

from decisionsim.fitting.comparison import wins
from decisionsim.reporting import Figure, Finding, Table, plots
from decisionsim.studies.foraging.data import BY_PERSON, Data, by_setting


def parameters(data: Data) -> Iterator[Finding]:
    cells = data.fits("foraging_recovery")
    if cells.empty:
        return
    fits = data.sweep.frame(["name", "value", "true"], "parameters", cells.index.to_numpy())
    fits = fits.dropna(subset="true").join(cells[[*BY_PERSON, "design", "search"]], on="cell")
    rows = []
    for setting, ending, own in by_setting(fits):
        parts = list(own.groupby(["model", "name"], sort=False))[:20]
        figure, axes = plots.panels(len(parts), 4, size=(2.5, 2.4))
        models = list(own["model"].unique())
        for axis, ((model, name), part) in zip(axes, parts, strict=True):
            r = plots.against_truth(
                axis, part["true"], part["value"], f"{model}: {name}", models.index(model)
            )
            axis.set(xlabel="True", ylabel="Fitted")
            error = part["value"] - part["true"]
            rows.append((setting, model, name, len(part), r, error.mean(), error.abs().median()))
        caption = (
            "Sessions simulated at each participant's fit, and fitted again with candidates "
            "that are shifted, so that the true values are not among them."
        )
        title = f"Parameter recovery, {setting}"
        yield Figure(
            f"foraging_recovery_{ending}", title, caption, figure, own.drop(columns="cell")
        )
    if rows:
        columns = ["setting", "model", "parameter", "n", "r", "bias", "median_error"]
        caption = "r is Pearson's. A parameter with a low r says little about an individual."
        yield Table(
            "foraging_recovery",
            "How well parameters are recovered",
            caption,
            pd.DataFrame(rows, columns=columns),
        )


def models(data: Data) -> Iterator[Finding]:
    for setting, ending, fits in by_setting(data.fits("foraging_recovery")):
        cv = fits.pivot_table(
            index=["task.generator", "who", "task.dataset"], columns="model", values="cv"
        ).dropna()
        if cv.shape[1] < 2 or cv.empty:
            continue
        won = pd.DataFrame(wins(cv.to_numpy(float)), cv.index, cv.columns)
        shares = 100 * won.groupby("task.generator").mean()
        figure, (axis,) = plots.panels(size=(3.8, 3))
        image = axis.imshow(shares, cmap="Blues", vmin=0, vmax=100)
        for row, values in enumerate(shares.to_numpy()):
            for column, value in enumerate(values):
                axis.text(
                    column,
                    row,
                    f"{value:.0f}",
                    ha="center",
                    va="center",
                    color="white" if value > 55 else "black",
                )
        axis.set_xticks(range(shares.shape[1]), shares.columns)
        axis.set_yticks(range(len(shares)), shares.index)
        axis.set(
            xlabel="Model with the best cross-validation score", ylabel="Model that made the data"
        )
        figure.colorbar(image, label="Sessions (%)")
        title, caption = f"Model recovery, {setting}", "Each row sums to 100."
        yield Figure(f"foraging_confusion_{ending}", title, caption, figure, shares.reset_index())
