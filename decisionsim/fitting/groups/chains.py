"""Running a chain: a search for each person's modes, a warm-up, and then as long as it takes.

A chain runs in windows. Each first tunes the moves on the draws of the window before, and then
holds them fixed, so that its own draws are a Markov chain. Draws that have begun to mix are kept,
and the next window adds to them. Otherwise they count as warm-up, and it takes their place.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Floats, Ints
from decisionsim.fitting.groups import moves
from decisionsim.fitting.groups.likelihood import GroupLikelihood
from decisionsim.fitting.groups.moves import Draws, State, Tuning
from decisionsim.fitting.groups.surrogates import (
    DRAWS_PER_TERM,
    MOST_BUMPS,
    Surrogate,
    fit_surrogate,
    flat_surrogate,
    terms_of,
    whitening,
)

DRAWS = 1000
"""A chain keeps so many, evenly spaced."""
FIRST_WINDOWS, SEARCH = (20, 40, 80), 16
"""These lengths are iterations for each coordinate of a person."""
SEARCHES, SEARCHING_SHARE = 3, 0.1
"""How often people start anew in each half of the warm-up; and later, for each window's length."""
DEPTH = 8.0
"""A mode is kept in mind while its log density is no further below the person's typical draw's."""
MOST_REPEATS = 48
MIXING = 50
"""Draws have begun to mix once their effective sample size is this."""
PERSON_SHARE = 0.5
"""A person needs this share of the group's effective sample size. Less rests on their tails, and
the least of so many estimates is too low by chance."""


class Run(NamedTuple):
    """What a chain has given."""

    draws: Draws
    length: int  # the iterations that they span
    iterations: int  # of all windows
    repeats: Ints  # as in ``Tuning``
    effective: float  # the least effective sample size by this chain alone; see PERSON_SHARE


class Chain:
    """One chain on a group's posterior."""

    def __init__(self, likelihood: GroupLikelihood, seed: tuple[int, ...]) -> None:
        self.likelihood, self.hierarchy = likelihood, likelihood.hierarchy
        self.rng, self.iterations = np.random.default_rng(seed), 0
        model, (people, size) = self.hierarchy.regression, self.hierarchy.shape
        group = np.r_[model.centre, model.scale]
        key = self.rng.integers(2**64, size=1, dtype=np.uint64)
        self.state = State(group, np.zeros((people, size)), np.zeros(people), key)
        self.surrogate = flat_surrogate(people, size)
        # The group's steps may cost about as much as the likelihood that tests them.
        affordable = 6 * likelihood.lengths.sum() / people / (3 + size**2)
        self.tuning = Tuning(
            np.eye(len(group)) / 4 / math.sqrt(people),
            np.array([2 / math.sqrt(len(group)), 2.0, 1 / math.sqrt(len(group))]),
            int(np.clip(affordable, 2, 6 * len(group))),
            np.full(people, 1 / math.sqrt(size)),
            np.zeros(people),
            np.full(people, 2),
        )
        self._work = moves.scratch_for(model)
        self._remembered: list[Draws] = []

    def warm_up(self) -> None:
        """Start from the prior, look for each person's modes, and learn the posterior's shape."""
        found = self._search(SEARCHES)
        self._move_to(found)
        self.surrogate = surrogate_of(found, self.rng)
        for number, share in enumerate(FIRST_WINDOWS):
            length = share * self.hierarchy.shape[1]
            draws = self._run(self.tuning, length // 2, length)
            self._learn(draws, SEARCHES * (number == 1))

    def go_on(self, run: Run, known: Draws) -> None:
        """In place of a warm-up: start where a run ended, and learn from all ``known`` draws."""
        self.iterations, self.tuning.repeats[:] = run.iterations, run.repeats
        self._move_to(run.draws)
        self._learn(known, 0)

    def sample(self, effective: float, cap: int) -> Run:
        """Run windows until there are so many ``effective`` draws, or up to the cap."""
        run = self.window(DRAWS, None)
        while run.effective < effective:
            keeps, factor = run.effective >= MIXING, 1.15 * effective / run.effective
            if not (length := next_length(run.length, factor, cap - self.iterations, keeps)):
                break
            searches = SEARCHING_SHARE * length / (2 * SEARCH * self.hierarchy.shape[1])
            self._learn(run.draws, int(searches))
            run = self.window(length, run if keeps else None)
        return run

    def window(self, length: int, kept: Run | None) -> Run:
        """Run one, and add it to any that are ``kept``."""
        draws = self._run(self.tuning, length // 20 + 100, length)
        if kept:
            length += kept.length
            earlier = round(DRAWS * kept.length / length)
            draws = joined([thinned(kept.draws, earlier), thinned(draws, DRAWS - earlier)])
        people = effective_sizes(flat(draws.people)).min() / PERSON_SHARE
        least = min(effective_sizes(draws.group).min(), people)
        return Run(draws, length, self.iterations, self.tuning.repeats, least)

    def _move_to(self, draws: Draws) -> None:
        self.state.group[:], self.state.people[:] = draws.group[-1], draws.people[-1]
        self.state.values[:] = self.likelihood(self.state.people[None])[0]

    def _search(self, count: int) -> Draws:
        """Where people get to from new starts all over the group, which stays as it is."""
        (people, size), found = self.hierarchy.shape, []
        group, kept = self.state.group, (self.state, self.surrogate)
        self.state = self.state._replace(people=np.empty((people, size)), values=np.empty(people))
        self.surrogate = flat_surrogate(people, size)
        for _ in range(count):
            offsets = self.hierarchy.spreads(group) * self.rng.standard_normal((people, size))
            self.state.people[:] = self.hierarchy.means(group) + offsets
            self.state.values[:] = self.likelihood(self.state.people[None])[0]
            tuning = self.tuning._replace(
                most_steps=0,
                steps=np.full(people, 0.5 / math.sqrt(size)),
                jumps=np.zeros(people),
                repeats=np.full(people, 2),
            )
            found.append(self._run(tuning, SEARCH * size, SEARCH * size))
        self.state, self.surrogate = kept
        return joined(found)

    def _learn(self, draws: Draws, searches: int) -> None:
        """Shape the moves after some draws, and give more to the people who mix slowly."""
        if searches:
            self._remembered.append(self._search(searches))
        self.surrogate = surrogate_of(self._with_modes(draws), self.rng)
        self._remembered.append(draws)
        count, tuning = len(self.hierarchy.regression.owner), self.tuning
        group = np.c_[draws.group[:, :count], np.sqrt(draws.group[:, count:])]
        covariance, weight = np.cov(group.T), group.shape[1] / len(group)
        covariance += np.diag(weight * covariance.diagonal() + 1e-12)
        tuning.factor[:] = np.linalg.cholesky(covariance)
        sizes = effective_sizes(flat(draws.people)).reshape(self.hierarchy.shape).min(axis=1)
        slowness = tuning.repeats / sizes
        typical = 1 if np.median(tuning.jumps) > 0.75 else 2
        wanted = typical * slowness / np.median(slowness)
        tuning.repeats[:] = (
            np.maximum(wanted, np.sqrt(wanted * tuning.repeats)).round().clip(1, MOST_REPEATS)
        )

    def _with_modes(self, draws: Draws) -> Draws:
        """A sample of the draws. In it, plausible points that they never came near replace some."""
        own = thinned(draws, _needed(draws))
        if not self._remembered:
            return own
        self._remembered = [thinned(each, len(own.group) // 2) for each in self._remembered]
        old, group = joined(self._remembered), draws.group.mean(axis=0)
        means, spreads = self.hierarchy.means(group), self.hierarchy.spreads(group)
        now, then = (
            x.values - (((x.people - means) / spreads) ** 2).sum(2) / 2 for x in (own, old)
        )
        middle, white = whitening(own.people.swapaxes(0, 1))
        distances = (((old.people.swapaxes(0, 1) - middle) @ white.mT) ** 2).sum(axis=2).T
        is_new = (then > np.median(now, axis=0) - DEPTH) & (distances > 2 * len(spreads) + 12)
        order = (self.rng.random(is_new.shape) - is_new).argsort(axis=0)[: len(own.group) // 4]
        place, person = np.take_along_axis(is_new, order, axis=0).nonzero()
        rows = self.rng.permutation(len(own.group))[place]
        own.people[rows, person] = old.people[order[place, person], person]
        own.values[rows, person] = old.values[order[place, person], person]
        return own

    def _run(self, tuning: Tuning, tuned: int, length: int) -> Draws:
        thinning = -(-length // DRAWS)
        draws = Draws._make(np.empty((length // thinning, *x.shape)) for x in self.state[:3])
        schedule = tuned, thinning, int(tuning.repeats.max())
        parts = self.hierarchy.regression, self.surrogate, tuning, self.state, self._work
        self.likelihood.serve(moves.iterate(*parts, self.likelihood.request, draws, schedule))
        self.iterations += tuned + length
        return draws


def next_length(length: int, factor: float, left: int, keeps: bool) -> int:
    """Of a window after which the draws span ``factor`` times their ``length``, whether or not it
    ``keeps`` them. It is 0 if too few iterations are left."""
    wanted = length * (min(max(factor, 1.4), 4) - keeps)
    most = (left - 100) / (1.05 + SEARCHING_SHARE)
    if keeps:
        return DRAWS * min(math.ceil(wanted / DRAWS), max(int(most // DRAWS), 0))
    if most < 2.5 * wanted:  # no window may leave the next too little to be of use
        return DRAWS * int(most // DRAWS) if most >= length + DRAWS else 0
    return DRAWS * math.ceil(wanted / DRAWS)


def flat(draws: Floats) -> Floats:
    """With a row for each draw."""
    return draws.reshape(len(draws), -1)


def joined(chains: Sequence[Draws]) -> Draws:
    """The draws of several chains, one chain after another."""
    return Draws._make(np.concatenate(each) for each in zip(*chains, strict=True))


def thinned(draws: Draws, most: int) -> Draws:
    """A copy of at most so many, evenly spaced."""
    kept = np.linspace(0, len(draws.group) - 1, min(most, len(draws.group))).astype(int)
    return Draws._make(each[kept] for each in draws)


def _needed(draws: Draws) -> int:
    size = draws.people.shape[2]
    return max(160, DRAWS_PER_TERM * min(MOST_BUMPS, size + 1) * terms_of(size))


def surrogate_of(draws: Draws, rng: np.random.Generator) -> Surrogate:
    """Fitted to as many of the draws as it needs."""
    own = thinned(draws, _needed(draws))
    return fit_surrogate(own.people, own.values, rng)


def effective_sizes(draws: Floats) -> Floats:
    """Of each column of one chain, by Geyer's initial positive sequence. This steers a chain, and
    is quick; the verdict on all chains is ArviZ's."""
    count = len(draws) // 2 * 2
    centred = np.ascontiguousarray((draws[:count] - draws.mean(axis=0)).T)
    spectrum = np.fft.rfft(centred, 2 * count)
    products = np.fft.irfft(spectrum.real**2 + spectrum.imag**2)[:, :count] + 1e-300
    pairs = (products[:, ::2] + products[:, 1::2]) / products[:, :1]
    time = 2 * np.minimum.accumulate(pairs, axis=1).clip(0).sum(axis=1) - 1
    sizes: Floats = count / np.maximum(time, 1)
    return sizes
