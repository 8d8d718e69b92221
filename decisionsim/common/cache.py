"""Where compiled kernels and frozen code are kept between commands."""

import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from decisionsim.common.errors import RunError

LEAST_FREE_BYTES = 64_000
WORKER_SCRATCH = "DECISIONSIM_WORKER_SCRATCH"
USERS_PYTHONPATH = "DECISIONSIM_USERS_PYTHONPATH"
"""Holds the value that a worker's own PYTHONPATH has replaced."""


def configured_cache() -> Path:
    """``DECISIONSIM_CACHE_DIR``, else a place in the user's cache folder."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("DECISIONSIM_CACHE_DIR") or home / "decisionsim").absolute()


@cache
def cache_folder() -> Path:
    """The configured cache if it can be written, and else a private temporary folder."""
    folder = configured_cache()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as trial:  # only writing shows a used-up quota
            trial.write(bytes(LEAST_FREE_BYTES))
    except OSError:  # it is full, or read-only, as homes often are on compute nodes
        return Path(_scratch().name)
    return folder


@contextmanager
def writing_to_cache() -> Iterator[None]:
    """For entries that a sweep cannot do without: a failure to write them names its remedy."""
    try:
        yield
    except OSError as error:
        raise RunError(
            f"{socket.gethostname()} cannot write to its cache, {cache_folder()}: "
            f"{error.strerror or error}. Free some space, or set DECISIONSIM_CACHE_DIR"
        ) from None


@cache
def _scratch() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="decisionsim-")


def users_pythonpath() -> str:
    """PYTHONPATH as it was before any process of ours set it."""
    return os.environ.get(USERS_PYTHONPATH, os.environ.get("PYTHONPATH", ""))


def worker_scratch() -> str | None:
    """In a worker, a temporary folder that is removed when the worker ends, however it ends."""
    return os.environ.get(WORKER_SCRATCH)
