"""The maps themselves: complexity, eigencentrality, lacunarity (Figs. 3c, 4b to e, and 5)."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import stats

from decisionsim.reporting import Estimate, Figure, Finding, plots
from decisionsim.studies.gridworld import curves, published
from decisionsim.studies.gridworld.data import (
    CLUTTER,
    MAP,
    PERCENT,
    POINTS,
    SURVIVAL,
    GridworldData,
    mean_gap,
)
from decisionsim.studies.gridworld.routes import as_rows, draw_map, examples
from decisionsim.tasks.gridworld import measures as measuring
from decisionsim.tasks.gridworld.maps import GridMap

COMPLEXITY = "Complexity (share of the largest)"
SHARE, SIGNED = (0, 1), (-1, 1)
SAVANNA = "savanna-like"
T_MAZE = (
    "G..............",
    ".#########.###.",
    ".#########.###.",
    ".###.......###.",
    ".######.######.",
    ".######.######.",
    ".#......######.",
    ".###.#########.",
    ".###.#########.",
    ".###.......###.",
    ".######.######.",
    ".######.######.",
    ".......S.......",
)
"""Our sketch of a maze with four T junctions and two return rails."""


def measures(data: GridworldData) -> Iterator[Finding]:
    """Complexity and Moran's I by clutter (Figs. 3c and 4e), with their claims."""
    terrain = data.terrain
    if terrain.empty:
        return
    figure, axes = plots.panels(3)
    shown = ("complexity", COMPLEXITY, SHARE), ("morans_i", "Moran's I", SIGNED)
    for axis, (name, label, limits) in zip(axes, shown, strict=False):
        plots.lines(axis, plots.estimates(terrain, ["entropy"], name, within=limits), "entropy")
        axis.set(ylabel=label)
    for marker, (level, colour) in zip(
        "os^", plots.colours("Clutter", CLUTTER).items(), strict=True
    ):
        part = terrain[terrain["clutter"] == level]
        style = {"color": colour, "ms": 2.5, "alpha": 0.8, "label": f"{level} clutter"}
        axes[2].plot(part["complexity"], part["morans_i"], marker, **style)
    axes[2].set(xlabel=COMPLEXITY, ylabel="Moran's I")
    axes[2].legend(loc="upper left")
    table = terrain[[*MAP, "complexity", "morans_i", "ln_lacunarity"]]
    caption = (
        "Figs. 3c and 4e. Complexity is how much the cells differ in how many others they see. "
        "Moran's I measures how clustered eigencentrality is. Bands are 95 % intervals."
    )
    yield Figure("terrain_complexity", "Complexity of the maps", caption, figure, table)

    lacks = data.terrain_lacks
    for name, what in (("complexity", "Maps: complexity"), ("morans_i", "Maps: Moran's I")):
        yield from curves.peak_claims(terrain, name, what, lacks, SIGNED)
    ours = Estimate.correlation(terrain["complexity"], terrain["morans_i"], "spearman")
    text = "Maps: complexity correlates with Moran's I (Spearman's ρ)"
    yield published.CLUSTERING.claim(text, ours, lacks)


def centrality(data: GridworldData) -> Iterator[Finding]:
    """Maps of eigencentrality (Fig. 4b to d), and the claims about where each animal goes."""
    if keys := examples(data.terrain):
        figure, axes = plots.panels(len(keys), 5, size=(1.9, 1.9))
        cells, tables = data.terrain.reset_index(names="cell").set_index(MAP)["cell"], []
        for axis, key in zip(axes, keys, strict=True):
            grid = data.grid(cells[key])
            values = measuring.eigencentrality(grid)
            image = draw_map(axis, grid, values, "Greens", 1)
            axis.set_title(f"Entropy {key[1]:g}")
            tables.append(as_rows(values, entropy=key[1]))
        figure.colorbar(image, ax=axes, label="Eigencentrality", shrink=0.8)
        caption = (
            "Fig. 4b and d, scaled to a maximum of 1. Circle: start. Star: goal. Black: blocked."
        )
        title, table = "Eigencentrality", pd.concat(tables)
        yield Figure("terrain_centrality", title, caption, figure, table, letters=False)
        yield _t_maze()

    correlations = []
    for key, cells in data.best_planner.items():
        if key[1] == 0 and all(found := data.paths(cells)):
            grid = data.grid(cells.index[0])
            field = measuring.eigencentrality(grid).ravel()
            uses = (measuring.path_use(grid, paths).ravel() for paths in found)
            correlations.append([stats.spearmanr(field, use).statistic for use in uses])
    if data.budgets:
        prey, predator = (
            Estimate.mean(each).within(*SIGNED) for each in np.reshape(correlations, (-1, 2)).T
        )
        text = "Open land: {} cells of {} eigencentrality (Spearman's ρ)"
        lacks = data.planner_lacks(5000, levels=[0.0])
        yield published.PREY_CENTRALITY.claim(text.format("surviving prey use", "low"), prey, lacks)
        text = text.format("successful predators use", "high")
        yield published.PREDATOR_CENTRALITY.claim(text, predator, lacks)


def _t_maze() -> Figure:
    grid = GridMap(T_MAZE)
    field = measuring.eigencentrality(grid)
    fields = {"Eigencentrality": field, "Length of its gradient": measuring.steepness(field)}
    figure, axes = plots.panels(2, size=(2.9, 2.1))
    for axis, (name, values), colours in zip(
        axes, fields.items(), ("Greens", "Purples"), strict=True
    ):
        top = values[~measuring.blocked_cells(grid)].max()
        figure.colorbar(draw_map(axis, grid, values, colours, top), label=name, shrink=0.85)
    caption = (
        "After Fig. 4c, on our own sketch of a multiple-T maze. The paper's panel sets such a map "
        "beside recordings from rats, which we do not have. Circle: start. Star: goal."
    )
    table = pd.concat(as_rows(values, measure=name) for name, values in fields.items())
    return Figure("terrain_t_maze", "Eigencentrality in a T maze", caption, figure, table)


def _in_habitats(maps: pd.DataFrame) -> pd.DataFrame:
    """A row per map and habitat that it resembles."""
    known = maps.dropna(subset="complexity")
    flags = pd.DataFrame(map(measuring.habitats, known["ln_lacunarity"]), known.index)
    mid = known["ln_lacunarity"].where(known["clutter"] == "mid").astype(float)
    flags[SAVANNA] = mid.between(*mid.quantile([0.25, 0.75]))
    return pd.concat(known[flags[name]].assign(habitat=name) for name in flags)


def _habitat_figure(data: GridworldData, maps: pd.DataFrame) -> Figure:
    names = [*measuring.HABITATS, SAVANNA]

    def by_habitat(column: str, limits: tuple[float, float]) -> pd.DataFrame:
        return plots.estimates(maps, ["habitat"], column, within=limits).assign(measure=column)

    tables = {
        COMPLEXITY: by_habitat("complexity", SHARE),
        "Planning benefit (points)": by_habitat("benefit", POINTS),
        SURVIVAL: pd.concat(by_habitat(a, PERCENT).assign(agent=a) for a in ("planner", "habit")),
    }
    tables = {label: table for label, table in tables.items() if table["mean"].notna().any()}
    figure, (first, *others) = plots.panels(1 + len(tables), 2, size=(3.6, 2.4))
    curve = plots.estimates(data.terrain, ["entropy"], "ln_lacunarity", within=(0, np.inf))
    plots.lines(first, curve.dropna(subset="mean"), "entropy")
    for number, (name, (low, high)) in enumerate(measuring.HABITATS.items()):
        at = 1.02 + 0.09 * number
        first.plot([at, at], [low, min(high, 3.2)], color=plots.GREY, lw=2.5)
        first.text(at - 0.015, low, name, rotation=90, ha="right", va="bottom")
    first.set(ylabel="ln lacunarity", xlim=(0, 1.24), ylim=(0, 3.2), xticks=published.LEVELS[::2])
    for axis, (label, table) in zip(others, tables.items(), strict=True):
        plots.bars(axis, table, "habitat", "agent" if "agent" in table else None, categories=names)
        axis.set(xlabel="Habitat", ylabel=label)
    plots.legend(figure)
    caption = (
        "Fig. 5. Lacunarity measures how uneven the gaps are. The grey lines in a are the ranges "
        "of natural habitats, which overlap, so a map can count in two. Savanna-like maps are the "
        "middle half, by lacunarity, of the mid-clutter ones. Means with 95 % intervals."
    )
    shown = pd.concat([curve.assign(measure="ln_lacunarity"), *tables.values()])
    return Figure("terrain_habitats", "Lacunarity and habitats", caption, figure, shown)


def habitats(data: GridworldData) -> Iterator[Finding]:
    """Lacunarity and natural habitats (Fig. 5), with their claims."""
    if data.terrain.empty:
        return
    maps = _in_habitats(data.maps)
    yield _habitat_figure(data, maps)
    land = maps[maps["habitat"] == "terrestrial"]
    for (name, other), theirs in published.HABITAT_GAPS.items():
        what, limits, lacks = name, SIGNED, data.terrain_lacks
        if name == "benefit":
            what, limits = "planning benefit (points)", POINTS
            lacks = lacks or data.planner_lacks(100, 1000, 5000)
        ours = Estimate.difference(land[name], maps.loc[maps["habitat"] == other, name])
        text = f"Habitats: {what} is higher in terrestrial than in {other} aquatic maps"
        yield theirs.claim(text, ours.within(*limits), lacks)
    yield published.HABITAT_LEAD.claim(
        "Habitats: planning beats habit in terrestrial maps (points)",
        mean_gap(land.reindex(columns=[5000])[5000] - land["habit"]),
        data.terrain_lacks or data.planner_lacks(5000) or data.habit_lacks(),
    )
