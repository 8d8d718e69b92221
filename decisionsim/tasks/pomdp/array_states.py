"""States that hold small arrays.

The solvers keep a state by value, so such a state is *frozen* into a tuple of words between calls,
and *thawed* for each of the author's functions. That gets a copy of its own on the stack, which it
may change. An ``example`` is a state with the wanted types and shapes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types

from decisionsim.kernels.numba_internals import BaseContext, cgutils, inlined
from decisionsim.kernels.primitives import Lowering, lowers
from decisionsim.kernels.states import State, _assembled, _leaves, numbers
from decisionsim.solvers.model import ModelError, Theta

MAX_BYTES = 2048
BAD_ARRAY = (
    "a state does not fit the first one. Give every state the same fields and each array the same "
    "shape and dtype, in C order, and write 0.0 in the first where a later one has a fraction"
)

Words = tuple[int, ...]


@dataclass(frozen=True)
class Shape:
    """What is fixed about one number or array of a state."""

    lengths: tuple[int, ...]
    dtype: np.dtype[Any]


def shapes_of(state: State) -> State:
    """The state with a ``Shape`` for each part. ``None`` if it holds no array."""
    if not any(isinstance(part, np.ndarray) for part in numbers(state)):
        return None
    return mapped(lambda part: Shape(np.shape(part), np.asarray(part).dtype), state)


def example_of(shapes: State) -> State:
    """A state of zeros."""
    return mapped(lambda part: np.zeros(part.lengths, part.dtype)[()], shapes)


def mapped(function: Callable[[Any], Any], state: State) -> State:
    """``state`` with ``function`` applied to each of its numbers and arrays."""
    if not isinstance(state, tuple):
        return function(state)
    return getattr(state, "_make", tuple)(mapped(function, part) for part in state)


def frozen(state: State, example: State, like: Words) -> Words:
    """Each number takes a word, and each array as many as its bytes fill."""
    pairs = zip(numbers(state), map(np.asarray, numbers(example)), strict=True)
    parts = [
        np.asarray(part, wanted.dtype).reshape(wanted.shape).tobytes() for part, wanted in pairs
    ]
    return tuple(np.frombuffer(b"".join(x + bytes(-len(x) % 8) for x in parts), np.int64).tolist())


def thawed(words: Words, example: State) -> State:
    """The reverse of ``frozen``."""
    memory, offset = np.array(words, np.int64), 0

    def take(part: Any) -> Any:
        nonlocal offset
        wanted = np.asarray(part)
        found = np.frombuffer(memory, wanted.dtype, wanted.size, offset).reshape(wanted.shape)
        offset += -(-wanted.nbytes // 8) * 8
        return found if isinstance(part, np.ndarray) else found.item()

    return mapped(take, example)


def _places(
    context: BaseContext,
    builder: ir.IRBuilder,
    memory: ir.Value,
    example: types.Type,
    value: ir.Value,
) -> Iterator[tuple[Any, Any, Any]]:
    """For each part of the example: its type, its array if it is one, and its address."""
    address = builder.bitcast(memory, ir.PointerType(cgutils.intp_t))
    for kind, part in _leaves(builder, example, value):
        array, words = None, cgutils.intp_t(1)
        if isinstance(kind, types.Array):
            array = context.make_array(kind)(context, builder, part)
            size = builder.add(builder.mul(array.nitems, array.itemsize), cgutils.intp_t(7))
            words = builder.udiv(size, cgutils.intp_t(8))
        item = context.get_data_type(kind.dtype if array is not None else kind)
        yield kind, array, builder.bitcast(address, item.as_pointer())
        address = builder.gep(address, [words])


def _writable(kind: types.Type) -> types.Type:
    if isinstance(kind, types.BaseTuple):
        parts = [_writable(part) for part in kind]
        return types.BaseTuple.from_types(parts, getattr(kind, "instance_class", None))
    return kind.copy(readonly=False) if isinstance(kind, types.Array) else kind


def _fits(kind: types.Type, example: types.Type) -> bool:
    if isinstance(example, types.BaseTuple):
        is_alike = isinstance(kind, types.BaseTuple) and len(kind) == len(example)
        return is_alike and all(map(_fits, kind, example))
    if isinstance(example, types.Array):
        wanted = example.dtype, example.ndim, "C"
        return isinstance(kind, types.Array) and (kind.dtype, kind.ndim, kind.layout) == wanted
    return isinstance(kind, types.Integer | types.Boolean) or isinstance(example, types.Float)


@lowers(thawed)
def _thawed(words: types.Type, example: types.Type) -> Lowering:
    def emit(context: BaseContext, builder: ir.IRBuilder, value: ir.Value, given: ir.Value) -> Any:
        places = _places(
            context, builder, cgutils.alloca_once_value(builder, value), example, given
        )

        def make(_: types.Type) -> ir.Value:
            kind, array, address = next(places)
            if array is None:
                return context.unpack_value(builder, kind, address)
            array.data = address
            return array._getvalue()

        return _assembled(context, builder, _writable(example), make)

    return _writable(example)(words, example), emit


@lowers(frozen)
def _frozen(state: types.Type, example: types.Type, like: types.Type) -> Lowering:
    if not _fits(state, example):
        raise ModelError(BAD_ARRAY)

    def emit(context: BaseContext, builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
        memory = cgutils.alloca_once_value(builder, values[2])
        places = _places(context, builder, memory, example, values[1])
        parts = _leaves(builder, state, values[0])
        for (kind, part), (wanted, array, address) in zip(parts, places, strict=True):
            if array is None:
                context.pack_value(
                    builder, wanted, context.cast(builder, part, kind, wanted), address
                )
                continue
            own = context.make_array(kind)(context, builder, part)
            for sizes in zip(
                *(cgutils.unpack_tuple(builder, x.shape) for x in (own, array)), strict=True
            ):
                with builder.if_then(builder.icmp_signed("!=", *sizes), likely=False):
                    context.call_conv.return_user_exc(builder, ModelError, (BAD_ARRAY,))
            cgutils.raw_memcpy(builder, address, own.data, array.nitems, array.itemsize)
        return builder.load(memory)

    return like(state, example, like), emit


def by_value(own: dict[str, Callable[..., Any]], shapes: State) -> dict[str, Callable[..., Any]]:
    """The author's functions, taking and giving frozen states."""
    example = example_of(shapes)
    like = (0,) * len(frozen(example, example, ()))
    if 8 * len(like) > MAX_BYTES or "transitions" in own:
        raise ModelError(
            f"a state with arrays may take {MAX_BYTES:,} bytes, and cannot be listed by "
            "transitions. Use a small dtype, such as np.int8"
        )

    def wrapped(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def initial(theta: Theta, rng: Any) -> Words:
            return frozen(function(theta, rng), example, like)

        def step(theta: Theta, words: Words, action: int, rng: Any) -> Any:
            after, shown, reward, done = function(theta, thawed(words, example), action, rng)
            return frozen(after, example, like), shown, reward, done

        def refill(theta: Theta, words: Words, action: int, seen: Any, rng: Any) -> Words:
            return frozen(function(theta, thawed(words, example), action, seen, rng), example, like)

        def ask(theta: Theta, words: Words, first: Any) -> Any:
            return function(theta, thawed(words, example), first)

        def ask_two(theta: Theta, words: Words, first: Any, second: Any) -> Any:
            return function(theta, thawed(words, example), first, second)

        others: dict[str, Any] = {"initial": initial, "step": step, "refill": refill}
        chosen = (others | {"leaf": ask_two, "likelihood": ask_two}).get(name, ask)
        return cast(Callable[..., Any], inlined(chosen, allocates=True))

    return {name: wrapped(name, function) for name, function in own.items()}
