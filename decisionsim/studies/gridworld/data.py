"""Picking the cells that each figure is about, and their means per map."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from decisionsim.common.arrays import Floats
from decisionsim.reporting import Estimate, Sweep, at_setting
from decisionsim.studies.gridworld.published import LEVELS
from decisionsim.studies.gridworld.settings import PAPER, PRIOR_KEYS, PRIOR_VISITS, RELEASED_PLANNER
from decisionsim.tasks.gridworld import measures
from decisionsim.tasks.gridworld.maps import GridMap

PAPERS_AGENTS = ("planner", "habit", "hybrid")
EPISODE_COLUMNS = ["outcome", "prey_path", "predator_path", "predator_x", "predator_y"]
CLUTTER = ["low", "mid", "high"]
MID_LEVELS = LEVELS[4:7]
MAP = ["seed", "entropy", "map"]
SPAWN = [*MAP, "spawn"]
SHORT = {
    "env.entropy": "entropy",
    "env.map": "map",
    "env.spawn": "spawn",
    "env.visual_range": "range",
    "agent.simulations": "budget",
    "agent.episodes": "episodes",
    "agent.library.simulations": "library",
    "agent.library.episodes": "library_episodes",
    "agent.library.spawns": "library_spawns",
    "agent.switch_back": "switch_back",
}
HABIT_SIZE = {"library": [5000], "library_episodes": [50], "library_spawns": [5], "episodes": [50]}
"""The design's. Of several sizes in a folder, the largest is shown."""
OUTPUTS = ["survived", "timed_out", "planned", "predator_trapped", "complexity", "ln_lacunarity"]
SURVIVAL, ENTROPY = "Survival (%)", "Clutter (entropy, bits)"
RANGE, BUDGET = "Visual range (cells)", "Simulations per move"
PERCENT, POINTS = (0, 100), (-100, 100)
"""The ranges of a percentage and of a difference between two."""


def mean_gap(differences: pd.Series) -> Estimate:
    """The mean of paired differences between percentages."""
    return Estimate.mean(differences).within(*POINTS)


def per_map(cells: pd.DataFrame, column: str = "survived") -> pd.Series:
    """A column's mean on each map, in per cent."""
    return 100 * cells.groupby(MAP)[column].mean()


def by_clutter(frame: pd.DataFrame, column: str | int) -> dict[str, pd.Series]:
    """A column's values at low, mid and high clutter."""
    values = frame.reindex(columns=[column])[column]
    return {name: values[frame["clutter"] == name] for name in CLUTTER}


def with_clutter(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame, with each row's ``clutter``: low, mid or high."""
    return frame.assign(
        clutter=pd.cut(frame["entropy"].astype(float), [-1, 0.35, 0.65, 1], labels=CLUTTER)
    )


def per_unit(cells: pd.DataFrame, unit: list[str], column: str = "survived") -> pd.DataFrame:
    """A column's means in per cent, with a row per unit and a column per budget."""
    table = cells.pivot_table(index=unit, columns="budget", values=column)
    return 100 * table.rename(columns=int).rename_axis(columns=None)


def largest(cells: pd.DataFrame, *keys: str) -> pd.DataFrame:
    """The cells with the largest value of each key in turn, or of the budget."""
    for key in keys or ["budget"]:
        cells = cells[cells[key] == cells[key].max()] if cells[key].notna().any() else cells
    return cells


def without_timeouts(share: pd.Series, timed_out: pd.Series) -> pd.Series:
    """The authors' survival on land: of the episodes that ended, and 0 if none did."""
    ended = 1 - timed_out.fillna(0)
    return (share / ended.where(ended > 0, 1)).clip(upper=1)


class Paths(NamedTuple):
    """The paths of the animal that won, each as a list of cells."""

    prey: list[list[int]]  # when it survived
    predator: list[list[int]]  # when it caught the prey


def winning_paths(grid: GridMap, episodes: pd.DataFrame) -> Paths:
    """Walk the stored moves of whichever animal won each episode."""
    survived, caught = (episodes[episodes["outcome"] == name] for name in ("survived", "caught"))
    spawns = caught["predator_y"] * grid.width + caught["predator_x"]
    return Paths(
        [grid.walk(grid.start, moves) for moves in survived["prey_path"]],
        [grid.walk(*each) for each in zip(spawns, caught["predator_path"], strict=True)],
    )


class GridworldData:
    """A sweep's gridworld and terrain cells, picked by the paper's settings."""

    def __init__(self, sweep: Sweep) -> None:
        self.sweep = sweep
        self._cells = {task: sweep.means(task) for task in sweep.tasks}

    @cached_property
    def prior_visits(self) -> dict[str, int]:
        """For each environment with a search, the one setting that the figures are about."""
        frame = self._cells.get("gridworld", pd.DataFrame(columns=["agent", "env"]))
        frame, chosen = at_setting(frame, PAPER), {}
        for env, preferred in PRIOR_VISITS.items():
            present = frame[(frame["env"] == env) & frame["agent"].isin(PAPERS_AGENTS)]
            present = present.reindex(columns=list(PRIOR_KEYS))
            if found := [visits for visits in preferred if present.isin([visits]).any(axis=None)]:
                chosen[env] = found[0]
        return chosen

    def cells(
        self, task: str = "gridworld", changes: Mapping[str, Any] = {}, **wanted: Any
    ) -> pd.DataFrame:
        """Cells with results, at the paper's settings but for ``changes``; keys get short names."""
        frame = self._cells.get(task, pd.DataFrame(columns=["agent", "env", "seed"]))
        env = wanted.get("env", "terrestrial")
        priors = dict.fromkeys(PRIOR_KEYS, self.prior_visits.get(env, PRIOR_VISITS[env][0]))
        frame = at_setting(frame, {**PAPER, **priors, **changes})
        # A cell from before a switch existed has it off.
        needed = [k for k, value in changes.items() if value not in (None, PAPER.get(k))]
        frame = frame[frame.reindex(columns=needed).notna().all(axis=1)].rename(columns=SHORT)
        frame = frame.assign(
            **{name: np.nan for name in [*SHORT.values(), *OUTPUTS] if name not in frame}
        )
        for key, value in wanted.items():
            frame = frame[frame[key].isna() if value is None else frame[key].isin([value])]
        frame = frame.dropna(subset="survived" if task == "gridworld" else "complexity")
        return largest(frame, *HABIT_SIZE)

    def all_spawns(
        self, agent: str, changes: Mapping[str, Any] = {}, **wanted: Any
    ) -> pd.DataFrame:
        """Cells on land. ``survived`` is the authors' measure; ``of_all`` also counts timeouts."""
        wanted = {"agent": agent, "env": "terrestrial", "range": None} | wanted
        cells = self.cells("gridworld", changes, **wanted)
        ended = without_timeouts(cells["survived"], cells["timed_out"])
        return cells.assign(of_all=cells["survived"], survived=ended)

    def land(self, agent: str, changes: Mapping[str, Any] = {}, **wanted: Any) -> pd.DataFrame:
        """Cells on land, without the spawns that trap the predator."""
        return self.untrapped(self.all_spawns(agent, changes, **wanted))

    @cached_property
    def trapped(self) -> pd.MultiIndex:
        """Spawns from which the predator does not get away in most of the best planner's games."""
        cells = self.all_spawns("planner")
        cells = largest(cells if len(cells) else self.all_spawns("planner", RELEASED_PLANNER))
        return pd.MultiIndex.from_frame(cells.loc[cells["predator_trapped"] > 0.5, SPAWN])

    def untrapped(self, cells: pd.DataFrame) -> pd.DataFrame:
        """The cells whose spawn is not among the ``trapped``."""
        return cells[~pd.MultiIndex.from_frame(cells[SPAWN]).isin(list(self.trapped))]

    def lacks(
        self,
        cells: pd.DataFrame,
        design: Mapping[str, Any] = {},
        replicates: int = 50,
        levels: Sequence[float] = LEVELS,
    ) -> str:
        """How cells of ``all_spawns`` fall short of the design on land."""
        worlds: dict[str, Any] = {"entropy": levels, "map": 20, "spawn": 5}
        for key, values in design.items():
            cells = cells[cells[key].isin(values)] if cells[key].isin(values).any() else cells
        if self.prior_visits.get("terrestrial", 1) != 1:
            return "the planner had other priors than the authors'"
        return self.sweep.lacks(cells, {**design, **worlds}, replicates)

    def planner_lacks(self, *budgets: int, levels: Sequence[float] = LEVELS) -> str:
        """How the planner's cells at these budgets fall short of the design, or ''."""
        return self.lacks(self.all_spawns("planner"), {"budget": budgets}, levels=levels)

    def habit_lacks(self, levels: Sequence[float] = LEVELS) -> str:
        """How the habit's cells fall short of the design, or ''."""
        return self.lacks(self.all_spawns("habit"), HABIT_SIZE, 10, levels)

    @cached_property
    def terrain_lacks(self) -> str:
        """How the measured maps fall short of the design, or ''."""
        return self.sweep.lacks(self.terrain, {"entropy": LEVELS, "map": 20})

    @cached_property
    def budgets(self) -> list[int]:
        """The planner's numbers of simulations on land, in ascending order."""
        return sorted(map(int, self.land("planner")["budget"].unique()))

    @cached_property
    def terrain(self) -> pd.DataFrame:
        """Each map's measures. Moran's I is computed here: 0.1 stored it with other weights."""
        frame = self.cells("terrain").drop_duplicates(MAP)
        most = frame["complexity"].max() or 1  # on empty maps it is 0
        fields = (measures.eigencentrality(self.grid(cell)) for cell in frame.index)
        clustering = np.fromiter(map(measures.morans_i, fields), float)
        return with_clutter(
            frame.assign(complexity=frame["complexity"] / most, morans_i=clustering)
        )

    @cached_property
    def maps(self) -> pd.DataFrame:
        """A row per map: survival in per cent at each budget, and whatever else is known of it."""
        planner = per_unit(self.land("planner"), MAP)
        frame = planner.assign(
            planner=planner[self.budgets[-1]] if self.budgets else np.nan,
            benefit=benefit(planner, [100, 1000, 5000]),
            habit=per_map(self.land("habit")),
        )
        terrain = self.terrain[[*MAP, "complexity", "morans_i", "ln_lacunarity"]]
        frame = frame.reset_index() if len(frame) else pd.DataFrame(columns=[*MAP, *frame.columns])
        types = {"seed": int, "entropy": float, "map": int}  # either table may be empty
        both = frame.astype(types).merge(terrain.astype(types), how="outer")
        return with_clutter(both).astype({"planner": float, "habit": float, "benefit": float})

    def grid(self, cell: int) -> GridMap:
        """The map of the cell in row ``cell``."""
        return GridMap(self.sweep.input(cell, "map"))

    def paths(self, cells: pd.DataFrame) -> Paths:
        """The winning paths in some of the best planner's cells, on one map."""
        return winning_paths(self.grid(cells.index[0]), self._episodes.loc[cells.index])

    @cached_property
    def _episodes(self) -> pd.DataFrame:
        """Those of the planner at its highest budget in each environment."""
        planners = pd.concat(self.cells(agent="planner", env=env) for env in PRIOR_VISITS)
        group = planners.groupby(["env", "range"], dropna=False)["budget"]
        top = planners.index[planners["budget"] == group.transform("max")].to_numpy()
        return self.sweep.frame(EPISODE_COLUMNS, cells=top).set_index("cell").sort_index()

    @cached_property
    def best_planner(self) -> dict[tuple[int, float, int], pd.DataFrame]:
        """The cells on land of the planner with the highest budget, by map."""
        return dict(list(largest(self.land("planner")).groupby(MAP)))

    def occupancy(self, cells: pd.DataFrame) -> float:
        """Per cent of a map's free cells that lie on a surviving path, if there is one."""
        share = measures.path_occupancy(self.grid(cells.index[0]), self.paths(cells).prey)
        return 100 * share or np.nan

    @cached_property
    def routes(self) -> pd.DataFrame:
        """``maps``, with the best planner's path occupancy."""
        rows = [(*key, self.occupancy(cells)) for key, cells in self.best_planner.items()]
        return self.maps.merge(pd.DataFrame(rows, columns=[*MAP, "occupancy"]))


def benefit(survival: pd.DataFrame, design: list[int]) -> Floats | float:
    """Each row's planning benefit, from a column per budget: those of ``design``, or else all."""
    if set(design) <= set(survival):
        survival = survival[design]
    if survival.shape[1] < 2:
        return np.nan
    return measures.planning_benefit(list(survival), survival.to_numpy(float))
