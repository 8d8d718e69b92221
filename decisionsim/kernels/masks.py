"""Small sets as bit masks, and uniform draws from them."""

from collections.abc import Callable

import numpy as np
from numba import types
from numba.extending import overload

from decisionsim.kernels.jit import helper, select
from decisionsim.kernels.lanes import Lanes, digit, lookup, unsigned
from decisionsim.kernels.vectors import Vector

NTH_BIT = np.array(
    [
        [*(bit for bit in range(8) if mask >> bit & 1), *[0] * (8 - mask.bit_count())]
        for mask in range(256)
    ],
    np.uint8,
)
"""``[mask, n]``: where the nth set bit is, counted from 0."""

_BY_TWELFTH = np.array(
    [[NTH_BIT[mask, n * mask.bit_count() // 12] for mask in range(16)] for n in range(12)]
)


def one_of_four(mask: Lanes, bits: Lanes) -> Lanes:
    """A uniform one of the bits set in a mask of four, by 16 random bits; 0 if there is none."""
    return lookup(_BY_TWELFTH, digit(bits, 12)[0], mask)


def _one_of_four_in_lanes(mask: Lanes, bits: Lanes) -> Lanes:
    """The same choice. On lanes, arithmetic beats a table."""
    second = _without_lowest(mask)
    third = _without_lowest(second)
    fourth = _without_lowest(third)
    rank, _ = digit(bits, 4 - unsigned(second == 0) - unsigned(third == 0) - unsigned(fourth == 0))
    early = select(rank == 0, mask ^ second, second ^ third)
    bit = select(rank < 2, early, select(rank == 2, third ^ fourth, fourth))
    return (bit >> 1) - (bit >> 3)


@helper
def _without_lowest(mask: Lanes) -> Lanes:
    return mask & mask - 1


@overload(one_of_four, strict=False, jit_options={"forceinline": True, "_nrt": False})  # type: ignore[untyped-decorator]
def _compile_one_of_four(mask: types.Type, bits: types.Type) -> Callable[..., Lanes]:
    return _one_of_four_in_lanes if isinstance(mask, Vector) else one_of_four
