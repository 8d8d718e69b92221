"""Fitting each person's likelihood with a sum of Gaussian bumps, to shape a sampler's proposals.

A bump's logarithm is a quadratic. One bump is a regression of the log-likelihood on a chain's
draws. Where that leaves much unexplained, the draws are clustered, and each cluster's bump is
regressed on its share of the likelihood (as in Arenz, Zhong and Neumann 2018).
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Floats, Ints

MOST_BUMPS = 6
GOOD_FIT = 0.25
"""One bump will do if it misses the log-likelihood by less, as a root mean square."""
DRAWS_PER_TERM = 5
"""A bump needs so many draws for each term of its quadratic."""
REACH = 5.0
"""A bump's peak lies within so many SDs of the draws, or it would lure a wide group away."""
RIDGE = 0.1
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


def whitening(points: Floats) -> tuple[Floats, Floats]:
    """For ``points[person, draw, coordinate]``: their mean, and their spread's inverse root."""
    middle = points.mean(axis=1, keepdims=True)
    spread = (points - middle).mT @ (points - middle) / points.shape[1]
    return middle, np.linalg.inv(np.linalg.cholesky(spread + 1e-8 * np.eye(points.shape[2])))


def _fit(points: Floats, values: Floats, rng: np.random.Generator, found: Surrogate) -> None:
    """From here on the person comes first, and a quadratic is a symmetric form in (1, x)."""
    (people, count, size), level = points.shape, values.mean(axis=1)
    (middle, white), values = whitening(points), values - level[:, None]
    x = np.concatenate([np.ones((people, count, 1)), (points - middle) @ white.mT], axis=2)
    rows, columns, _, _ = _layout(size + 1)
    terms = np.ascontiguousarray(x.mT[:, rows] * x.mT[:, columns])  # [person, term, draw]
    forms = np.zeros((people, MOST_BUMPS, size + 1, size + 1))
    forms[:, :1], misfit = _regress(terms, values, np.ones((people, 1, count)), 1)
    bumps = min(MOST_BUMPS, size + 1, count // (DRAWS_PER_TERM * len(rows)))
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
    distances, chances = [], np.ones(x.shape[:2])
    for _ in range(bumps):  # each starts far from the others, so that a small mode gets one
        picked = (chances / rng.exponential(size=x.shape[:2])).argmax(axis=1)
        distances.append(((x - x[np.arange(len(x)), picked, None]) ** 2).sum(axis=2))
        chances = np.min(distances, axis=0) ** 2
    shares: Floats = np.eye(bumps)[np.argmin(distances, axis=0)].mT
    for _ in range(CLUSTERING_ROUNDS):
        shares = _evaluate(_normals(_moments(terms, shares)), terms)[0]
    return shares


def _normals(moments: Floats) -> Floats:
    """The forms of a mixture of normals with these moments."""
    mass = moments[..., :1, :1]
    forms: Floats = -np.linalg.inv(moments / mass) / 2
    forms[..., 0, 0] += np.log(mass[..., 0, 0]) - np.linalg.slogdet(moments / mass)[1] / 2
    return forms


def _regress(terms: Floats, values: Floats, shares: Floats, rounds: int) -> tuple[Floats, Floats]:
    """Each bump's form, and each person's misfit. With few draws it keeps to their own shape."""
    ridge = np.diag([1e-9, *[RIDGE] * (terms.shape[1] - 1)])
    for _ in range(rounds):
        moments = _moments(terms, shares)
        rows, columns, term, shared = _layout(moments.shape[-1])
        guess = (_normals(moments) * shared)[..., rows, columns, None]
        weighted = terms[:, None] * shares[:, :, None]
        wanted = weighted @ (values[:, None] + np.log(shares))[..., None] + ridge @ guess
        found = np.linalg.solve(weighted @ terms[:, None].mT + ridge, wanted)[..., 0]
        forms = _peaked(found[..., term] / shared, moments)
        forms[moments[..., 0, 0] < 3] = np.diag([-1e6, *[0] * (len(term) - 1)])  # it has no draws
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
