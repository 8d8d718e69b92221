"""Which of a user's files, where they are at hand, no longer match the rows of their code.

The files are only read and parsed, so ``status`` and ``aggregate`` can ask.
"""

import importlib.util
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from decisionsim.common.errors import InputError
from decisionsim.contract.code.frozen import SCRIPT, WORKING_FOLDER, Code, place_of
from decisionsim.contract.code.source_digest import reachable, source_digest
from decisionsim.store import discovered
from decisionsim.store.input_digests import present_digest

LARGEST_BYTES = 10_000_000
"""A larger input is compared only by a sweep."""


def script_digest(code: Code) -> str | None:
    """Of what a script's function can reach in that script, if the script is at hand."""
    place = code.places.get(SCRIPT, "")
    return (
        _meaning({"": _text(place)}, code.target.split(".")[1]) if os.path.isfile(place) else None
    )


def edited_files(code: Code, known: discovered.Discovered, script: str | None) -> Iterator[str]:
    """By name. ``script`` is the ``script_digest`` of the time of the sweep."""
    if script and script_digest(code) not in (script, None):
        yield os.path.basename(code.places[SCRIPT])
    root = None if code.is_app or code.pickled else code.target.rpartition(".")[2]
    for file, then in code.sources.items():
        is_changed = os.path.isfile(place := place_of(code, file)) and (now := _text(place)) != then
        if is_changed and _meaning(code.sources | {file: now}, root) != _meaning(
            code.sources, root
        ):
            yield file
    written = known.written(code)
    inputs = {
        label: {digest} for label, digest in code.reads.items() if label not in written
    } | known.inputs(code)
    for label, digests in inputs.items() if WORKING_FOLDER in code.places else ():
        place = discovered.place_of(label, code, {})
        is_small = os.path.isfile(place) and os.path.getsize(place) <= LARGEST_BYTES
        with suppress(OSError, InputError):
            if is_small and present_digest(place) not in digests:
                yield discovered.in_words(label)


def _text(place: str) -> str:
    with suppress(OSError, ValueError, SyntaxError):
        return importlib.util.decode_source(Path(place).read_bytes())
    return ""


def _meaning(sources: Mapping[str, str], root: str | None) -> str:
    with suppress(InputError, ValueError):  # it does not parse
        return source_digest(reachable(sources, None if root is None else [root]))
    return ""
