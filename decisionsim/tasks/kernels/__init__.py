"""What every numba kernel is built from: two decorators and a random number generator."""

from decisionsim.tasks.kernels.jit import helper, kernel, rarely, select

__all__ = ["helper", "kernel", "rarely", "select"]
