"""From sessions to rows."""

from typing import Any

import numpy as np

from decisionsim.common.arrays import Bools, Floats, Numbers, Records
from decisionsim.contract.task import Cell, Rows
from decisionsim.contract.theta import theta_of, unchanged
from decisionsim.kernels.compiling import explained
from decisionsim.tasks.foraging import patches
from decisionsim.tasks.foraging.course import Course, Visits, galaxy_course, patch_course
from decisionsim.tasks.foraging.design import Patches
from decisionsim.tasks.foraging.model import ForagingModel
from decisionsim.tasks.foraging.params import TYPES
from decisionsim.tasks.foraging.session import (
    BELIEFS,
    VISIT,
    SessionLog,
    memory_for,
    score,
    simulator,
)


def given(cell: Cell, name: str) -> Any:
    """The value of an input, if the cell has it."""
    return cell.inputs[name].value if name in cell.inputs else None


def visits_of(cell: Cell) -> Any:
    """The ``Visits`` of the cell's participant, if it has one."""
    visits = given(cell, "visits")
    return patches.visits(cell.env, visits) if isinstance(cell.env, Patches) else visits


def course_for(cell: Cell, visits: Visits, *, own_planets: bool = False) -> Course:
    """``own_planets`` gives the participant's planets even where models run against the clock."""
    if isinstance(cell.env, Patches):
        return patch_course(cell.env, visits)
    clock = getattr(cell.env, "visits", "clock") == "clock" and not own_planets
    return galaxy_course(cell.env, visits, given(cell, "order"), clock=clock)


def _decays(cell: Cell) -> Floats:
    return np.array(given(cell, "benchmark_decays") or np.empty((0, 0)), float)


def simulate(cell: Cell, model: ForagingModel, replicates: range) -> Rows:
    """The rows of ``model``'s sessions in the cell's environment."""
    course, decays = course_for(cell, visits_of(cell)), _decays(cell)
    thetas, memory = theta_of(model), memory_for(model, course)
    keys, logs = (cell.world_stream(), cell.agent_stream()), []
    visits, rewards = (
        np.zeros((len(replicates), len(course.planets)), VISIT),
        np.empty(course.planets["cap"].sum()),
    )
    with explained(type(model)), unchanged(model, thetas):
        for row, replicate in zip(visits, replicates, strict=True):
            log = SessionLog(row, rewards)
            simulator(type(model))(course, thetas, *memory, log, *keys, replicate)
            score(course, log, decays, keys[0], replicate)
            logs.append(rewards[: row["prt"].sum()].copy())
    return _rows(cell, course, visits, logs)


def score_participant(cell: Cell) -> Rows:
    """The participant's own digs, against the benchmark."""
    course = course_for(cell, visits_of(cell), own_planets=True)
    visits = np.zeros((1, len(course.planets)), VISIT)
    visits["galaxy"], visits["prt"] = course.planets["galaxy"], course.planets["observed"]
    for name in ("expected_decay", "expected_sd", *BELIEFS):
        visits[name] = np.nan
    key = cell.world_stream(without=["visits"])
    score(course, SessionLog(visits[0], course.rewards), _decays(cell), key, 0)
    rows = _rows(cell, course, visits, [course.rewards])
    if "times" not in cell.inputs:
        return rows
    return {**rows, "planets.rt2_z": [_second_decisions(given(cell, "times"))]}


def _second_decisions(times: list[list[float | None]]) -> list[float]:
    """The log time of the decision after each planet's second dig, z-scored over all decisions."""
    logs = np.log([time for stay in times for time in stay if time])
    if len(logs) < 2 or not logs.std():
        return [np.nan] * len(times)
    seconds = [stay[1] if len(stay) > 1 and stay[1] else np.nan for stay in times]
    return list((np.log(seconds) - logs.mean()) / logs.std())


def _mean(values: Numbers, where: Bools) -> Floats:
    with np.errstate(invalid="ignore"):
        means: Floats = (values * where).sum(axis=1) / where.sum(axis=1)
    return means


def _rows(cell: Cell, course: Course, visits: Records, rewards: list[Floats]) -> Rows:
    reached, planets = visits["prt"] > 0, np.broadcast_to(course.planets, visits.shape)
    over, total = visits["prt"] - visits["mvt_prt"], np.array([each.sum() for each in rewards])
    time = visits["prt"].sum(axis=1) * course.dig_time + (reached * planets["travel_time"]).sum(
        axis=1
    )
    rows: dict[str, Any] = {
        "overharvest": _mean(over, reached),
        "prt": _mean(visits["prt"], reached),
        "reward_rate": total / time,
        "total_reward": total,
        "planets_visited": reached.sum(axis=1),
        "squared_error": _mean(
            (visits["prt"] - planets["observed"]) ** 2, reached & (planets["observed"] > 0)
        ),
    }
    for galaxy, name in enumerate(() if isinstance(cell.env, Patches) else TYPES):
        rows[f"overharvest_{name}"] = _mean(over, reached & (visits["galaxy"] == galaxy))

    flat, where, ends = visits[reached], planets[reached], reached.sum(axis=1).cumsum()
    switch, block_end = (
        np.r_[True, np.diff(flat["galaxy"]) != 0],
        np.r_[np.diff(where["block"]) != 0, True],
    )
    switch[ends[:-1]] = block_end[ends - 1] = True
    kept = [name for name in VISIT.names or () if cell.task.beliefs or name not in BELIEFS]
    columns = {name: flat[name] for name in kept} | {
        "block": where["block"],
        "true_planet": where["number"],
        "overharvest": over[reached],
        "observed_prt": np.where(where["observed"] > 0, where["observed"], np.nan),
        "switch": switch,
        "block_end": block_end,
    }
    spans = list(zip([0, *ends[:-1].tolist()], ends.tolist(), strict=True))
    rows |= {f"planets.{name}": [column[a:b] for a, b in spans] for name, column in columns.items()}
    if isinstance(cell.env, Patches) and cell.env.columns.condition:
        rows["planets.condition"] = [visits_of(cell)["condition"]] * len(visits)
    if cell.task.digs:
        stays = rows["planets.prt"]
        for name in ("block", "true_planet", "galaxy"):
            rows[f"digs.{name}"] = [
                x.repeat(prt) for x, prt in zip(rows[f"planets.{name}"], stays, strict=True)
            ]
        rows["digs.stay_num"] = [
            np.arange(prt.sum()) - (prt.cumsum() - prt).repeat(prt) for prt in stays
        ]
        rows["digs.reward"] = rewards
    return rows
