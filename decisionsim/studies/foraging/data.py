"""The foraging cells, with short names for participants and models."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from decisionsim.reporting import Sweep, labels

BY_PERSON = ["visits", "model", "who"]
PLANET_COLUMNS = [
    "replicate",
    "block",
    "galaxy",
    "prt",
    "overharvest",
    "switch",
    "block_end",
    "rt2_z",
]
OVERHARVEST = "Overharvest (digs)"


class Data:
    def __init__(self, sweep: Sweep) -> None:
        self.results = sweep

    def cells(self, task: str, env: str = "participants") -> Any:
        """``who`` tells participants apart, and ``model`` all else that varies but ``visits``."""
        if task not in self.results.tasks:
            return pd.DataFrame(columns=[*BY_PERSON, "agent"])
        frame = self.results.means(task)
        frame = frame[frame["env"] == env]
        if env != "participants" or frame.empty:
            return frame.assign(visits="clock", model=frame["agent"], who="")
        varying = set(self.results.cells.varying(frame.index.to_numpy()))
        who = ["env.participant", *(varying & {"env.data"})]
        # Parameters that differ by participant were given in a table of cells: they name no model.
        keys = [
            key
            for key in sorted(
                varying - {*who, "agent", "env.visits", "task.generator", "task.dataset"}
            )
            if frame.groupby(["agent", "env.visits", *who])[key].nunique().max() > 1
        ]
        return frame.assign(
            visits=frame["env.visits"],
            model=labels(frame, ["agent", *keys]),
            who=labels(frame, who),
        )

    def planets(self, cells: Any) -> Any:
        """A row per planet and replicate of some cells."""
        frame = self.results.frame(PLANET_COLUMNS, "planets", cells.index.to_numpy())
        return frame.astype({"switch": bool, "block_end": bool})

    @cached_property
    def people(self) -> Any:
        """The participants' own planets, as scored by the benchmark."""
        cells = self.cells("foraging")
        cells = cells[cells["agent"] == "mvt"].drop_duplicates("who")
        return self.planets(cells).join(cells["who"], on="cell") if len(cells) else pd.DataFrame()

    def fitted(self, task: str, column: str = "value") -> Any:
        """A row per fit and parameter."""
        cells = self.cells(task)
        names = ["name", "value", *([column] if column != "value" else [])]
        rows = self.results.frame(names, "parameters", cells.index.to_numpy())
        return rows.join(cells[BY_PERSON], on="cell")


def gap(planets: Any, column: str, first: Any, second: Any = None) -> Any:
    """Per participant: the mean on the planets ``first``, minus that on ``second``."""
    means = [
        planets[np.asarray(x)].groupby("who")[column].mean()
        for x in (first, second)
        if x is not None
    ]
    return (means[0] - means[1] if means[1:] else means[0]).dropna().astype(float)
