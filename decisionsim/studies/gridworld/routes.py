"""Where the animals go: heat maps of paths, and how varied these are (Figs. 2c, 3d-h, 4a)."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps

from decisionsim.reporting import Figure, Finding, plots
from decisionsim.studies.gridworld.clutter import UNKNOWN, peak_claims
from decisionsim.studies.gridworld.data import ENTROPY, MAP, Data
from decisionsim.tasks.gridworld import measures
from decisionsim.tasks.gridworld.maps import Grid

EXAMPLE_ENTROPIES = (0.0, 0.2, 0.5, 0.7, 0.9)
OCCUPANCY_PEAK = (12.8, 5.5), (34.8, 7.3)


def draw_map(axis: Any, grid: Grid, values: Any, colours: str, top: float) -> Any:
    shown = np.ma.masked_where(measures.blocked_cells(grid), values)
    palette = colormaps[colours].with_extremes(bad="black")
    image = axis.imshow(shown, origin="lower", cmap=palette, vmin=0, vmax=top)
    for cell, marker, size in ((grid.start, "o", 5), (grid.goal, "*", 9)):
        axis.plot(
            *grid.xy(cell), marker, color="white", mec="black", mew=0.7, ms=size, clip_on=False
        )
    axis.set(xticks=[], yticks=[])
    axis.spines[:].set_visible(True)
    return image


def as_rows(values: Any, **labels: Any) -> Any:
    y, x = np.indices(values.shape)
    return pd.DataFrame({**labels, "x": x.ravel(), "y": y.ravel(), "value": values.ravel()})


def examples(frame: Any) -> list[tuple[Any, ...]]:
    """The first map of up to five levels of clutter."""
    first = frame.sort_values(MAP).drop_duplicates("entropy")
    preferred = first[first["entropy"].isin(EXAMPLE_ENTROPIES)]
    return list(
        (first[:5] if len(first) <= 5 else preferred)[MAP].itertuples(index=False, name=None)
    )


def _heat_maps(data: Data, name: str, title: str, source: str, worlds: Mapping[str, Any]) -> Figure:
    count, tables = len(worlds), []
    figure, axes = plots.panels(2 * count, count, size=(1.9, 1.9))
    for row, (animal, colours) in enumerate((("prey", "Blues"), ("predator", "Oranges"))):
        own = axes[row * count : (row + 1) * count]
        for axis, (label, cells) in zip(own, worlds.items(), strict=True):
            grid, paths = data.grid(cells.index[0]), data.paths(cells)[row]
            share = 100 * measures.path_use(grid, paths) / max(len(paths), 1)
            image = draw_map(axis, grid, share, colours, 100)
            axis.set(title="" if row else label, xlabel=f"{len(paths):,} paths")
            tables.append(as_rows(share, world=label, animal=animal))
        own[0].set_ylabel("Predator, when it caught" if row else "Prey, when it survived")
        figure.colorbar(image, ax=own, label="Paths through cell (%)", shrink=0.85)
    caption = f"{source}, at the highest budget. Circle: start. Star: goal. Black: blocked."
    return Figure(name, title, caption, figure, pd.concat(tables))


def in_water(data: Data) -> Iterator[Finding]:
    cells = data.cells(agent="planner", env="aquatic").dropna(subset="range")
    cells = cells[cells["budget"] == cells.groupby("range")["budget"].transform("max")]
    if worlds := {f"Range {reach}": part for reach, part in list(cells.groupby("range"))[:5]}:
        yield _heat_maps(data, "aquatic_paths", "Paths in open water", "Fig. 2c", worlds)


def on_land(data: Data) -> Iterator[Finding]:
    if not data.budgets:
        return
    routes = data.routes
    worlds = {f"Entropy {key[1]:g}": data.best_planner[key] for key in examples(routes)}
    if worlds:
        yield _heat_maps(data, "clutter_paths", "Paths on land", "Figs. 3d-f and 4a", worlds)
    figure, axes = plots.panels(2)
    labels = {
        "occupancy": "Cells on a surviving path (%)",
        "dissimilarity": "Edges not in common (%)",
    }
    curves = [plots.estimates(routes, ["entropy"], name).assign(measure=name) for name in labels]
    for axis, curve, label in zip(axes, curves, labels.values(), strict=True):
        plots.lines(axis, curve, "entropy")
        axis.set(xlabel=ENTROPY, ylabel=label, ylim=(0, None))
    caption = "Fig. 3g and h: path occupancy and path dissimilarity, with intervals across maps."
    yield Figure(
        "clutter_variety", "Variety of surviving paths", caption, figure, pd.concat(curves)
    )
    published = OCCUPANCY_PEAK if data.budgets[-1] == 5000 else UNKNOWN
    yield from peak_claims(routes, "occupancy", "path occupancy (points)", published)
