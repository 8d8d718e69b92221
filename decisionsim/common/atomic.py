"""Writing a file so that it appears whole or not at all, without locks; and reading one."""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from decisionsim.common.errors import RunError


class Stale(FileNotFoundError):
    """Another host has removed or replaced the file."""


@contextmanager
def publishing(path: Path) -> Iterator[Path]:
    """Yield a hidden path beside ``path``; once it is written, sync it and rename it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def publish(path: Path, data: bytes | memoryview) -> None:
    """Write ``data`` to ``path`` atomically."""
    with publishing(path) as draft:
        draft.write_bytes(data)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name a file that may not be read, as when another member of a group wrote it.

    On NFS a file that another host removes while it is open is stale: that counts as not found.
    """
    try:
        yield
    except PermissionError:
        raise RunError(
            f"cannot read {path}: permission denied. Its owner can share it with chmod -R g+rwX"
        ) from None
    except OSError as error:
        if error.errno == errno.ESTALE:
            raise Stale(errno.ESTALE, error.strerror, str(path)) from None
        raise


def sync_folder(folder: Path) -> None:
    """Make a rename survive a power cut, before anything that relies on it is deleted."""
    if os.name == "posix":
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
