"""The estimates, their correlations, and what speaks against trusting them."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from decisionsim.reporting import Estimate, Figure, Finding, Note, Table, plots
from decisionsim.results.narrow_ranges import narrow_ranges
from decisionsim.studies.choices.data import FitSetting, listed, use_scale

GROUP = ("group_median", "group_low", "group_high")
MANY = 0.25
MOST_PAIRS = 10


def warnings(setting: FitSetting) -> Iterator[Finding]:
    """Searches that did not converge, and estimates at an edge or without a standard error."""
    for task, what in (
        ("fit", "participants"),
        ("fit_recovery", "sessions simulated for participants"),
    ):
        for model, fits in setting.rows(task, ["converged", "loo"]).groupby("model", sort=False):
            who = list(fits.loc[~fits["converged"].astype(bool), "participant"].unique())
            if who and fits["loo"].notna().any():
                yield Note(
                    f"{setting.title(str(model))}: the chains did not converge on the {what} "
                    f"{listed(who)}. Try more task.iterations, or fix a parameter."
                )
            elif who:
                yield Note(
                    f"{setting.title(str(model))}: the search did not converge for {what} "
                    f"{listed(who)}. Try more task.points, or fix a parameter."
                )
    if setting.rows("fit", ["nll"])["model"].nunique() == 1:  # or else the comparison says it
        yield from map(Note, narrow_ranges(setting.sweep, setting.cells.index.to_numpy()))
    found = setting.rows("fit", ["name", "se", "at_edge", "group_median"], "parameters")
    sampled = set()  # a fit by simulation gives its parameters no standard errors
    if not found.empty and "nll_se" in setting.sweep.outputs("fit"):
        sampled = set(setting.rows("fit", ["nll_se"]).dropna(subset="nll_se")["model"])
    for (model, name), rows in found.groupby(["model", "name"], sort=False):
        at_edge = rows["at_edge"].astype(bool)
        is_open = rows["se"].isna() & ~at_edge
        said, is_alone = [], bool(rows["group_median"].isna().all())
        if at_edge.mean() >= MANY:
            said.append(
                f"{name} lies at an end of its range for {at_edge.sum():,} of {len(rows):,} "
                "participants."
                + " task.pool=group draws such estimates toward the group's."
                * is_alone
            )
        if is_open.mean() >= MANY and model not in sampled:
            said.append(
                f"{name} has no standard error for {is_open.sum():,} of {len(rows):,} "
                "participants: other values of it fit their choices as well."
            )
        if said:
            yield Note(f"{setting.title(str(model))}: {' '.join(said)}")


def parameters(setting: FitSetting) -> Iterator[Finding]:
    """The estimates' distributions and correlations."""
    found = setting.rows(
        "fit", ["name", "estimate", "se", "at_edge", "scale", *GROUP], "parameters"
    )
    if found.empty:
        return
    groups = found.groupby(["model", "name"], sort=False)
    table = groups.agg(
        n=("estimate", "count"),
        median=("estimate", "median"),
        lower_quartile=("estimate", lambda x: x.quantile(0.25)),
        upper_quartile=("estimate", lambda x: x.quantile(0.75)),
        median_se=("se", "median"),
        at_edge=("at_edge", "sum"),
    )
    table = table.join(groups[list(GROUP)].median().dropna(axis=1, how="all")).reset_index()
    caption = "Across participants."
    if "group_median" in table:
        caption += " The group columns give the median and central 95 % of like people."
    yield Table(setting.name("estimates"), setting.title("Estimates"), caption, table)

    correlations = []
    for number, (model, rows) in enumerate(found.groupby("model", sort=False)):
        scales = dict(zip(rows["name"], rows["scale"], strict=True))
        wide = rows.pivot(index="participant", columns="name", values="estimate")[list(scales)]
        pairs = {
            pair: Estimate.correlation(wide[pair[0]], wide[pair[1]], "spearman")
            for pair in combinations(scales, 2)
        }
        correlations += [(model, *pair, *r) for pair, r in pairs.items()]
        yield _figure(setting, number, str(model), wide, scales, pairs)
    if correlations:
        columns = ["model", "first", "second", "spearman", "low", "high"]
        yield Table(
            setting.name("correlations"),
            setting.title("Correlations between estimates"),
            "Across participants, with 95 % intervals. A strong one may mean that two parameters "
            "trade off in the fit.",
            pd.DataFrame(correlations, columns=columns),
        )


def _figure(
    setting: FitSetting,
    number: int,
    model: str,
    wide: pd.DataFrame,
    scales: dict[str, str],
    pairs: dict[tuple[str, str], Estimate],
) -> Figure:
    strongest = sorted(pairs, key=lambda pair: -np.nan_to_num(abs(pairs[pair].value)))[:MOST_PAIRS]
    figure, axes = plots.panels(len(scales) + len(strongest), 4, size=(2.4, 2.2))
    colour = plots.colour("agent", model)
    for axis, (name, scale) in zip(axes, scales.items(), strict=False):
        use_scale(axis.set_xscale, wide[name], scale)
        axis.ecdf(wide[name], color=colour)
        axis.set(xlabel=plots.label(name), ylabel="Cumulative share")
    for axis, (x, y) in zip(axes[len(scales) :], strongest, strict=True):
        use_scale(axis.set_xscale, wide[x], scales[x])
        use_scale(axis.set_yscale, wide[y], scales[y])
        axis.plot(wide[x], wide[y], "o", color=colour, ms=3, alpha=0.6)
        axis.set(xlabel=plots.label(x), ylabel=plots.label(y))
        if np.isfinite(r := pairs[x, y].value):
            axis.set_title(f"ρ = {r:.2f}".replace("-", "−"))
    caption = (
        "Each parameter's distribution over participants, and then a point for each. ρ is "
        "Spearman's correlation."
    )
    name, title = setting.name(f"estimates_{number + 1}"), setting.title(f"Estimates of {model}")
    return Figure(name, title, caption, figure, wide.reset_index())
