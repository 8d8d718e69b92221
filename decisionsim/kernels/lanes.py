"""Code that compiles for one value, for lanes of values and for CUDA, from one source.

Such code has no ``if`` on a value that differs between lanes: it calls ``select``. It reads tables
with ``lookup`` and draws with ``word``. Its whole numbers stay from 0 to 2**32 - 1, and its
fractions are ``single``. Each function's body here says what it does to one lane.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from decisionsim.kernels.jit import helper
from decisionsim.kernels.primitives import Lowering, lowers
from decisionsim.kernels.vectors import I32, Scattered, Vector, call, common, convert, element_of
from decisionsim.kernels.vectors import single as single
from decisionsim.kernels.vectors import unsigned as unsigned

Lanes = Any
"""One value, or a vector with one in each lane."""

WORD = 0xFFFFFFFF
_I64 = ir.IntType(64)


def lookup(table: Any, *indices: Lanes) -> Lanes:
    """``table[indices]``, for indices from 0. Whole numbers come out ``unsigned``.

    For lanes, ``table`` is an array of records, or an array within a record.
    """
    found = table[indices]
    return unsigned(found) if table.dtype.kind in "biu" else found


def load(rows: Any, row: int) -> Lanes:
    """A row of a record's two-dimensional array, as lanes. A row of one item gives a scalar."""
    return lookup(rows, row, 0)


def store(rows: Any, row: int, value: Lanes) -> None:
    """The reverse of ``load``."""
    rows[row, 0] = value


def places(rows: Any, row: int) -> Lanes:
    """Where each item of ``load(rows, row)`` lies in the flattened array."""
    return unsigned(row)


def largest(value: Lanes) -> Any:
    """Of all lanes. NaN gives any of them."""
    return value


def mask_of(condition: Lanes) -> Any:
    """A bit for each lane, set where ``condition`` holds."""
    return unsigned(condition)


def count_bits(mask: Any) -> Any:
    return unsigned(int(mask).bit_count())


def lowest_bit(mask: Any) -> Any:
    """The position of the lowest set bit of a mask that has one."""
    return unsigned((int(mask) & -int(mask)).bit_length() - 1)


def prefetch(array: Any, index: Any) -> None:
    """Start bringing ``array[index]`` into the processor's cache."""


@helper
def word(rng: Any) -> Lanes:
    """32 random bits: a counter, scrambled by Wellons's ``lowbias32``.

    ``rng`` is a simulation's generator, of which only the low 32 bits count.
    """
    bits = _count_on(rng, 0x7F4A7C15) & WORD
    bits = (bits ^ bits >> 16) * 0x21F0AAAD & WORD
    bits = (bits ^ bits >> 15) * 0x735A2D97 & WORD
    return unsigned(bits ^ bits >> 15)


@helper
def digit(bits: Lanes, base: Lanes) -> tuple[Lanes, Lanes]:
    """From 32 random bits, a uniform number below ``base`` (at most 16), and the bits left."""
    return unsigned((bits >> 4) * base >> 28), unsigned(bits * base & WORD)


def _count_on(rng: Any, step: int) -> Lanes:
    rng[0] += unsigned(step)
    return rng[0]


def _item(context: Any, builder: Any, kind: Any, array: Any, indices: list[Any]) -> Any:
    array = context.make_array(kind)(context, builder, array)
    indices = indices + [_I64(0)] * (kind.ndim - len(indices))
    checked = context.enable_boundscheck
    return cgutils.get_item_pointer(context, builder, kind, array, indices, boundscheck=checked)


def _widened(item: Any) -> Any:
    return types.uint64 if element_of(item) in (types.uint32, types.boolean) else item


@lowers(lookup)
def _lookup(table: Any, *indices: Any) -> Lowering:
    is_scattered = isinstance(table, Scattered)
    whole = common(*indices, *[Vector(types.uint32, table.width)] if is_scattered else [])
    if whole:
        return _gather(table, indices, whole)
    result = _widened(table.dtype)

    def emit(context: Any, builder: Any, array: Any, *at: Any) -> Any:
        value = context.unpack_value(
            builder, table.dtype, _item(context, builder, table, array, list(at))
        )
        return context.cast(builder, value, table.dtype, result)

    return result(table, *[types.intp] * len(indices)), emit


def _gather(table: Any, indices: tuple[Any, ...], whole: Vector) -> Lowering:
    array = table.each if isinstance(table, Scattered) else table
    is_records = isinstance(array.dtype, types.Record)
    strides = (array.dtype.size,) if is_records else array.strides
    item = array.dtype if is_records else element_of(array.dtype)
    result = (Scattered if is_records else Vector)(item, whole.width)

    def emit(context: Any, builder: Any, source: Any, *at: Any) -> Any:
        if isinstance(table, Scattered):
            base, offsets = (builder.extract_value(source, part) for part in (0, 1))
        else:
            data = context.make_array(table)(context, builder, source).data
            base, offsets = builder.bitcast(data, cgutils.voidptr_t), whole.llvm(None)
        for value, kind, stride in zip(at, indices, strides, strict=True):
            index = convert(context, builder, value, kind, whole)
            offsets = builder.add(offsets, builder.mul(index, whole.llvm([stride] * whole.width)))
        if is_records:
            return cgutils.make_anonymous_struct(builder, [base, offsets])
        found = _read_each(builder, base, offsets, context.get_data_type(array.dtype))
        return found if found.type == result.llvm else builder.zext(found, result.llvm)

    return result(table, *indices), emit


def _read_each(builder: Any, base: Any, offsets: Any, item: Any) -> Any:
    """A load for each lane. The offsets go through memory, which beats extracting them."""
    width = offsets.type.count
    spilled = cgutils.alloca_once(builder, offsets.type)
    builder.store(offsets, spilled)
    opaque = ir.FunctionType(I32.as_pointer(), [spilled.type])
    spilled = builder.asm(opaque, "", "=r,0", [spilled], side_effect=False)
    found = ir.VectorType(item, width)(ir.Undefined)
    for lane in range(width):
        offset = builder.zext(builder.load(builder.gep(spilled, [I32(lane)])), _I64)
        address = builder.bitcast(builder.gep(base, [offset]), item.as_pointer())
        found = builder.insert_element(found, builder.load(address), I32(lane))
    return found


def _row_type(rows: Any) -> Any:
    width = rows.shape[-1]
    return Vector(rows.dtype, width) if width > 1 else _widened(rows.dtype)


def _row(context: Any, builder: Any, rows: Any, array: Any, row: Any) -> Any:
    first = _item(context, builder, rows, array, [row])
    return builder.bitcast(first, _row_type(rows).llvm.as_pointer())


@lowers(load)
def _load(rows: Any, _: Any) -> Lowering:
    if not isinstance(_row_type(rows), Vector):
        signature, read = _lookup(rows, types.intp)  # type: ignore[misc]
        return signature, read

    def emit(context: Any, builder: Any, array: Any, row: Any) -> Any:
        return builder.load(_row(context, builder, rows, array, row), align=4)

    return _row_type(rows)(rows, types.intp), emit


@lowers(store)
def _store(rows: Any, _: Any, kind: Any) -> Lowering:
    def emit(context: Any, builder: Any, array: Any, row: Any, value: Any) -> None:
        if isinstance(_row_type(rows), Vector):
            value = convert(context, builder, value, kind, _row_type(rows))
            builder.store(value, _row(context, builder, rows, array, row), align=4)
        else:
            value = context.cast(builder, value, kind, rows.dtype)
            builder.store(value, _item(context, builder, rows, array, [row]))

    return types.none(rows, types.intp, kind), emit


@lowers(places)
def _places(rows: Any, _: Any) -> Lowering:
    width = rows.shape[-1]
    if width == 1:
        return types.uint64(rows, types.uint64), lambda _, __, ___, row: row
    kind = Vector(types.uint32, width)

    def emit(context: Any, builder: Any, _: Any, row: Any) -> Any:
        first = convert(context, builder, builder.mul(row, _I64(width)), types.intp, kind)
        return builder.add(first, kind.llvm(list(range(width))))

    return kind(rows, types.intp), emit


@lowers(largest)
def _largest(kind: Any) -> Lowering:
    if not isinstance(kind, Vector):
        return kind(kind), lambda _, __, value: value

    def emit(_: Any, builder: Any, value: Any) -> Any:
        for distance in (1 << level for level in range(kind.width.bit_length() - 1)):
            swap = ir.VectorType(I32, kind.width)([lane ^ distance for lane in range(kind.width)])
            other = builder.shuffle_vector(value, value, swap)
            value = builder.select(builder.fcmp_ordered(">", value, other), value, other)
        return builder.extract_element(value, I32(0))

    return kind.element(kind), emit


@lowers(mask_of)
def _mask_of(kind: Any) -> Lowering:
    bits = ir.IntType(kind.width if isinstance(kind, Vector) else 1)
    return types.uint64(kind), lambda _, builder, x: builder.zext(builder.bitcast(x, bits), _I64)


@lowers(count_bits)
def _count_bits(_: Any) -> Lowering:
    return types.uint64(types.uint64), lambda _, builder, x: call(builder, "ctpop", _I64, x)


@lowers(lowest_bit)
def _lowest_bit(_: Any) -> Lowering:
    return types.uint64(types.uint64), lambda _, builder, x: builder.cttz(x, cgutils.true_bit)


@lowers(prefetch)
def _prefetch(kind: Any, _: Any) -> Lowering:
    def emit(context: Any, builder: Any, array: Any, index: Any) -> None:
        address = builder.bitcast(_item(context, builder, kind, array, [index]), cgutils.voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, I32, I32, I32])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", (), signature)
        builder.call(function, [address, I32(0), I32(3), I32(1)])

    return types.none(kind, types.intp), emit


@lowers(_count_on)
def _count(rng: Any, _: Any) -> Lowering:
    is_lanes = isinstance(rng, types.NestedArray) and rng.ndim == 2
    kind = _row_type(rng) if is_lanes else types.uint64

    def emit(context: Any, builder: Any, array: Any, step: Any) -> Any:
        address = _item(context, builder, rng, array, [])
        if is_lanes:
            address = builder.bitcast(address, kind.llvm.as_pointer())
            step = convert(context, builder, step, types.uint64, kind)
        counted = builder.add(builder.load(address, align=4 if is_lanes else 8), step)
        builder.store(counted, address, align=4 if is_lanes else 8)
        return counted

    return kind(rng, types.uint64), emit
