"""How far simulated stays lie from a participant's: the squared difference in PRT on a planet."""

from collections.abc import Callable
from functools import cache
from itertools import accumulate, pairwise

import numpy as np
from numpy import uint64

from decisionsim.common.arrays import Floats, Ints, Records
from decisionsim.contract.seeding import generator
from decisionsim.contract.task import Cell, Rows
from decisionsim.contract.theta import unchanged
from decisionsim.fitting.model import Memory
from decisionsim.fitting.simulated_error import SimulatedError, Totals
from decisionsim.kernels import random
from decisionsim.kernels.compiling import explained
from decisionsim.kernels.jit import helper, kernel
from decisionsim.kernels.memory import Snapshot
from decisionsim.tasks.foraging.course import Course
from decisionsim.tasks.foraging.model import ForagingModel
from decisionsim.tasks.foraging.participants import random_folds
from decisionsim.tasks.foraging.session import VISIT, SessionLog, memory_for, session_of
from decisionsim.tasks.foraging.simulation import course_for, visits_of


class SquaredError(SimulatedError):
    """The objective for one participant, or for a session that was ``simulated`` in their place."""

    def __init__(self, cell: Cell, simulated: Rows | None = None) -> None:
        self.key, visits, folds = cell.agent_stream(), visits_of(cell), cell.inputs["folds"].value
        shift = np.zeros(len(cell.agent.ranges))
        if simulated:
            session = {name.partition(".")[2]: column for name, column in simulated.items()}
            ends = pairwise([0, *accumulate(session["prt"])])
            session["rewards"] = [session["reward"][first:end] for first, end in ends]
            visits = {**visits, **session, "replay": True}
            planets = tuple(session["true_planet"])
            count = min(max(folds) + 1, len(planets))
            folds = random_folds(cell.seed, cell.env.participant, planets, count)
            # The generating values are among the unshifted points, which no person's are.
            shift = generator(self.key, 0).random(len(shift))
        super().__init__(cell.agent, cell.task, folds, shift)
        self.course = course_for(cell, visits)
        self.course.planets["fold"][self.course.planets["observed"] > 0] = folds
        self._memory = memory_for(self.agent.example, self.course)

    def add(
        self,
        totals: Totals,
        thetas: Records,
        simulations: range,
        order: Ints,
        *,
        fresh: bool = False,
        in_step: bool = False,
        drop: bool = False,
    ) -> None:
        key, span = self.key ^ fresh, (simulations.start, simulations.stop)
        evaluate = _evaluator(self.agent.model)
        with explained(self.agent.model), unchanged(self.agent.example, thetas):
            evaluate(self.course, thetas, *self._memory, key, order, span, totals, in_step, drop)


@helper
def _add_session(course: Course, visits: Records, totals: Totals, candidate: int) -> None:
    losses, total, count = totals.losses[candidate], 0.0, 0.0
    for index, planet in enumerate(course.planets):
        if planet.observed and visits[index].prt:
            error = (visits[index].prt - planet.observed) ** 2
            total, count = total + error, count + 1
            totals.errors[candidate, planet.fold] += error
            totals.scored[candidate, planet.fold] += 1
            losses[1 + planet.fold] -= error  # whole numbers, so nothing is lost in rounding
    losses[0] += total / count if count else np.nan
    for fit in range(1, len(losses)):
        losses[fit] += total


@helper
def _has_lost(losses: Floats, best: Floats) -> bool:
    for fit in range(len(best)):  # noqa: SIM110 (numba compiles no generators)
        if not losses[fit] > best[fit]:
            return False
    return True


@cache
def _evaluator(model: type[ForagingModel]) -> Callable[..., None]:
    session = session_of(model)

    @kernel
    def evaluate(
        course: Course,
        thetas: Records,
        memory: Memory,
        saved: Snapshot,
        key: int,
        candidates: Ints,
        simulations: tuple[int, int],
        totals: Totals,
        in_step: bool,
        drop: bool,
    ) -> None:
        world, own = np.empty(1, uint64), np.empty(1, uint64)
        log = SessionLog(np.zeros(len(course.planets), VISIT), np.empty(0))
        best = np.full(totals.losses.shape[1], np.inf)
        for candidate in candidates:
            losses = totals.losses[candidate]
            for number in range(simulations[0], simulations[1]):
                if drop and _has_lost(losses, best):
                    break
                stream = random.substream(
                    random.substream(key, 0 if in_step else candidate), number
                )
                random.seed(own, stream, 0)
                world_key = random.substream(stream, 1)
                session(
                    course, thetas[candidate], memory, saved, log, world_key, world, own, in_step
                )
                _add_session(course, log.visits, totals, candidate)
            for fit in range(len(best)):  # a dropped candidate is above every best already
                best[fit] = min(best[fit], losses[fit])

    return evaluate
