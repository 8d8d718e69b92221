"""Keeping states in arrays. A state is a number, or a tuple of states.

It is stored as a row of whole words, one for each of its numbers, with a fraction as its bits.
``like`` is any state of the wanted type: only its type is read.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_cast

from decisionsim.common.arrays import Ints, Numbers
from decisionsim.kernels.compiling import ModelError
from decisionsim.kernels.numba_internals import BaseContext, cgutils
from decisionsim.kernels.primitives import Lowering, lowers
from decisionsim.kernels.vectors import Vector, convert, rank_of

State = Any


def numbers(state: State) -> list[Any]:
    """All the numbers of a state, in order."""
    return [x for part in state for x in numbers(part)] if isinstance(state, tuple) else [state]


def pack(row: Ints, state: State) -> None:
    """Write ``state`` into ``row``. A record's two-dimensional array takes lanes of whole ones."""
    for index, number in enumerate(numbers(state)):
        _words(row, number)[index] = number


def unpack(row: Ints, like: State) -> State:
    """The reverse of ``pack``."""
    found = (_words(row, number)[index] for index, number in enumerate(numbers(like)))
    return _rebuilt(like, found)


def conform(state: State, like: State) -> State:
    """``state`` with each number in the type that it has in ``like``, which must hold it."""
    return _rebuilt(like, iter(numbers(state)))


def _words(row: Ints, number: State) -> Numbers:
    is_fraction = isinstance(number, float | np.floating)
    return row.view(f"f{row.itemsize}") if is_fraction else row


def _rebuilt(like: State, found: Iterator[Any]) -> State:
    if not isinstance(like, tuple):
        return type(like)(next(found))
    return getattr(like, "_make", tuple)(_rebuilt(part, found) for part in like)


def _leaves(builder: ir.IRBuilder, kind: types.Type, value: ir.Value) -> Iterator[tuple[Any, Any]]:
    if isinstance(kind, types.BaseTuple):
        for index, part in enumerate(kind):
            yield from _leaves(builder, part, builder.extract_value(value, index))
    else:
        yield kind, value


def _assembled(
    context: BaseContext,
    builder: ir.IRBuilder,
    kind: types.Type,
    make: Callable[[types.Type], ir.Value],
) -> ir.Value:
    """A value of type ``kind``, whose numbers are ``make(type)`` in turn."""
    if not isinstance(kind, types.BaseTuple):
        return make(kind)
    parts = [_assembled(context, builder, part, make) for part in kind]
    return context.make_tuple(builder, kind, parts)


def _in_lanes(kind: types.Type, word: types.Type, width: int) -> types.Type:
    if not isinstance(kind, types.BaseTuple):
        return Vector(word, width)
    parts = [_in_lanes(part, word, width) for part in kind]
    return types.BaseTuple.from_types(parts, getattr(kind, "instance_class", None))


def _addresses(
    context: BaseContext, builder: ir.IRBuilder, row: types.Type, array: ir.Value
) -> Iterator[Any]:
    array, zero = context.make_array(row)(context, builder, array), cgutils.intp_t(0)
    for index in range(2**31):
        at = [cgutils.intp_t(index), zero][: row.ndim]
        yield cgutils.get_item_pointer(context, builder, row, array, at)


def _stored(row: types.Type, kind: types.Type) -> types.Type:
    """The type in which a number lies in ``row``."""
    if row.ndim == 2:
        return Vector(row.dtype, row.shape[1])
    return getattr(types, f"float{row.dtype.bitwidth}") if rank_of(kind) == 2 else row.dtype


def _cast(
    context: BaseContext, builder: ir.IRBuilder, value: ir.Value, kind: types.Type, to: types.Type
) -> ir.Value:
    if isinstance(to, Vector):
        return convert(context, builder, value, kind, to)
    return context.cast(builder, value, kind, to)


@lowers(pack)
def _pack(row: types.Type, state: types.Type) -> Lowering:
    def emit(context: BaseContext, builder: ir.IRBuilder, array: ir.Value, value: ir.Value) -> None:
        addresses = _addresses(context, builder, row, array)
        for (kind, number), address in zip(_leaves(builder, state, value), addresses, strict=False):
            word = _cast(context, builder, number, kind, _stored(row, kind))
            address = builder.bitcast(address, ir.PointerType(word.type))
            builder.store(word, address, align=row.dtype.bitwidth // 8)

    return types.none(row, state), emit


@lowers(unpack)
def _unpack(row: types.Type, like: types.Type) -> Lowering:
    result = _in_lanes(like, row.dtype, row.shape[1]) if row.ndim == 2 else like

    def emit(context: BaseContext, builder: ir.IRBuilder, array: ir.Value, _: ir.Value) -> ir.Value:
        addresses = _addresses(context, builder, row, array)

        def read(kind: types.Type) -> ir.Value:
            stored = _stored(row, kind)
            address = builder.bitcast(next(addresses), context.get_value_type(stored).as_pointer())
            word = builder.load(address, align=row.dtype.bitwidth // 8)
            return _cast(context, builder, word, stored, kind)

        return _assembled(context, builder, result, read)

    return result(row, like), emit


def _unify(first: types.Type, context: Any, second: types.Type) -> types.Type | None:
    """Let one branch give ``State(0, 0)`` and another ``State(0.5, 0)``, as with plain tuples."""
    if getattr(second, "instance_class", None) is not first.instance_class:
        return None
    parts = [context.unify_pairs(*pair) for pair in zip(first, second, strict=True)]
    return None if None in parts else types.BaseTuple.from_types(parts, first.instance_class)


def _widen(
    context: BaseContext, builder: ir.IRBuilder, kind: types.Type, to: types.Type, value: ir.Value
) -> ir.Value:
    parts = zip(cgutils.unpack_tuple(builder, value, len(kind)), kind, to, strict=True)
    return context.make_tuple(builder, to, [context.cast(builder, *part) for part in parts])


types.BaseNamedTuple.unify = _unify
lower_cast(types.BaseNamedTuple, types.BaseNamedTuple)(_widen)


def _holds(like: types.Type, state: types.Type) -> bool:
    if isinstance(like, types.BaseTuple):
        same_size = isinstance(state, types.BaseTuple) and len(state) == len(like)
        return same_size and all(map(_holds, like, state))
    return rank_of(state) <= rank_of(like)


@lowers(conform)
def _conform(state: types.Type, like: types.Type) -> Lowering:
    if not _holds(like, state):
        raise ModelError(
            f"a state of type {state} does not fit the first state's type, {like}. Give every "
            "state the same fields, and write 0.0 in the first where a later one has a fraction"
        )

    def emit(context: BaseContext, builder: ir.IRBuilder, value: ir.Value, _: ir.Value) -> ir.Value:
        given = _leaves(builder, state, value)

        def cast(to: types.Type) -> ir.Value:
            kind, number = next(given)
            return context.cast(builder, number, kind, to)

        return _assembled(context, builder, like, cast)

    return like(state, like), emit
