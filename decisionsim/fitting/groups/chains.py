"""Running a chain: a search for each person's modes, a warm-up, and then as long as it takes.

A chain runs in windows. Each first tunes the moves on the draws of the window before, and then
holds them fixed, so that its own draws are a Markov chain. Only the last window is kept.
"""

import math

import numpy as np

from decisionsim.common.arrays import Floats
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
)

DRAWS = 1000
"""A chain keeps so many, evenly spaced."""
SEARCHES, SEARCH_LENGTH, SEARCH_SPREAD = 4, 20, 1.0
WARM_UP = (30, 60, 120)
"""These lengths, and that of a search, are iterations for each coordinate of a person."""
REPEATS, MOST_REPEATS = 2, 32
"""The moves in an iteration of the typical person, and of the slowest."""


class Chain:
    """One chain on a group's posterior. ``iterations`` counts all that it has run."""

    def __init__(self, likelihood: GroupLikelihood, seed: tuple[int, ...]) -> None:
        self.likelihood, self.model = likelihood, likelihood.hierarchy.regression
        self.rng, self.iterations = np.random.default_rng(seed), 0
        people, size = likelihood.hierarchy.shape
        variables = len(self.model.owner) + size
        self.state = State(
            np.zeros(variables),
            np.zeros((people, size)),
            np.zeros(people),
            self.rng.integers(2**64, size=1, dtype=np.uint64),
        )
        self.surrogate = flat_surrogate(people, size)
        self.tuning = Tuning(
            np.eye(variables) / 4 / math.sqrt(people),
            np.array([2 / math.sqrt(variables), 2.0]),
            0,
            np.full(people, 1 / math.sqrt(size)),
            np.zeros(people),
            np.full(people, REPEATS),
        )
        self._work = moves.scratch_for(self.model)
        # The group's steps may cost about as much as the likelihood that tests them.
        trials = likelihood.lengths.sum() / people
        self._most_steps = int(np.clip(4 * trials / (3 + size**2), 2, 3 * variables))

    def warm_up(self) -> None:
        """Start from the prior, find each person's modes, and learn the posterior's shape."""
        hierarchy, found = self.likelihood.hierarchy, []
        size = hierarchy.shape[1]
        group = np.r_[self.model.centre, np.full(size, SEARCH_SPREAD)]
        for _ in range(SEARCHES):
            offsets = SEARCH_SPREAD * self.rng.standard_normal(hierarchy.shape)
            self.move_to(group, hierarchy.means(group) + offsets)
            self.tuning.steps[:] = 0.5 / math.sqrt(size)
            found.append(self._run(SEARCH_LENGTH * size, SEARCH_LENGTH * size // 2))
        self._fit(joined(found))
        for length in WARM_UP:
            self.tuning = self.tuning._replace(most_steps=self._most_steps)
            self.learn(self._run(length * size // 2, length * size))

    def move_to(self, group: Floats, people: Floats) -> None:
        """Put the chain in a state."""
        self.state.group[:], self.state.people[:] = group, people
        self.state.values[:] = self.likelihood(people[None])[0]

    def sample(self, effective: float, cap: int, length: int = DRAWS) -> Draws:
        """Run windows until each variable has so many ``effective`` draws, or up to the cap."""
        while True:
            draws = self._run(length // 10 + 50, length)
            sizes = effective_sizes(np.c_[draws.group, draws.people.reshape(len(draws.group), -1)])
            wanted = length * np.clip(1.4 * effective / sizes.min(), 1.5, 5)
            left = (cap - self.iterations - 50) / 1.1
            if sizes.min() >= effective or left < 1.5 * length:
                return draws
            self.learn(draws)
            # No window may leave the next too little to be of use.
            length = DRAWS * int((left if left < 2.5 * wanted else wanted + DRAWS - 1) // DRAWS)

    def learn(self, draws: Draws) -> None:
        """Shape the moves after some draws, and give more to the people who mix slowly."""
        self._fit(draws)
        count, tuning = len(self.model.owner), self.tuning
        group = np.c_[draws.group[:, :count], np.sqrt(draws.group[:, count:])]
        covariance, weight = np.cov(group.T), group.shape[1] / len(group)
        covariance += np.diag(weight * covariance.diagonal() + 1e-12)
        tuning.factor[:] = np.linalg.cholesky(covariance)
        sizes = effective_sizes(draws.people.reshape(len(group), -1))
        slowness = tuning.repeats / sizes.reshape(draws.people.shape[1:]).min(axis=1)
        wanted = REPEATS * slowness / np.median(slowness)
        tuning.repeats[:] = np.sqrt(wanted * tuning.repeats).round().clip(1, MOST_REPEATS)
        self.tuning = tuning._replace(most_steps=self._most_steps)

    def _fit(self, draws: Draws) -> None:
        self.surrogate = surrogate_of(draws, self.rng)

    def _run(self, tuned: int, length: int) -> Draws:
        thinning = -(-length // DRAWS)
        draws = Draws._make(np.empty((length // thinning, *x.shape)) for x in self.state[:3])
        schedule = tuned, thinning, int(self.tuning.repeats.max())
        parts = self.model, self.surrogate, self.tuning, self.state, self._work
        self.likelihood.serve(moves.iterate(*parts, self.likelihood.request, draws, schedule))
        self.iterations += tuned + length
        return draws


def joined(chains: list[Draws]) -> Draws:
    """The draws of several chains, one chain after another."""
    return Draws._make(np.concatenate(each) for each in zip(*chains, strict=True))


def surrogate_of(draws: Draws, rng: np.random.Generator) -> Surrogate:
    """Fitted to as many of the draws as it needs."""
    needed = max(200, DRAWS_PER_TERM * MOST_BUMPS * terms_of(draws.people.shape[2]))
    step = max(1, len(draws.group) // needed)
    return fit_surrogate(draws.people[::step], draws.values[::step], rng)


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
