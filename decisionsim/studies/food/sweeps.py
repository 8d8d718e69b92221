"""The lock-in gap: between halves, and over each parameter."""

from collections.abc import Iterator

import pandas as pd

from decisionsim.reporting import Claim, Estimate, Figure, Finding, Sweep, Table, at_setting, plots
from decisionsim.stats.inference import compare_samples

DEFAULTS = {
    "agent.alpha_1": 0.3,
    "agent.alpha_2": 0.8,
    "agent.heterogeneous_responsivity": True,
    "agent.p_switch": 0.05,
    "env.grid_size": 40,
    "env.p_low": 0.25,
    "env.p_high": 0.75,
    "env.palatability": None,
}
SWEEPS = {
    "learning rates": ("agent.alpha_1", "agent.alpha_2"),
    "palatability": ("env.p_low", "env.p_high"),
    "the world's length": ("env.grid_size",),
    "the chance of switching": ("agent.p_switch",),
}
GAP = "Lock-in gap (value)"


def halves(sweep: Sweep, cells: pd.DataFrame) -> Iterator[Finding]:
    cells = at_setting(cells, DEFAULTS).sort_values("task.exact").drop_duplicates("env")
    gaps, rows = {}, []
    for cell, world in cells["env"].items():
        values = sweep.frame(["top_v_high", "bottom_v_high"], cells=[cell])
        top, bottom = values["top_v_high"], values["bottom_v_high"]
        gaps[world] = (
            Estimate.exact(cells.at[cell, "gap"])
            if cells.at[cell, "task.exact"]
            else Estimate.mean(top - bottom)
        )
        if len(values) > 1:
            rows.append({"env": world, **compare_samples(top, bottom, paired=True)._asdict()})
    if rows:
        table = pd.DataFrame(rows).rename(columns={"first": "top", "second": "bottom"})
        caption = "Final value of the best food at the default setting, paired by replicate."
        yield Table("food_halves", "Top against bottom", caption, table)
    yield Claim(
        "gradient: early menus leave a lasting difference (gap)", gaps.get("gradient", Estimate())
    )
    text = "random: the halves do not differ (gap)"
    yield Claim(text, gaps.get("random", Estimate()), 0, direction=0, resolution=0.05)


def gaps(sweep: Sweep, cells: pd.DataFrame) -> Iterator[Finding]:
    for title, keys in SWEEPS.items():
        part = at_setting(cells, {key: value for key, value in DEFAULTS.items() if key not in keys})
        part = part.groupby(["env", *keys])["gap"].mean().reset_index()
        part = part[part.groupby("env")[list(keys)].transform("nunique").min(axis=1) > 1]
        if part.empty:
            continue
        if len(keys) == 1:
            figure, (axis,) = plots.panels(size=(4.4, 2.8))
            plots.lines(axis, part.assign(mean=part["gap"]), keys[0], "env")
            axis.set(xlabel=keys[0], ylabel=GAP)
            plots.legend(figure)
        else:
            figure, axes = plots.panels(part["env"].nunique(), size=(3.1, 2.6))
            for axis, (world, rows) in zip(axes, part.groupby("env"), strict=True):
                image = plots.heat_map(
                    axis, rows, keys[0], keys[1], "gap", **plots.diverging(part["gap"])
                )
                axis.set(title=world, xlabel=keys[0], ylabel=keys[1])
            figure.colorbar(image, ax=axes, label=GAP)
        caption = "Other parameters are at their defaults."
        if "env.grid_size" in keys:
            caption += " The halves have the same mix of agents only where 8 divides the size."
        yield Figure(f"food_gap_{keys[0]}", f"The gap over {title}", caption, figure, part)
