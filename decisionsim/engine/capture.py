"""The file behind a worker's standard output and error, read and emptied after each call."""

import os

from decisionsim.common.privacy import masked

CALL_BYTES = 20_000
"""Of longer output, the start and the end are kept."""
RUNAWAY_BYTES = 10_000_000
CUT = b"\n[... output was cut here ...]\n"
_MARGIN = 4_000
"""Read beyond each cut, so that a secret which lies across it is masked."""


def take(descriptor: int) -> str:
    """What has been printed since the last call, with its secrets masked. The file is emptied."""
    size, half = os.lseek(descriptor, 0, os.SEEK_END), CALL_BYTES // 2
    if not size:
        return ""
    if size <= CALL_BYTES:
        data = masked(os.pread(descriptor, size, 0))
    else:
        length = half + _MARGIN
        start, end = (masked(os.pread(descriptor, length, at)) for at in (0, size - length))
        data = start[:-_MARGIN] + CUT + end[_MARGIN:]
    os.ftruncate(descriptor, 0)
    return data.decode(errors="replace")


def trim(descriptor: int) -> None:
    """Keep a call that prints without end from filling the disk. Another process may do this."""
    if os.fstat(descriptor).st_size > RUNAWAY_BYTES:
        os.ftruncate(descriptor, CALL_BYTES)
