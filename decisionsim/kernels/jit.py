"""The project's two numba decorators, and two hints about branches."""

import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.extending import intrinsic, overload

from decisionsim.kernels.cache import KernelCache, closure_digest

_F = TypeVar("_F", bound=Callable[..., Any])
_T = TypeVar("_T")


def _name_closure(function: Any) -> None:
    """Kernels that a factory makes from different parts must differ in name, and so in symbol."""
    if function.__closure__:
        function.__qualname__ += f"_{closure_digest(function)}"


def kernel(function: _F) -> _F:
    """Compile an entry point that Python calls. It may allocate, and is cached on disk."""
    _name_closure(function)
    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    if not numba.config.DISABLE_JIT and os.path.isfile(function.__code__.co_filename):
        dispatcher._cache = KernelCache(function)
    return cast(_F, dispatcher)


def helper(function: _F) -> _F:
    """Compile a step that only kernels call. It is inlined, and may not allocate.

    Without ``_nrt=False``, every array handed to a helper is reference-counted atomically on
    every call, which made a rollout four times slower.
    """
    _name_closure(function)
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    return cast(_F, numba.njit(_nrt=False, forceinline=True, **options)(function))


def select(condition: Any, if_true: _T, if_false: _T) -> _T:
    """``if_true if condition else if_false`` without a branch, for conditions that are random."""
    return if_true if condition else if_false


@intrinsic  # type: ignore[untyped-decorator]
def _unpredictable_select(context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        # Without this mark LLVM turns conditional moves in a loop back into branches.
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    # The second value takes the type of the first: unifying uint64 and int64 would give a float.
    kind = numba.types.unliteral(if_true)
    if isinstance(if_false, numba.types.Float):
        kind = context.unify_pairs(kind, if_false)
    return kind(numba.boolean, kind, kind), generate


@overload(select, jit_options={"forceinline": True})
def _compile_select(condition, if_true, if_false):  # type: ignore[no-untyped-def]
    return lambda condition, if_true, if_false: _unpredictable_select(condition, if_true, if_false)


def rarely(condition: Any) -> bool:
    """``condition``, with the hint that it is false: its branch stays one, out of the hot path."""
    return bool(condition)


@intrinsic  # type: ignore[untyped-decorator]
def _expect_false(context: Any, condition: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        bit = ir.IntType(1)
        signature = ir.FunctionType(bit, [bit, bit])
        expect = builder.module.declare_intrinsic("llvm.expect", [bit], signature)
        return builder.call(expect, [args[0], bit(0)])

    return numba.boolean(numba.boolean), generate


@overload(rarely, inline="always")
def _compile_rarely(condition):  # type: ignore[no-untyped-def]
    return lambda condition: _expect_false(condition)
