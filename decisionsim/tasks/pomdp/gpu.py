"""Episodes of a ``Pomdp`` on a GPU: a thread plays one, with the CPU's own functions.

Cells whose planners have one shape share a launch. A thread that raises an error only stops, so
the CPU plays its episode again, to say what was wrong.
"""

import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from decisionsim.common.arrays import Floats, Ints, Records
from decisionsim.common.errors import InputError
from decisionsim.contract.task import Cell, Rows
from decisionsim.contract.theta import unchanged
from decisionsim.kernels import random
from decisionsim.kernels.numba_internals import COMPILE_ERRORS
from decisionsim.kernels.records import Record, record
from decisionsim.solvers import device
from decisionsim.solvers.workspace import Workspace, new_planners, planner_at
from decisionsim.tasks.pomdp import episodes
from decisionsim.tasks.pomdp.adapter import CompiledPomdp
from decisionsim.tasks.pomdp.episodes import EPISODE, STEP, EpisodeLog
from decisionsim.tasks.pomdp.preparation import setup_of

JOB = record([("cell", np.int64), ("replicate", np.int64), ("is_played", np.bool_)])


class Cells(NamedTuple):
    """A row for each cell of a launch."""

    worlds: Records
    beliefs: Records
    keys: Ints  # [cell, 2] of the world's and the agent's streams
    weights: Floats  # [cell, node visits]


@cache
def kernel_for(problem: CompiledPomdp) -> Callable[..., None]:
    """The kernel in which each thread plays one job of ``problem``."""
    play = episodes.episode_for(problem)

    def play_jobs(cells: Cells, jobs: Records, planners: Workspace, log: EpisodeLog) -> None:
        thread = cuda.grid(1)
        if thread >= len(jobs):
            return
        job, own = jobs[thread], planner_at(planners, thread)
        weights = cells.weights[job.cell]
        play(
            cells.worlds[job.cell],
            cells.beliefs[job.cell],
            Workspace(
                own.like, weights, own.tree, own.numbers, own.trail, own.particles, own.status
            ),
            log.episodes[thread],
            log.steps[thread],
            log.generators[thread],
            cells.keys[job.cell],
            job.replicate,
        )
        job.is_played = True

    return device.kernel(play_jobs)  # type: ignore[no-any-return]


class Group:
    """Work that can share a launch. Its jobs are in the order of the work."""

    def __init__(self, work: Sequence[tuple[Cell, range]]) -> None:
        self._work, self._setups = work, [setup_of(cell) for cell, _ in work]
        statuses, weights = [], []
        for setup in self._setups:
            self._planner = new_planners(setup.settings, setup.planner.like, 1, vectors=False)
            statuses.append(self._planner.status)
            weights.append(self._planner.weights)
        self._statuses = _joined(statuses)
        self._cells = Cells(
            _joined([setup.worlds for setup in self._setups]),
            _joined([setup.beliefs for setup in self._setups]),
            np.array([setup.keys for setup in self._setups]),
            np.array(weights),
        )
        self._size = device.launch_size((_shape_of(work[0][0]), work[0][0].env.max_steps))
        self.kernel = kernel_for(self._setups[0].problem)
        self.jobs = np.array(
            [(at, number, False) for at, (_, asked) in enumerate(work) for number in asked], JOB
        )

    def _log(self, count: int, place: device.Place) -> EpisodeLog:
        return EpisodeLog(
            device.copied(np.zeros(count, EPISODE), place),
            place((count, self._work[0][0].env.max_steps), STEP, None),
            place((count, 2), random.GENERATOR, None),
        )

    def arguments(self, first: int, free_bytes: int, place: device.Place) -> tuple[Any, ...]:
        """The kernel's arguments, for as many jobs from ``first`` on as memory and time allow."""
        own = self._planner, self._log(1, lambda shape, kind, _: np.empty(shape, kind))
        threads = device.threads_that_fit(self._cells, own, free_bytes)
        if self._work[0][0].task.trace:  # the log must fit the host too
            threads = min(threads, max(1, episodes.MAX_LOGGED_STEPS // own[1].steps.size))
        jobs = self.jobs[first : first + min(threads, self._size.episodes)]
        planners = device.planners_like(self._planner, self._statuses[jobs["cell"]], place)
        cells, log = device.copied(self._cells, place), self._log(len(jobs), place)
        return cells, device.copied(jobs, place), planners, log

    def _try_on_cpu(self, job: Record) -> None:
        number = int(job["replicate"])
        episodes.rows(self._work[job["cell"]][0], range(number, number + 1))

    def _launch(self, first: int, free_bytes: int) -> tuple[Records, list[Records]]:
        """The episodes from job ``first`` on, and their steps if those are to be kept."""
        cells, jobs, planners, log = self.arguments(first, free_bytes, device.on_card)
        world, keeps_steps = self._work[0][0].env, self._work[0][0].task.trace
        try:
            seconds = device.launch(self.kernel, len(jobs), cells, jobs, planners, log)
        except (*COMPILE_ERRORS, RecursionError) as error:  # numba-cuda recurses on np.random
            self._try_on_cpu(self.jobs[first])
            raise InputError(
                f"{type(world).__name__} cannot be compiled for a GPU: use numbers, tables, math "
                "and rng, but not np.random or new arrays"
            ) from error
        self._size.note(len(jobs), seconds)
        for name in ("worlds", "beliefs"):
            with unchanged(world, thetas := getattr(self._cells, name)):
                getattr(cells, name).copy_to_host(thetas)
        jobs, played = jobs.copy_to_host(), log.episodes.copy_to_host()
        if not jobs["is_played"].all():
            self._try_on_cpu(jobs[jobs["is_played"].argmin()])
            raise RuntimeError("an episode met an error on the GPU that it does not meet on a CPU")
        return played, episodes.traces(log.steps.copy_to_host(), played) if keeps_steps else []

    def play(self, deadline: float) -> list[Rows]:
        """Each cell's rows, as far as it gets. No second launch starts after ``deadline``."""
        parts, traces, done, free = list[Records](), list[Records](), 0, device.free_bytes()
        while done < len(self.jobs) and not (done and time.monotonic() > deadline):
            played, steps = self._launch(done, free)
            parts, traces, done = [*parts, played], traces + steps, done + len(played)
        played, answers, first = _joined(parts), list[Rows](), 0
        for (_, asked), setup in zip(self._work, self._setups, strict=True):
            own, first = slice(first, first + len(asked)), first + len(asked)
            answers.append(episodes.columns_of(played[own], traces[own], setup.used))
        return answers


def _joined(parts: Sequence[Records]) -> Records:
    """Left to itself, numpy would drop the records' padding."""
    return np.concatenate(parts, dtype=parts[0].dtype)


def _shape_of(cell: Cell) -> tuple[Any, ...]:
    setup = setup_of(cell)
    sizes = setup.settings._replace(exploration=0, discount=0, temperature=0, backs_up_best=False)
    return setup.problem, setup.worlds.dtype, setup.beliefs.dtype, sizes


def run_together(work: Sequence[tuple[Cell, range]], seconds: float) -> list[Rows]:
    """Play ``work`` for about ``seconds``, in launches of cells whose planners have one shape."""
    groups = dict[tuple[Any, ...], list[int]]()
    for position, (cell, _) in enumerate(work):
        groups.setdefault(_shape_of(cell), []).append(position)
    return device.run_groups(work, groups.values(), lambda x, end: Group(x).play(end), seconds)
