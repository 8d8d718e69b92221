"""Adaptive discounting: a Chinese-restaurant mixture over decay rates, with a particle filter.

After each dig, with D the decays seen on this planet:

1. p_k is proportional to n_k * prod_D Normal(d; mu_k, v_k); a new cluster has alpha for n_k.
2. Counts c ~ Multinomial(100, p). The predicted decay is the mean of c_k draws from each cluster,
   which is one draw from Normal(sum c_k mu_k / 100, sum c_k v_k / 100^2).
3. U is the entropy of Multinomial(100, c / 100), in nats.
4. Stay if reward * predicted decay > dig time * R / T * sigma(gamma_base - gamma_coef * U).

All particles' clusters lie in one array, each particle's followed by its candidate for a new one.
"""

import math
from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Floats, Ints, Records
from decisionsim.fitting.model import Theta
from decisionsim.kernels import distributions, random
from decisionsim.kernels.jit import helper
from decisionsim.kernels.records import Record, record
from decisionsim.tasks.foraging.learners import PRINTED, logistic
from decisionsim.tasks.foraging.model import Dig

SAMPLES = 100
SURE = 7.0
"""Standard errors by which staying must win for the draws to be skipped."""
NEGLIGIBLE = -40.0
"""A log weight this far below the largest is lost in rounding, so its exp is not taken."""

CLUSTER = record(
    [
        *((name, np.float64) for name in ("mu", "variance", "strength", "decays", "planets")),
        ("log_prior", np.float64),
        ("log_peak", np.float64),  # of its density
        ("steepness", np.float64),  # 1 / (2 variance)
        ("log_weight", np.float64),  # on this planet so far
        ("weight", np.float64),  # relative to the largest
        ("order", np.int64),  # of creation, within its particle
    ]
)
STAY = record(
    [
        *((name, np.int64) for name in ("clusters", "top", "decays")),
        *((name, np.float64) for name in ("decay_mean", "squares", "total")),
        *((name, np.float64) for name in ("uncertainty", "discount")),  # on choosing to leave
    ]
)


def _entropy_terms() -> Floats:
    """g(c) = -c ln(c / 100) + E[ln X!] with X ~ Binomial(100, c / 100)."""
    count = np.arange(SAMPLES + 1)
    log_factorial = np.r_[0, np.log(count[1:]).cumsum()]
    share = count[:, None] / SAMPLES
    ways = np.exp(log_factorial[-1] - log_factorial - log_factorial[::-1])
    mass = ways * share**count * (1 - share) ** (SAMPLES - count)
    expected: Floats = (mass * log_factorial).sum(axis=1)
    return expected - count * np.log(np.maximum(count, 1) / SAMPLES)


ENTROPY_TERMS = _entropy_terms()


class Beliefs(NamedTuple):
    """The adaptive forager's memory."""

    clusters: Records  # CLUSTER
    spare: Records  # for resampling
    pooled: Ints  # [order of creation] counts; zero between digs
    stay: Records  # one STAY: clusters in use, the likeliest, and this planet's decays and weights


def memory(particles: int, planets: int) -> Beliefs:
    """Room for each particle to give every planet a cluster of its own."""
    clusters, spare = np.empty((2, particles * (planets + 2)), CLUSTER)
    return Beliefs(clusters, spare, np.zeros(planets + 2, np.int64), np.zeros(1, STAY))


@helper
def _refresh(cluster: Record, prior: float) -> None:
    cluster.log_prior = math.log(prior) if prior > 0 else -np.inf
    cluster.log_peak = -0.5 * math.log(cluster.variance)
    cluster.steepness = 0.5 / cluster.variance


@helper
def _propose(cluster: Record, order: int, prior: float) -> None:
    cluster.mu, cluster.variance, cluster.strength = 0.5, 0.25, 1.0
    cluster.decays, cluster.planets, cluster.order = 0.0, 0.0, order
    _refresh(cluster, prior)


@helper
def start(theta: Theta, memory: Beliefs) -> None:
    """Each particle begins with one empty cluster."""
    memory.stay[0].clusters = theta.n_particles
    for particle in range(theta.n_particles):
        _propose(memory.clusters[particle], 0, 1.0)


@helper
def _observe(memory: Beliefs, dig: Dig) -> None:
    """Step 1."""
    stay = memory.stay[0]
    clusters = memory.clusters[: stay.clusters]
    if dig.number == 1:
        stay.decays, stay.decay_mean, stay.squares = 0, 0.0, 0.0
        stay.uncertainty = stay.discount = math.nan
        for cluster in clusters:
            cluster.log_weight = cluster.log_prior
    else:
        stay.decays += 1
        gap = dig.decay - stay.decay_mean
        stay.decay_mean += gap / stay.decays
        stay.squares += gap * (dig.decay - stay.decay_mean)
        for cluster in clusters:
            cluster.log_weight += (
                cluster.log_peak - cluster.steepness * (dig.decay - cluster.mu) ** 2
            )
    largest = -np.inf
    for index, cluster in enumerate(clusters):
        if cluster.log_weight > largest:
            largest, stay.top = cluster.log_weight, index
    stay.total = 0.0
    for cluster in clusters:
        gap = cluster.log_weight - largest
        cluster.weight = 1.0 if gap == 0 else math.exp(gap) if gap > NEGLIGIBLE else 0.0
        stay.total += cluster.weight


@helper
def expect(memory: Beliefs) -> tuple[float, float]:
    """The mean and SD of the next decay, over the clusters."""
    stay, first, second = memory.stay[0], 0.0, 0.0
    for cluster in memory.clusters[: stay.clusters]:
        first += cluster.weight * cluster.mu
        second += cluster.weight * (cluster.variance + cluster.mu**2)
    mean = first / stay.total
    return mean, math.sqrt(max(second / stay.total - mean * mean, 0.0))


@helper
def _sample(memory: Beliefs, rng: random.Rng) -> tuple[float, float]:
    """Steps 2 and 3: the predicted decay, and the uncertainty."""
    stay, pooled = memory.stay[0], memory.pooled
    top, mass = memory.clusters[stay.top], stay.total - 1
    left = distributions.binomial(rng, SAMPLES, mass / stay.total)
    if left == 0:
        return top.mu + math.sqrt(top.variance / SAMPLES) * distributions.normal(rng), 0.0
    mean = variance = 0.0
    drawn, orders = 0, top.order + 1
    for index, cluster in enumerate(memory.clusters[: stay.clusters]):
        if left and index != stay.top and cluster.weight > 0:
            count = distributions.binomial(rng, left, cluster.weight / max(mass, cluster.weight))
            left, drawn, mass = left - count, drawn + count, mass - cluster.weight
            mean, variance = mean + count * cluster.mu, variance + count * cluster.variance
            pooled[cluster.order] += count
            orders = max(orders, cluster.order + 1)
    count = SAMPLES - drawn
    mean, variance = mean + count * top.mu, variance + count * top.variance
    pooled[top.order] += count
    uncertainty = -ENTROPY_TERMS[SAMPLES]  # that is, -ln 100!
    for order in range(orders):
        uncertainty += ENTROPY_TERMS[pooled[order]]
        pooled[order] = 0
    return (mean + math.sqrt(variance) * distributions.normal(rng)) / SAMPLES, uncertainty


@helper
def stay(theta: Theta, memory: Beliefs, dig: Dig, rng: random.Rng) -> bool:
    """Steps 1 to 4. The draws are skipped where they cannot change the choice."""
    _observe(memory, dig)
    elsewhere = dig.dig_time * dig.total_reward / (theta.initial_time + dig.total_time)
    mean, spread = expect(memory)
    if dig.reward * (mean - SURE * spread / math.sqrt(SAMPLES)) > elsewhere:
        return True
    decay, uncertainty = _sample(memory, rng)
    if dig.reward * decay > elsewhere:  # at any discount, which spares its exp
        return True
    discount = logistic(theta.gamma_base - theta.gamma_coef * uncertainty)
    if dig.reward * decay > elsewhere * discount:
        return True
    memory.stay[0].uncertainty, memory.stay[0].discount = uncertainty, discount
    return False


@helper
def beliefs(theta: Theta, memory: Beliefs) -> tuple[float, float, float]:
    """The clusters per particle, and the uncertainty and discount on leaving."""
    stay = memory.stay[0]
    return stay.clusters / theta.n_particles - 1, stay.uncertainty, stay.discount


@helper
def _draw(memory: Beliefs, rng: random.Rng) -> int:
    stay = memory.stay[0]
    mark = random.uniform(rng) * stay.total
    for index in range(stay.clusters):
        mark -= memory.clusters[index].weight
        if mark < 0:
            return index
    return int(stay.top)


@helper
def _assign(theta: Theta, stay: Record, clusters: Records, index: int, end: int) -> int:
    """Put the planet in a cluster of the particle that ends at ``end``; returns its new end."""
    cluster, seen = clusters[index], stay.decays
    if cluster.planets == 0:
        _propose(clusters[end], cluster.order + 1, theta.alpha)
        end += 1
    # The authors' code counts the new decays as prior weight too.
    prior = cluster.decays + (0 if theta.update == PRINTED else seen)
    shift = prior * seen / (prior + seen) * (cluster.mu - stay.decay_mean) ** 2
    scatter = cluster.strength * cluster.variance + stay.squares + shift
    cluster.mu = (prior * cluster.mu + seen * stay.decay_mean) / (prior + seen)
    cluster.strength += seen
    cluster.variance = scatter / cluster.strength
    cluster.decays += seen
    cluster.planets += 1
    _refresh(cluster, cluster.planets)
    return end


@helper
def leave(theta: Theta, memory: Beliefs, rng: random.Rng) -> None:
    """Resample the particles, and put the planet in a cluster of each."""
    stay, clusters = memory.stay[0], memory.clusters
    if stay.decays == 0:
        return
    if theta.n_particles == 1:  # nothing needs copying
        stay.clusters = _assign(theta, stay, clusters, _draw(memory, rng), stay.clusters)
        return
    end = 0
    for _ in range(theta.n_particles):
        drawn = _draw(memory, rng)
        source, target = drawn - clusters[drawn].order, end + clusters[drawn].order
        while True:
            memory.spare[end] = clusters[source]
            source, end = source + 1, end + 1
            if clusters[source - 1].planets == 0:
                break
        end = _assign(theta, stay, memory.spare, target, end)
    for index in range(end):
        clusters[index] = memory.spare[index]
    stay.clusters = end
