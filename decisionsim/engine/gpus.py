"""Whether a plan wants GPUs, and which ones this machine has."""

import importlib.util
import os

from decisionsim.common.errors import InputError
from decisionsim.store.plan import Plan

BATCH_REPLICATES = 200_000
"""A GPU runs episodes side by side, so its batches are sized by count, not by time."""


def wanted_by(plan: Plan) -> bool:
    return any(part.code and part.values.get("device") == "cuda" for part in plan.parts)


def visible() -> list[str]:
    """The values of ``CUDA_VISIBLE_DEVICES`` that each give a worker one GPU."""
    if not importlib.util.find_spec("numba_cuda"):
        raise InputError("device=cuda needs numba-cuda: install this package with its cuda extra")
    from numba import cuda

    if not cuda.is_available():
        raise InputError("device=cuda needs an NVIDIA GPU and its driver: none was found here")
    listed = [name for name in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if name]
    return listed or [str(number) for number in range(len(list(cuda.gpus)))]
