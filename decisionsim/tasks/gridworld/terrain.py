"""The ``terrain`` task: measures of a map, with no animals on it."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np

from decisionsim.contract.params import param
from decisionsim.contract.task import Cell, Input, Output, Reader, Rows, Task
from decisionsim.inputs.images import read_dark
from decisionsim.tasks.gridworld import maps, measures, placement
from decisionsim.tasks.gridworld.params import Terrestrial


class Terrain(Task):
    """Complexity, eigencentrality and lacunarity of a map."""

    version: ClassVar[int] = 2  # Moran's I has the authors' weights
    envs = (Terrestrial,)
    sampling_axes = ("env.map",)
    outputs = {
        "complexity": Output("float", "entropy of sight-line degrees", "bits", optional=True),
        "morans_i": Output("float", "clustering of eigencentrality", optional=True),
        "ln_lacunarity": Output("float", "gappiness; null when empty", optional=True),
        "blocked": Output("proportion", "share of cells, or pixels, that are blocked"),
        **{
            f"habitat_{name}": Output("bool", f"ln lacunarity from {low} to {high}")
            for name, (low, high) in measures.HABITATS.items()
        },
        "cells.x": Output("int", optional=True),
        "cells.y": Output("int", optional=True),
        "cells.degree": Output("int", "other cells in sight", optional=True),
        "cells.eigencentrality": Output("float", "scaled to a maximum of 1", optional=True),
    }

    image: Path | None = param("a picture to take lacunarity from instead; dark is blocked")

    def prepare(self, cell: Cell, read: Reader) -> Iterable[Cell]:
        if self.image:
            return (cell.reading(**read.file(_read_image, self.image)),)
        return (placement.with_map(cell, read),)

    def deterministic(self, cell: Cell) -> bool:
        return True

    def run(self, cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
        if self.image:
            row = {}
            blocked = np.array([list(line) for line in cell.inputs["image"].value]) == "#"
        else:
            row = _map_measures(cell.inputs["map"])
            blocked = measures.blocked_cells(maps.grid_of(cell.inputs["map"]))
        lacunarity = measures.ln_lacunarity(blocked)
        row |= {"ln_lacunarity": lacunarity, "blocked": blocked.mean()}
        row |= {f"habitat_{name}": fits for name, fits in measures.habitats(lacunarity).items()}
        return {name: [value] * len(replicates) for name, value in row.items()}


def _map_measures(stored: Input) -> dict[str, object]:
    from decisionsim.tasks.gridworld.world import PREDATOR_SEES, build_world

    grid = maps.grid_of(stored)
    cells = len(grid.text)
    in_sight = np.count_nonzero(
        build_world(stored, None, False)[0]["sight"][:cells, :cells] & PREDATOR_SEES, axis=1
    )
    degrees = np.maximum(in_sight - 1, 0)  # a free cell sees itself
    centrality = measures.eigencentrality(grid)
    y, x = np.divmod(np.arange(cells), grid.width)
    return {
        "complexity": measures.complexity(degrees),
        "morans_i": measures.morans_i(centrality),
        "cells.x": x,
        "cells.y": y,
        "cells.degree": degrees,
        "cells.eigencentrality": centrality.ravel(),
    }


def _read_image(path: Path) -> dict[str, Input]:
    pixels = np.where(measures.render(read_dark(path)), "#", ".")
    return {"image": Input(["".join(row) for row in pixels])}
