"""A plain function as a task.

    def toss(env: Coin, rng, tosses=10): ...

``agent`` and ``env``, if they are ``Params`` classes or unions of them, are the cell's. ``rng``
gives all agents the same world; ``agent_rng`` and ``seed`` are the cell's own, and ``own_folder``
is the replicate's. Any other argument is a ``task.*`` parameter. The outputs are declared by a
``NamedTuple`` of numbers and text, or else learnt from the first result.
"""

import copy
import functools
import inspect
import types
import typing
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

from decisionsim.common.errors import InputError
from decisionsim.contract import hints, secrets
from decisionsim.contract.input_axis import InputAxis, PlaceField
from decisionsim.contract.own_folder import OWN_FOLDER, files_in, folder_maker
from decisionsim.contract.params import Field, Params
from decisionsim.contract.returned import ColumnLearner
from decisionsim.contract.seeding import generator, seed_of, shared_generator
from decisionsim.contract.task import Cell, Output, Reader, Rows, Task

_RANDOMNESS: dict[str, Callable[[Cell, int], Any]] = {
    "rng": lambda cell, number: shared_generator(cell.shared_stream, number),
    "agent_rng": lambda cell, number: generator(cell.own_stream, number),
    "seed": lambda cell, number: seed_of(cell.own_stream, number),
}
_ESCAPE = "argument_"
"""Goes before a field's name, as an argument may be called ``agents`` or ``name``."""
_UNCHANGING = (bool, int, float, str, Path, type(None))


class RowByRow(Task):
    """A task that computes one replicate at a time."""

    one_replicate_per_call = True
    axes: ClassVar[Mapping[str, type[InputAxis]]] = {}  # by parameter

    def prepare(self, cell: Cell, read: Reader) -> Iterable[Cell]:
        cells = [cell]
        for key, kind in self.axes.items():
            cells = [each for one in cells for each in kind.cells_of(one, key, read)]
        return cells

    def run(self, cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
        if len(replicates) == 1:  # as a worker asks
            return {name: [value] for name, value in self._row(cell, replicates[0]).items()}
        rows = [self._row(cell, number) for number in replicates]
        return {name: [row[name] for row in rows] for name in rows[0]}

    @abstractmethod
    def _row(self, cell: Cell, number: int) -> dict[str, Any]: ...


class FunctionTask(RowByRow):
    call: ClassVar[Callable[..., Any]]
    function: ClassVar[Any]  # the Python function behind ``call``
    supplied: ClassVar[Sequence[str]] = ()
    frames: ClassVar[Sequence[str]] = ()  # arguments that take a data frame

    @classmethod
    def fields(cls) -> Mapping[str, Field]:
        return _unescaped_fields(cls)

    @classmethod
    def assemble(cls, values: Mapping[str, Any]) -> Self:
        made = super().assemble({_ESCAPE + key: value for key, value in values.items()})
        vars(made)["flat"] = dict(zip(cls.fields(), made.flat.values(), strict=True))
        return made

    @cached_property
    def _arguments(self) -> tuple[dict[str, Any], list[str]]:
        """By name; and the names of those that the function could change."""
        given = {name: getattr(self, field) for name, field in _argument_fields(type(self))}
        for name in self.frames:
            given[name] = given[name] and _frame(given[name])
        return given, [name for name, value in given.items() if not isinstance(value, _UNCHANGING)]

    def _row(self, cell: Cell, number: int) -> dict[str, Any]:
        arguments, changeable = self._arguments
        given = arguments.copy()
        for name in changeable:  # the next replicate must not see what this one does to it
            given[name] = copy.deepcopy(given[name])
        for name, kind in self.axes.items():
            given[name] = kind.of(cell, name)
        for name in self.supplied:
            supply = _RANDOMNESS.get(name)
            given[name] = supply(cell, number) if supply else _fresh(getattr(cell, name))
        if self.takes_folder:
            with folder_maker.get()() as folder:
                result = type(self).call(**given, own_folder=folder)
                return self.learner.row(result, files_in(folder))  # type: ignore[no-any-return]
        result = type(self).call(**given)
        if self.learner:
            return self.learner.row(result)  # type: ignore[no-any-return]
        return {name: getattr(result, name) for name in self.outputs}


@cache
def _argument_fields(cls: Any) -> list[tuple[str, str]]:
    return [(field.name.removeprefix(_ESCAPE), field.name) for field, _ in hints.declared(cls)]


@cache
def _unescaped_fields(cls: Any) -> dict[str, Field]:
    escaped = super(FunctionTask, cls).fields()
    fields = {key.removeprefix(_ESCAPE): field for key, field in escaped.items()}
    return fields | {key: PlaceField(Any, False, fields[key].default) for key in cls.axes}


def _fresh(part: Params) -> Params:
    return part.assemble(part.flat) if _can_change(type(part)) else part


@cache
def _can_change(kind: type[Params]) -> bool:
    return not all(field.hint.is_stored_as_is for field in kind.fields().values())


def _frame(path: Path) -> Any:
    import pandas as pd

    return pd.read_parquet(path) if path.suffix in (".parquet", ".pq") else pd.read_csv(path)


def as_task(target: Any) -> type[Params]:
    """A ``Params`` class as it is, or the task that runs a function."""
    if isinstance(target, type) and issubclass(target, Params):
        return target
    if isinstance(target, type) or not callable(target):
        raise InputError(
            f"{getattr(target, '__name__', target)!r} is neither a Task nor a function: "
            "write a function that runs it once and returns the result"
        )
    return _from_function(target)


def function_of(target: Any) -> Any:
    """The Python function behind a numba function, a partial or a callable object."""
    while isinstance(target, functools.partial):
        target = target.func
    target = getattr(target, "py_func", target)
    return target if hasattr(target, "__name__") else type(target).__call__


def _members(hint: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(hint) in (types.UnionType, typing.Union)
    return typing.get_args(hint) if is_union else (hint,)


def _declared_outputs(result: Any) -> dict[str, Output]:
    """None unless it is a ``NamedTuple`` of single values."""
    outputs = {}
    annotations = hints.resolved(result) if hasattr(result, "_fields") else {}
    for name in result._fields if annotations else ():
        hint = annotations.get(name)
        kinds = [kind for kind in _members(hint) if kind is not types.NoneType]
        if len(kinds) != 1 or kinds[0] not in (float, int, bool, str):
            return {}
        outputs[name] = Output(kinds[0].__name__, optional=types.NoneType in _members(hint))
    return outputs


def _type_of(default: Any) -> Any:
    """For an argument without an annotation. A default of 0 or "auto" does not rule out 0.5."""
    if isinstance(default, Path):
        return Path
    is_plain = (
        default is None or default is inspect.Parameter.empty or type(default) in (int, str, tuple)
    )
    return Any if is_plain else float if isinstance(default, float) else type(default)


def _is_secret(default: Any) -> bool:
    is_plain = isinstance(default, str | dict | list | tuple)
    return is_plain and bool(secrets.secret_in(repr(default)))


def _is_sweepable(hint: Any) -> bool:
    try:
        return hints.is_dataclass_type(hint) or bool(hints.hint_of(hint))
    except TypeError:
        return False


def _choices(hint: Any) -> tuple[Any, ...]:
    kinds = tuple(kind for kind in _members(hint) if kind is not types.NoneType)
    return kinds if all(isinstance(x, type) and issubclass(x, Params) for x in kinds) else ()


def _from_function(target: Callable[..., Any]) -> type[Task]:
    function = function_of(target)
    annotations, title = hints.resolved(inspect.unwrap(function)), function.__name__.strip("<>_")
    arguments = hints.signature(getattr(target, "py_func", target)).parameters
    kinds = {group: _choices(annotations.get(group, Any)) for group in ("agent", "env")}
    supplied = [name for name in arguments if name in _RANDOMNESS or kinds.get(name)]
    types_: dict[str, Any] = {}
    defaults: dict[str, Any] = {}
    frames: list[str] = []
    axes: dict[str, Any] = {}
    for name, argument in arguments.items():
        is_variadic = argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD)
        if name in supplied or name == OWN_FOLDER or is_variadic:
            continue
        has_default = argument.default is not argument.empty
        if has_default and _is_secret(argument.default):
            continue  # a parameter would be stored
        hint = annotations.get(name) or _type_of(argument.default)
        if "DataFrame" in {getattr(each, "__name__", "") for each in _members(hint)}:
            if has_default and argument.default is not None:
                continue
            hint = Path
            frames.append(name)
        if inspect.isclass(hint) and InputAxis in hint.__mro__:
            axes[name], hint = hint, Any
        if _is_sweepable(hint):
            types_[_ESCAPE + name] = hint
            defaults |= {_ESCAPE + name: argument.default} if has_default else {}
        elif not has_default:
            raise InputError(
                f"the argument {name} of {title} has the type {hint}: use {hints.ALLOWED}, "
                "or give it a default"
            )
    outputs = {} if OWN_FOLDER in arguments else _declared_outputs(annotations.get("return"))
    learner = None if outputs else ColumnLearner()
    members = {
        "__annotations__": types_,
        "__module__": __name__,
        "__doc__": function.__doc__ or title,
        "name": title,
        "agents": kinds["agent"],
        "envs": kinds["env"],
        "outputs": learner.outputs if learner else outputs,
        "learner": learner,
        "same_trials": "rng" in arguments,
        "takes_folder": OWN_FOLDER in arguments,
        "call": staticmethod(target),
        "function": staticmethod(inspect.unwrap(function)),
        "supplied": supplied,
        "frames": frames,
        "axes": axes,
    }
    return type(title, (FunctionTask,), members | defaults)
