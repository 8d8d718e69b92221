"""A typed function as a task.

    def toss(agent: Gambler, env: Coin, rng: np.random.Generator) -> Result: ...

``Result`` is a ``NamedTuple`` of floats, ints, bools or text. ``agent`` and ``env`` are optional
and may be unions of ``Params`` classes. ``rng`` gives all agents the same world; take ``agent_rng``
too for the agent's own choices. Any other argument becomes a ``task.*`` parameter.
"""

import inspect
import types
import typing
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from decisionsim.common.errors import InputError
from decisionsim.contract.params import Params
from decisionsim.contract.task import Cell, Output, Rows, Task

_SUPPLIED = ("agent", "env", "rng", "agent_rng")


def generator(key: int, replicate: int) -> np.random.Generator:
    """numpy's generator for one replicate of a stream, such as ``cell.world_stream()``."""
    return np.random.Generator(np.random.PCG64([key, replicate]))


def as_task(target: Any) -> type[Params]:
    if isinstance(target, type) and issubclass(target, Params):
        return target
    if isinstance(target, type) or not callable(target):
        raise InputError(f"{target!r} is neither a Task nor a function")
    return _from_function(target)


def _members(hint: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(hint) in (types.UnionType, typing.Union)
    return typing.get_args(hint) if is_union else (hint,)


def _output(name: str, hint: Any) -> Output:
    kinds = [kind for kind in _members(hint) if kind is not types.NoneType]
    if len(kinds) > 1 or kinds[0] not in (float, int, bool, str):
        raise InputError(f"the output {name} has the type {hint}: use float, int, bool or str")
    return Output(kinds[0].__name__, optional=types.NoneType in _members(hint))


@cache
def _from_function(target: Callable[..., Any]) -> type[Task]:
    function = getattr(target, "py_func", target)  # a numba function keeps its Python original
    hints, arguments = typing.get_type_hints(function), inspect.signature(function).parameters
    result = hints.get("return")
    if not hasattr(result, "_fields"):
        raise InputError(f"{function.__name__} must be annotated as returning a NamedTuple")
    for name in arguments:
        if name not in hints and not name.endswith("rng"):
            raise InputError(f"the argument {name} of {function.__name__} needs a type annotation")
    own = [name for name in arguments if name not in _SUPPLIED]
    outputs = {name: _output(name, hint) for name, hint in typing.get_type_hints(result).items()}
    kinds = {
        group: _members(hints[group]) if group in arguments else () for group in ("agent", "env")
    }

    def run(self: Task, cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
        given = {name: getattr(self, name) for name in own}
        given |= {group: getattr(cell, group) for group in kinds if kinds[group]}
        keys = {"rng": cell.world_stream(), "agent_rng": cell.agent_stream()}
        keys = {name: key for name, key in keys.items() if name in arguments}
        rows = [
            target(**given, **{name: generator(key, number) for name, key in keys.items()})
            for number in replicates
        ]
        return {name: [getattr(row, name) for row in rows] for name in outputs}

    defaults = {n: arguments[n].default for n in own if arguments[n].default is not inspect._empty}
    members = {
        "__annotations__": {name: hints[name] for name in own},
        "__module__": function.__module__,
        "__doc__": function.__doc__ or function.__name__,
        "name": function.__name__,
        "agents": kinds["agent"],
        "envs": kinds["env"],
        "outputs": outputs,
        "same_trials": "rng" in arguments,
        "one_replicate_per_call": True,
        "run": run,
    }
    if reserved := [name for name in own if hasattr(Task, name)]:
        raise InputError(
            f"rename the argument {reserved[0]} of {function.__name__}: it is reserved"
        )
    return type(function.__name__, (Task,), members | defaults)
