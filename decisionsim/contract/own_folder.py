"""A replicate's own folder, whose files are stored with its row."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from decisionsim.common.cache import worker_scratch
from decisionsim.common.privacy import masked
from decisionsim.contract.code.input_watch import the_watch

OWN_FOLDER = "own_folder"
"""The name by which a function or a command asks for it."""
FILES = "files"
"""The nested table that holds what a replicate left in it."""
MAX_FILE_BYTES = 1_000_000_000


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """An empty folder, which does not outlast its worker."""
    folder = tempfile.TemporaryDirectory(prefix="decisionsim-job-", dir=worker_scratch())
    with the_watch().ignoring(folder.name), folder:
        yield Path(folder.name)


folder_maker: ContextVar[Callable[[], AbstractContextManager[Path]]] = ContextVar(
    "folder_maker", default=temporary_folder
)
"""Gives the running replicate its folder. A worker sets one whose folders outlast it."""


def files_in(folder: Path) -> dict[str, dict[str, list[Any]]]:
    """The table ``FILES``, by its name. Secrets are masked in logs."""
    paths = [path for path in sorted(folder.rglob("*")) if path.is_file()]
    paths = [path for path in paths if path.suffix != ".log" or path.stat().st_size]
    if (size := sum(path.stat().st_size for path in paths)) > MAX_FILE_BYTES:
        raise ValueError(
            f"it left {size / 1e9:.1f} GB in its output folder, and at most "
            f"{MAX_FILE_BYTES / 1e9:.0f} GB is kept: write larger files to a place of your own"
        )
    names = [path.relative_to(folder).as_posix() for path in paths]
    contents = [masked(x.read_bytes()) if x.suffix == ".log" else x.read_bytes() for x in paths]
    return {FILES: {"name": names, "content": contents}}
