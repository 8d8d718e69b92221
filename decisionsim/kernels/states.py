"""Keeping states in arrays. A state is a number, or a tuple of states.

It is stored as a row of whole words, one for each of its numbers, with a fraction as its bits.
``like`` is any state of the wanted type: only its type is read.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError

from decisionsim.kernels.primitives import Lowering, lowers
from decisionsim.kernels.vectors import Vector, convert, rank_of

State = Any


def numbers(state: State) -> list[Any]:
    return [x for part in state for x in numbers(part)] if isinstance(state, tuple) else [state]


def pack(row: Any, state: State) -> None:
    """Write ``state`` into ``row``. A record's two-dimensional array takes lanes of whole ones."""
    for index, number in enumerate(numbers(state)):
        _words(row, number)[index] = number


def unpack(row: Any, like: State) -> State:
    """The reverse of ``pack``."""
    found = (_words(row, number)[index] for index, number in enumerate(numbers(like)))
    return _rebuilt(like, found)


def conform(state: State, like: State) -> State:
    """``state`` with each number in the type that it has in ``like``, which must hold it."""
    return _rebuilt(like, iter(numbers(state)))


def _words(row: Any, number: Any) -> Any:
    is_fraction = isinstance(number, float | np.floating)
    return row.view(f"f{row.itemsize}") if is_fraction else row


def _rebuilt(like: State, found: Iterator[Any]) -> State:
    if not isinstance(like, tuple):
        return type(like)(next(found))
    return getattr(like, "_make", tuple)(_rebuilt(part, found) for part in like)


def _leaves(builder: Any, kind: Any, value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(kind, types.BaseTuple):
        for index, part in enumerate(kind):
            yield from _leaves(builder, part, builder.extract_value(value, index))
    else:
        yield kind, value


def _assembled(context: Any, builder: Any, kind: Any, make: Any) -> Any:
    """A value of type ``kind``, whose numbers are ``make(type)`` in turn."""
    if not isinstance(kind, types.BaseTuple):
        return make(kind)
    parts = [_assembled(context, builder, part, make) for part in kind]
    return context.make_tuple(builder, kind, parts)


def _in_lanes(kind: Any, word: Any, width: int) -> Any:
    if not isinstance(kind, types.BaseTuple):
        return Vector(word, width)
    parts = [_in_lanes(part, word, width) for part in kind]
    return types.BaseTuple.from_types(parts, getattr(kind, "instance_class", None))


def _addresses(context: Any, builder: Any, row: Any, array: Any) -> Iterator[Any]:
    array, zero = context.make_array(row)(context, builder, array), cgutils.intp_t(0)
    for index in range(2**31):
        at = [cgutils.intp_t(index), zero][: row.ndim]
        yield cgutils.get_item_pointer(context, builder, row, array, at)


def _stored(row: Any, kind: Any) -> Any:
    """The type in which a number lies in ``row``."""
    if row.ndim == 2:
        return Vector(row.dtype, row.shape[1])
    return getattr(types, f"float{row.dtype.bitwidth}") if rank_of(kind) == 2 else row.dtype


def _cast(context: Any, builder: Any, value: Any, kind: Any, to: Any) -> Any:
    if isinstance(to, Vector):
        return convert(context, builder, value, kind, to)
    return context.cast(builder, value, kind, to)


@lowers(pack)
def _pack(row: Any, state: Any) -> Lowering:
    def emit(context: Any, builder: Any, array: Any, value: Any) -> None:
        addresses = _addresses(context, builder, row, array)
        for (kind, number), address in zip(_leaves(builder, state, value), addresses, strict=False):
            word = _cast(context, builder, number, kind, _stored(row, kind))
            address = builder.bitcast(address, ir.PointerType(word.type))
            builder.store(word, address, align=row.dtype.bitwidth // 8)

    return types.none(row, state), emit


@lowers(unpack)
def _unpack(row: Any, like: Any) -> Lowering:
    result = _in_lanes(like, row.dtype, row.shape[1]) if row.ndim == 2 else like

    def emit(context: Any, builder: Any, array: Any, _: Any) -> Any:
        addresses = _addresses(context, builder, row, array)

        def read(kind: Any) -> Any:
            stored = _stored(row, kind)
            address = builder.bitcast(next(addresses), context.get_value_type(stored).as_pointer())
            word = builder.load(address, align=row.dtype.bitwidth // 8)
            return _cast(context, builder, word, stored, kind)

        return _assembled(context, builder, result, read)

    return result(row, like), emit


def _holds(like: Any, state: Any) -> bool:
    if isinstance(like, types.BaseTuple):
        same_size = isinstance(state, types.BaseTuple) and len(state) == len(like)
        return same_size and all(map(_holds, like, state))
    return rank_of(state) <= rank_of(like)


@lowers(conform)
def _conform(state: Any, like: Any) -> Lowering:
    if not _holds(like, state):
        raise TypingError(
            f"A state of type {state} does not fit the first state's type, {like}. Give every "
            "state the same fields, and write 0.0 in the first where a later one has a fraction"
        )

    def emit(context: Any, builder: Any, value: Any, _: Any) -> Any:
        given = _leaves(builder, state, value)

        def cast(to: Any) -> Any:
            kind, number = next(given)
            return context.cast(builder, number, kind, to)

        return _assembled(context, builder, like, cast)

    return like(state, like), emit
