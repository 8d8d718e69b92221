"""Measures of maps and of paths. Arrays over a map are indexed ``[y, x]``."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from decisionsim.common.arrays import Bools, Floats, Ints
from decisionsim.tasks.gridworld.maps import GridMap

NEIGHBOURS = 100
PIXELS = 231
BOXES = (1, 24, 47, 70, 93, 116, 139, 185, 231)
HABITATS = {"coastal": (1.16, np.inf), "terrestrial": (0.23, 1.35), "structured": (0.12, 0.49)}
"""Ranges of ln lacunarity, from the paper's survey of natural habitats. They overlap."""


def blocked_cells(grid: GridMap) -> Bools:
    """Whether each cell is blocked."""
    return np.reshape(grid.blocked, (grid.height, -1))


def complexity(degrees: Ints) -> float:
    """Entropy, in bits, of the histogram of degrees in the sight-line graph."""
    shares = np.unique(degrees, return_counts=True)[1] / np.size(degrees)
    return float(-(shares * np.log2(shares)).sum()) + 0.0


def eigencentrality(grid: GridMap) -> Floats:
    """The leading eigenvector of the prey's move graph, scaled to a maximum of 1; 0 elsewhere."""
    from scipy.sparse import csr_array
    from scipy.sparse.linalg import eigsh

    cells = sorted(grid.to_goal)
    index = {cell: number for number, cell in enumerate(cells)}
    steps = ((cell, grid.step(cell, action)) for cell in cells for action in range(4))
    edges = np.array([(index[cell], index[to]) for cell, to in steps if to != cell])
    moves = csr_array((np.ones(len(edges)), edges.T), shape=(len(cells), len(cells)))
    vector = np.abs(eigsh(moves, k=1, which="LA", v0=np.ones(len(cells)))[1][:, 0])
    centrality = np.zeros(len(grid.text))
    centrality[cells] = vector / vector.max()
    # Rounding makes mirror-image cells equal, whatever the linear algebra library.
    return centrality.round(9).reshape(grid.height, -1)


def steepness(field: Floats, *, one_sided: bool = False) -> Floats:
    """Length of the gradient, by central differences.

    Beyond the border the field is 0 or, if ``one_sided``, it goes on with the slope that it has.
    """
    padded = np.pad(field, 1, "reflect", reflect_type="odd") if one_sided else np.pad(field, 1)
    dy, dx = np.gradient(padded)
    return np.asarray(np.hypot(dx, dy)[1:-1, 1:-1].round(9))


def morans_i(field: Floats) -> float:
    """Global Moran's I over all cells; NaN for a flat field.

    As in the authors' figure data, a cell gives weight 1 to its 100 nearest, ties included.
    """
    from scipy.spatial.distance import pdist, squareform

    deviation = (field - field.mean()).ravel()
    if not deviation.any():
        return np.nan
    squared = squareform(pdist(np.argwhere(np.ones(field.shape)), "sqeuclidean"))
    rank = min(NEIGHBOURS, field.size - 1)  # a cell is its own nearest, of rank 0
    weights = (squared > 0) & (squared <= np.partition(squared, rank)[:, [rank]])
    spread = deviation @ deviation
    return float(field.size / weights.sum() * (deviation @ weights @ deviation) / spread)


def render(image: Bools) -> Bools:
    """A binary image resampled to 231 by 231 pixels, by nearest neighbour."""
    rows, columns = (((np.arange(PIXELS) + 0.5) * n / PIXELS).astype(int) for n in image.shape)
    return np.asarray(image[np.ix_(rows, columns)])


def ln_lacunarity(image: ArrayLike) -> float:
    """ln of the mean, over box sizes, of the gliding-box E[S^2] / E[S]^2; NaN for an empty image.

    ``image`` is any two-dimensional array that is true where the view is blocked.
    """
    pixels = render(np.asarray(image, bool))
    if not pixels.any():
        return np.nan
    sums = np.pad(pixels.cumsum(0).cumsum(1), ((1, 0), (1, 0))).astype(float)
    masses = [sums[r:, r:] - sums[:-r, r:] - sums[r:, :-r] + sums[:-r, :-r] for r in BOXES]
    return float(np.log(np.mean([(mass**2).mean() / mass.mean() ** 2 for mass in masses])))


def habitats(lacunarity: float) -> dict[str, bool]:
    """Which natural habitats a map resembles. An empty one is open water."""
    value = np.inf if np.isnan(lacunarity) else lacunarity
    return {name: bool(low <= value <= high) for name, (low, high) in HABITATS.items()}


def path_use(grid: GridMap, paths: Iterable[Sequence[int]]) -> Ints:
    """How many of ``paths``, given as cells, visit each cell."""
    counts = np.zeros(len(grid.text), int)
    for path in paths:
        counts[list(set(path))] += 1
    return counts.reshape(grid.height, -1)


def path_occupancy(grid: GridMap, paths: Iterable[Sequence[int]]) -> float:
    """The share of the free cells that lie on any path."""
    return float(np.count_nonzero(path_use(grid, paths)) / grid.blocked.count(False))


def path_distance(paths: Collection[Sequence[int]]) -> float:
    """The mean, over pairs of paths, of the number of edges that only one of the two has."""
    if (count := len(paths)) < 2:
        return np.nan
    uses = Counter(edge for path in paths for edge in set(map(frozenset, pairwise(path))))
    return sum(used * (count - used) for used in uses.values()) / math.comb(count, 2)


def planning_benefit(budgets: Sequence[int], survival: ArrayLike) -> Floats:
    """The mean gain between successive budgets, along the last axis.

    As in the paper, the gain from 1000 to 5000 is doubled, because that step is not a whole decade.
    """
    weights = [2 if step == (1000, 5000) else 1 for step in pairwise(budgets)]
    return np.asarray((np.diff(survival) * weights).mean(axis=-1))
