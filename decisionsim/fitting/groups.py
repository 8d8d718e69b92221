"""Group fits by empirical Bayes (Huys et al. 2011).

With u a parameter's position on its scale, z = logit(u) is normal across the group, independently
for each parameter. Expectation-maximisation finds the means and SDs. Its E step takes each
participant's posterior as normal about its mode (Laplace), and its M step matches their moments.

Each fold has a prior of its own, learnt from the trials that it trains on.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy  # which loads scipy.special on first use; most fits do without it

from decisionsim.common.arrays import Floats, Ints
from decisionsim.fitting.newton import HIGH, LOW, descend
from decisionsim.fitting.search import Likelihood, Minimum, SearchEffort, minimise, minimum_of
from decisionsim.fitting.sessions import FitError
from decisionsim.fitting.sobol import sobol_points

FIRST_SD = 1.5
"""Positions are then about uniform."""
MOST_MEAN, LEAST_SD, MOST_SD = 5.0, 0.02, 4.0
TOLERANCE, MAX_ROUNDS = 1e-3, 500
SEARCHING_ROUNDS = (0, 2, 8, 32)
"""These search the whole cube. The others descend from the modes of the round before."""
SAMPLES, WIDENING = 512, 1.5


class Prior(NamedTuple):
    """Of z. Both are ``[fold, axis]``, where the last fold stands for all trials."""

    mean: Floats
    sd: Floats


class Posterior:
    """A loss for ``minimise``: the negative logarithm of likelihood times prior, as one of z."""

    def __init__(self, likelihood: Likelihood, prior: Prior) -> None:
        self.likelihood = likelihood
        # The prior's fold for each of the participant's. One with few blocks has few folds.
        self.prior_folds = np.array([*range(len(likelihood.stops) - 1), len(prior.mean) - 1])
        self.mean, self.sd = prior.mean[self.prior_folds], prior.sd[self.prior_folds]

    def __call__(self, points: Floats, folds: Ints) -> Floats:
        distances = (scipy.special.logit(points)[:, None] - self.mean) / self.sd
        losses: Floats = self.likelihood(points, folds) + (distances**2).sum(axis=2) / 2
        return losses

    def covariances(self, modes: Minimum, folds: Ints) -> Floats:
        """``[fold, axis, axis]`` of z. None is more than twice as wide as the prior."""
        sd = self.sd[folds]
        stretch = modes.points * (1 - modes.points) * sd
        curvature = modes.hessians * stretch[:, :, None] * stretch[:, None, :]
        sizes, directions = np.linalg.eigh(curvature * modes.settled[:, None, None])
        sizes[~modes.settled] = 1.0
        directions = directions * sd[:, :, None]
        covariances: Floats = directions / sizes.clip(0.25)[:, None, :] @ directions.mT
        return covariances

    def integrated_loss(self, mode: Floats, covariance: Floats) -> float:
        """Minus the log of the likelihood of all trials, averaged over the prior.

        Half of the Sobol points follow the prior, and half the posterior's normal approximation,
        widened. Each is weighted by the prior's density over that of this mixture.
        """
        normal = scipy.special.ndtri(sobol_points(len(mode), SAMPLES))
        centres = self.mean[-1], scipy.special.logit(mode)
        factors = np.diag(self.sd[-1]), WIDENING * np.linalg.cholesky(covariance)
        z = np.concatenate([c + normal @ f.T for c, f in zip(centres, factors, strict=True)])
        prior, laplace = (
            -(np.linalg.solve(f, (z - c).T) ** 2).sum(axis=0) / 2 - np.log(f.diagonal()).sum()
            for c, f in zip(centres, factors, strict=True)
        )
        weights = prior - np.logaddexp(prior, laplace)
        last = np.full(len(z), len(self.prior_folds) - 1)
        losses = self.likelihood(scipy.special.expit(z).clip(LOW, HIGH), last)[:, -1]
        return float(scipy.special.logsumexp(weights) - scipy.special.logsumexp(weights - losses))


def fit_group(
    members: Sequence[Likelihood], fold_count: int, effort: SearchEffort
) -> dict[str, Any]:
    """The outputs of a group's prior.

    A member on whose data the model fails is left out. Their own fit will say why.
    """
    dimensions, failed = len(members[0].agent.free), []
    prior = Prior(
        np.zeros((fold_count + 1, dimensions)), np.full((fold_count + 1, dimensions), FIRST_SD)
    )
    modes = {member: np.empty((len(member.stops), dimensions)) for member in members}
    moving = np.full(fold_count + 1, dimensions > 0)
    for number in range(MAX_ROUNDS):
        count, sums, squares = np.zeros(fold_count + 1), *np.zeros((2, fold_count + 1, dimensions))
        for member in list(modes):
            posterior = Posterior(member, prior)
            folds = np.flatnonzero(moving[posterior.prior_folds])
            if not len(folds):
                continue
            try:
                if number in SEARCHING_ROUNDS:
                    found = minimise(posterior, dimensions, len(member.stops), effort).of(folds)
                else:
                    found = minimum_of(descend(posterior, modes[member][folds], folds), dimensions)
            except FitError as error:
                failed.append(error)
                del modes[member]
                continue
            modes[member][folds], at = found.points, posterior.prior_folds[folds]
            z, variances = scipy.special.logit(found.points), posterior.covariances(found, folds)
            count[at] += 1
            sums[at] += z
            squares[at] += z**2 + variances.diagonal(0, 1, 2)
        if len(modes) < 2:
            raise failed[0]
        moving &= count > 0
        average = sums[moving] / count[moving, None]
        mean = average.clip(-MOST_MEAN, MOST_MEAN)
        spread = squares[moving] / count[moving, None] - 2 * mean * average + mean**2
        sd = np.sqrt(spread).clip(LEAST_SD, MOST_SD)
        change = np.maximum(abs(mean - prior.mean[moving]), abs(sd - prior.sd[moving]))
        prior.mean[moving], prior.sd[moving] = mean, sd
        moving[moving] = (change > TOLERANCE).any(axis=1)
        if not moving.any():
            break
    return {
        "participants": len(modes),
        "trials": sum(int(member.stops[-1]) for member in modes),
        "converged": not moving.any(),
        "prior.fold": np.repeat([*range(fold_count), np.nan], dimensions),
        "prior.name": members[0].agent.free * (fold_count + 1),
        "prior.mean": prior.mean.ravel(),
        "prior.sd": prior.sd.ravel(),
    }
