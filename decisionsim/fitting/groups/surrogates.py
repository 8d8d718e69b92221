"""Fitting each person's likelihood with a sum of Gaussian bumps, to shape a sampler's proposals.

A bump's logarithm is a quadratic. One bump is a regression of the log-likelihood on a chain's
draws. Where that leaves much unexplained, the draws are clustered, and each cluster's bump is
regressed on its share of the likelihood (as in Arenz, Zhong and Neumann 2018).
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Floats, Ints

MOST_BUMPS = 4
GOOD_FIT = 0.25
"""One bump will do if it misses the log-likelihood by less, as a root mean square."""
DRAWS_PER_TERM = 6
"""A bump needs so many draws for each term of its quadratic."""
REACH = 5.0
"""A bump's peak lies within so many SDs of the draws, or it would lure a wide group away."""
CLUSTERING_ROUNDS, FITTING_ROUNDS = 6, 3
NUMBERS_AT_ONCE = 2_000_000


class Surrogate(NamedTuple):
    """At x, the logarithm of a bump is level + slope . x - x . curvature . x / 2."""

    counts: Ints  # [person] their bumps
    levels: Floats  # [person, bump]
    slopes: Floats  # [person, bump, coordinate]
    curvatures: Floats  # [person, bump, coordinate, coordinate]


def flat_surrogate(people: int, size: int) -> Surrogate:
    """One that knows nothing."""
    shapes = ((people, MOST_BUMPS, *[size] * order) for order in range(3))
    return Surrogate(np.ones(people, np.int64), *map(np.zeros, shapes))


def terms_of(size: int) -> int:
    """How many a quadratic of ``size`` coordinates has."""
    return (size + 1) * (size + 2) // 2


def fit_surrogate(points: Floats, values: Floats, rng: np.random.Generator) -> Surrogate:
    """From the log-likelihoods ``values[draw, person]`` at ``points[draw, person, coordinate]``."""
    count, people, size = points.shape
    found = flat_surrogate(people, size)
    step = max(1, NUMBERS_AT_ONCE // (max(count, terms_of(size)) * terms_of(size)))
    for part in (slice(first, first + step) for first in range(0, people, step)):
        own = Surrogate._make(each[part] for each in found)
        _fit(points[:, part].swapaxes(0, 1), values[:, part].T, rng, own)
    return found


def _fit(points: Floats, values: Floats, rng: np.random.Generator, found: Surrogate) -> None:
    """From here on the person comes first, and a quadratic is a symmetric form in (1, x)."""
    (people, count, size), level = points.shape, values.mean(axis=1)
    middle, values = points.mean(axis=1, keepdims=True), values - level[:, None]
    offsets = points - middle
    white = np.linalg.inv(np.linalg.cholesky(offsets.mT @ offsets / count + 1e-8 * np.eye(size)))
    x = np.concatenate([np.ones((people, count, 1)), offsets @ white.mT], axis=2)
    rows, columns, _, _ = _layout(size + 1)
    terms = np.ascontiguousarray(x.mT[:, rows] * x.mT[:, columns])  # [person, term, draw]
    forms = np.zeros((people, MOST_BUMPS, size + 1, size + 1))
    forms[:, :1], misfit = _regress(terms, values, np.ones((people, 1, count)), 1)
    bumps = min(MOST_BUMPS, count // (DRAWS_PER_TERM * len(rows)))
    poor = np.flatnonzero(misfit > GOOD_FIT)
    if bumps > 1 and len(poor):
        shares = _cluster(terms[poor], x[poor], bumps, rng)
        several, rest = _regress(terms[poor], values[poor], shares, FITTING_ROUNDS)
        better = rest < 0.8 * misfit[poor]
        forms[poor[better], :bumps], found.counts[poor[better]] = several[better], bumps
    back = np.zeros((people, 1, size + 1, size + 1))
    back[:, 0, 0, 0], back[:, 0, 1:, 1:], back[:, 0, 1:, :1] = 1, white, -white @ middle.mT
    forms = back.mT @ forms @ back
    found.levels[:] = forms[..., 0, 0] + level[:, None]
    found.slopes[:], found.curvatures[:] = 2 * forms[..., 0, 1:], -2 * forms[..., 1:, 1:]


@cache
def _layout(size: int) -> tuple[Ints, Ints, Ints, Floats]:
    """Each term's row and column in a form; each entry's term; and how many entries share it."""
    rows, columns = np.triu_indices(size)
    term = np.empty((size, size), np.int64)
    term[rows, columns] = term[columns, rows] = np.arange(len(rows))
    return rows, columns, term, 2 - np.eye(size)


def _evaluate(forms: Floats, terms: Floats) -> tuple[Floats, Floats]:
    """``[person, bump, draw]``: each bump's share of their sum; and the logarithm of that sum."""
    rows, columns, _, shared = _layout(forms.shape[-1])
    logs = (forms * shared)[..., rows, columns] @ terms
    top = logs.max(axis=1, keepdims=True)
    heights = np.exp(np.maximum(logs - top, -30))
    total = heights.sum(axis=1, keepdims=True)
    return heights / total, (top + np.log(total))[:, 0]


def _moments(terms: Floats, shares: Floats) -> Floats:
    """Of (1, x) for each bump, as if it also held one draw that is spread like all the draws."""
    size = int((2 * terms.shape[1]) ** 0.5)
    moments: Floats = (shares @ terms.mT)[..., _layout(size)[2]] + np.eye(size)
    return moments


def _cluster(terms: Floats, x: Floats, bumps: int, rng: np.random.Generator) -> Floats:
    """``[person, bump, draw]``: shares in a mixture of normals, by expectation-maximisation."""
    seeds = x[:, rng.choice(x.shape[1], bumps, replace=False)]
    nearness = seeds @ x.mT - (seeds**2).sum(axis=2, keepdims=True) / 2
    shares: Floats = (nearness == nearness.max(axis=1, keepdims=True)).astype(float)
    for _ in range(CLUSTERING_ROUNDS):
        moments = _moments(terms, shares)
        mass = moments[..., :1, :1]
        forms = -np.linalg.inv(moments / mass) / 2
        forms[..., 0, 0] += np.log(mass[..., 0, 0]) - np.linalg.slogdet(moments / mass)[1] / 2
        shares = _evaluate(forms, terms)[0]
    return shares


def _regress(terms: Floats, values: Floats, shares: Floats, rounds: int) -> tuple[Floats, Floats]:
    """Each bump's form, and each person's misfit."""
    ridge = 1e-3 * np.eye(terms.shape[1])
    for _ in range(rounds):
        weighted = terms[:, None] * shares[:, :, None]
        wanted = weighted @ (values[:, None] + np.log(shares))[..., None]
        found = np.linalg.solve(weighted @ terms[:, None].mT + ridge, wanted)[..., 0]
        moments = _moments(terms, shares)
        _, _, term, shared = _layout(moments.shape[-1])
        forms = _peaked(found[..., term] / shared, moments)
        # A bump with next to no draws is a guess, and must not rise above the likelihood.
        is_idle = moments[..., 0, 0] < terms.shape[1] / 2
        forms[is_idle & (shares.shape[1] > 1)] = np.diag([-1e6, *[0] * (len(term) - 1)])
        shares, fitted = _evaluate(forms, terms)
    return forms, (values - fitted).std(axis=1)


def _peaked(forms: Floats, moments: Floats) -> Floats:
    """The nearest forms that have a peak within ``REACH``, and the same mean over their draws."""
    root = np.linalg.cholesky(moments / moments[..., :1, :1])
    own = root.mT @ forms @ root  # as a form in (1, y), where y has mean 0 and variance 1
    sizes, directions = np.linalg.eigh(-own[..., 1:, 1:])
    least = np.maximum(sizes, abs(own[..., :1, 1:] @ directions)[..., 0, :] / REACH)
    own[..., 1:, 1:] = -directions * least[..., None, :] @ directions.mT
    own[..., 0, 0] += (least - sizes).sum(axis=-1)
    back = np.linalg.inv(root)
    peaked: Floats = back.mT @ own @ back
    return peaked
