"""The sampler: Metropolis-Hastings moves that need no gradients.

Each person's likelihood has a ``Surrogate``, a sum of Gaussian bumps. Given the group, it makes
that person's posterior a mixture of normals, and lets them be integrated out. It only shapes
proposals. Each is accepted on the true likelihood, so the chain is exact however poor the
surrogate is. One iteration has three steps:

1. The group takes some random steps on its marginal posterior under the surrogates. Each person is
   carried along, to the same place within their own bump. One test then accepts or rejects it all
   (delayed acceptance; Christen and Fox 2005). This mixes well where the data say little. At
   times it takes one plain step instead, since the surrogates would keep it out of a long tail.
2. The group is drawn given the people, which costs no likelihood. This does where they say much.
3. Each person moves: by a draw from their mixture, which can change mode; by a random step; or by
   drawing some coordinates afresh from the group, which can cross a plateau.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Floats, Ints
from decisionsim.fitting.groups.hierarchy import Regression
from decisionsim.fitting.groups.likelihood import Request
from decisionsim.fitting.groups.surrogates import MOST_BUMPS, Surrogate
from decisionsim.kernels.distributions import normal
from decisionsim.kernels.jit import helper, kernel
from decisionsim.kernels.random import Rng, below, uniform

JUMP, STEP, REDRAW = range(3)
"""A person's moves."""
INNER, OUTER, PLAIN = range(3)
PLAIN_SHARE = 0.35
INNER_RATE, OUTER_RATE, STEP_RATE = 0.25, 0.25, 0.3
"""The shares of proposals that tuning aims to have accepted."""


class State(NamedTuple):
    """Where a chain is."""

    group: Floats  # the coefficients, and then the spreads
    people: Floats  # [person, coordinate]
    values: Floats  # [person] log-likelihood
    rng: Rng


class Tuning(NamedTuple):
    """How large the moves are, and how many."""

    factor: Floats  # of the covariance of the coefficients and the spreads' square roots
    sizes: Floats  # of the group's INNER steps, their number (OUTER), and of a PLAIN step
    most_steps: int
    steps: Floats  # [person] the size of their step
    jumps: Floats  # [person] the share of their jumps that is accepted
    repeats: Ints  # [person] their moves in an iteration


class Draws(NamedTuple):
    """States, one after another."""

    group: Floats  # [draw, variable]
    people: Floats  # [draw, person, coordinate]
    values: Floats  # [draw, person]


class Scratch(NamedTuple):
    """A chain's working arrays."""

    means: Floats  # [person, coordinate] under the group in hand
    spreads: Floats  # [coordinate] likewise
    centres: Floats  # [person, bump, coordinate] of their posterior under each bump
    roots: Floats  # [person, bump, coordinate, coordinate] Cholesky factors of its precision
    shares: Floats  # [person, bump] of their posterior
    heights: Floats  # [bump] at one point
    bumps: Ints  # [person] the one that carries them, or their kind of move
    noise: Floats  # [person, coordinate] their place within it
    ratios: Floats  # [person] the logarithm of their proposal's, but for the likelihood
    groups: Floats  # [3, variable]
    square: Floats  # [coefficient, coefficient]


def scratch_for(model: Regression) -> Scratch:
    """With room for a model's people."""
    (people, coefficients), size = model.predictors.shape, len(model.scale)
    return Scratch(
        np.zeros((people, size)),
        np.zeros(size),
        np.zeros((people, MOST_BUMPS, size)),
        np.zeros((people, MOST_BUMPS, size, size)),
        np.zeros((people, MOST_BUMPS)),
        np.zeros(MOST_BUMPS),
        np.zeros(people, np.int64),
        np.zeros((people, size)),
        np.zeros(people),
        np.zeros((3, coefficients + size)),
        np.zeros((coefficients, coefficients)),
    )


@helper
def _copy(source: Floats, target: Floats) -> None:
    for at in range(len(source)):
        target[at] = source[at]


@helper
def _accepts(rng: Rng, log_ratio: float) -> bool:
    return log_ratio >= 0 or uniform(rng) < math.exp(log_ratio)


@helper
def _pick(rng: Rng, shares: Floats, count: int) -> int:
    picked, left = 0, uniform(rng)
    while picked < count - 1 and (left := left - shares[picked]) >= 0:
        picked += 1
    return picked


@helper
def _normalise(logs: Floats, count: int) -> float:
    """Turn logarithms into shares, and return the logarithm of their sum."""
    top, total = logs[0], 0.0
    if count == 1:
        logs[0] = 1.0
        return float(top)
    for at in range(1, count):
        top = max(top, logs[at])
    for at in range(count):
        logs[at] = math.exp(logs[at] - top)
        total += logs[at]
    for at in range(count):
        logs[at] /= total
    return float(top + math.log(total))


@helper
def _solve_lower(matrix: Floats, vector: Floats) -> None:
    """In place: the lower triangle becomes its Cholesky factor L, and the vector v, L^-1 v."""
    for i in range(len(vector)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            if j < i:
                matrix[i, j] = rest / matrix[j, j]
                vector[i] -= matrix[i, j] * vector[j]
            else:
                matrix[i, i] = math.sqrt(rest)
        vector[i] /= matrix[i, i]


@helper
def _solve_upper(root: Floats, vector: Floats) -> None:
    """In place: v becomes L'^-1 v."""
    for i in range(len(vector) - 1, -1, -1):
        vector[i] /= root[i, i]
        for j in range(i):
            vector[j] -= root[i, j] * vector[i]


@helper
def _take(model: Regression, group: Floats, work: Scratch) -> float:
    """Take a group in hand. Returns its log prior, as a density of the spreads' square roots."""
    count, total = len(model.owner), 0.0
    for at in range(len(model.scale)):
        work.spreads[at] = spread = group[count + at]
        total += (math.log(spread) - (spread / model.scale[at]) ** 2) / 2
    for at in range(count):
        total -= ((group[at] - model.centre[at]) / model.width[at]) ** 2 / 2
    for person in range(len(work.means)):
        for at in range(len(model.scale)):
            work.means[person, at] = 0.0
        for at in range(count):
            work.means[person, model.owner[at]] += model.predictors[person, at] * group[at]
    return total


@helper
def _condition(surrogate: Surrogate, person: int, bump: int, work: Scratch) -> tuple[float, float]:
    """Set a bump's ``roots``, and its ``centres`` as L' (centre - mean).

    Returns a and b, where exp(a) / b is the bump's integral over the group in hand.
    """
    mean, centre, root = work.means[person], work.centres[person, bump], work.roots[person, bump]
    curvature, slope = surrogate.curvatures[person, bump], surrogate.slopes[person, bump]
    exponent, volume = surrogate.levels[person, bump], 1.0
    for i in range(len(mean)):
        pull = 0.0
        for j in range(len(mean)):
            root[i, j] = curvature[i, j]
            pull += curvature[i, j] * mean[j]
        root[i, i] += 1 / work.spreads[i] ** 2
        centre[i] = slope[i] - pull
        exponent += (slope[i] - pull / 2) * mean[i]
    _solve_lower(root, centre)
    for i in range(len(mean)):
        exponent += centre[i] ** 2 / 2
        volume *= root[i, i] * work.spreads[i]
    return exponent, volume


@helper
def _marginal(model: Regression, surrogate: Surrogate, group: Floats, work: Scratch) -> float:
    """The log density of a group, with each person integrated over their own bump."""
    total, product = _take(model, group, work), 1.0
    for person, bump in enumerate(work.bumps):
        exponent, volume = _condition(surrogate, person, bump, work)
        total, product = total + exponent, product * volume
        if product > 1e100:
            total, product = total - math.log(product), 1.0
    return total - math.log(product)


@helper
def _mixture(surrogate: Surrogate, person: int, work: Scratch) -> float:
    """Condition all of a person's bumps. Returns the logarithm of their surrogate's integral."""
    for bump in range(surrogate.counts[person]):
        exponent, volume = _condition(surrogate, person, bump, work)
        work.shares[person, bump] = exponent - math.log(volume)
    return _normalise(work.shares[person], surrogate.counts[person])


@helper
def _height(surrogate: Surrogate, person: int, point: Floats, heights: Floats) -> float:
    """The logarithm of a surrogate at a point. ``heights`` gets each bump's share of it."""
    for bump in range(surrogate.counts[person]):
        total = surrogate.levels[person, bump]
        for i in range(len(point)):
            pull = surrogate.curvatures[person, bump, i, i] * point[i] / 2
            for j in range(i):
                pull += surrogate.curvatures[person, bump, i, j] * point[j]
            total += (surrogate.slopes[person, bump, i] - pull) * point[i]
        heights[bump] = total
    return _normalise(heights, surrogate.counts[person])


@helper
def _place(work: Scratch, person: int, bump: int, point: Floats) -> None:
    """The point that a person's ``noise`` stands for, in their posterior under a bump."""
    for at in range(len(point)):
        point[at] = work.centres[person, bump, at] + work.noise[person, at]
    _solve_upper(work.roots[person, bump], point)
    for at in range(len(point)):
        point[at] += work.means[person, at]


@helper
def _locate(work: Scratch, person: int, bump: int, point: Floats) -> None:
    """The inverse of ``_place``."""
    for i in range(len(point)):
        noise = -work.centres[person, bump, i]
        for j in range(i, len(point)):
            noise += work.roots[person, bump, j, i] * (point[j] - work.means[person, j])
        work.noise[person, i] = noise


@helper
def _step_group(tuning: Tuning, size: float, count: int, rng: Rng, groups: Floats) -> bool:
    """From ``groups[0]`` to ``groups[1]``. False if a spread's root would not be positive."""
    is_inside = True
    for i in range(groups.shape[1]):
        groups[2, i], value = size * normal(rng), groups[0, i]
        value = value if i < count else math.sqrt(value)
        for j in range(i + 1):
            value += tuning.factor[i, j] * groups[2, j]
        groups[1, i] = value if i < count else value * value
        is_inside &= i < count or value > 0
    return is_inside


@helper
def _propose_group(
    model: Regression,
    surrogate: Surrogate,
    tuning: Tuning,
    kind: int,
    gain: float,
    state: State,
    work: Scratch,
    request: Request,
) -> bool:
    """The first step, up to its test. False if the group stays."""
    for person, point in enumerate(state.people):
        work.ratios[person] = _height(surrogate, person, point, work.heights)
        work.bumps[person] = _pick(state.rng, work.heights, surrogate.counts[person])
    here, moved = _marginal(model, surrogate, state.group, work), 0
    for person, bump in enumerate(work.bumps):
        _locate(work, person, bump, state.people[person])
    _copy(state.group, work.groups[0])
    steps, size = 1, tuning.sizes[PLAIN]
    if kind == OUTER:
        steps = math.ceil(tuning.sizes[OUTER])
        size = tuning.sizes[INNER] * math.sqrt(min(tuning.sizes[OUTER], 1.0))
    for _ in range(steps):
        if _step_group(tuning, size, len(model.owner), state.rng, work.groups):
            there = _marginal(model, surrogate, work.groups[1], work)
            work.ratios[0] += there - here if kind == PLAIN else 0.0
            if kind == PLAIN or _accepts(state.rng, there - here):
                _copy(work.groups[1], work.groups[0])
                here, moved = there, moved + 1
    if kind == OUTER and tuning.sizes[OUTER] >= 1:
        tuning.sizes[INNER] *= math.exp(gain * (moved / steps - INNER_RATE))
    if moved:
        _marginal(model, surrogate, work.groups[0], work)
        for person, point in enumerate(request.points):
            _place(work, person, work.bumps[person], point)
            work.ratios[person] -= _height(surrogate, person, point, work.heights)
            request.wanted[person], request.values[person] = True, 0.0
    return moved > 0


@helper
def _test_group(
    tuning: Tuning, kind: int, gain: float, state: State, work: Scratch, request: Request
) -> None:
    ratio = 0.0
    for person, value in enumerate(request.values):
        ratio += value - state.values[person] + work.ratios[person]
    is_taken = _accepts(state.rng, ratio)
    if is_taken:
        _copy(work.groups[0], state.group)
        _copy(request.values, state.values)
        for person, point in enumerate(request.points):
            _copy(point, state.people[person])
    size = tuning.sizes[kind] * math.exp(2 * gain * (is_taken - OUTER_RATE))
    tuning.sizes[kind] = min(max(size, 1e-3), tuning.most_steps if kind == OUTER else 2)


@helper
def _draw_group(model: Regression, state: State, work: Scratch) -> None:
    """The second step. A spread is proposed as if its prior were flat, and tested on the prior."""
    count, group = len(model.owner), state.group
    for i in range(count):
        precision, total = 1 / group[count + model.owner[i]] ** 2, 0.0
        for person, point in enumerate(state.people):
            total += model.predictors[person, i] * point[model.owner[i]]
        for j in range(i + 1):
            work.square[i, j] = precision * model.gram[i, j]
        work.square[i, i] += 1 / model.width[i] ** 2
        group[i] = precision * total + model.centre[i] / model.width[i] ** 2
    _solve_lower(work.square, group[:count])
    for i in range(count):
        group[i] += normal(state.rng)
    _solve_upper(work.square, group[:count])
    _take(model, group, work)
    for at, scale in enumerate(model.scale):
        squares = chi_square = 0.0
        for person, point in enumerate(state.people):
            squares += (point[at] - work.means[person, at]) ** 2
            chi_square += normal(state.rng) ** 2 if person else 0.0
        if _accepts(state.rng, (group[count + at] ** 2 - squares / chi_square) / 2 / scale**2):
            group[count + at] = math.sqrt(squares / chi_square)


@helper
def _condition_all(model: Regression, surrogate: Surrogate, group: Floats, work: Scratch) -> None:
    _take(model, group, work)
    for person in range(len(work.ratios)):
        work.ratios[person] = _mixture(surrogate, person, work)


@helper
def _jump(surrogate: Surrogate, person: int, rng: Rng, work: Scratch, point: Floats) -> float:
    """Draw from a person's mixture, and return the surrogate's logarithm there."""
    for at in range(len(point)):
        work.noise[person, at] = normal(rng)
    _place(work, person, _pick(rng, work.shares[person], surrogate.counts[person]), point)
    return _height(surrogate, person, point, work.heights)


@helper
def _step(
    surrogate: Surrogate, person: int, size: float, state: State, work: Scratch, point: Floats
) -> float:
    """A step in the shape of a bump that lies near. Returns its log ratio."""
    now = state.people[person]
    _height(surrogate, person, now, work.heights)
    bump = _pick(state.rng, work.heights, surrogate.counts[person])
    share, ratio = work.heights[bump], 0.0
    for at in range(len(point)):
        point[at] = size * normal(state.rng)
    _solve_upper(work.roots[person, bump], point)
    for at, mean in enumerate(work.means[person]):
        point[at] += now[at]
        ratio += ((now[at] - mean) ** 2 - (point[at] - mean) ** 2) / 2 / work.spreads[at] ** 2
    _height(surrogate, person, point, work.heights)
    return ratio + math.log(work.heights[bump] / share)


@helper
def _redraw(person: int, state: State, work: Scratch, point: Floats) -> None:
    """Draw one coordinate from the group, and perhaps others."""
    chosen, chance = below(state.rng, len(point)), uniform(state.rng) ** 3
    for at, mean in enumerate(work.means[person]):
        is_drawn = at == chosen or uniform(state.rng) < chance
        drawn = mean + work.spreads[at] * normal(state.rng)
        point[at] = drawn if is_drawn else state.people[person, at]


@helper
def _propose_people(
    surrogate: Surrogate, tuning: Tuning, turn: int, state: State, work: Scratch, request: Request
) -> None:
    """The third step, for those who have a move left. The better they jump, the more they do."""
    for person, point in enumerate(request.points):
        request.wanted[person], request.values[person] = turn < tuning.repeats[person], 0.0
        if not request.wanted[person]:
            continue
        if uniform(state.rng) < min(0.1 + 3 * tuning.jumps[person], 0.75):
            kind, ratio = JUMP, _height(surrogate, person, state.people[person], work.heights)
            ratio -= _jump(surrogate, person, state.rng, work, point)
        elif uniform(state.rng) < 0.6:
            kind, ratio = STEP, _step(surrogate, person, tuning.steps[person], state, work, point)
        else:
            kind, ratio = REDRAW, 0.0
            _redraw(person, state, work, point)
        work.bumps[person], work.ratios[person] = kind, ratio


@helper
def _test_people(
    tuning: Tuning, gain: float, state: State, work: Scratch, request: Request
) -> None:
    for person, value in enumerate(request.values):
        if not request.wanted[person]:
            continue
        is_taken = _accepts(state.rng, value - state.values[person] + work.ratios[person])
        if is_taken:
            _copy(request.points[person], state.people[person])
            state.values[person] = value
        if gain and work.bumps[person] == STEP:
            tuning.steps[person] *= math.exp(2 * gain * (is_taken - STEP_RATE))
        elif work.bumps[person] == JUMP:
            tuning.jumps[person] += gain / 3 * (is_taken - tuning.jumps[person])


@helper
def _record(state: State, draws: Draws, at: int) -> None:
    _copy(state.group, draws.group[at])
    _copy(state.values, draws.values[at])
    for person, point in enumerate(state.people):
        _copy(point, draws.people[at, person])


@kernel
def iterate(
    model: Regression,
    surrogate: Surrogate,
    tuning: Tuning,
    state: State,
    work: Scratch,
    request: Request,
    draws: Draws,
    schedule: tuple[int, int, int],
) -> Iterator[bool]:
    """Fill ``draws``. The schedule has the iterations that tune the moves, which come first and
    are not kept; the iterations for each draw; and the most ``repeats``. Without ``most_steps``,
    the group stays where it is."""
    tuned, thinning, turns = schedule
    for iteration in range(-tuned, thinning * len(draws.group)):
        gain = 1 / math.sqrt(iteration + tuned + 10) if iteration < 0 else 0.0
        if tuning.most_steps:
            kind = PLAIN if uniform(state.rng) < PLAIN_SHARE else OUTER
            if _propose_group(model, surrogate, tuning, kind, gain, state, work, request):
                yield True
                _test_group(tuning, kind, gain, state, work, request)
            _draw_group(model, state, work)
        _condition_all(model, surrogate, state.group, work)
        for turn in range(turns):
            _propose_people(surrogate, tuning, turn, state, work, request)
            yield True
            _test_people(tuning, gain, state, work, request)
        if iteration >= 0 and (iteration + 1) % thinning == 0:
            _record(state, draws, iteration // thinning)


@kernel
def weigh(
    model: Regression,
    surrogate: Surrogate,
    draws: Draws,
    rng: Rng,
    work: Scratch,
    request: Request,
    weights: Floats,
) -> Iterator[bool]:
    """Fill ``weights[draw, sample, person]``: logarithms of importance weights, whose mean is the
    person's likelihood under that draw of the group. The first sample is the draw's own."""
    for draw in range(len(weights)):
        _condition_all(model, surrogate, draws.group[draw], work)
        for sample in range(weights.shape[1]):
            for person in range(len(request.points)):
                point = request.points[person]
                if sample:
                    height = _jump(surrogate, person, rng, work, point)
                else:
                    _copy(draws.people[draw, person], point)
                    height = _height(surrogate, person, point, work.heights)
                request.wanted[person], request.values[person] = True, work.ratios[person] - height
            yield True
            _copy(request.values, weights[draw, sample])
