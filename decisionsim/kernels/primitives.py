"""Functions that are plain Python without numba, and a few LLVM instructions with it.

An ``overload`` would compile a function for every set of argument types, which took most of the
planner's compile time.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin

from decisionsim.kernels.numba_internals import AbstractTemplate, BaseContext, infer_global

_F = TypeVar("_F", bound=Callable[..., Any])

Lowering = tuple[Any, Callable[..., Any]] | None
"""A signature and ``emit(context, builder, *values)``, or ``None`` for types that do not fit."""


def lowers(function: Any, *patterns: tuple[Any, ...]) -> Callable[[_F], _F]:
    """Compile calls of ``function`` by a rule, which takes numba types and gives a ``Lowering``.

    ``patterns`` are classes of argument types, for a function that numba compiles for others too.
    """

    def register(rule: _F) -> _F:
        class Typing(AbstractTemplate):  # type: ignore[misc]
            def generic(self, arguments: Any, keywords: Any) -> Any:
                found = None if keywords else rule(*map(types.unliteral, arguments))
                return found and found[0]

        def lower(
            context: BaseContext, builder: ir.IRBuilder, signature: Any, values: ir.Value
        ) -> ir.Value:
            result = rule(*signature.args)[1](context, builder, *values)
            return context.get_dummy_value() if result is None else result

        infer_global(function)(Typing)
        for pattern in patterns or [(types.VarArg(types.Any),)]:
            lower_builtin(function, *pattern)(lower)
        return rule

    return register
