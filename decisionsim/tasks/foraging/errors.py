"""How far simulated stays lie from a participant's: the squared difference in PRT on a planet."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy import uint64

from decisionsim.common.arrays import Floats, Ints, Records
from decisionsim.fitting.model import Memory
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, kernel
from decisionsim.tasks.foraging.course import Course
from decisionsim.tasks.foraging.model import ForagingModel
from decisionsim.tasks.foraging.session import VISIT, SessionLog, session_of


class Totals(NamedTuple):
    """Sums over the simulations of each candidate."""

    losses: Floats  # [candidate, 1 + fold]: the mean error; then the summed error outside each fold
    errors: Floats  # [candidate, fold]: the summed error inside it
    scored: Floats  # [candidate, fold]: its planets that both the model and the participant played

    @classmethod
    def zeros(cls, candidates: int, folds: int) -> "Totals":
        return cls(np.zeros((candidates, 1 + folds)), *np.zeros((2, candidates, folds)))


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
    for goal in range(1, len(losses)):
        losses[goal] += total


@helper
def _has_lost(losses: Floats, best: Floats) -> bool:
    for goal in range(len(best)):  # noqa: SIM110 (numba compiles no generators)
        if not losses[goal] > best[goal]:
            return False
    return True


@cache
def evaluator(model: type[ForagingModel]) -> Callable[..., None]:
    session = session_of(model)

    @kernel
    def evaluate(
        course: Course,
        thetas: Records,
        memory: Memory,
        key: int,
        candidates: Ints,
        simulations: tuple[int, int],
        totals: Totals,
        in_step: bool,
        drop: bool,
    ) -> None:
        """Add a range of simulations of ``candidates``, in that order, to ``totals``.

        With ``in_step``, all candidates meet the same random numbers. With ``drop``, one is given
        up as soon as each of its losses is above that of a candidate before it.
        """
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
                session(course, thetas[candidate], memory, log, world_key, world, own, in_step)
                _add_session(course, log.visits, totals, candidate)
            for goal in range(len(best)):  # a dropped candidate is above every best already
                best[goal] = min(best[goal], losses[goal])

    return evaluate
