"""For processes that use Arrow without pandas."""

import sys
from typing import Any

import pyarrow as pa


class _NoPandas:
    def find_spec(self, name: str, *_: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def forget_pandas() -> None:
    """pyarrow looks for pandas once, at its first array. Finding it costs half a second."""
    sys.meta_path.insert(0, _NoPandas())
    try:
        pa.array([])
    finally:
        del sys.meta_path[0]
