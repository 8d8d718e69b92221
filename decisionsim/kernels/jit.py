"""The project's numba decorators, and hints about branches."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba import types

from decisionsim.common.sources import is_ours
from decisionsim.kernels.cache import KernelCache
from decisionsim.kernels.numba_internals import BaseContext, inlined
from decisionsim.kernels.primitives import Lowering, lowers
from decisionsim.kernels.vectors import I32, Vector, blend, call, common, convert

_F = TypeVar("_F", bound=Callable[..., Any])
_T = TypeVar("_T")


def kernel(function: _F) -> _F:
    """Compile an entry point that Python calls. It may allocate, and is cached on disk."""
    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    if not numba.config.DISABLE_JIT:
        dispatcher.compile = KernelCache(dispatcher).compiling()(dispatcher.compile)
    return cast(_F, dispatcher)


def helper(function: _F) -> _F:
    """Compile a step that only kernels call. It is inlined, and may not allocate.

    Otherwise every array handed to a helper is reference-counted atomically on every call, which
    made a rollout four times slower.
    """
    return cast(_F, inlined(function, allocates=False, link_only=is_ours(function.__module__)))


def allocating(function: _F) -> _F:
    """Compile a ``helper`` that may allocate. Its indices are checked.

    A step that calls a kernel needs this too, or the kernel would inherit the ban on new arrays.
    """
    return cast(_F, inlined(function, allocates=True, link_only=True))


def select(condition: object, if_true: _T, if_false: _T) -> _T:
    """``if_true if condition else if_false`` without a branch, for conditions that are random."""
    return if_true if condition else if_false


def foresee(condition: object, if_true: _T, if_false: _T) -> _T:
    """``select`` for a condition that seldom changes: a scalar branches, and so need not wait."""
    return if_true if condition else if_false


def _select(
    is_random: bool, condition: types.Type, if_true: types.Type, if_false: types.Type
) -> Lowering:
    if isinstance(condition, Vector):
        return _select_lanes(condition, if_true, if_false)
    # The second value takes the type of the first: unifying uint64 and int64 would give a float.
    kind = common(if_true, if_false) or if_true
    if isinstance(if_false, types.Float) and not isinstance(kind, Vector) and kind != if_false:
        kind = types.float64

    def emit(
        context: BaseContext, builder: ir.IRBuilder, holds: ir.Value, *values: ir.Value
    ) -> ir.Value:
        cast = partial(convert, context) if isinstance(kind, Vector) else context.cast
        pairs = zip(values, (if_true, if_false), strict=True)
        chosen = builder.select(holds, *(cast(builder, *pair, kind) for pair in pairs))
        if is_random:  # without this mark LLVM turns conditional moves in a loop into branches
            chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        else:
            weights = ["branch_weights", I32(1), I32(2000)]
            chosen.set_metadata("prof", builder.module.add_metadata(weights))
        return chosen

    return kind(types.boolean, if_true, if_false), emit


lowers(select)(partial(_select, True))
lowers(foresee)(partial(_select, False))


def _select_lanes(condition: Vector, if_true: types.Type, if_false: types.Type) -> Lowering:
    kind = common(condition.truths, if_true, if_false)
    if kind is None:
        return None

    def emit(
        context: BaseContext,
        builder: ir.IRBuilder,
        holds: ir.Value,
        first: ir.Value,
        second: ir.Value,
    ) -> ir.Value:
        first = convert(context, builder, first, if_true, kind)
        second = convert(context, builder, second, if_false, kind)
        return blend(context, builder, holds, condition, first, second, kind)

    return kind(condition, if_true, if_false), emit


def rarely(condition: object) -> bool:
    """``condition``, with the hint that it is false: its branch stays one, out of the hot path."""
    return bool(condition)


@lowers(rarely)
def _rarely(_: types.Type) -> Lowering:
    def emit(_: BaseContext, builder: ir.IRBuilder, holds: ir.Value) -> ir.Value:
        return call(builder, "expect", holds.type, holds, holds.type(0))

    return types.boolean(types.boolean), emit
