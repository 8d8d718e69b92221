"""Predictive checks by the models' own ``statistics``, such as quantiles of response times."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.axes import Axes

from decisionsim.reporting import Estimate, Figure, Finding, Note, Table, plots
from decisionsim.stats.inference import compare_samples
from decisionsim.studies.choices.checks import NOTABLE, PEOPLE
from decisionsim.studies.choices.data import FitSetting, listed

SIDES = ["real", "simulated"]


def predictions(setting: FitSetting) -> Iterator[Finding]:
    """Each statistic of the simulations, beside the participants'."""
    sweep = setting.sweep
    if "fit_check" not in sweep.tasks or "statistics.name" not in sweep.outputs("fit_check"):
        return
    rows = setting.rows("fit_check", ["name", *SIDES], "statistics").dropna(subset=SIDES)
    if rows.empty:
        return
    means = rows.groupby(["model", "name", "participant"], sort=False)[SIDES].mean().reset_index()
    parts = means["name"].str.rpartition(": ")
    means["panel"], means["label"] = parts[0].replace("", "Statistics"), parts[2]
    table = []
    for model, own in means.groupby("model", sort=False):
        missed, tests = [], own["name"].nunique()
        for name, part in own.groupby("name", sort=False):
            real, simulated = part["real"], part["simulated"]
            gap = Estimate.mean(simulated - real)
            table.append((model, name, real.mean(), simulated.mean(), *gap))
            size = own.loc[own["panel"] == part["panel"].iloc[0], "real"].abs().mean()
            is_notable = len(part) > 1 and abs(gap.value) > NOTABLE * size
            if is_notable and compare_samples(simulated, real, paired=True).p < 0.05 / tests:
                missed.append(f'"{name}" ({simulated.mean():.3g} against {real.mean():.3g})')
        if missed:
            yield Note(
                f"{setting.title(str(model))}: its simulations miss the participants in "
                f"{listed(missed)}."
            )
    yield _figure(setting, means)
    columns = ["model", "statistic", "real", "simulated", "difference", "low", "high"]
    yield Table(
        setting.name("statistics"),
        setting.title("Simulated statistics against real"),
        "The difference is simulated minus real, with its 95 % interval across participants.",
        pd.DataFrame(table, columns=columns),
    )


def _figure(setting: FitSetting, means: pd.DataFrame) -> Figure:
    people = means.drop_duplicates(["name", "participant"])
    both = pd.concat([people.assign(model=PEOPLE, simulated=people["real"]), means])
    panels, order, shown = list(both["panel"].unique()), list(both["model"].unique()), []
    figure, axes = plots.panels(len(panels), size=(3.2, 2.6))
    alike = dict[tuple[str, ...], list[Axes]]()
    for axis, panel in zip(axes, panels, strict=True):
        own = both[both["panel"] == panel]
        shown.append(plots.estimates(own, ["panel", "model", "label"], "simulated"))
        labels = list(own["label"].unique())
        plots.bars(
            axis, shown[-1], "label", "model", order, quantity="agent", categories=labels, dots=True
        )
        quantity, _, along = panel.partition(", by ")
        axis.set(ylabel=quantity, xlabel=along.capitalize())
        for line in axis.lines:
            if line.get_label() == PEOPLE:
                line.set_color("black")
        if along:
            alike.setdefault((along, *quantity.split()[:2]), []).append(axis)
    for group in alike.values():  # such as the shares of four decks
        ends = [end for axis in group for end in axis.get_ylim()]
        for axis in group:
            axis.set_ylim(min(ends), max(ends))
    plots.legend(figure, "Responses made by")
    caption = (
        f"Each model responds for itself, on each participant's trials, {setting.simulated_at}. "
        "Means and 95 % intervals are across participants."
    )
    title = setting.title("Predictive checks by the models' own statistics")
    return Figure(setting.name("own_checks"), title, caption, figure, pd.concat(shown))
