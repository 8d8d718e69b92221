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

from decisionsim.common.arrays import Floats, Records
from decisionsim.common.errors import InputError
from decisionsim.contract.task import Cell, Rows
from decisionsim.contract.theta import unchanged
from decisionsim.kernels.numba_internals import COMPILE_ERRORS
from decisionsim.kernels.records import Record
from decisionsim.solvers import device
from decisionsim.solvers.particle_filter import Particles, particles_at
from decisionsim.solvers.workspace import SearchSettings, Workspace, new_planners, planner_at
from decisionsim.tasks.pomdp import episodes
from decisionsim.tasks.pomdp.adapter import CompiledPomdp
from decisionsim.tasks.pomdp.episodes import EPISODE, EpisodeLog
from decisionsim.tasks.pomdp.planners import Planner, SamplingMind
from decisionsim.tasks.pomdp.preparation import pomcp_settings, problems_of, setup_of


class Cells(NamedTuple):
    """A row for each cell of a launch."""

    worlds: Records
    beliefs: Records
    weights: Floats  # [cell, node visits]


@cache
def kernel_for(problem: CompiledPomdp, planner: Planner) -> Callable[..., None]:
    """The kernel in which each thread plays one job of ``problem``."""
    play = episodes.episode_for(problem, planner)

    def play_jobs(cells: Cells, jobs: Records, minds: SamplingMind, log: EpisodeLog) -> None:
        thread = cuda.grid(1)
        if thread >= len(jobs):
            return
        cell, own = jobs[thread].cell, planner_at(minds.search, thread)
        search = Workspace(
            own.like,
            cells.weights[cell],
            own.tree,
            own.numbers,
            own.trail,
            own.particles,
            own.status,
        )
        mind = SamplingMind(particles_at(minds.particles, thread), search)
        play(cells.worlds[cell], cells.beliefs[cell], own.like, mind, jobs, log, thread)

    return device.kernel(play_jobs)  # type: ignore[no-any-return]


class Group:
    """Work that can share a launch. Its jobs are in the order of the work."""

    def __init__(self, work: Sequence[tuple[Cell, range]]) -> None:
        self._setups, first = [setup_of(cell) for cell, _ in work], work[0][0]
        self._traces, setup = first.task.traces, self._setups[0]
        self._planner = new_planners(_settings_of(first), setup.like, 1, vectors=False)
        self._statuses = _joined([each.mind.search.status[None] for each in self._setups])
        self._cells = Cells(
            _joined([each.worlds for each in self._setups]),
            _joined([each.beliefs for each in self._setups]),
            np.array([each.mind.search.weights for each in self._setups]),
        )
        self._size = device.launch_size(_shape_of(first))
        self.kernel = kernel_for(setup.problem, setup.planner)
        jobs = [
            episodes.jobs_of(x, asked) for x, (_, asked) in zip(self._setups, work, strict=True)
        ]
        self.jobs = _joined(jobs)
        self.jobs["cell"] = np.repeat(np.arange(len(jobs)), [len(each) for each in jobs])

    def arguments(self, first: int, free_bytes: int, place: device.Place) -> tuple[Any, ...]:
        """The kernel's arguments, for as many jobs from ``first`` on as memory and time allow."""
        setup, traces = self._setups[0], self._traces
        one, own = episodes.new_log(setup, traces, 1), setup.mind.particles
        threads = device.threads_that_fit(self._cells, (self._planner, own, one), free_bytes)
        if any(traces):  # the log must fit the host too
            threads = min(threads, episodes.most_episodes(setup, traces))
        jobs = self.jobs[first : first + min(threads, self._size.episodes)]
        planners = device.planners_like(self._planner, self._statuses[jobs["cell"]], place)
        beliefs = (place((len(jobs), *part.shape), part.dtype, None) for part in own[2:])
        minds = SamplingMind(Particles(own.like, own.seen, *beliefs), planners)
        rooms = (place((len(jobs), *part.shape[1:]), part.dtype, None) for part in one[1:])
        log = EpisodeLog(device.copied(np.zeros(len(jobs), EPISODE), place), *rooms)
        return device.copied(self._cells, place), device.copied(jobs, place), minds, log

    def _try_on_cpu(self, job: Record) -> None:
        number = int(job["replicate"])
        episodes.rows(self._setups[job["cell"]], self._traces, range(number, number + 1))

    def _launch(self, first: int, free_bytes: int) -> tuple[Records, EpisodeLog]:
        """The jobs that were played from ``first`` on, and what is to be kept of their log."""
        cells, jobs, minds, log = self.arguments(first, free_bytes, device.on_card)
        world = self._setups[0].world
        try:
            seconds = device.launch(self.kernel, len(jobs), cells, jobs, minds, log)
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
        jobs = jobs.copy_to_host()
        if not jobs["is_played"].all():
            self._try_on_cpu(jobs[jobs["is_played"].argmin()])
            raise RuntimeError("an episode met an error on the GPU that it does not meet on a CPU")
        kept = zip(log, (True, *self._traces, False, False), strict=True)
        return jobs, EpisodeLog(*(x.copy_to_host() if is_kept else jobs for x, is_kept in kept))

    def play(self, deadline: float) -> list[Rows]:
        """Each cell's rows, as far as it gets. No second launch starts after ``deadline``."""
        parts, done, free = [list[Rows]() for _ in self._setups], 0, device.free_bytes()
        while done < len(self.jobs) and not (done and time.monotonic() > deadline):
            jobs, log = self._launch(done, free)
            for cell in np.unique(jobs["cell"]):
                own = EpisodeLog(*(part[jobs["cell"] == cell] for part in log))
                parts[cell].append(episodes.columns_of(self._setups[cell], self._traces, own))
            done += len(jobs)
        return [episodes.joined(each) if each else {} for each in parts]


def _joined(parts: Sequence[Records]) -> Records:
    """Left to itself, numpy would drop the records' padding."""
    return np.concatenate(parts, dtype=parts[0].dtype)


def _settings_of(cell: Cell) -> SearchSettings:
    return pomcp_settings(cell.agent.original(), problems_of(cell)[1])


def _shape_of(cell: Cell) -> tuple[Any, ...]:
    setup, sizes = setup_of(cell), _settings_of(cell)._replace(discount=0)
    return setup.planner, setup.worlds.dtype, setup.beliefs.dtype, sizes, cell.task.traces


def run_together(work: Sequence[tuple[Cell, range]], seconds: float) -> list[Rows]:
    """Play ``work`` for about ``seconds``, in launches of cells whose planners have one shape."""
    groups = dict[tuple[Any, ...], list[int]]()
    for position, (cell, _) in enumerate(work):
        groups.setdefault(_shape_of(cell), []).append(position)
    return device.run_groups(work, groups.values(), lambda x, end: Group(x).play(end), seconds)
