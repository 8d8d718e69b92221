"""The maps themselves: complexity, eigencentrality, lacunarity (Figs. 3c, 4b, 4e and 5)."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import stats

from decisionsim.reporting import Claim, Estimate, Figure, Finding, plots
from decisionsim.studies.gridworld.clutter import Published, peak_claims
from decisionsim.studies.gridworld.data import CLUTTER, ENTROPY, MAP, POINTS, Data
from decisionsim.studies.gridworld.routes import as_rows, draw_map, examples
from decisionsim.tasks.gridworld import measures as measuring

COMPLEXITY = "Complexity (share of the largest)"
SHARE, SIGNED = (0, 1), (-1, 1)
HABITAT_GAPS: dict[tuple[str, str], Published] = {  # terrestrial minus the other
    ("complexity", "coastal"): (0.30, 0.086),
    ("complexity", "structured"): (0.18, 0.047),
    ("benefit", "coastal"): (3.5, 2.0),
    ("benefit", "structured"): (4.7, 2.8),
}


def measures(data: Data) -> Iterator[Finding]:
    terrain = data.terrain
    if terrain.empty:
        return
    figure, axes = plots.panels(3)
    shown = ("complexity", COMPLEXITY, SHARE), ("morans_i", "Moran's I", SIGNED)
    for axis, (name, label, limits) in zip(axes, shown, strict=False):
        plots.lines(axis, plots.estimates(terrain, ["entropy"], name, within=limits), "entropy")
        axis.set(xlabel=ENTROPY, ylabel=label)
    for number, level in enumerate(CLUTTER):
        part = terrain[terrain["clutter"] == level]
        style = {"color": plots.COLOURS[number], "ms": 3, "alpha": 0.7, "label": f"{level} clutter"}
        axes[2].plot(part["complexity"], part["morans_i"], plots.MARKERS[number], **style)
    axes[2].set(xlabel=COMPLEXITY, ylabel="Moran's I")
    axes[2].legend()
    table = terrain[[*MAP, "complexity", "morans_i", "ln_lacunarity"]]
    caption = "Figs. 3c and 4e. Moran's I measures how clustered eigencentrality is."
    yield Figure("terrain_complexity", "Complexity of the maps", caption, figure, table)

    yield from peak_claims(
        terrain, "complexity", "complexity", ((0.38, 0.078), (0.25, 0.039)), SIGNED
    )
    ours = Estimate.correlation(terrain["complexity"], terrain["morans_i"])
    yield Claim("Land: complexity correlates with Moran's I (Pearson's r)", ours, 0.61, 0.09)


def centrality(data: Data) -> Iterator[Finding]:
    if keys := examples(data.terrain):
        figure, axes = plots.panels(len(keys), 5, size=(1.9, 1.9))
        cells, tables = data.terrain.reset_index(names="cell").set_index(MAP)["cell"], []
        for axis, key in zip(axes, keys, strict=True):
            grid = data.grid(cells[key])
            values = measuring.eigencentrality(grid)
            image = draw_map(axis, grid, values, "YlGnBu", 1)
            axis.set_title(f"Entropy {key[1]:g}")
            tables.append(as_rows(values, entropy=key[1]))
        figure.colorbar(image, ax=axes, label="Eigencentrality", shrink=0.8)
        caption = "Fig. 4b and d, scaled to a maximum of 1. Grey: blocked."
        yield Figure("terrain_centrality", "Eigencentrality", caption, figure, pd.concat(tables))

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
        yield Claim(text.format("surviving prey use", "low"), prey, -0.55, 0.005, -1)
        yield Claim(text.format("successful predators use", "high"), predator)


def _in_habitats(maps: pd.DataFrame) -> pd.DataFrame:
    """A row per map and habitat that it resembles."""
    known = maps.dropna(subset="complexity")
    flags = pd.DataFrame(map(measuring.habitats, known["ln_lacunarity"]), known.index)
    return pd.concat(known[flags[name]].assign(habitat=name) for name in measuring.HABITATS)


def habitats(data: Data) -> Iterator[Finding]:
    if data.terrain.empty:
        return
    maps = _in_habitats(data.maps.assign(lead=data.maps["planner"] - data.maps["habit"]))
    labels = {
        "complexity": COMPLEXITY,
        "benefit": "Planning benefit (points)",
        "lead": "Planner minus habit (points)",
    }
    labels = {name: label for name, label in labels.items() if maps[name].notna().any()}
    figure, (first, *others) = plots.panels(1 + len(labels), 2)
    curve = plots.estimates(data.terrain, ["entropy"], "ln_lacunarity", within=(0, np.inf)).dropna(
        subset="mean"
    )
    plots.lines(first, curve, "entropy")
    for number, (name, (low, high)) in enumerate(measuring.HABITATS.items(), 1):
        first.axhspan(
            low, min(high, 3.2), color=plots.COLOURS[number], alpha=0.18, lw=0, label=name
        )
    first.set(xlabel=ENTROPY, ylabel="ln lacunarity", ylim=(0, 3.2))
    first.legend(loc="upper right")
    tables = [curve.assign(measure="ln_lacunarity")]
    for axis, (name, label) in zip(others, labels.items(), strict=True):
        limits = SHARE if name == "complexity" else POINTS
        table = plots.estimates(maps, ["habitat"], name, within=limits).set_index("habitat")
        tables.append(table.reindex(measuring.HABITATS).reset_index().assign(measure=name))
        plots.bars(axis, tables[-1], "habitat")
        axis.set(xlabel="Habitat", ylabel=label)
    caption = "Fig. 5. The habitats' ranges of lacunarity overlap, so a map can count in two."
    yield Figure("terrain_habitats", "Lacunarity and habitats", caption, figure, pd.concat(tables))

    for (name, other), published in HABITAT_GAPS.items():
        land, water = (maps.loc[maps["habitat"] == each, name] for each in ("terrestrial", other))
        what = "planning benefit (points)" if name == "benefit" else name
        if name == "benefit" and data.budgets != [100, 1000, 5000]:
            published = None, 0
        text = f"Habitats: {what} is higher in terrestrial than in {other} aquatic maps"
        limits = SIGNED if name == "complexity" else POINTS
        yield Claim(text, Estimate.difference(land, water).within(*limits), *published)
