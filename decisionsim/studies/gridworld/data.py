"""Picking the cells that each figure is about, and their means per map."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from decisionsim.common.arrays import Floats
from decisionsim.reporting import Estimate, Sweep, at_setting
from decisionsim.tasks.gridworld import measures
from decisionsim.tasks.gridworld.maps import GridMap
from decisionsim.tasks.gridworld.params import Believed

SEARCH = {
    "max_depth": 100,
    "exploration": 100,
    "tree_observation": "sighting",
    "rollout": "random",
    "temperature": 0,
    "reuse_tree": False,
    **{f"believes.{key}": None for key in Believed.fields()},
}
PAPER = {
    "env.size": 15,
    "env.layout": None,
    "env.predator_start": None,
    "env.spawn_exclusion": 4,
    "env.max_steps": 200,
    "env.discount": 0.95,
    "env.predator.chase": 0.75,
    "env.predator.sprint": 0.5,
    "env.predator.omniscient": False,
    "env.predator.pounce": False,
    "env.predator.ties": "random",
    "env.reward.turn": -1,
    "env.reward.survived": 1000,
    "env.reward.caught": -100,
    "env.reward.wall": -25,
    "task.image": None,
    "agent.path": None,
    "agent.may_wait": False,
    "agent.tau_step": 0.001,
    "agent.epsilon": 0.1,
    **{f"agent.{within}{key}": x for key, x in SEARCH.items() for within in ("", "library.")},
}
PAPERS_AGENTS = ("planner", "habit", "hybrid")
PRIOR_KEYS = ("agent.prior_visits", "agent.library.prior_visits")
PRIOR_VISITS = {"terrestrial": (1, 10, 0), "aquatic": (10, 0)}
"""The first that a folder has is used: the authors' value, release 0.1's default, or today's."""
EPISODE_COLUMNS = ["outcome", "prey_path", "predator_path", "predator_x", "predator_y"]
CLUTTER = ["low", "mid", "high"]
MAP = ["seed", "entropy", "map"]
SHORT = {
    "env.entropy": "entropy",
    "env.map": "map",
    "env.spawn": "spawn",
    "env.visual_range": "range",
    "agent.simulations": "budget",
    "agent.library.simulations": "library",
    "agent.switch_back": "switch_back",
}
OUTPUTS = ["survived", "caught", "timed_out", "planned", "complexity", "morans_i", "ln_lacunarity"]
SURVIVAL, ENTROPY = "Survival (%)", "Clutter (entropy, bits)"
RANGE = "Visual range (cells)"
PERCENT, POINTS = (0, 100), (-100, 100)
"""The ranges of a percentage and of a difference between two."""


def mean_gap(differences: pd.Series) -> Estimate:
    """Of paired differences between percentages."""
    return Estimate.mean(differences).within(*POINTS)


def per_map(cells: pd.DataFrame, column: str = "survived") -> pd.Series:
    return 100 * cells.groupby(MAP)[column].mean()


def by_clutter(frame: pd.DataFrame, column: str | int) -> dict[str, pd.Series]:
    return {name: frame.loc[frame["clutter"] == name, column] for name in CLUTTER}


def with_clutter(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(
        clutter=pd.cut(frame["entropy"].astype(float), [-1, 0.35, 0.65, 1], labels=CLUTTER)
    )


def per_unit(cells: pd.DataFrame, unit: list[str], column: str = "survived") -> pd.DataFrame:
    """Per cent, with a row per unit and a column per budget."""
    table = cells.pivot_table(index=unit, columns="budget", values=column)
    return 100 * table.rename(columns=int).rename_axis(columns=None)


class Paths(NamedTuple):
    """Each as a list of cells."""

    prey: list[list[int]]  # when it survived
    predator: list[list[int]]  # when it caught the prey


def winning_paths(grid: GridMap, episodes: pd.DataFrame) -> Paths:
    survived, caught = (episodes[episodes["outcome"] == name] for name in ("survived", "caught"))
    spawns = caught["predator_y"] * grid.width + caught["predator_x"]
    return Paths(
        [grid.walk(grid.start, moves) for moves in survived["prey_path"]],
        [grid.walk(*each) for each in zip(spawns, caught["predator_path"], strict=True)],
    )


class Data:
    def __init__(self, sweep: Sweep) -> None:
        self.sweep = sweep
        self._cells = {task: sweep.means(task) for task in sweep.tasks}

    @cached_property
    def prior_visits(self) -> dict[str, int]:
        """For each environment with a search, the one setting that the figures are about."""
        frame = at_setting(
            self._cells.get("gridworld", pd.DataFrame(columns=["agent", "env"])), PAPER
        )
        chosen = {}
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
        priors = dict.fromkeys(PRIOR_KEYS, self.prior_visits.get(wanted.get("env", ""), 0))
        frame = at_setting(frame, {**PAPER, **priors, **changes}).rename(columns=SHORT)
        frame = frame.assign(
            **{name: np.nan for name in [*SHORT.values(), *OUTPUTS] if name not in frame}
        )
        for key, value in wanted.items():
            frame = frame[frame[key].isna() if value is None else frame[key].isin([value])]
        frame = frame.dropna(subset="survived" if task == "gridworld" else "complexity")
        if frame["library"].notna().any():  # of several libraries, the best planner's
            frame = frame[frame["library"] == frame["library"].max()]
        return frame

    def land(self, agent: str, changes: Mapping[str, Any] = {}) -> pd.DataFrame:
        return self.cells("gridworld", changes, agent=agent, env="terrestrial", range=None)

    @cached_property
    def budgets(self) -> list[int]:
        return sorted(map(int, self.land("planner")["budget"].unique()))

    @cached_property
    def terrain(self) -> pd.DataFrame:
        frame = self.cells("terrain").drop_duplicates(MAP)
        largest = frame["complexity"].max() or 1  # on empty maps it is 0
        return with_clutter(frame.assign(complexity=frame["complexity"] / largest))

    @cached_property
    def maps(self) -> pd.DataFrame:
        """A row per map: survival in per cent at each budget, and whatever else is known of it."""
        planner = per_unit(self.land("planner"), MAP)
        frame = planner.assign(
            planner=planner[self.budgets[-1]] if self.budgets else np.nan,
            benefit=benefit(planner),
            habit=per_map(self.land("habit")),
        )
        terrain = self.terrain[[*MAP, "complexity", "morans_i", "ln_lacunarity"]]
        frame = frame.reset_index() if len(frame) else pd.DataFrame(columns=[*MAP, *frame.columns])
        types = {"seed": int, "entropy": float, "map": int}  # either table may be empty
        both = frame.astype(types).merge(terrain.astype(types), how="outer")
        return with_clutter(both).astype({"planner": float, "habit": float, "benefit": float})

    def grid(self, cell: int) -> GridMap:
        return GridMap(self.sweep.input(cell, "map"))

    def paths(self, cells: pd.DataFrame) -> Paths:
        """Of some of the best planner's cells, on one map."""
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
        """Its cells on land, by map."""
        cells = self.land("planner")
        return dict(list(cells[cells["budget"] == cells["budget"].max()].groupby(MAP)))

    @cached_property
    def routes(self) -> pd.DataFrame:
        """``maps``, with measures of the best planner's surviving paths."""
        rows = []
        for key, cells in self.best_planner.items():
            grid, prey = self.grid(cells.index[0]), self.paths(cells).prey
            rows.append(
                (
                    *key,
                    100 * measures.path_occupancy(grid, prey),
                    100 * measures.path_dissimilarity(prey),
                )
            )
        return self.maps.merge(pd.DataFrame(rows, columns=[*MAP, "occupancy", "dissimilarity"]))


def benefit(survival: pd.DataFrame) -> Floats | float:
    """Each row's planning benefit, from a column per budget."""
    if survival.shape[1] < 2:
        return np.nan
    return measures.planning_benefit(list(survival), survival.to_numpy(float))
