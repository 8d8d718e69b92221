"""For code that needs numba only once a task has brought it in."""

from collections.abc import Callable

BEFORE_KERNELS: list[Callable[[], None]] = []
"""Each is called as the kernels' decorators are imported."""
