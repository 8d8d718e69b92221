"""A disk cache for compiled kernels that cannot serve stale or half-written code.

numba's own cache misses edits to a callee in another file, and keeps a mutable index that a kill
or a second process can put out of step with the data. Here there is no index. An entry's name is a
hash of all that determines its code (the sources beside it, the signature, the CPU and the tool
versions); it is renamed into place whole, and carries a checksum.
"""

import contextlib
import hashlib
import importlib
import inspect
import pickle
import secrets
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import compiler, serialize, types
from numba.core.caching import NullCache
from numba.core.runtime import rtsys

from decisionsim.common.atomic import publish
from decisionsim.common.cache import cache_folder
from decisionsim.common.gc_control import rare_collection
from decisionsim.common.package_digest import file_digest
from decisionsim.kernels.turns import turn_to_write

_CHECKSUM_BYTES = 32


def _record_symbol(record: Any) -> tuple[str, tuple[str]]:
    return "Record", (hashlib.sha256(record.name.encode()).hexdigest()[:12],)


# numba names a record type in symbols by a per-process counter, so entries compiled by different
# processes for different layouts could share a symbol, and one would run the other's code.
types.Record.mangling_args = property(_record_symbol)


def closure_digest(function: Any) -> str:
    """A digest of what a function closes over: compiled functions by their code, else by value."""

    def describe(value: Any) -> Any:
        value = getattr(value, "py_func", value)
        if not inspect.isfunction(value):
            return pickle.dumps(value)
        file = value.__code__.co_filename
        code = file_digest(value.__module__, file) if Path(file).is_file() else secrets.token_hex()
        return value.__module__, value.__qualname__, code

    parts = [describe(cell.cell_contents) for cell in function.__closure__]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


class KernelCache(NullCache):  # type: ignore[misc]
    """Stands in for a dispatcher's ``_cache``."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"
        self._sources = file_digest(function.__module__, inspect.getfile(function))
        self._turns = contextlib.ExitStack()

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        """Around a dispatcher's ``compile``, which loads an overload or else makes and saves it."""
        with rare_collection(), self._turns:
            yield

    def _path(self, signature: Any, codegen: Any) -> Path:
        tools = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
        key = (self._name, str(signature), codegen.magic_tuple(), tools, numba.config.BOUNDSCHECK)
        name = hashlib.sha256(repr(key).encode()).hexdigest()[:24]
        return cache_folder() / "kernels" / self._sources / name

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        path = self._path(sig, target_context.codegen())
        try:
            if not path.exists():
                self._turns.enter_context(turn_to_write(path))
            entry = path.read_bytes()
        except OSError:
            return None
        checksum, payload = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        # Machine code needs only the runtime and the symbols that ``hashing`` registers. numba's
        # ``refresh`` would import its whole library and scipy's BLAS, which takes 0.4 s.
        importlib.import_module("numba.cpython.hashing")
        rtsys.initialize(target_context)
        return compiler.CompileResult._rebuild(target_context, *pickle.loads(payload))

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:
            return  # it holds addresses that mean nothing to another process
        payload = serialize.dumps(cres._reduce())
        with contextlib.suppress(OSError):  # a full cache disk costs only a compilation
            publish(self._path(sig, cres.codegen), hashlib.sha256(payload).digest() + payload)
