"""The adapter around numba-cuda's private names. Check it first when that is upgraded.

Import it only where a GPU is used, and not in numba's simulator, which compiles nothing.
"""

import pickle
from collections.abc import Callable
from typing import Any

import numba_cuda
from numba import cuda
from numba.cuda import serialize
from numba.cuda.dispatcher import _Kernel
from numba.cuda.target import CUDATargetContext

from decisionsim.common.sources import is_ours
from decisionsim.kernels.cache import KernelCache

# numba-cuda ignores a function's ``boundscheck``, so a model's slip would read stray memory.
CUDATargetContext.enable_boundscheck = property(
    lambda context: context.fndesc is not None and not is_ours(context.fndesc.modname)
)


class _CudaCache(KernelCache):
    """Its entries are what numba-cuda's own cache would keep, with the card's machine code."""

    def __init__(self, dispatcher: Any) -> None:
        super().__init__(dispatcher)
        self.dispatcher = dispatcher.py_func  # a fingerprint cannot see into CUDA's dispatchers

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target = numba_cuda.__version__, target_context.codegen().magic_tuple()
        if not (payload := self.read(tuple(sig), target)):
            return None
        return _Kernel._rebuild(**pickle.loads(payload))

    def save_overload(self, sig: Any, cres: Any) -> None:
        self.write(serialize.dumps(cres._reduce_states()), cres.signature.args)


def cached_kernel(function: Callable[..., None]) -> Any:
    """``cuda.jit``, with our disk cache: one process compiles, for all cards of its kind."""
    dispatcher = cuda.jit(function)
    dispatcher.compile = _CudaCache(dispatcher).compiling()(dispatcher.compile)
    return dispatcher
