"""Whether a plan wants GPUs, and which ones this machine has."""

import importlib.util
import os

from decisionsim.common.errors import InputError
from decisionsim.store.plan import Plan

BATCH_REPLICATES = 200_000
"""A GPU runs episodes side by side, so its batches are sized by count, not by time."""


def wanted_by(plan: Plan) -> bool:
    """Whether any of the plan's tasks has ``device=cuda``."""
    return any(x.code and "cuda" in x.columns.get("device", ()) for x in plan.parts.blocks)


def _check_toolkit() -> None:
    """CUDA 13 needs a driver of its own generation, and compiles for no card before 7.5."""
    from numba import cuda
    from numba.cuda.cudadrv import driver, runtime

    toolkit, supported = runtime.get_version()[0], driver.get_version()[0]
    oldest = min(gpu.compute_capability for gpu in cuda.gpus)
    remedy = "install this package with its cu12 extra in place of cuda, in a new environment"
    if supported < toolkit:
        raise InputError(f"the driver supports CUDA {supported}, not CUDA {toolkit}: {remedy}")
    if toolkit >= 13 and oldest < (7, 5):
        card = f"a GPU of compute capability {oldest[0]}.{oldest[1]}"
        raise InputError(f"CUDA {toolkit} cannot use {card}: {remedy}")


def visible() -> list[str]:
    """The values of ``CUDA_VISIBLE_DEVICES`` that each give a worker one GPU."""
    if not importlib.util.find_spec("numba_cuda"):
        raise InputError("device=cuda needs numba-cuda: install this package with its cuda extra")
    from numba import cuda

    if not cuda.is_available():
        raise InputError("device=cuda needs an NVIDIA GPU and its driver: none was found here")
    if not os.environ.get("NUMBA_ENABLE_CUDASIM", "0").strip("0"):
        _check_toolkit()
    listed = [name for name in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if name]
    return listed or [str(number) for number in range(len(list(cuda.gpus)))]
