"""A search of the unit cube for the least error of a simulation, with cross-validation.

The starting points are raced: all are simulated once, and the better ones ever more often. The best
that lie apart lead the local stage. In each of its rounds, every leader is surrounded by Sobol
points, and the race among all these picks fewer leaders, for a smaller radius and more simulations.

Few simulations hide rare disasters, so races favour risky points. An audit therefore comes last:
whichever point looks best is simulated more, until one that has had many still looks best.

There is one fit to all the data, and one for each fold. Each runs this search by itself and sees
only its own loss, so a fold's winner is neither proposed nor chosen with the help of that fold's
data. The fits mostly want the same points and share their simulations, so folds cost little.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Bools, Floats, Ints
from decisionsim.fitting.ranges import SearchSpace
from decisionsim.fitting.sobol import sobol_points
from decisionsim.kernels.jit import kernel


class Errors(NamedTuple):
    """Sums over some simulations. Each array is ``[point, fold]``."""

    summed: Floats  # the errors of the fold's observations
    scored: Floats  # how many observations those were


Simulator = Callable[[Floats, range], Errors]
"""From ``positions[point, axis]`` and the numbers of the simulations to their errors.

A simulation's result must depend on its position and number alone. The search does best where
those of one number share their random draws.
"""


class Round(NamedTuple):
    """One race of the search."""

    radius: float  # of the cube around each leader
    rung: int  # of the ladder of simulations, at which the round's race ends
    leaders: int  # that come out of it


USUAL_CANDIDATES = 1000
"""The ``count`` of starting points that an ``effort`` of 1 goes with."""
RUNGS = 8
"""Each doubles the simulations, and the last has twice ``simulations``."""
START = Round(0.1, 3, 48)
ROUNDS = (
    Round(0.1, 3, 32),
    Round(0.07, 3, 24),
    Round(0.05, 4, 16),
    Round(0.05, 4, 10),
    Round(0.03, 5, 6),
    Round(0.03, 5, 5),
    Round(0.015, 6, 4),
    Round(0.008, 7, 2),
)
NEIGHBOURS = 6
"""Points tried around a leader, for each axis."""
FOLD_WIDTH, FOLD_ROUNDS = 0.15, 6
"""A fold's search keeps this share of the leaders, and ends after so many rounds.

More precision follows the noise in the training data: a full width lowered no test error.
"""
SURVIVING = 0.35
"""The share of a race that climbs to the next rung."""
AUDITED, FOLD_AUDITED = 6, 1
"""A winner has had this many times ``simulations``; a fold's winner has had the second number."""
CONTENDERS, CONTENDING, AUDIT_STEPS = 6, 0.96, 100
"""Each step of the audit takes so many points whose loss is under this share of the best so far."""
MARGIN = 1e-6
"""Positions stay this far from the cube's faces, where a model may not be defined."""


class Found(NamedTuple):
    """The search's winners, as positions in the unit cube."""

    best: Floats  # [axis]: the fit to all the data
    by_fold: Floats  # [fold, axis]: the fit to the data outside each fold
    tried: Floats  # [point, axis]: all that the fit to all the data tried, in order
    place: int  # of ``best`` among those


def starting_points(space: SearchSpace, count: int, shift: Floats | float = 0.0) -> Floats:
    """``[point, axis]``: ``count`` Sobol points even in the values, and more even on the scales.

    Those are as many again for up to three axes, 8 times as many for four, and 16 beyond. ``shift``
    moves them all, wrapping round the cube.
    """
    axes = len(space.free)
    if not axes:
        return np.empty((1, 0))
    unit = (sobol_points(axes, count * (1 + min(8 ** max(axes - 3, 0), 16))) + shift) % 1
    low, high = np.array([space.ranges[key] for key in space.free]).T
    values = low + unit[:count] * (high - low)
    unit[:count] = space.positions(dict(zip(space.free, values.T, strict=True)))
    points: Floats = unit.clip(MARGIN, 1 - MARGIN)
    return points


def minimise(
    simulate: Simulator,
    starts: Floats,
    folds: int | Bools,
    simulations: int,
    effort: float = 1.0,
    audit: int = 1,
) -> Found:
    """Search from ``starts[point, axis]``. ``effort`` scales the number of points near them.

    ``audit`` scales the simulations of the audit.

    Each of some ``folds`` is left out in turn. An array ``[fit, fold]`` says instead which of them
    each fit trains on; the first is the fit to all the data.
    """
    uses = ~np.eye(1 + folds, folds, -1, bool) if isinstance(folds, int) else folds
    candidates, folds = _Candidates(simulate, starts, uses, simulations), len(uses) - 1
    axes, root = starts.shape[1], math.sqrt(effort)  # effort widens both leaders and neighbours
    widths = root * np.r_[1, [FOLD_WIDTH] * folds]
    neighbours = math.ceil(NEIGHBOURS * root) * axes
    tried: list[Ints] = [np.arange(len(starts))]
    leaders = former = _race(candidates, tried * (1 + folds), START, widths)
    finished: list[Ints] = []
    for number, step in enumerate(ROUNDS if axes else ()):
        if number == FOLD_ROUNDS:
            leaders, former, finished = leaders[:1], former[:1], leaders[1:]
        unit = sobol_points(axes, neighbours * len(ROUNDS))[number * neighbours :][:neighbours]
        around = candidates.surround(_union(leaders), step.radius * (2 * unit - 1))
        new = [np.concatenate([around[leader] for leader in own]) for own in leaders]
        tried.append(new[0])
        # Former leaders run again: one may have lost by bad luck on few simulations.
        leaders = _race(candidates, list(map(_joined, leaders, new, former)), step, widths)
        former = list(map(_joined, former, leaders))
    winners = _audit(candidates, [own[0] for own in leaders + finished], audit * simulations)
    seen = np.concatenate(tried)
    place = int((seen == winners[0]).argmax())
    positions = candidates.positions
    return Found(positions[winners[0]], positions[winners[1:]], positions[seen], place)


def cross_validated(errors: Errors, simulations: int) -> float:
    """The mean over folds of the summed test error, given those of each fold's winner in turn."""
    if not errors.scored.diagonal().all():
        raise ValueError("a fold's winner met none of that fold's data: use fewer folds")
    return float(errors.summed.diagonal().mean() / simulations)


def _joined(*groups: Ints) -> Ints:
    """Each point once, in the order of first appearance."""
    points = np.concatenate(groups)
    return points[np.sort(np.unique(points, return_index=True)[1])]


class _Candidates:
    """Every point proposed, and what each fit has learned of those that finished a race."""

    def __init__(self, simulate: Simulator, starts: Floats, uses: Bools, simulations: int) -> None:
        self.simulate, self.positions, self.uses = simulate, starts, uses
        self.known = np.zeros((len(uses), 3, len(starts)))
        """``[fit, 3, point]``: the summed error, the observations scored, and the simulations."""
        totals = [math.ceil(2 * simulations / 2**k) for k in reversed(range(RUNGS))]
        self.ladder: list[int] = np.diff([0, *totals]).tolist()  # further simulations on each rung
        self._unused = 0

    def surround(self, centres: Ints, offsets: Floats) -> dict[int, Ints]:
        """Add points at ``offsets`` from each of some points, and return their numbers."""
        new = (self.positions[centres, None] + offsets).reshape(-1, offsets.shape[1])
        numbers = len(self.positions) + np.arange(len(new)).reshape(len(centres), -1)
        self.positions = np.concatenate([self.positions, new.clip(MARGIN, 1 - MARGIN)])
        self.known = np.pad(self.known, ((0, 0), (0, 0), (0, len(new))))
        return dict(zip(centres.tolist(), numbers, strict=True))

    def new_simulations(self, count: int) -> range:
        """The numbers of simulations not used before.

        On the same few simulations, round after round would breed points that are lucky on them.
        """
        self._unused += count
        return range(self._unused - count, self._unused)


def _race(candidates: _Candidates, fields: list[Ints], step: Round, widths: Floats) -> list[Ints]:
    """Each fit's leaders, the best first.

    A field's first point is never dropped early.
    """
    entrants = _union(fields)
    positions = candidates.positions[entrants]
    fields = [np.searchsorted(entrants, field) for field in fields]
    holders = [field[0] for field in fields]
    sums = candidates.known[: len(fields)].take(entrants, axis=2)
    for rung, numbers in enumerate(
        map(candidates.new_simulations, candidates.ladder[: step.rung + 1])
    ):
        added = np.zeros((2, len(entrants), candidates.uses.shape[1]))
        if numbers:
            running = _union(fields)
            added[:, running] = candidates.simulate(positions[running], numbers)
        for fit, field in enumerate(fields):
            count = math.ceil(step.leaders * widths[fit])
            ranked = _ranked(field, sums[fit], added, candidates.uses[fit])
            sums[fit, 2, field] += len(numbers)
            kept = _best_apart(positions, ranked, count, step.radius / 2)
            if rung < step.rung:
                kept[: max(math.ceil(SURVIVING * len(ranked)), count + 2)] = True
                kept |= ranked == holders[fit]
            else:
                candidates.known[fit][:, entrants[ranked]] = sums[fit][:, ranked]
            fields[fit] = ranked[kept]
    return [entrants[leaders] for leaders in fields]


def _audit(candidates: _Candidates, favourites: list[int], simulations: int) -> list[int]:
    """Each fit's winner, among all that finished one of its races. Its favourite is first."""
    points = [np.flatnonzero(known[2]) for known in candidates.known]
    sums = [known[:, own] for known, own in zip(candidates.known, points, strict=True)]
    enough = simulations * np.r_[AUDITED, [FOLD_AUDITED] * (len(points) - 1)]
    places = [int(own.searchsorted(at)) for own, at in zip(points, favourites, strict=True)]
    for _ in range(AUDIT_STEPS):
        chosen = list(map(_contenders, sums, places, enough))
        running = _union([own[at] for own, at in zip(points, chosen, strict=True)])
        if not len(running):
            break
        numbers = candidates.new_simulations(math.ceil(simulations / 2))
        errors = np.array(candidates.simulate(candidates.positions[running], numbers))
        for fit, at in enumerate(chosen):
            if len(at):
                own = errors[:, np.searchsorted(running, points[fit][at])]
                sums[fit][:2, at] += own[:, :, candidates.uses[fit]].sum(axis=2)
                sums[fit][2, at] += len(numbers)
    return [
        int(own[np.lexsort((_losses(each), each[2] < least))[0]])
        for own, each, least in zip(points, sums, enough, strict=True)
    ]


def _losses(sums: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        losses: Floats = sums[0] / sums[1]
    return np.where(np.isnan(losses), np.inf, losses)


def _contenders(sums: Floats, favourite: int, enough: int) -> Ints:
    """The points that may yet beat the best of those with ``enough`` simulations."""
    losses, audited = _losses(sums), sums[2] >= enough
    if not audited[favourite]:
        return np.array([favourite])
    hopeful = np.flatnonzero(losses < CONTENDING * losses[audited].min())
    if len(hopeful) <= CONTENDERS:
        return hopeful
    # Half are the oldest, lest the many relatives of one risky point take up every step.
    return _joined(hopeful[np.argsort(losses[hopeful], kind="stable")[: CONTENDERS // 2]], hopeful)[
        :CONTENDERS
    ]


def _union(groups: list[Ints]) -> Ints:
    return np.flatnonzero(np.bincount(np.concatenate(groups)))


@kernel
def _ranked(field: Ints, sums: Floats, added: Floats, uses: Bools) -> Ints:
    """Add to a fit's ``sums`` the folds that it ``uses``, and sort its field by mean error."""
    losses = np.empty(len(field))
    for at, point in enumerate(field):
        for fold in range(len(uses)):
            if uses[fold]:
                sums[0, point] += added[0, point, fold]
                sums[1, point] += added[1, point, fold]
        loss = sums[0, point] / sums[1, point]
        losses[at] = np.inf if math.isnan(loss) else loss
    return field[np.argsort(losses, kind="mergesort")]


@kernel
def _best_apart(positions: Floats, ranked: Ints, count: int, distance: float) -> Bools:
    """Mark the first ``count`` points that lie over ``distance`` from each marked before them."""
    marked, chosen, found = np.zeros(len(ranked), np.bool_), np.empty(count, np.int64), 0
    for at, point in enumerate(ranked):
        nearest = np.inf
        for other in chosen[:found]:
            gap = 0.0
            for axis in range(positions.shape[1]):
                gap = max(gap, abs(positions[point, axis] - positions[other, axis]))
            nearest = min(nearest, gap)
        if nearest > distance:
            marked[at], chosen[found], found = True, point, found + 1
            if found == count:
                break
    return marked
