"""Set-up that cells share, such as a map's tables or a solved policy, kept per worker."""

import functools
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

BUDGET_BYTES = 200_000_000

_P = ParamSpec("_P")
_R = TypeVar("_R")


class _Shelf:
    """Least recently used results, bounded by the bytes of their arrays."""

    def __init__(self) -> None:
        self.items: OrderedDict[Any, tuple[Any, int]] = OrderedDict()
        self.bytes = 0

    def add(self, key: Any, value: Any) -> None:
        size = _size(value)
        self.items[key] = value, size
        self.bytes += size
        # The newest two stay whatever they weigh, so that a large policy and its helper coexist.
        while self.bytes > BUDGET_BYTES and len(self.items) > 2:
            self.bytes -= self.items.popitem(last=False)[1][1]


_shelf = _Shelf()


def results() -> dict[Any, Any]:
    """What is kept at present, by function and arguments."""
    return _shelf.items


def _size(value: Any) -> int:
    if isinstance(value, tuple):
        return sum(map(_size, value))
    return 200 + int(getattr(value, "nbytes", 0))


def shared_setup(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Cache a pure function of hashable arguments that returns arrays, or tuples of them."""

    @functools.wraps(function)
    def cached(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        key = (function, args, *kwargs.items())
        if key in _shelf.items:
            _shelf.items.move_to_end(key)
        else:
            _shelf.add(key, function(*args, **kwargs))
        result: _R = _shelf.items[key][0]
        return result

    return cached
