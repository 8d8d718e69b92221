"""A hash table that numbers rows of whole numbers in the order in which they are first met."""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from decisionsim.common.arrays import Ints
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, kernel
from decisionsim.kernels.records import Whole

ABSENT = -1


class RowIndex(NamedTuple):
    """Write a row into ``key``, then call ``find`` or ``number``."""

    key: Ints  # [width]
    rows: Ints  # [number, width]
    slots: Ints  # a power of two of them, each a row's number plus 1, or 0
    size: Ints  # [1] the rows in use


@kernel
def new_index(most: int, width: int) -> RowIndex:
    """An empty index with room for ``most`` rows."""
    slots = 2
    while slots < 2 * most:
        slots *= 2
    key, rows = np.empty(width, np.int64), np.empty((most, width), np.int64)
    return RowIndex(key, rows, np.zeros(slots, np.int64), np.zeros(1, np.int64))


@helper
def _slot(index: RowIndex) -> int:
    code = uint64(0)
    for word in index.key:
        code = random.mix(random.advance(code) ^ uint64(word))
    slot = int(np.int64(code >> uint64(1))) & len(index.slots) - 1
    while index.slots[slot]:
        is_same = True
        for column in range(len(index.key)):
            is_same &= index.rows[index.slots[slot] - 1, column] == index.key[column]
        if is_same:
            break
        slot = slot + 1 & len(index.slots) - 1
    return slot


@helper
def find(index: RowIndex) -> int:
    """The number of the key, or ``ABSENT``."""
    return int(index.slots[_slot(index)] - 1)


@helper
def number(index: RowIndex) -> int:
    """The number of the key, which is added if it is new. ``ABSENT`` if there is no room."""
    slot = _slot(index)
    if not index.slots[slot] and index.size[0] < len(index.rows):
        for column in range(len(index.key)):
            index.rows[index.size[0], column] = index.key[column]
        index.size[0] += 1
        index.slots[slot] = index.size[0]
    return int(index.slots[slot] - 1)


@helper
def number_of_pair(index: RowIndex, first: Whole, second: Whole) -> int:
    """``number`` for an index whose rows are pairs."""
    index.key[0], index.key[1] = first, second
    return number(index)
