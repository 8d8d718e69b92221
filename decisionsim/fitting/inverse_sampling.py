"""Fitting a model that has only a simulator, by inverse binomial sampling.

On each trial the model responds again and again, until it does what the participant did. If that
takes K draws, 1 + 1/2 + ... + 1/(K - 1) is an unbiased estimate of minus the log of the response's
probability, and 1 + 1/4 + ... + 1/(K - 1)^2 is one of that estimate's variance (van Opheusden,
Acerbi and Ma 2020). The model then learns from the real trial.

The races of ``noisy`` find the basin, ``response_surface`` its lowest point, and fresh draws the
score there.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Floats, Ints, Records
from decisionsim.contract.theta import column_of
from decisionsim.fitting import noisy
from decisionsim.fitting.maximum_likelihood import scores
from decisionsim.fitting.model import Memory
from decisionsim.fitting.ranges import SearchSpace
from decisionsim.fitting.response_surface import BLOCK, refine
from decisionsim.fitting.search import SearchEffort
from decisionsim.fitting.sessions import Session
from decisionsim.fitting.simulated_error import EDGE
from decisionsim.fitting.trial_model import TrialModel
from decisionsim.fitting.trial_simulation import Walk, no_response, responder, walk_of
from decisionsim.fitting.trial_steps import MODEL_ERRORS, block_starter, fault, raised
from decisionsim.fitting.workflow import FitResult
from decisionsim.kernels import random
from decisionsim.kernels.compiling import compiled
from decisionsim.kernels.jit import helper, kernel, rarely

POINTS, REPEATS, EFFORT = 64, 16, 0.25
"""The ``count``, ``simulations`` and ``effort`` of the search in ``noisy``."""
SEARCH_DRAWS, MOST_DRAWS = 1000, 1_000_000
"""For one match: in a search, for each response that chance could give; and in a final score."""
MARGIN, MARGIN_PER_TRIAL = 20.0, 0.1
"""A search gives up a point that has fallen so many nats behind chance."""
PILOT, ERROR, MOST_REPEATS = 16, 0.2, 20_000
"""The first few repeats of a final score say how many bring its standard error down to this."""
REFINING_REPEATS, DUEL_REPEATS = 3, 200
RACE, REFINE, DUEL, SCORE = range(4)
"""What draws are for. Each has its own random numbers, and only those of a score are unlimited."""


class Estimates(NamedTuple):
    """Sums over repeats. A part is the trials from one fold's stop to the next."""

    losses: Floats  # [point, part] of the negative log-likelihood
    variances: Floats  # [point, part]
    unmatched: Ints  # [point] the first trial on which the draws ran out, or -1


class _Job(NamedTuple):
    values: Floats  # [trial, column]
    stops: Ints
    key: int
    first: int  # the repeats' numbers begin here
    repeats: int
    stride: int  # by which each block's numbers lie beyond those of the one before
    most: int  # draws for one match
    bar: float  # a point is given up if its loss for each trial is above this, by a margin


@cache
def _sampler(model: type[TrialModel]) -> Callable[..., bool]:
    begin, draw, learn = block_starter(model), responder(model), compiled(model.learn)

    @helper
    def until_match(
        walk: Walk, memory: Memory, job: _Job, index: int, rng: random.Rng
    ) -> tuple[int, float, float]:
        """The draws that failed, or -1 after a fault; the loss; and its variance."""
        loss = variance = 0.0
        for failed in range(job.most):
            walk.buffers.trial[0] = walk.trials[index]
            if rarely(not draw(walk, memory, rng)):
                return -1, loss, variance
            matches = True
            for at in range(len(walk.counts)):
                matches &= walk.row[at] == job.values[index, at]
            if matches:
                return failed, loss, variance
            term = 1 / (failed + 1)
            loss, variance = loss + term, variance + term * term
        return job.most, loss, variance

    @helper
    def add_up(
        walk: Walk, memory: Memory, job: _Job, found: Estimates, point: int, rng: random.Rng
    ) -> bool:
        buffers, part, count, total, is_given_up = walk.buffers, 0, 0, 0.0, False
        first = job.first + point // BLOCK * job.stride
        random.seed_globals(random.substream(job.key, len(walk.trials) + first))
        for index in range(job.stops[-1]):
            part += index == job.stops[part]
            if is_given_up:
                found.losses[point, part] += 2 * job.bar * job.repeats * walk.answered[index]
                continue
            buffers.reached[0] = index
            if walk.opens[index]:
                begin(buffers, memory)
            # Each trial and repeat has a stream, so that points differ by little but their merit.
            key, losses, variances = random.substream(job.key, index), 0.0, 0.0
            for repeat in range(job.repeats * walk.answered[index]):
                random.seed(rng, key, first + repeat)
                failed, loss, variance = until_match(walk, memory, job, index, rng)
                if rarely(failed < 0):
                    return False
                if rarely(failed == job.most):  # further repeats would take as long
                    left = job.repeats - repeat
                    losses, variances = losses + left * loss, variances + left * variance
                    if found.unmatched[point] < 0:
                        found.unmatched[point] = index
                    break
                losses, variances = losses + loss, variances + variance
            found.losses[point, part] += losses
            found.variances[point, part] += variances
            total += losses / job.repeats
            count += walk.answered[index]
            is_given_up = total > MARGIN + (job.bar + MARGIN_PER_TRIAL) * max(count, 1)
            buffers.trial[0] = walk.trials[index]
            learn(buffers.theta[0], memory, buffers.trial[0])
        return True

    @kernel
    def sample(walk: Walk, memory: Memory, job: _Job, thetas: Records, found: Estimates) -> bool:
        rng = np.empty(1, np.uint64)
        for point in range(len(thetas)):
            walk.buffers.given[0] = thetas[point]
            if not add_up(walk, memory, job, found, point, rng):
                return False
        return True

    return sample


class InverseSampling:
    """The ``Objective`` of a model with no density. ``key`` is that of its random numbers."""

    def __init__(
        self,
        agent: SearchSpace,
        session: Session,
        stops: Ints,
        key: int,
        effort: SearchEffort,
        missed: int,
    ) -> None:
        self.agent, self.session, self.stops, self.key = agent, session, stops, key
        self.effort, self.missed, self._counts = effort, missed, session.counted(stops)
        self._walk, self._memory = walk_of(agent.example, session)
        self._possible = math.prod(
            len(options) or max(2, len(np.unique(session.values[session.answered, at])))
            for at, options in enumerate(session.responses.values())
        )

    def estimates(
        self, positions: Floats, repeats: range, purpose: int, fold: int = -1
    ) -> Estimates:
        """At ``positions[point, axis]``, for the trials up to a ``fold``'s stop."""
        agent, session, count = self.agent, self.session, len(positions)
        stops = self.stops[: fold % len(self.stops) + 1]
        limits = (SEARCH_DRAWS * self._possible, math.log(self._possible))
        job = _Job(
            session.values,
            stops,
            self.key ^ purpose,
            repeats.start,
            len(repeats),
            len(repeats) if purpose == REFINE else 0,
            *((MOST_DRAWS, math.inf) if purpose == SCORE else limits),
        )
        shape = count, len(stops)
        found = Estimates(np.zeros(shape), np.zeros(shape), np.full(count, -1))
        thetas = np.resize(agent.thetas(agent.values(positions)), count)
        try:
            if _sampler(agent.model)(self._walk, self._memory, job, thetas, found):
                return found
            problem = no_response(self._walk, session)
        except MODEL_ERRORS as error:
            problem = raised(error)
        buffers = self._walk.buffers
        values = {key: column_of(buffers.given, key)[0] for key in agent.ranges}
        raise fault(session, buffers.reached[0], agent.name, values, problem)

    def _score(self, position: Floats, error: float) -> tuple[Floats, float, int]:
        """Each part's loss; the standard error of their sum, which is about ``error``; and the
        first trial that was never matched, or -1.
        """
        found, repeats = self.estimates(position[None], range(PILOT), SCORE), PILOT
        if found.unmatched[0] < 0:  # the pilot is not reused, which would bias the estimate
            wanted = math.ceil(found.variances.sum() / PILOT / error**2)
            repeats = min(max(wanted, PILOT), MOST_REPEATS)
            found = self.estimates(position[None], range(PILOT, PILOT + repeats), SCORE)
        se = math.sqrt(found.variances.sum()) / repeats
        return found.losses[0] / repeats, se, int(found.unmatched[0])

    def _search(self) -> noisy.Found:
        lengths, folds = np.diff([0, *self._counts]), len(self.stops) - 1

        def errors(positions: Floats, repeats: range) -> noisy.Errors:
            losses = self.estimates(positions, repeats, RACE).losses
            return noisy.Errors(losses, np.broadcast_to(lengths * len(repeats), losses.shape))

        count = self.effort.points or POINTS
        starts = noisy.starting_points(self.agent, count)
        trained = np.roll(np.tri(folds + 1, dtype=bool), 1, axis=0)
        return noisy.minimise(errors, starts, trained, REPEATS, EFFORT * count / POINTS)

    def _refined(self, winner: Floats, fold: int) -> Floats:
        """The regression's minimum, unless it is clearly worse, as it can be beside a step."""
        used, repeats = 0, REFINING_REPEATS if fold == -1 else 1

        def loss(positions: Floats) -> Floats:
            nonlocal used
            found = self.estimates(positions, range(used, used + repeats), REFINE, fold)
            used += len(positions) * repeats
            losses: Floats = found.losses.sum(axis=1) / repeats
            return losses

        if not len(winner):
            return winner
        refined = refine(loss, winner)
        duel = self.estimates(np.array([refined, winner]), range(DUEL_REPEATS), DUEL, fold)
        ours, theirs = duel.losses.sum(axis=1)
        return winner if ours - theirs > math.sqrt(duel.variances.sum()) else refined

    def fit(self) -> FitResult:
        """Search, refine, and score the winners on fresh draws: those of a search flatter them."""
        agent, found = self.agent, self._search()
        best = self._refined(found.best, -1)
        values = {key: float(x) for key, x in agent.values(best).items()}
        parts, se, unmatched = self._score(best, ERROR)
        if unmatched >= 0:
            problem = (
                f"did not give these responses in {MOST_DRAWS:,} draws, and no other values were "
                "found to do better; give the model a lapse rate"
            )
            raise fault(self.session, unmatched, agent.name, values, problem)
        by_fold = [
            self._score(self._refined(x, at), 3 * ERROR)[0] for at, x in enumerate(found.by_fold)
        ]
        outputs = scores(agent, np.cumsum([*by_fold, parts], axis=1), self._counts) | {
            "nll_se": se,
            "missed": self.missed,
            # Points that do worse than chance are given up, so the search cannot rank them.
            "converged": parts.sum() < MARGIN + math.log(self._possible) * self._counts[-1],
            "parameters.se": np.full(len(agent.free), np.nan),
        }
        at_edge = (abs(best - 0.5) > 0.5 - EDGE).tolist()
        return FitResult(agent.free, [values[key] for key in agent.free], at_edge, outputs)
