"""A disk cache for compiled kernels that cannot serve stale or half-written code.

numba's own cache misses changes to a callee or a global, and keeps a mutable index that a kill or a
second process can put out of step with the data. Here there is no index. An entry's name is a hash
of all that determines its code (the ``Fingerprint``, the CPU and the tool versions); it is renamed
into place whole, and carries a checksum. A kernel without a complete fingerprint is not kept.
"""

import contextlib
import hashlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import llvmlite
import numba
import numpy as np

from decisionsim.common.atomic import publish
from decisionsim.common.cache import cache_folder
from decisionsim.common.gc_control import rare_collection
from decisionsim.common.package_digest import folder_digest
from decisionsim.kernels.compile_lock import compile_lock
from decisionsim.kernels.fingerprint import Fingerprint
from decisionsim.kernels.numba_internals import DiskCache, extend_cache_keys

_CHECKSUM_BYTES = 32
_TOOLS = sys.version, numba.__version__, llvmlite.__version__, np.__version__
_compiled_from: WeakKeyDictionary[Any, str] = WeakKeyDictionary()

# A user's function may ask for numba's cache, and would then bring old code into a new kernel.
extend_cache_keys(lambda function: Fingerprint(function).digest)


class KernelCache(DiskCache):
    """The cache of one kernel."""

    def __init__(self, dispatcher: Any) -> None:
        super().__init__(dispatcher)
        self._lock = contextlib.ExitStack()
        self._path: Path | None = None

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        """Around a dispatcher's ``compile``, which reads an entry or else makes and writes it."""
        outer = self._lock, self._path  # a recursive kernel may compile a second signature
        try:
            with rare_collection(), contextlib.ExitStack() as self._lock:
                yield
        finally:
            self._lock, self._path = outer

    def read(self, arguments: tuple[Any, ...], target: Any) -> bytes | None:
        """A sound entry, after waiting for any process that is compiling it."""
        code = Fingerprint(self.dispatcher, arguments, target, _TOOLS, numba.config.BOUNDSCHECK)
        path = cache_folder() / "kernels" / folder_digest(Path(__file__).parent) / code.digest
        self._path = path if code.is_complete else None
        if code.is_complete:
            with contextlib.suppress(OSError):
                if not path.exists():
                    self._lock.enter_context(compile_lock(path))
                entry = path.read_bytes()
                if hashlib.sha256(entry[_CHECKSUM_BYTES:]).digest() == entry[:_CHECKSUM_BYTES]:
                    return entry[_CHECKSUM_BYTES:]
        for callee in code.dispatchers:
            if callee is not self.dispatcher:
                _bring_up_to_date(callee)
        return None

    def write(self, payload: bytes, returned: Any) -> None:
        """Keep an entry, unless it would give another process instances of a copied class."""
        if self._path and not Fingerprint(returned).has_script_class:
            with contextlib.suppress(OSError):  # a full cache disk costs only a compilation
                publish(self._path, hashlib.sha256(payload).digest() + payload)


def _bring_up_to_date(dispatcher: Any) -> None:
    """A function that was compiled earlier may hold values that have changed since."""
    digest = Fingerprint(dispatcher).digest
    before, _compiled_from[dispatcher] = _compiled_from.get(dispatcher), digest
    if dispatcher.overloads and before != digest:
        dispatcher.recompile()
