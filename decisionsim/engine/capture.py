"""The file behind a worker's standard output and error, read and emptied after each call."""

import os

CALL_BYTES = 20_000
"""Of longer output, the start and the end are kept."""
RUNAWAY_BYTES = 10_000_000
CUT = b"\n[... output was cut here ...]\n"


def take(descriptor: int) -> str:
    """What has been printed since the last call. The file is emptied."""
    size, half = os.lseek(descriptor, 0, os.SEEK_END), CALL_BYTES // 2
    if not size:
        return ""
    if size <= CALL_BYTES:
        data = os.pread(descriptor, size, 0)
    else:
        data = os.pread(descriptor, half, 0) + CUT + os.pread(descriptor, half, size - half)
    os.ftruncate(descriptor, 0)
    return data.decode(errors="replace")


def trim(descriptor: int) -> None:
    """Keep a call that prints without end from filling the disk. Another process may do this."""
    if os.fstat(descriptor).st_size > RUNAWAY_BYTES:
        os.ftruncate(descriptor, CALL_BYTES)
