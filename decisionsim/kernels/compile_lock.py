"""Letting one process on a machine compile a kernel, while the others wait to load it.

This only saves work: whoever cannot tell what another is doing compiles too. So it needs no lock,
which a shared file system may lack. A claim is a symbolic link whose target is a process id.
"""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PATIENCE_SECONDS = 60
POLL_SECONDS = 0.05


def _is_at_work(claim: Path) -> bool:
    import psutil

    try:
        owner = psutil.Process(int(os.readlink(claim)))
        is_halted = owner.status() in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE)
    except (OSError, ValueError, psutil.Error):
        return False
    return owner.pid != os.getpid() and not is_halted


@contextmanager
def compile_lock(entry: Path) -> Iterator[None]:
    """Claim ``entry``, or else wait for its claimant. After that it may exist."""
    claim = entry.with_name(f".{entry.name}.{socket.gethostname()}")
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        claim.symlink_to(str(os.getpid()))
    except OSError:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while _is_at_work(claim) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
    try:
        yield
    finally:
        with suppress(OSError):
            claim.unlink()
