"""Exact samplers of the normal, beta and binomial distributions, for kernels."""

import math
from typing import Any

import numpy as np
from numpy import uint64

from decisionsim.kernels.jit import helper, select
from decisionsim.kernels.random import Rng, bits, uniform

_LAYERS, _TAIL, _AREA = 256, 3.6541528853610088, 0.00492867323399


def _ziggurat() -> Any:
    """The right edges of layers of equal area under exp(-x^2 / 2), widest first."""
    edges = [_AREA / math.exp(-0.5 * _TAIL**2), _TAIL]
    while len(edges) < _LAYERS:
        edges.append(math.sqrt(-2 * math.log(_AREA / edges[-1] + math.exp(-0.5 * edges[-1] ** 2))))
    return np.array([*edges, 0.0])


_EDGES = _ziggurat()
_HEIGHTS = np.exp(-0.5 * _EDGES**2)


@helper
def normal(rng: Rng) -> float:
    """Standard normal, by the ziggurat method (Marsaglia and Tsang 2000)."""
    while True:
        word = bits(rng)
        layer = np.int64(word & uint64(_LAYERS - 1))
        x = (float(np.int64(word >> uint64(11))) * 2.0**-52 - 1.0) * _EDGES[layer]
        if abs(x) < _EDGES[layer + 1]:
            return float(x)
        if layer == 0:
            while True:
                beyond = -math.log1p(-uniform(rng)) / _TAIL
                if -2 * math.log1p(-uniform(rng)) > beyond * beyond:
                    return math.copysign(_TAIL + beyond, x)
        height = _HEIGHTS[layer] + uniform(rng) * (_HEIGHTS[layer + 1] - _HEIGHTS[layer])
        if height < math.exp(-0.5 * x * x):
            return float(x)


@helper
def gamma(rng: Rng, shape: float) -> float:
    """For a shape of 1 or more (Marsaglia and Tsang 2000)."""
    d = shape - 1 / 3
    c = 1 / math.sqrt(9 * d)
    while True:
        x = normal(rng)
        root = 1 + c * x
        if root > 0:
            v, u, square = root * root * root, uniform(rng), x * x
            if u < 1 - 0.0331 * square * square or math.log(u) < square / 2 + d * (
                1 - v + math.log(v)
            ):
                return d * v


@helper
def beta(rng: Rng, a: float, b: float) -> float:
    """For shapes of 1 or more."""
    x = gamma(rng, a)
    return x / (x + gamma(rng, b))


@helper
def ones(word: uint64) -> int:
    """The number of set bits. LLVM turns this into one instruction."""
    word -= word >> uint64(1) & uint64(0x5555555555555555)
    word = (word & uint64(0x3333333333333333)) + (word >> uint64(2) & uint64(0x3333333333333333))
    word = (word + (word >> uint64(4))) & uint64(0x0F0F0F0F0F0F0F0F)
    return int(np.int64((word * uint64(0x0101010101010101)) >> uint64(56)))


@helper
def heads(rng: Rng, tosses: int) -> int:
    """Of one or more fair coins."""
    count = 0
    while tosses > 64:
        count, tosses = count + ones(bits(rng)), tosses - 64
    return count + ones(bits(rng) >> uint64(64 - tosses))


@helper
def binomial(rng: Rng, trials: int, chance: float) -> int:
    """For up to a few hundred trials."""
    if chance >= 1:
        return trials
    count = 0
    if trials * chance < 0.5:  # by inversion; the first test usually spares the power
        u = uniform(rng)
        if u >= 1 - trials * chance:
            mass = (1 - chance) ** trials
            while u >= mass and count < trials:
                u, count = u - mass, count + 1
                mass *= (trials - count + 1) / count * chance / (1 - chance)
        return count
    # Compare all the trials' uniforms with the chance at once, one binary digit at a time.
    while trials:
        zeros, digit = heads(rng, trials), chance >= 0.5
        count += select(digit, zeros, 0)
        trials = select(digit, trials - zeros, zeros)
        chance = 2 * chance - digit
    return count
