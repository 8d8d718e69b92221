"""The adapter around numba's private names. Check it first when numba is upgraded."""

import importlib
import pickle
import secrets
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core import caching, serialize
from numba.core import cgutils as cgutils
from numba.core.base import BaseContext as BaseContext
from numba.core.bytecode import FunctionIdentity
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.dispatcher import Dispatcher as Dispatcher
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.typing import templates
from numba.core.typing.templates import AbstractTemplate as AbstractTemplate
from numba.core.typing.templates import AttributeTemplate as AttributeTemplate
from numba.core.typing.templates import infer_getattr as infer_getattr
from numba.core.typing.templates import infer_global as infer_global

COMPILE_ERRORS = NumbaError, UnsupportedBytecodeError

# Symbols are told apart by counting the functions that a process compiles. Cached code comes from
# many processes, so two functions could share a symbol, and one would run the other's code.
FunctionIdentity._unique_ids = iter(partial(secrets.randbits, 63), None)


class _ForLinking(JITCodeLibrary):  # type: ignore[misc]
    """numba optimises every function and makes machine code for it. An inlined one never runs that
    code, and its callers would optimise it all over again."""

    _final_module: llvm.ModuleRef

    def _optimize_final_module(self) -> None:
        return

    def _finalize_final_module(self) -> None:
        """Load only the variables in which numba will note each function's environment."""
        whole = self._final_module
        names = [each.name for each in whole.global_variables if "NumbaEnv" in each.name]
        self._loaded = llvm.parse_assembly(
            "".join(f'@"{x}" = common global i8* null\n' for x in names)
        )
        self._final_module = self._loaded
        super()._finalize_final_module()
        self._final_module = whole


class _LinkOnlyCompiler(Compiler):  # type: ignore[misc]
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _ForLinking(self.state.targetctx.codegen(), "helper")


def inlined(function: Callable[..., Any], *, allocates: bool, link_only: bool = False) -> Any:
    """``function`` compiled for kernels alone. If it may allocate, its indices are checked too."""
    return numba.njit(
        _nrt=allocates,
        boundscheck=allocates or None,
        forceinline=True,
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
        error_model="numpy",
        pipeline_class=_LinkOnlyCompiler if link_only else Compiler,
    )(function)


def cpu_features() -> str:
    """The processor's features that numba compiles for, as in ``+avx2,-avx512f``."""
    return str(cpu_target.target_context.codegen().magic_tuple()[2])


def options_of(dispatcher: Any) -> str:
    """What its decorator was given, signatures included."""
    signatures = () if dispatcher._can_compile else dispatcher.nopython_signatures
    options = {
        k: sorted(x) if isinstance(x, set) else x for k, x in dispatcher.targetoptions.items()
    }
    return repr((sorted(options.items()), dispatcher.locals, signatures))


def overloads_of(function: Any) -> list[Any]:
    """The functions that ``numba.extending.overload`` has registered for ``function``."""
    kinds = [kind for key, kind in templates.builtin_registry.globals if key is function]
    found = (template for kind in kinds for template in getattr(kind, "templates", ()))
    return [each._overload_func for each in found if hasattr(each, "_overload_func")]


def lines_being_typed(error: Exception) -> list[tuple[str, int]]:
    """The files and lines whose types numba was inferring, the innermost first."""
    frames = [frame.f_locals for frame, _ in traceback.walk_tb(error.__traceback__)]
    places = [names["constraint"].loc for names in reversed(frames) if "constraint" in names]
    return [(place.filename, place.line) for place in places]


def extend_cache_keys(key_of: Callable[[Any], str]) -> None:
    """Make entries of numba's own disk cache depend on ``key_of(function)`` too."""
    usual = caching.Cache._index_key

    def index_key(cache: Any, *arguments: Any) -> tuple[Any, ...]:
        return *usual(cache, *arguments), key_of(cache._py_func)

    caching.Cache._index_key = index_key


class DiskCache(caching.NullCache):  # type: ignore[misc]
    """A dispatcher's cache, as bytes that a subclass keeps. ``target`` describes the processor."""

    def __init__(self, dispatcher: Any) -> None:
        self.dispatcher, dispatcher._cache = dispatcher, self

    def read(self, arguments: tuple[Any, ...], target: Any) -> bytes | None:
        """The entry for these types of arguments. Without one, numba compiles it next."""
        raise NotImplementedError

    def write(self, payload: bytes, returned: Any) -> None:
        """Keep the entry that ``read`` lacked, whose result has the type ``returned``."""
        raise NotImplementedError

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """numba calls this before it compiles."""
        arguments = tuple(getattr(sig, "args", sig))
        if not (payload := self.read(arguments, target_context.codegen().magic_tuple())):
            return None
        # Machine code needs only the runtime and the symbols that ``hashing`` registers. numba's
        # ``refresh`` would import its whole library and scipy's BLAS, which takes 0.4 s.
        importlib.import_module("numba.cpython.hashing")
        rtsys.initialize(target_context)
        result = CompileResult._rebuild(target_context, *pickle.loads(payload))
        # A named tuple from a script comes back as a copy of its class, which no call would match.
        return result._replace(signature=result.signature.replace(args=arguments))

    def save_overload(self, sig: Any, cres: Any) -> None:
        """numba calls this after it has compiled."""
        if not cres.library.has_dynamic_globals:  # addresses mean nothing to another process
            self.write(serialize.dumps(cres._reduce()), cres.signature.return_type)
