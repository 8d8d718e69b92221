"""Reading tables at an index that may differ from lane to lane."""

from typing import Any

from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from decisionsim.kernels.numba_internals import BaseContext, cgutils
from decisionsim.kernels.primitives import Lowering, lowers
from decisionsim.kernels.records import Whole
from decisionsim.kernels.vectors import (
    I32,
    I64,
    Lanes,
    Scattered,
    Vector,
    convert,
    fenced,
    rank_of,
    unsigned,
)


def lookup(table: NDArray[Any], *indices: Lanes) -> Lanes:
    """``table[indices]``, for indices from 0. Whole numbers come out ``unsigned``.

    For lanes, ``table`` is an array of records, or an array within a record.
    """
    found = table[indices]
    return unsigned(found) if table.dtype.kind in "biu" else found


def prefetch(array: NDArray[Any], index: Whole) -> None:
    """Start bringing ``array[index]`` into the processor's cache."""


def address_of(
    context: BaseContext,
    builder: ir.IRBuilder,
    kind: types.Type,
    array: ir.Value,
    indices: list[Any],
) -> ir.Value:
    """Emit the address of an array's item. Missing indices are 0."""
    array = context.make_array(kind)(context, builder, array)
    indices = indices + [I64(0)] * (kind.ndim - len(indices))
    checked = context.enable_boundscheck
    return cgutils.get_item_pointer(context, builder, kind, array, indices, boundscheck=checked)


def widened(item: types.Type) -> types.Type:
    """The type in which ``lookup`` gives an item."""
    return types.uint64 if rank_of(item) < 2 else item


@lowers(lookup)
def lower_lookup(table: types.Type, *indices: types.Type) -> Lowering:
    """The rule that compiles ``lookup``."""
    if vectors := [kind for kind in (table, *indices) if isinstance(kind, Scattered | Vector)]:
        return _gather(table, indices, Vector(types.uint32, vectors[0].width))
    result = widened(table.dtype)

    def emit(
        context: BaseContext, builder: ir.IRBuilder, array: ir.Value, *at: ir.Value
    ) -> ir.Value:
        value = context.unpack_value(
            builder, table.dtype, address_of(context, builder, table, array, list(at))
        )
        return context.cast(builder, value, table.dtype, result)

    return result(table, *[types.intp] * len(indices)), emit


def _gather(table: types.Type, indices: tuple[Any, ...], whole: Vector) -> Lowering:
    array = table.each if isinstance(table, Scattered) else table
    is_records = isinstance(array.dtype, types.Record)
    strides = (array.dtype.size,) if is_records else array.strides
    item = array.dtype
    if rank_of(item) < 2:
        item = types.uint16 if item.bitwidth <= 16 else types.uint32
    is_small = not is_records and array.nitems <= 2**16
    narrow = Vector(types.uint16, whole.width) if is_small else whole
    result = (Scattered if is_records else Vector)(item, whole.width)

    def emit(
        context: BaseContext, builder: ir.IRBuilder, source: ir.Value, *at: ir.Value
    ) -> ir.Value:
        if isinstance(table, Scattered):
            base, offsets = (builder.extract_value(source, part) for part in (0, 1))
        else:
            data = context.make_array(table)(context, builder, source).data
            base, offsets = builder.bitcast(data, cgutils.voidptr_t), whole.llvm(None)
        index = narrow.llvm(None)
        for value, kind, stride in zip(at, indices, strides, strict=True):
            steps = narrow.llvm([stride // strides[-1]] * whole.width)
            index = builder.add(
                index, builder.mul(convert(context, builder, value, kind, narrow), steps)
            )
        index = convert(context, builder, index, narrow, whole)
        offsets = builder.add(offsets, builder.mul(index, whole.llvm([strides[-1]] * whole.width)))
        if is_records:
            return cgutils.make_anonymous_struct(builder, [base, offsets])
        return _read_each(builder, base, offsets, context.get_data_type(array.dtype), result)

    return result(table, *indices), emit


def _read_each(
    builder: ir.IRBuilder, base: ir.Value, offsets: ir.Value, item: types.Type, result: types.Type
) -> ir.Value:
    """A load for each lane. The offsets go through memory, which beats extracting them."""
    width = offsets.type.count
    spilled = cgutils.alloca_once(builder, offsets.type)
    builder.store(offsets, spilled)
    opaque = ir.FunctionType(I32.as_pointer(), [spilled.type])
    spilled = builder.asm(opaque, "", "=r,0", [spilled], side_effect=False)
    spacing = 2 if item == ir.IntType(8) else 1  # a byte goes into the low half of its lane
    found = ir.VectorType(item, spacing * width)(None)
    for place in range(width):
        lane = place if result.bits == 32 else 2 * place % width + 2 * place // width
        offset = builder.zext(builder.load(builder.gep(spilled, [I32(place)])), I64)
        address = builder.bitcast(builder.gep(base, [offset]), item.as_pointer())
        found = builder.insert_element(found, builder.load(address), I32(spacing * lane))
    return fenced(builder, builder.bitcast(found, result.llvm), result)


@lowers(prefetch)
def _prefetch(kind: types.Type, _: types.Type) -> Lowering:
    def emit(context: BaseContext, builder: ir.IRBuilder, array: ir.Value, index: ir.Value) -> None:
        if builder.module.triple.startswith("nvptx"):  # a GPU runs other threads meanwhile
            return
        address = builder.bitcast(
            address_of(context, builder, kind, array, [index]), cgutils.voidptr_t
        )
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, I32, I32, I32])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", (), signature)
        builder.call(function, [address, I32(0), I32(3), I32(1)])

    return types.none(kind, types.intp), emit
