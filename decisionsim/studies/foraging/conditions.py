"""Other labs' designs: whether conditions move the models' stays as they move the participants'."""

import math
from collections.abc import Iterator
from itertools import combinations

import pandas as pd

from decisionsim.inputs.sheets import natural_order
from decisionsim.reporting import Estimate, Figure, Finding, Note, Table, plots
from decisionsim.studies.foraging.data import PEOPLE, ForagingCells, by_setting, model_name

MOST_LEVELS = 6
"""A column with more levels is drawn, but its levels are not compared in pairs."""


def stays(data: ForagingCells) -> Iterator[Finding]:
    """Participants' and models' stays, by each column of conditions."""
    cells = data.cells("foraging_check", "patches")
    if cells.empty:
        cells = data.cells("foraging", "patches")
    if cells.empty and len(data.cells("foraging_fit", "patches")):
        yield Note(
            "To compare the fitted models' stays between conditions, add task=foraging_check."
        )
    for setting, ending, part in by_setting(cells):
        means, rows = _mean_stays(data, part), []
        for number, (column, own) in enumerate(means.groupby("column", sort=False)):
            yield _figure(f"foraging_stays_{ending}_{number}", f"{setting}: stays by {column}", own)
            levels = sorted(set(own["level"]), key=natural_order)
            for pair in combinations(levels, 2) if len(levels) <= MOST_LEVELS else ():
                rows += _comparison(own, *pair)
        if rows:
            table = pd.DataFrame(rows)
            yield from (Note(_in_words(own)) for _, own in table.groupby("contrast", sort=False))
            caption = (
                "Digs more, with 95 % intervals across participants. Levels are compared within "
                "each type of patch, and the types weigh equally."
            )
            yield Table(f"foraging_conditions_{ending}", f"{setting}: conditions", caption, table)


def _mean_stays(data: ForagingCells, cells: pd.DataFrame) -> pd.DataFrame:
    """``prt`` by model, participant, column of conditions, level and type of patch."""
    columns = ["true_planet", "condition", "prt", "observed_prt"]
    planets = data.sweep.frame(columns, "planets", cells.index.to_numpy())
    frames = []
    for cell, rows in planets.groupby("cell"):
        table, about = data.sweep.input(cell, "visits"), cells.loc[cell]
        patches = rows.groupby("true_planet").agg(
            condition=("condition", "first"), prt=("prt", "mean"), seen=("observed_prt", "first")
        )
        # The file's own entries give way to env.condition_names.
        named = {about["env.columns.condition"]: patches["condition"].tolist()}
        for column, levels in (table["levels"] or {"type": table["type"]}).items():
            own = patches.assign(
                who=about["who"], column=column, level=named.get(column, levels), type=table["type"]
            )
            frames.append(own.assign(model=PEOPLE, prt=own["seen"]))
            if about["agent"] != "mvt":  # which only scores the participant's own stays
                frames.append(own.assign(model=about["model"]))
    keys = ["model", "who", "column", "level", "type"]
    return pd.concat(frames).groupby(keys, sort=False)["prt"].mean().reset_index()


def _figure(name: str, title: str, means: pd.DataFrame) -> Figure:
    table = plots.estimates(means, ["model", "level", "type"], "prt", within=(1, math.inf))
    models, levels = means["model"].unique()[:9], sorted(set(means["level"]), key=natural_order)
    figure, axes = plots.panels(len(models), 4, size=(2.4, 2.6), sharey=True)
    column = means["column"].iloc[0]
    for axis, model in zip(axes, models, strict=True):
        plots.bars(axis, table[table["model"] == model], "type", "level", levels, quantity=column)
        axis.set(title=model_name(model), xlabel="Type of patch")
    axes[0].set_ylabel("Stay (digs)")
    plots.legend(figure)
    caption = "Each model plays each participant's patches. Intervals are across participants."
    return Figure(name, title, caption, figure, table)


def _difference(means: pd.DataFrame, first: str, second: str) -> tuple[int, Estimate]:
    """Within participants where some met both levels, and otherwise between them."""
    wide = means.pivot_table("prt", ["who", "type"], "level")[[first, second]]
    within = (wide[first] - wide[second]).groupby("who").mean().dropna()
    if len(within):
        return len(within), Estimate.mean(within)
    shared = wide.groupby("type").transform("count").min(axis=1) > 0
    centred = wide[shared].sub(wide[shared].mean(axis=1).groupby("type").transform("mean"), axis=0)
    people = centred.groupby("who").mean()
    return len(people), Estimate.difference(people[first], people[second])


def _comparison(means: pd.DataFrame, first: str, second: str) -> list[dict[str, object]]:
    """A row for each model, with the level in which participants stay longer put first."""
    if _difference(means[means["model"] == PEOPLE], first, second)[1].value < 0:
        first, second = second, first
    contrast, rows = f"{means['column'].iloc[0]} {first} than in {second}", []
    for model, own in means.groupby("model", sort=False):
        if {first, second} <= set(own["level"]):
            n, (mean, low, high) = _difference(own, first, second)
            answer = "yes" if low > 0 else "no, shorter" if high < 0 else "not clearly"
            if math.isnan(low):
                answer = "too few participants to say"
            found = {"n": n, "mean": mean, "low": low, "high": high, "longer": answer}
            rows.append({"contrast": contrast, "model": model, **found})
    return rows


def _in_words(rows: pd.DataFrame) -> str:
    answers = (f"{row.model}: {row.longer} ({row.mean:+.2f} digs)" for row in rows.itertuples())
    return f"Who stays longer in {rows['contrast'].iloc[0]}? {'; '.join(answers)}."
