"""Reading a file's text, whatever its compression, encoding and line ends."""

import os
import re
from pathlib import Path

from decisionsim.common.errors import InputError

MAX_BYTES = 500_000_000


def require_file(path: Path) -> None:
    """Refuse a file that cannot be opened."""
    try:
        with path.open("rb"):
            pass
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """UTF-8, UTF-16 or Windows-1252 text, plain or as .gz, .bz2, .zst or .lz4."""
    import pyarrow as pa

    require_file(path)
    try:
        with pa.input_stream(os.fspath(path), compression="detect") as stream:
            data = stream.read(limit + 1)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    if len(data) > limit:
        raise InputError(f"{path} is too large: the limit is {limit / 1e6:g} MB of text")
    text: str = data.decode() if data.isascii() else _decoded(data)  # spares 0.1 s of imports
    if "\0" in text:
        raise InputError(f"{path} is not text in UTF-8, Windows-1252, or UTF-16 with its mark")
    # Files that were joined end to end have a byte-order mark at each seam.
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")


def _decoded(data: bytes) -> str:
    from bs4 import UnicodeDammit

    return UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def without_fence(text: str) -> str:
    """Blank the lines of backticks that come with text copied from a chat or a README."""
    return re.sub(r"^```\w*$", "", text, flags=re.MULTILINE) if "```" in text else text
