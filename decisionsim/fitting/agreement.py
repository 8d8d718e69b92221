"""A statistical test of whether a model's ``respond`` draws from its ``log_density``.

A first sample cuts the responses into bins. The density is summed or integrated over each, and a
chi-square test compares that with the counts of a second sample. The expected counts are not
rescaled, so a density that is off by a constant fails too.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from decisionsim.common.arrays import Floats, Ints
from decisionsim.common.errors import InputError
from decisionsim.fitting.model import Memory
from decisionsim.fitting.sessions import Session
from decisionsim.fitting.trial_model import TrialModel, Trials
from decisionsim.fitting.trial_simulation import Walk, no_response, responder, walk_of
from decisionsim.fitting.trial_steps import block_starter
from decisionsim.kernels import random
from decisionsim.kernels.compiling import compiled, explained
from decisionsim.kernels.jit import kernel

LEVEL = 1e-5
"""The chance that the test fails a model that is right."""
SLACK = 0.002
"""Allowed for the error of integrating, in the sum over all bins."""
GRIDS = {1: (20, 100), 2: (6, 30), 3: (4, 10)}
"""By the number of continuous responses: the bins along each, and the steps across a bin."""
FEWEST = 20
"""Draws that can show where a continuous response lies, or make a bin's count about normal."""
CONTINUOUS = math.inf
"""Stands in a draw's key for a value that has no probability of its own."""

Chance = Callable[[Trials], Any]


class Bin(NamedTuple):
    """Some responses, with their share by each of the two methods."""

    where: str
    drawn: float
    expected: float


@cache
def _at_last_trial(model: type[TrialModel]) -> Callable[..., bool]:
    begin, draw, learn = block_starter(model), responder(model), compiled(model.learn)
    density = compiled(model.log_density)

    @kernel
    def visit(walk: Walk, memory: Memory, rows: Floats, logs: Floats, key: int) -> bool:
        """Fill ``logs`` for the ``rows`` or, if it is empty, draw the ``rows``."""
        buffers, rng = walk.buffers, np.empty(1, np.uint64)
        begin(buffers, memory)
        for index in range(len(walk.trials) - 1):
            buffers.trial[0] = walk.trials[index]
            density(buffers.theta[0], memory, buffers.trial[0])
            learn(buffers.theta[0], memory, buffers.trial[0])
        random.seed(rng, key, 0)
        random.seed_globals(random.bits(rng))
        for index in range(len(rows)):
            buffers.trial[0] = walk.trials[-1]
            if not len(logs) and not draw(walk, memory, rng):
                return False
            for at in range(len(walk.row)):
                if len(logs):
                    walk.row[at] = rows[index, at]
                else:
                    rows[index, at] = walk.row[at]
            if len(logs):
                logs[index] = density(buffers.theta[0], memory, buffers.trial[0])
        return True

    return visit


class LastTrial:
    """A model on a session's last trial, after it has learnt from the others."""

    def __init__(self, model: TrialModel, session: Session, chance: Chance | None) -> None:
        self.model, self.session, self.chance = model, session, chance

    def _visit(self, rows: Floats, logs: Floats, key: int) -> None:
        walk, memory = walk_of(self.model, self.session)
        with explained(type(self.model)):
            if not _at_last_trial(type(self.model))(walk, memory, rows, logs, key):
                raise AssertionError(f"{self.model.name} {no_response(walk, self.session)}")

    def draws(self, count: int, key: int) -> Floats:
        """``[draw, column]``."""
        rows = np.empty((count, len(self.session.columns)))
        self._visit(rows, np.empty(0), key)
        return rows

    def densities(self, rows: Floats) -> Floats:
        """Of each row, times the ``chance`` of what the world drew in it."""
        self._visit(rows := np.ascontiguousarray(rows), logs := np.empty(len(rows)), 0)
        as_session = self.session.copy(values=rows, choices=np.zeros(len(rows), np.int64))
        found: Floats = np.exp(logs) * (self.chance(as_session.arrays()) if self.chance else 1)
        return found


def disagreement(trial: LastTrial, draws: int, seed: int) -> str | None:
    """What speaks against the two methods being one distribution, if anything does."""
    bins = list(_bins(trial, trial.draws(draws, 2 * seed), trial.draws(draws, 2 * seed + 1)))
    drawn, expected = np.array([each[1:] for each in bins]).T
    if not np.isfinite(expected).all():
        return f"log_density is not a number for {bins[np.isfinite(expected).argmin()].where}"
    share, total = drawn.sum(), expected.sum()
    if abs(share - total) > SLACK + 5 * math.sqrt(abs(share * (1 - share)) / draws):
        return (
            f"the density adds up to {total:.4g} where a share of {share:.4g} of the draws lie, "
            "so it is not normalised, or not the density of respond"
        )
    misses = (drawn - expected) ** 2 * draws / np.maximum(expected, FEWEST / draws)
    if special.chdtrc(len(bins), misses.sum()) < LEVEL:
        worst = bins[misses.argmax()]
        return (
            f"respond draws {worst.where} with a chance of {worst.drawn:.4g}, but log_density "
            f"gives that {worst.expected:.4g}"
        )
    return None


def _bins(trial: LastTrial, first: Floats, second: Floats) -> Iterator[Bin]:
    """Draws are grouped by their discrete values, and each group is cut along the others."""
    session, keyed = trial.session, _deciding(trial, first)
    keys = np.concatenate([first, second])[:, keyed]
    for at, own in enumerate(keys.T):
        if (own != np.round(own)).any():
            values, counts = np.unique(first[:, keyed[at]], return_counts=True)
            own[~np.isin(own, values[counts > 1])] = CONTINUOUS
    options = [len(session.responses.get(session.columns[at], ())) for at in keyed]
    if all(options):  # an option that is never drawn must have no probability
        keys = np.r_[keys, list(itertools.product(*map(range, options)))]
    distinct, groups = np.unique(keys, axis=0, return_inverse=True)
    for group, key in enumerate(distinct):
        shaping, counted = (
            rows[groups[start : start + len(rows)] == group]
            for start, rows in ((0, first), (len(first), second))
        )
        row, is_open = first[0].copy(), key == CONTINUOUS
        row[keyed[~is_open]] = key[~is_open]
        said = [f"{session.columns[at]} = {row[at]:g}" for at in keyed[~is_open]]
        if not is_open.any():
            yield Bin(", ".join(said), len(counted) / len(second), trial.densities(row[None])[0])
        elif len(shaping) >= FEWEST:
            for where, count, mass in _cut(trial, row, keyed[is_open], shaping, counted):
                yield Bin(", ".join([*said, where]), count / len(second), mass)


def _deciding(trial: LastTrial, draws: Floats) -> Ints:
    """The responses, and the columns that ``respond`` writes and the density depends on."""
    rows, found = draws[:1000], list(range(len(trial.session.responses)))
    usual = trial.densities(rows)
    for at in range(len(found), rows.shape[1]):
        mixed = rows.copy()
        mixed[:, at] = np.roll(mixed[:, at], 1)
        if not np.array_equal(trial.densities(mixed), usual, equal_nan=True):
            found.append(at)
    return np.array(found)


def _cut(
    trial: LastTrial, row: Floats, axes: Ints, shaping: Floats, counted: Floats
) -> Iterator[tuple[str, float, float]]:
    """Each bin in words, its count and its mass. The steps of the integral are quantiles too."""
    if len(axes) not in GRIDS:
        raise InputError(f"no more than {max(GRIDS)} continuous responses can be checked")
    bins, steps = GRIDS[len(axes)]
    marks = np.quantile(shaping[:, axes], np.linspace(0, 1, bins * steps + 1), axis=0).T
    nodes, weights = np.polynomial.legendre.leggauss(3)
    halves = np.diff(marks)[..., None] / 2
    places = (marks[:, :-1, None] + halves * (1 + nodes)).reshape(len(axes), -1)
    grid = np.tile(row, (places.shape[1] ** len(axes), 1))
    grid[:, axes] = np.stack(np.meshgrid(*places, indexing="ij"), -1).reshape(-1, len(axes))
    volumes = reduce(np.multiply.outer, (halves * weights).reshape(len(axes), -1))
    masses = (trial.densities(grid) * volumes.ravel()).reshape((bins, 3 * steps) * len(axes))
    masses, edges = masses.sum(axis=tuple(range(1, masses.ndim, 2))), marks[:, ::steps]
    counts, names = np.histogramdd(counted[:, axes], list(edges))[0], trial.session.columns
    for index in np.ndindex(masses.shape):
        sides = zip(axes, edges, index, strict=True)
        where = [f"{names[at]} from {own[n]:.4g} to {own[n + 1]:.4g}" for at, own, n in sides]
        yield ", ".join(where), float(counts[index]), masses[index]
