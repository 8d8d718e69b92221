"""Figures and claims about the gap between the halves, over each parameter and world."""

from collections.abc import Iterator

import pandas as pd

from decisionsim.reporting import Claim, Estimate, Figure, Finding, Sweep, Table, plots
from decisionsim.stats.inference import compare_samples
from decisionsim.studies.food.data import MIXED, basis, varied
from decisionsim.studies.food.learning import RATES

NOTICE = "the model's page, Things to notice"
FURTHER_WORLDS = {"reverse_gradient", "switch", "mixture"}
GAP = "Gap between the halves"
FLAT = 1e-9


def _top_minus_bottom(sweep: Sweep, cell: pd.DataFrame, output: str) -> Estimate:
    if cell.empty:
        return Estimate()
    rows = sweep.frame([f"top_{output}", f"bottom_{output}"], cells=cell.index.to_numpy())
    gaps = rows[f"top_{output}"] - rows[f"bottom_{output}"]
    return Estimate.exact(gaps.iloc[0]) if cell["task.exact"].iloc[0] else Estimate.mean(gaps)


def halves(sweep: Sweep, cells: pd.DataFrame) -> Iterator[Finding]:
    """The top half against the bottom one at the defaults: a table, and the claims."""
    cells, rows = varied(cells, exact=False), []
    for cell, world in cells["env"].items():
        values = sweep.frame(["top_v_high", "bottom_v_high"], cells=[cell])
        if len(values) > 1:
            test = compare_samples(values["top_v_high"], values["bottom_v_high"], paired=True)
            rows.append({"env": world, **test._asdict()})
    if rows:
        table = pd.DataFrame(rows).rename(columns={"first": "top", "second": "bottom"})
        caption = "Final value of the best food at the default setting, paired by replicate."
        yield Table("food_halves", "Top against bottom", caption, table)
    gradient, random = (cells[cells["env"] == world] for world in ("gradient", "random"))
    text = "gradient: early menus leave a difference in the final values (gap)"
    yield Claim(text, _top_minus_bottom(sweep, gradient, "v_high"), source=NOTICE)
    text = "gradient: given the same menu, the halves end up choosing differently (share locked in)"
    locked_in = _top_minus_bottom(sweep, gradient, "locked_in").times(-1).within(-1, 1)
    yield Claim(text, locked_in, source=NOTICE)
    yield Claim(
        "random: the halves do not differ (gap)",
        _top_minus_bottom(sweep, random, "v_high"),
        direction=0,
        tolerance=0.05,
        source="our control, from the page's definition of this world",
    )


def planes(sweep: Sweep, cells: pd.DataFrame) -> Iterator[Finding]:
    """Heat maps of the gap over both learning rates, and over both palatabilities."""
    pairs = {"learning rates": RATES, "palatability": ["env.p_low", "env.p_high"]}
    for title, (x, y) in pairs.items():
        part = varied(cells, [x, y, MIXED])
        by_panel = part.groupby(["env", MIXED])
        part = part[by_panel[[x, y]].transform("nunique").min(axis=1) > 1]
        has_gap = part["gap"].abs().groupby(part["env"]).transform("max") > FLAT
        parts = list(part[has_gap].sort_values([MIXED, "env"]).groupby([MIXED, "env"]))[:12]
        if not parts:
            continue
        gaps = part["gap"]
        colours = plots.diverging(gaps) if gaps.min() < -FLAT else {"vmin": 0, "vmax": gaps.max()}
        figure, axes = plots.panels(len(parts), 2, size=(3.1, 2.4))
        for axis, ((mixed, world), rows) in zip(axes, parts, strict=True):
            image = plots.heat_map(axis, rows, x, y, "gap", **colours)
            axis.set_title(f"{world}, responsivity {'on' if mixed else 'off'}")
        figure.colorbar(image, ax=axes, label=GAP)
        caption = basis(sweep, part, [x, y, MIXED])
        if flat := ", ".join(part.loc[~has_gap, "env"].unique()):
            caption += f" Not shown, because the gap is 0 throughout: {flat}."
        table = part[["env", MIXED, x, y, "gap"]]
        yield Figure(f"food_gap_{x}", f"The gap over {title}", caption, figure, table)


def _balanced_gaps(sweep: Sweep, cells: pd.DataFrame) -> pd.Series:
    """With each group of agents counting equally in its half."""
    groups = sweep.frame(["top", "v_high"], "groups", cells.index.to_numpy())
    means = groups.pivot_table("v_high", "cell", "top")
    return pd.Series(means[True] - means[False])


def curves(sweep: Sweep, cells: pd.DataFrame) -> Iterator[Finding]:
    """The gap against the world's length, and against the chance of switching."""
    titles = {"env.grid_size": "the world's length", "agent.p_switch": "the chance of switching"}
    for key, title in titles.items():
        part = varied(cells, [key]).sort_values("env")
        part = part[part.groupby("env")[key].transform("nunique") > 1]
        if part.empty:
            continue
        table, caption = part[["env", key, "gap"]], basis(sweep, part, [key])
        shown = {"gap": GAP}
        if key == "env.grid_size" and (part[key] % 8).any():
            table = table.assign(balanced=_balanced_gaps(sweep, part))
            shown["balanced"] = "Gap, with equal groups"
            caption += (
                " The halves have the same mix of agents only where 8 divides the length, so (a) "
                "zigzags. In (b), each group of agents counts equally."
            )
        figure, axes = plots.panels(len(shown), sharey=True)
        for axis, (column, label) in zip(axes, shown.items(), strict=True):
            plots.lines(axis, table.assign(mean=table[column]), key, "env")
            axis.set_ylabel(label)
        plots.legend(figure)
        yield Figure(f"food_gap_{key}", f"The gap over {title}", caption, figure, table)


def extensions(sweep: Sweep, cells: pd.DataFrame) -> Iterator[Finding]:
    """The gap and the share locked in, in further worlds and with more foods."""
    key, outputs = "env.palatability", ["gap", "bottom_locked_in"]
    cells = varied(cells, [key], exact=False)
    if not FURTHER_WORLDS & set(cells["env"]) and cells[key].isna().all():
        return
    table = sweep.summary(["env", key], outputs, cells=cells.index, task="food")
    table["foods"] = table.pop(key).fillna("[0.25,0.75]").str.strip("[]").str.replace(",", ", ")
    table = table.sort_values(["env", "foods"], ascending=[True, False])
    figure, axes = plots.panels(len(outputs))
    for axis, output in zip(axes, outputs, strict=True):
        plots.bars(axis, table[table["output"] == output], "env", "foods")
        axis.set(xlabel=plots.label("env"), ylabel=plots.label(output))
    plots.legend(figure, "Palatability of each food")
    caption = (
        "An agent is locked in if it ends up valuing another food above the best. Bars have 95 % "
        f"intervals. {basis(sweep, cells, [key])}"
    )
    yield Figure("food_extensions", "More worlds and more foods", caption, figure, table)
