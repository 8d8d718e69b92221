"""Random numbers for kernels: SplitMix64 (Steele, Lea and Flood 2014).

A generator is a ``uint64`` array of length one, so helpers can advance it in place. Hot loops keep
the state in a local instead, and call ``advance`` and ``mix`` themselves.
"""

import random as python_random
from typing import Any

import numpy as np
from numpy import uint64

from decisionsim.kernels.jit import helper
from decisionsim.kernels.records import Whole, record

Rng = Any
"""``np.empty(1, np.uint64)``, after ``seed``."""

GENERATOR = record([("rng", np.uint64, (1,))])
"""A generator as a record's field, whose length is known when compiling."""

STRIDE = 0x9E3779B97F4A7C15
"""2**64 over the golden ratio."""


@helper
def advance(state: uint64) -> uint64:
    """The next state."""
    return state + uint64(STRIDE)


@helper
def mix(state: uint64) -> uint64:
    """The 64 random bits that belong to a state."""
    state = (state ^ (state >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> uint64(27))) * uint64(0x94D049BB133111EB)
    return state ^ (state >> uint64(31))


@helper
def substream(key: Whole, number: Whole) -> uint64:
    """The starting state of stream ``number`` under ``key``. It can serve as a key in turn."""
    return mix(advance(mix(advance(uint64(key))) ^ uint64(number)))


@helper
def seed(rng: Rng, key: Whole, number: Whole) -> None:
    """Start ``rng`` on stream ``number`` under ``key``."""
    rng[0] = substream(key, number)


@helper
def bits(rng: Rng) -> uint64:
    """Draw 64 random bits."""
    rng[0] = advance(rng[0])
    return mix(rng[0])


@helper
def uniform(rng: Rng) -> float:
    """Uniform on [0, 1)."""
    return float(np.int64(bits(rng) >> uint64(11))) * 2.0**-53


@helper
def halves(word: uint64) -> tuple[uint64, uint64]:
    """Two numbers of 32 bits."""
    return word >> uint64(32), word & uint64(0xFFFFFFFF)


@helper
def seed_globals(word: uint64) -> None:
    """Seed ``np.random`` and Python's ``random``, from which a user's kernel may draw."""
    high, low = halves(word)
    np.random.seed(np.uint32(high))
    python_random.seed(int(np.uint32(low)))


@helper
def scaled(half: uint64, count: Whole) -> uint64:
    """32 random bits as an integer from 0 to ``count`` - 1, for counts far below 2**32."""
    return half * uint64(count) >> uint64(32)


@helper
def below(rng: Rng, count: Whole) -> Any:
    """A uniform integer from 0 to ``count`` - 1."""
    return np.int64(scaled(halves(bits(rng))[0], count))
