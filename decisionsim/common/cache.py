"""Where compiled kernels and frozen code are kept between commands."""

import os
import tempfile
from functools import cache
from pathlib import Path


@cache
def cache_folder() -> Path:
    """``DECISIONSIM_CACHE_DIR``, else the user's cache folder, else a private temporary one."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("DECISIONSIM_CACHE_DIR") or home / "decisionsim").absolute()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    except OSError:
        pass  # compute nodes often mount the home folder read-only
    return Path(_scratch().name)


@cache
def _scratch() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="decisionsim-")
