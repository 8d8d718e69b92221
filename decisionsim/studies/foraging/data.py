"""The foraging cells, with short names for participants, models and ways of fitting."""

import re
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from decisionsim.reporting import Sweep
from decisionsim.results.formatting import labels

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
PLANET_TYPE = "Planet type"
ALPHA = "Prior weight of a new cluster, α"
GAMMA_BASE, GAMMA_COEF = "Baseline discounting, γ base", "Uncertainty adaptation, γ coef"
PEOPLE = "participants"
MODEL_NAMES = {"adaptive": "adaptive discounting", "mvt_learn": "MVT learning", "td": "TD learning"}
NOT_OF_MODELS = {"agent", "env", "env.visits", "task.search", "task.generator", "task.dataset"}
VISITS = {"participant": "own planets", "clock": "against the clock"}
PAPERS_METHOD, OUR_METHOD = "against the clock, published search", "own planets, converged search"
SETTINGS_IN_WORDS = (
    "A model plays either the participant's own planets, or against the clock, where only planets "
    "that it reaches are scored. The published search tries fixed points, and the converged one "
    "goes on from the best of them."
)


class ForagingCells:
    """A sweep's foraging cells, as frames that are each read once."""

    def __init__(self, sweep: Sweep) -> None:
        self.sweep = sweep
        self._found: dict[tuple[str, str], pd.DataFrame] = {}

    def cells(self, task: str, env: str = "participants") -> pd.DataFrame:
        """A row per cell, with further columns where there are participants.

        ``who`` tells participants apart. ``setting`` is the ``design`` (``env.visits``, or the file
        of another lab) with the ``search``. ``model`` is all else that varies.
        """
        if (task, env) not in self._found:
            self._found[task, env] = self._cells(task, env)
        return self._found[task, env]

    def _cells(self, task: str, env: str) -> pd.DataFrame:
        frame = self.sweep.means(task) if task in self.sweep.tasks else None
        if frame is None or not (frame["env"] == env).any():
            return pd.DataFrame(columns=[*BY_PERSON, "design", "search", "agent", "beliefs"])
        frame = frame[frame["env"] == env]
        frame = frame.assign(beliefs=frame.reindex(columns=["task.beliefs"]).isin([True]))
        if env not in ("participants", "patches"):
            return frame
        design = frame["env.visits" if env == "participants" else "env.data"].astype(str)
        frame = frame.assign(design=design.str.replace(r"@\w+$", "", regex=True), search="")
        frame["setting"] = frame["design"].replace(VISITS)
        if task != "foraging":  # cells from before task.search existed are the paper's
            frame["search"] = frame.reindex(columns=["task.search"]).fillna("published")
            frame["setting"] += ", " + frame["search"] + " search"
        varying = set(self.sweep.cells.varying(frame.index.to_numpy()))
        who = ["env.participant", *(varying & {"env.data"})]
        # Parameters that differ by participant were given in a table of cells: they name no model.
        by_person = frame.groupby(["agent", "setting", "beliefs", *who])
        keys = sorted(varying - {*who, *NOT_OF_MODELS})
        keys = [key for key in keys if by_person[key].nunique().max() > 1]
        return frame.assign(model=labels(frame, ["agent", *keys]), who=labels(frame, who))

    def fits(self, task: str) -> pd.DataFrame:
        """``cells``, of the paper's design and of other labs'."""
        found = [self.cells(task, env) for env in ("participants", "patches")]
        return pd.concat([each for each in found if len(each)] or found[:1])

    def with_beliefs(self) -> pd.DataFrame:
        """Simulations of the adaptive model in a mixed world, under ``task.beliefs=true``."""
        for env in ("participants", "galaxies"):
            if len(cells := self.cells("foraging", env).query("agent == 'adaptive' and beliefs")):
                break
        return cells

    def sweep_of(self, cells: pd.DataFrame, key: str, beside: str = "") -> pd.DataFrame:
        """The adaptive cells in which ``key`` takes the most values, with all else held still.

        ``beside`` may vary too, as may the participant and the type of a uniform world.
        """
        if cells.empty:
            return cells
        free = {key, beside, "env.participant", "env.galaxy", "seed"}
        held = [
            each for each in self.sweep.cells.varying(cells.index.to_numpy()) if each not in free
        ]
        groups = cells.groupby(held or "agent", dropna=False)
        longest: pd.DataFrame = max((part for _, part in groups), key=lambda x: x[key].nunique())
        return longest if longest[key].nunique() > 1 else longest.iloc[:0]

    def planets(self, cells: pd.DataFrame) -> pd.DataFrame:
        """A row per planet and replicate of some cells."""
        frame = self.sweep.frame(PLANET_COLUMNS, "planets", cells.index.to_numpy())
        who = cells["who"].astype("category")
        return frame.astype({"switch": bool, "block_end": bool}).join(who, on="cell")

    @cached_property
    def scored(self) -> pd.DataFrame:
        """A cell for each participant, in which the benchmark scores their own digs."""
        return self.cells("foraging").query("agent == 'mvt'").drop_duplicates("who")

    @cached_property
    def people(self) -> pd.DataFrame:
        """The planets of those cells."""
        return self.planets(self.scored) if len(self.scored) else pd.DataFrame()


def by_setting(cells: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Each setting, an ending for the names of its files, and its rows."""
    cells = cells.sort_values(
        ["search", "design"], ascending=[False, True], kind="stable"
    )  # the paper's first
    for (design, search), part in cells.groupby(["design", "search"], sort=False):
        ending = re.sub(r"\W+", "_", design, flags=re.ASCII)
        if cells["search"].nunique() > 1 and search == "published":
            ending += "_published"
        yield part["setting"].iloc[0], ending, part


def main_settings(cells: pd.DataFrame) -> list[str]:
    """The paper's method and our default, as far as they ran; failing both, any two."""
    ran = list(cells["setting"].unique())
    return [each for each in (PAPERS_METHOD, OUR_METHOD) if each in ran] or ran[:2]


def model_name(model: str) -> str:
    """For a title or a tick."""
    name = (MODEL_NAMES | {PEOPLE: PEOPLE}).get(model)
    return name[0].upper() + name[1:] if name else model


def gap(
    planets: pd.DataFrame, column: str, first: pd.Series, second: pd.Series | None = None
) -> pd.Series:
    """Per participant: a session's mean on the planets ``first``, minus that on ``second``."""

    def mean(chosen: pd.Series) -> pd.Series:
        rows = planets.loc[np.asarray(chosen), ["who", "replicate", column]]
        return rows.groupby(["who", "replicate"], observed=True)[column].mean()

    sessions = mean(first) if second is None else mean(first) - mean(second)
    means = sessions.astype(float).groupby("who", observed=True).mean().dropna()
    return means.set_axis(means.index.astype(str))
