"""Code that compiles for one value, for lanes of values and for CUDA, from one source.

Such code has no ``if`` on a value that differs between lanes: it calls ``select``. It reads tables
with ``lookup`` and draws with ``draw``. Its whole numbers stay from 0 to 65,535, and its
fractions are ``single``. Each function's body here says what it does to one lane.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import types

from decisionsim.common.arrays import Numbers
from decisionsim.kernels.gather import address_of, lower_lookup, widened
from decisionsim.kernels.gather import lookup as lookup
from decisionsim.kernels.gather import prefetch as prefetch
from decisionsim.kernels.jit import helper
from decisionsim.kernels.numba_internals import BaseContext, cgutils, cpu_features
from decisionsim.kernels.primitives import Lowering, lowers
from decisionsim.kernels.random import Rng
from decisionsim.kernels.records import Whole
from decisionsim.kernels.vectors import (
    I32,
    I64,
    Vector,
    call,
    common,
    convert,
    fenced,
    rank_of,
)
from decisionsim.kernels.vectors import Lanes as Lanes
from decisionsim.kernels.vectors import short as short
from decisionsim.kernels.vectors import single as single
from decisionsim.kernels.vectors import unsigned as unsigned

_WORD = 0xFFFFFFFF
_LANEWISE: set[Any] = set()
_F = TypeVar("_F", bound=Callable[..., Any])


def lanewise(function: _F) -> _F:
    """A ``helper`` that tells a solver that it also takes lanes."""
    compiled = helper(function)
    _LANEWISE.add(compiled)
    return compiled


def is_lanewise(*functions: object) -> bool:
    """Whether all were marked ``lanewise``."""
    return _LANEWISE.issuperset(functions)


def has_avx512() -> bool:
    """Whether kernels compile for registers that hold 32 lanes of 16 bits."""
    features = cpu_features()
    return "+avx512bw" in features


def load(rows: Numbers, row: int) -> Lanes:
    """A row of a record's two-dimensional array, as lanes. A row of one item gives a scalar."""
    return lookup(rows, row, 0)


def store(rows: Numbers, row: int, value: Lanes) -> None:
    """The reverse of ``load``."""
    rows[row, 0] = value


def places(rows: Numbers, row: int) -> Lanes:
    """Where each item of ``load(rows, row)`` lies in the flattened array."""
    return unsigned(row)


def wide_places(width: int) -> list[int]:
    """Where a row of 32-bit items keeps the one that belongs to each lane of 16-bit rows."""
    return [lane // 2 + lane % 2 * width // 2 for lane in range(width)]


def largest(value: Lanes) -> Lanes:
    """Of all lanes, in every lane. NaN gives any of them."""
    return value


def first_lane(value: Lanes) -> np.float32:
    """Its value, as a scalar."""
    return np.float32(value)


def mask_of(condition: Lanes) -> np.uint64:
    """A bit for each lane, set where ``condition`` holds."""
    return np.uint64(condition)


def count_bits(mask: Whole) -> np.uint64:
    """The number of set bits."""
    return np.uint64(int(mask).bit_count())


def lowest_bit(mask: Whole) -> np.uint64:
    """The position of the lowest set bit of a mask that has one."""
    return np.uint64((int(mask) & -int(mask)).bit_length() - 1)


@helper
def draw(rng: Rng) -> tuple[Lanes, Lanes]:
    """Two numbers of 16 random bits, from a generator that was seeded with random bits.

    They are the low 32 bits of its state, which is then scrambled, so that nothing waits for that.
    """
    drawn = _state(rng) & _WORD
    bits = drawn + 0x7F4A7C15 & _WORD
    bits = (bits ^ bits >> 16) * 0x21F0AAAD & _WORD
    bits = (bits ^ bits >> 15) * 0x735A2D97 & _WORD
    _set_state(rng, bits ^ bits >> 15)
    return short(drawn >> 16), short(drawn)


@helper
def digit(bits: Lanes, base: Lanes) -> tuple[Lanes, Lanes]:
    """From 16 random bits, a uniform number below a small ``base``, and the bits left."""
    return _high_product(bits, base), short(bits * base)


def _high_product(first: Lanes, second: Lanes) -> Lanes:
    return unsigned(first) * unsigned(second) >> unsigned(16)


def _state(rng: Rng) -> Lanes:
    return rng[0]


def _set_state(rng: Rng, value: Lanes) -> None:
    rng[0] = value


def _row_type(rows: types.Type) -> types.Type:
    width = rows.shape[1] if rows.ndim == 2 else 1
    return Vector(rows.dtype, width) if width > 1 else widened(rows.dtype)


def _row(
    context: BaseContext, builder: ir.IRBuilder, rows: types.Type, array: ir.Value, row: ir.Value
) -> ir.Value:
    first = address_of(context, builder, rows, array, [row])
    return builder.bitcast(first, _row_type(rows).llvm.as_pointer())


@lowers(load)
def _load(rows: types.Type, _: types.Type) -> Lowering:
    if not isinstance(_row_type(rows), Vector):
        signature, read = lower_lookup(rows, types.intp)  # type: ignore[misc]
        return signature, read

    def emit(
        context: BaseContext, builder: ir.IRBuilder, array: ir.Value, row: ir.Value
    ) -> ir.Value:
        return builder.load(_row(context, builder, rows, array, row), align=2)

    return _row_type(rows)(rows, types.intp), emit


@lowers(store)
def _store(rows: types.Type, _: types.Type, kind: types.Type) -> Lowering:
    def emit(
        context: BaseContext, builder: ir.IRBuilder, array: ir.Value, row: ir.Value, value: ir.Value
    ) -> None:
        if isinstance(_row_type(rows), Vector):
            value = convert(context, builder, value, kind, _row_type(rows))
            builder.store(value, _row(context, builder, rows, array, row), align=2)
        else:
            value = context.cast(builder, value, kind, rows.dtype)
            builder.store(value, address_of(context, builder, rows, array, [row]))

    return types.none(rows, types.intp, kind), emit


@lowers(places)
def _places(rows: types.Type, _: types.Type) -> Lowering:
    width = rows.shape[-1]
    if width == 1:
        return types.uint64(rows, types.uint64), lambda _, __, ___, row: row
    kind = Vector(types.uint32, width)

    def emit(context: BaseContext, builder: ir.IRBuilder, _: ir.Value, row: ir.Value) -> ir.Value:
        first = convert(context, builder, builder.mul(row, I64(width)), types.intp, kind)
        return builder.add(first, kind.llvm(list(range(width))))

    return kind(rows, types.intp), emit


@lowers(_high_product)
def _high(first: types.Type, second: types.Type) -> Lowering:
    kind = common(first, second)
    if kind is None:
        return types.uint64(types.uint64, types.uint64), lambda _, builder, x, y: builder.lshr(
            builder.mul(x, y), I64(16)
        )
    words = ir.VectorType(I32, kind.width)

    def emit(context: BaseContext, builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
        pairs = zip(values, (first, second), strict=True)
        x, y = (builder.zext(convert(context, builder, *pair, kind), words) for pair in pairs)
        high = builder.lshr(builder.mul(x, y), words([16] * kind.width))
        return fenced(builder, builder.trunc(high, kind.llvm), kind)

    return kind(first, second), emit


@lowers(largest)
def _largest(kind: types.Type) -> Lowering:
    if not isinstance(kind, Vector):
        return kind(kind), lambda _, __, value: value

    def emit(_: BaseContext, builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        for distance in (1 << level for level in range(kind.width.bit_length() - 1)):
            swap = ir.VectorType(I32, kind.width)([lane ^ distance for lane in range(kind.width)])
            other = builder.shuffle_vector(value, value, swap)
            value = builder.select(builder.fcmp_ordered(">", value, other), value, other)
        return value

    return kind(kind), emit


@lowers(first_lane)
def _first_lane(kind: types.Type) -> Lowering:
    if not isinstance(kind, Vector):
        return kind(kind), lambda _, __, value: value
    return kind.element(kind), lambda _, builder, value: builder.extract_element(value, I32(0))


@lowers(mask_of)
def _mask_of(kind: types.Type) -> Lowering:
    def emit(_: BaseContext, builder: ir.IRBuilder, holds: ir.Value) -> ir.Value:
        if isinstance(kind, Vector):
            signs = builder.icmp_signed("<", holds, kind.llvm(None))
            holds = builder.bitcast(signs, ir.IntType(kind.width))
        return builder.zext(holds, I64)

    return (types.uint64(kind), emit) if rank_of(kind) == 0 else None


@lowers(count_bits)
def _count_bits(_: types.Type) -> Lowering:
    return types.uint64(types.uint64), lambda _, builder, x: call(builder, "ctpop", I64, x)


@lowers(lowest_bit)
def _lowest_bit(_: types.Type) -> Lowering:
    return types.uint64(types.uint64), lambda _, builder, x: builder.cttz(x, cgutils.true_bit)


@lowers(_state)
def _read_state(rng: types.Type) -> Lowering:
    signature, emit = (_load if rng.ndim == 2 else lower_lookup)(rng, types.intp)  # type: ignore[misc]
    return signature.return_type(rng), lambda context, builder, x: emit(context, builder, x, I64(0))


@lowers(_set_state)
def _write_state(rng: types.Type, kind: types.Type) -> Lowering:
    _, emit = _store(rng, types.intp, kind)  # type: ignore[misc]
    return types.none(rng, kind), lambda c, builder, x, value: emit(c, builder, x, I64(0), value)
