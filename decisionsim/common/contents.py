"""Digests of what files and folders hold, wherever they lie."""

import hashlib
import os
from collections.abc import Iterator
from functools import lru_cache

ABSENT = "absent"
WRITTEN = ""
"""In place of a digest: the code writes to this file or folder too, so it is no input."""
SWEEP_MARKER = "decisionsim.json"


def text_digest(text: str) -> str:
    """Sixteen hex digits that identify a text."""
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).hexdigest()


def content_digest(path: str) -> str:
    """Of a file's bytes, or of the names and bytes of all the files below a folder."""
    if os.path.isdir(path):
        files = [(os.path.relpath(file, path), content_digest(file)) for file in files_below(path)]
        return text_digest(repr(sorted(files)))
    if not os.path.isfile(path):
        return ABSENT
    facts = os.stat(path)
    return _bytes_digest(os.path.abspath(path), facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)


@lru_cache(maxsize=100_000)
def _bytes_digest(path: str, *facts: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def listing_digest(folder: str) -> str:
    """Of the names in a folder."""
    return text_digest(repr(_entries(folder))) if os.path.isdir(folder) else ABSENT


def _entries(folder: str) -> list[str]:
    """Without hidden files, Python's caches and sweep folders, which come and go by themselves."""
    return sorted(
        name
        for name in os.listdir(folder)
        if name[0] != "." and name != "__pycache__"
        if not os.path.exists(os.path.join(folder, name, SWEEP_MARKER))
    )


def files_below(folder: str, above: tuple[str, ...] = ()) -> Iterator[str]:
    """The visible files in a folder and its subfolders, following links."""
    real = os.path.realpath(folder)
    if real in above:  # a link back up
        return
    for name in _entries(folder):
        path = os.path.join(folder, name)
        yield from files_below(path, (*above, real)) if os.path.isdir(path) else [path]
