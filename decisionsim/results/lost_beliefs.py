"""Episodes in which a planner's belief ceased to follow from what it had seen."""

import numpy as np

from decisionsim.results.reader import Results

LOST = "belief_lost"


def lost_beliefs(results: Results) -> list[str]:
    """A line for each task that has such episodes."""
    lines = []
    for task in (task for task in results.tasks if LOST in results.outputs(task)):
        cells, lost, total = set[int](), 0, 0
        for cell, chunk in results.stream(task, results.cells.of_task(task), [LOST]):
            is_lost = chunk[LOST].fill_null(False).to_numpy()
            cells.update(np.unique(cell[is_lost]))
            lost, total = lost + is_lost.sum(), total + len(cell)
        if lost:
            lines.append(
                f"The agent's belief was lost in {lost:,} of {total:,} episodes, in {len(cells):,} "
                f"cell{'s' * (len(cells) > 1)}: see the column {LOST}. It saw what it believed "
                "impossible, or needs more agent.particles or a likelihood."
            )
    return lines
