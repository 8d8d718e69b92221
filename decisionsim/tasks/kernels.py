"""What a model's author needs to write numba kernels: two decorators, hints and samplers."""

import sys

from decisionsim.kernels import distributions, random
from decisionsim.kernels.jit import helper, kernel, rarely, select

__all__ = ["distributions", "helper", "kernel", "random", "rarely", "select"]

# As with os.path, names can be imported from these two as from submodules.
sys.modules[f"{__name__}.random"] = random
sys.modules[f"{__name__}.distributions"] = distributions
