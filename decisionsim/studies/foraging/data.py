"""The foraging cells, with short names for participants, models and ways of fitting."""

import re
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from decisionsim.reporting import Sweep, labels

BY_PERSON = ["setting", "model", "who"]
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
NOT_OF_MODELS = {"agent", "env", "env.visits", "task.search", "task.generator", "task.dataset"}


class Data:
    def __init__(self, sweep: Sweep) -> None:
        self.sweep = sweep

    def cells(self, task: str, env: str = "participants") -> pd.DataFrame:
        """A row per cell, with further columns where there are participants.

        ``who`` tells participants apart. ``setting`` is the ``design`` (``env.visits``, or the file
        of another lab) with the ``search``. ``model`` is all else that varies.
        """
        frame = self.sweep.means(task) if task in self.sweep.tasks else None
        if frame is None or not (frame["env"] == env).any():
            return pd.DataFrame(columns=[*BY_PERSON, "design", "search", "agent"])
        frame = frame[frame["env"] == env]
        if env not in ("participants", "patches"):
            return frame
        design = frame["env.visits" if env == "participants" else "env.data"].astype(str)
        frame = frame.assign(design=design.str.replace(r"@\w+$", "", regex=True), search="")
        frame["setting"] = frame["design"]
        if task != "foraging":  # cells from before task.search existed are the paper's
            frame["search"] = frame.reindex(columns=["task.search"]).fillna("published")
            frame["setting"] += ", " + frame["search"] + " search"
        varying = set(self.sweep.cells.varying(frame.index.to_numpy()))
        who = ["env.participant", *(varying & {"env.data"})]
        # Parameters that differ by participant were given in a table of cells: they name no model.
        by_person = frame.groupby(["agent", "setting", *who])
        keys = sorted(varying - {*who, *NOT_OF_MODELS})
        keys = [key for key in keys if by_person[key].nunique().max() > 1]
        return frame.assign(model=labels(frame, ["agent", *keys]), who=labels(frame, who))

    def fits(self, task: str) -> pd.DataFrame:
        """``cells``, of the paper's design and of other labs'."""
        found = [self.cells(task, env) for env in ("participants", "patches")]
        return pd.concat([each for each in found if len(each)] or found[:1])

    def planets(self, cells: pd.DataFrame) -> pd.DataFrame:
        """A row per planet and replicate of some cells."""
        frame = self.sweep.frame(PLANET_COLUMNS, "planets", cells.index.to_numpy())
        return frame.astype({"switch": bool, "block_end": bool}).join(cells["who"], on="cell")

    @cached_property
    def people(self) -> pd.DataFrame:
        """The participants' own planets, as scored by the benchmark."""
        cells = self.cells("foraging")
        cells = cells[cells["agent"] == "mvt"].drop_duplicates("who")
        return self.planets(cells) if len(cells) else pd.DataFrame()


def by_setting(cells: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Each setting, an ending for the names of its files, and its rows."""
    for (design, search), part in cells.groupby(["design", "search"]):
        ending = re.sub(r"\W+", "_", design, flags=re.ASCII)
        if cells["search"].nunique() > 1 and search == "published":
            ending += "_published"
        yield part["setting"].iloc[0], ending, part


def gap(
    planets: pd.DataFrame, column: str, first: pd.Series, second: pd.Series | None = None
) -> pd.Series:
    """Per participant: the mean on the planets ``first``, minus that on ``second``."""

    def mean(chosen: pd.Series) -> pd.Series:
        return planets[np.asarray(chosen)].groupby("who")[column].mean()

    return (mean(first) if second is None else mean(first) - mean(second)).dropna().astype(float)
