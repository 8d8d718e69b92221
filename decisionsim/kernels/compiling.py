"""Compiling a model's functions, with errors that point at the author's own line."""

import builtins
import dis
import inspect
import linecache
import re
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import numba

from decisionsim.common.errors import InputError
from decisionsim.common.sources import PACKAGE
from decisionsim.kernels.numba_internals import COMPILE_ERRORS, inlined, lines_being_typed

_PLACE = re.compile(r'File "(.+?)", line (\d+)|(?:During: .* at|Raised from) (.+?) \((\d+)\)')
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_PREAMBLE = ("Failed in ", "During: ", "File ")
_ADVICE = "A model may use numbers, arrays with whole indices (`int(...)`), math and numpy"


class ModelError(ValueError):
    """A model returned something that cannot be."""


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """A model's function as kernels call it. One that is compiled already is left as it is.

    Unlike a ``helper`` it may allocate, as numpy expressions do, and an index out of bounds raises
    ``IndexError``. The plain functions that it calls by name are compiled with it.
    """
    if not inspect.isfunction(function) or numba.config.DISABLE_JIT:
        return function
    names = dict(function.__globals__)
    for step in dis.get_instructions(function):
        if step.opname != "LOAD_GLOBAL":
            continue
        found = names.get(step.argval)
        if inspect.isfunction(found) and found is not function and _is_authors(found):
            names[step.argval] = compiled(found)
        elif step.argval not in names and not hasattr(builtins, step.argval):
            place = function.__code__.co_filename, (step.positions and step.positions.lineno) or 0
            raise _refusal(function.__qualname__, [place], f"{step.argval} is not defined")
    copy = types.FunctionType(
        function.__code__, names, function.__name__, function.__defaults__, function.__closure__
    )
    copy.__qualname__, copy.__module__ = function.__qualname__, function.__module__
    return cast(Callable[..., Any], inlined(copy, allocates=True))


def _is_authors(function: types.FunctionType) -> bool:
    """Whether it comes from neither a library that numba knows, nor the kernels' own tools."""
    module = function.__module__
    return not module.startswith(("numpy", "numba", "scipy", "random", "decisionsim.kernels"))


@contextmanager
def explained(model: type) -> Iterator[None]:
    """Around a kernel that holds ``model``'s functions: their mistakes become one-line errors."""
    try:
        yield
    except ModelError as error:
        raise InputError(f"{model.__name__}: {error}") from None
    except IndexError as error:
        raise InputError(f"{model.__name__} read or wrote outside an array: {error}") from error
    except COMPILE_ERRORS as error:
        text = _COLOUR.sub("", str(error))
        places = [(m[1] or m[3], int(m[2] or m[4])) for m in _PLACE.finditer(text)]
        raise _refusal(model.__name__, places, f"{_reason(text)}. {_ADVICE}") from error
    except KeyError as error:
        # For a field that a record lacks, numba says only this. Its frames know the line.
        if not (places := lines_being_typed(error)):
            raise
        reason = f"{error} is not among the parameters, columns or other fields here"
        raise _refusal(model.__name__, places, reason) from error


def _refusal(name: str, places: list[tuple[str, int]], reason: str) -> InputError:
    """``places`` are files and lines, the innermost first. The first of the author's is shown."""
    libraries = {PACKAGE.resolve(), Path(numba.__file__).resolve().parent}
    where = "one of its functions takes or returns the wrong things"
    for file, line in reversed(places):
        if libraries.isdisjoint(Path(file).resolve().parents):
            where = f"{Path(file).name}, line {line}, `{linecache.getline(file, line).strip()}`"
    return InputError(f"{name} cannot be compiled: {where}: {reason}")


def _reason(text: str) -> str:
    lines = [line.strip() for line in text.partition("There are ")[0].splitlines()]
    said = [line for line in lines if line and not line.startswith(_PREAMBLE)]
    reason = " ".join(said[:2] if said[0].endswith(":") else said[:1])
    reason = re.sub(r"Record\(\[.*?\], \d+, \w+\)", "record", reason)
    return re.sub(r"Record\((.*?);\d+;\w+\)", _field_names, reason).rstrip(".")


def _field_names(record: re.Match[str]) -> str:
    return "(" + ", ".join(re.findall(r"(\w+)\[type=", record[1])) + ")"
