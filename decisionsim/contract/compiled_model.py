"""The base of every model whose static methods numba compiles, and the check of its declarations.

A kind of model, such as ``ChoiceModel`` or ``Pomdp``, declares the static methods that kernels
call. A subclass overrides some. Its parameters reach them as ``theta``, which ``theta_of`` builds.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, ClassVar

from decisionsim.common.errors import InputError, nearest, suggest
from decisionsim.common.sources import is_ours
from decisionsim.contract.params import Params
from decisionsim.contract.theta import numeric_options


class CompiledModel(Params):
    """Parameters, and static methods that numba compiles."""

    _required: ClassVar[tuple[str, ...]] = ()
    """The static methods that have no default."""

    _may_be_parameters: ClassVar[tuple[str, ...]] = ()
    """The class attributes that a subclass may declare as parameters."""

    @classmethod
    def defines(cls, method: str) -> bool:
        """Whether the class has its own version of a static method."""
        return getattr(cls, method) is not static_methods(cls)[method]

    @classmethod
    def _revision(cls) -> int:
        """1 if release 0.2 gave this model wrong rows, which must not be used again."""
        options = map(numeric_options, cls.fields().values())
        return int(any(each != tuple(range(len(each))) for each in options))


def version_of(kind: Any) -> Any:
    """The version under which a task's, agent's or environment's rows are stored."""
    stated = getattr(kind, "version", 1)
    if not (issubclass(kind, CompiledModel) and kind._revision()):
        return stated
    return stated + 1 if isinstance(stated, int) else f"{stated}.1"


@cache
def static_methods(kind: type) -> Mapping[str, Callable[..., Any]]:
    """The methods that kernels may call, as decisionsim first declares them."""
    return {
        name: member.__func__
        for base in _packaged_bases(kind)
        for name, member in vars(base).items()
        if isinstance(member, staticmethod)
    }


@cache
def check_declarations(kind: type[CompiledModel]) -> None:
    """Refuse the slips that would be ignored, or would surface deep inside a kernel."""
    name, methods = kind.__name__, static_methods(kind)
    bases = [base for base in _packaged_bases(kind) if issubclass(base, CompiledModel)]
    members = {key for base in bases for key in vars(base).keys() - base.fields().keys()}
    for key in sorted(members.intersection(kind.fields()).difference(kind._may_be_parameters)):
        if key not in methods or kind.defines(key):  # without a default it hides no method
            raise InputError(
                f"{name}.{key} cannot be a parameter: give it no annotation, or another name"
            )
    _refuse_uncalled(kind, methods)
    for key, declared in methods.items():
        if key in kind._required and not kind.defines(key):
            raise InputError(f"{name} needs a static method {key}{_arguments(declared)}")
        if not _can_replace(getattr(kind, key), declared):
            raise InputError(
                f"{name}.{key} must be a static method that takes {_arguments(declared)}"
            )


def _refuse_uncalled(kind: type, methods: Mapping[str, Callable[..., Any]]) -> None:
    """A method that was written for compiling under another name is a slip: nothing calls it."""
    usual = {key for each in methods.values() for key in _names(each)} - {"theta", "rng"}
    used = [getattr(kind, name) for name in methods]
    for base in kind.__mro__:
        for name, member in vars(base).items():
            function = getattr(member, "__func__", member)
            is_function = inspect.isfunction(getattr(function, "py_func", function))
            if not is_function or name in methods or name.startswith("_") or function in used:
                continue
            takes, meant = _names(function), methods.get(nearest(name, methods) or "")
            is_misspelt = (
                meant and isinstance(member, staticmethod) and _can_replace(function, meant)
            )
            if is_misspelt or ("theta" in takes and usual.intersection(takes)):
                raise InputError(
                    f"{base.__name__}.{name} would never be called: {suggest(name, methods)} "
                    "(a helper of yours belongs outside the class)"
                )


def _packaged_bases(kind: type) -> list[Any]:
    return [base for base in kind.__mro__ if is_ours(base.__module__)]


def _names(function: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(function).parameters)


def _arguments(function: Callable[..., Any]) -> str:
    return f"({', '.join(_names(function))})"


def _can_replace(own: Any, declared: Callable[..., Any]) -> bool:
    try:
        inspect.signature(own).bind(*_names(declared))
    except (TypeError, ValueError):
        return False
    return not inspect.ismethod(own)
