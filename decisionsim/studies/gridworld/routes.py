"""Where the animals go: heat maps of paths, and how varied these are (Figs. 2c, 3d-i, 4a)."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.image import AxesImage

from decisionsim.common.arrays import Floats
from decisionsim.reporting import Figure, Finding, labels, plots
from decisionsim.studies.gridworld.curves import peak_claims
from decisionsim.studies.gridworld.data import (
    EPISODE_COLUMNS,
    MAP,
    PERCENT,
    GridworldData,
    Paths,
    winning_paths,
)
from decisionsim.tasks.gridworld import measures
from decisionsim.tasks.gridworld.maps import GridMap

EXAMPLE_ENTROPIES = (0.0, 0.2, 0.5, 0.7, 0.9)
MOST_AGENTS = 6
WORLD_KEYS = ("seed", "env.size", "env.layout", "env.entropy", "env.map")
OCCUPANCY = "Free cells on a surviving path (%)"
MOST_COMPARED = 200
"""Of one spawn's surviving paths, which are compared in pairs."""


def draw_map(axis: Axes, grid: GridMap, values: Floats, colours: str, top: float) -> AxesImage:
    """Draw a value for each free cell of a map, with the start and the goal."""
    shown = np.ma.masked_where(measures.blocked_cells(grid), values)
    lighter = colormaps[colours](np.linspace(0, 0.8, 256))  # so that no value looks like a wall
    palette = ListedColormap(lighter).with_extremes(bad="black")
    image = axis.imshow(shown, origin="lower", cmap=palette, vmin=0, vmax=top)
    for cell, marker, size in ((grid.start, "o", 5), (grid.goal, "*", 9)):
        axis.plot(
            *grid.xy(cell), marker, color="white", mec="black", mew=0.7, ms=size, clip_on=False
        )
    axis.set(xticks=[], yticks=[])
    axis.spines[:].set_visible(True)
    return image


def as_rows(values: Floats, **names: object) -> pd.DataFrame:
    """An array over a map as rows of ``x``, ``y`` and ``value``."""
    y, x = np.indices(values.shape)
    return pd.DataFrame({**names, "x": x.ravel(), "y": y.ravel(), "value": values.ravel()})


def examples(frame: pd.DataFrame) -> list[tuple[int, float, int]]:
    """The first map of up to five levels of clutter."""
    first = frame.sort_values(MAP).drop_duplicates("entropy")
    preferred = first[first["entropy"].isin(EXAMPLE_ENTROPIES)]
    return list(
        (first[:5] if len(first) <= 5 else preferred)[MAP].itertuples(index=False, name=None)
    )


def heat_maps(
    name: str, title: str, source: str, worlds: Mapping[str, tuple[GridMap, Paths]]
) -> Figure:
    """A figure of where each animal went when it won, with a column for each world."""
    count, tables = len(worlds), []
    figure, axes = plots.panels(2 * count, count, size=(1.9, 1.9))
    for row, (animal, colours) in enumerate((("prey", "Blues"), ("predator", "Oranges"))):
        own = axes[row * count : (row + 1) * count]
        shares = [
            100 * measures.path_use(grid, both[row]) / max(len(both[row]), 1)
            for grid, both in worlds.values()
        ]
        top = max(*(share.max() for share in shares), 1)
        for axis, share, (label, (grid, both)) in zip(own, shares, worlds.items(), strict=True):
            image, paths = draw_map(axis, grid, share, colours, top), len(both[row])
            axis.set(title="" if row else label, xlabel=f"n = {paths:,}")
            tables.append(as_rows(share, world=label, animal=animal))
        own[0].set_ylabel("Predator, captures" if row else "Prey, escapes")
        figure.colorbar(image, ax=own, label="Paths (%)", shrink=0.85)
    caption = (
        f"{source}. The share of the n paths that pass through each cell: the prey's when it "
        "survived, and the predator's when it caught it. Circle: start. Star: goal. Black: blocked."
    )
    return Figure(name, title, caption, figure, pd.concat(tables), letters=False)


def of_planners(
    data: GridworldData, worlds: Mapping[str, pd.DataFrame]
) -> dict[str, tuple[GridMap, Paths]]:
    """Each world's map and winning paths, from the best planner's cells on it."""
    return {name: (data.grid(x.index[0]), data.paths(x)) for name, x in worlds.items()}


def in_water(data: GridworldData) -> Iterator[Finding]:
    """The paths of Fig. 2c."""
    cells = data.cells(agent="planner", env="aquatic").dropna(subset="range")
    cells = cells[cells["budget"] == cells.groupby("range")["budget"].transform("max")]
    if worlds := {f"Range {reach}": part for reach, part in list(cells.groupby("range"))[:5]}:
        source = "Fig. 2c, at the highest budget"
        yield heat_maps("aquatic_paths", "Paths in open water", source, of_planners(data, worlds))


def on_land(data: GridworldData) -> Iterator[Finding]:
    """The paths of Fig. 3d to g, and their variety (Fig. 3h and i) with its claims."""
    if not data.budgets:
        return
    routes = data.routes
    worlds = {f"{key[1]:g} bits": data.best_planner[key] for key in examples(routes)}
    if worlds:
        source = (
            "Figs. 3d to g and 4a, at the highest budget, on one map for each clutter (entropy)"
        )
        yield heat_maps("clutter_paths", "Paths on land", source, of_planners(data, worlds))
    maps = routes.join(_habit_distances(data), on=MAP)
    shown = {
        "occupancy": ("Planner", OCCUPANCY, PERCENT),
        "distance": ("Habit", "Distance between surviving paths (edges)", (0, np.inf)),
    }
    shown = {name: each for name, each in shown.items() if maps[name].notna().any()}
    if not shown:
        return
    figure, axes = plots.panels(len(shown))
    tables = []
    for axis, (name, (title, label, limits)) in zip(axes, shown.items(), strict=True):
        tables.append(plots.estimates(maps, ["entropy"], name, within=limits).assign(measure=name))
        plots.lines(axis, tables[-1], "entropy")
        axis.set(title=title, ylabel=label, ylim=(0, None))
    caption = (
        "Fig. 3h and i. The distance between two of the habit's paths is the number of steps "
        "between cells that only one of them takes. Means with 95 % intervals across maps."
    )
    title = "Variety of surviving paths"
    yield Figure("clutter_variety", title, caption, figure, pd.concat(tables))
    lacks = data.planner_lacks(5000)
    yield from peak_claims(maps, "occupancy", "Land: path occupancy (points)", lacks)
    what = "Land: the distance between the habit's paths (edges)"
    yield from peak_claims(maps, "distance", what, data.habit_lacks(), (-np.inf, np.inf))


def _habit_distances(data: GridworldData) -> pd.Series:
    """Between the habit's surviving paths from one spawn; the mean for each map."""
    cells = data.land("habit").assign(distance=np.nan)
    if len(cells) and "surviving_paths" in data.sweep.outputs("gridworld"):
        runs = data.sweep.frame(["surviving_paths"], cells=cells.index.to_numpy()).dropna()
        for cell, own in runs.groupby("cell")["surviving_paths"]:
            grid, moves = data.grid(cell), " ".join(own).split()[:MOST_COMPARED]
            walked = {each: grid.walk(grid.start, each) for each in set(moves)}
            cells.loc[cell, "distance"] = measures.path_distance([walked[each] for each in moves])
    return cells.groupby(MAP)["distance"].mean()


def by_agent(data: GridworldData) -> Iterator[Finding]:
    """The paths of each agent and environment, on the map that most of them met."""
    if "gridworld" not in data.sweep.tasks:
        return
    cells = data.sweep.means("gridworld").dropna(subset="survived")
    if cells.empty or (data.budgets and cells.groupby(["agent", "env"]).ngroups == 1):
        return
    keys = [key for key in cells if key in data.sweep.cells.table.column_names]
    keys = [key for key in keys if key not in ("cell_id", "env.spawn")]
    varying = [key for key in keys if cells[key].nunique() > 1 and key not in ("agent", "env")]
    cells, settings = _most_shared_map(cells), []
    worlds: dict[str, tuple[GridMap, Paths]] = {}
    for (agent, env), part in cells.groupby(["agent", "env"], sort=False):
        setting = part.groupby(keys, dropna=False, sort=False).ngroup()
        part = part[setting == setting.max()]
        episodes = data.sweep.frame(EPISODE_COLUMNS, cells=part.index.to_numpy()).dropna()
        if len(episodes) and len(worlds) < MOST_AGENTS:  # a run of episodes keeps no paths
            name = agent if cells["env"].nunique() == 1 else f"{agent}, {env}"
            grid = data.grid(part.index[0])
            worlds[name] = grid, winning_paths(grid, episodes)
            if fixed := [key for key in varying if part[key].notna().all()]:
                settings.append(f"{name} at {labels(part[:1], fixed)[0]}")
    if worlds:
        source = "; ".join(["One map, with its spawns pooled", *settings])
        yield heat_maps("agent_paths", "Paths by agent", source, worlds)


def _most_shared_map(cells: pd.DataFrame) -> pd.DataFrame:
    """The cells of the map that most agents met; of several, the middle one by clutter."""
    maps = [x for _, x in cells.groupby([key for key in WORLD_KEYS if key in cells], dropna=False)]
    counts = np.array([each.groupby(["agent", "env"]).ngroups for each in maps])
    best = np.flatnonzero(counts == counts.max())
    return maps[best[len(best) // 2]]
