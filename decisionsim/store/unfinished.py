"""The own folders of replicates that have no stored row yet, so that they go on from checkpoints.

``unfinished/<cell>-<replicate>/`` holds a folder for each attempt, which begins as a copy of the
one before. Two workers may have one replicate at the same time, and so need no lock. Beside each
attempt lies a journal of its inputs, since a checkpoint is void once one of those has changed.
"""

import json
import os
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from decisionsim.common.arrays import Records
from decisionsim.common.contents import SWEEP_MARKER, WRITTEN
from decisionsim.contract.code.input_watch import the_watch
from decisionsim.store.input_digests import present_digest
from decisionsim.store.plan import cell_name

KIND = "unfinished"
WORTH_KEEPING_SECONDS = 10
"""A quicker first attempt removes its folder as it ends, without waiting for its row's shard."""
_REPLICATE, _ATTEMPT = re.compile(r"([0-9a-f]{16})-(\d+)"), re.compile(r"\d{6}-[0-9a-f]{8}")


def place_of(sweep: str | Path, cell_id: int, replicate: int) -> Path:
    """Where a replicate's attempts lie."""
    return Path(sweep, KIND, f"{cell_name(cell_id)}-{replicate}")


def _attempts(place: Path) -> list[Path]:
    """Oldest first."""
    with suppress(FileNotFoundError):
        return [place / name for name in sorted(os.listdir(place)) if _ATTEMPT.fullmatch(name)]
    return []


@contextmanager
def attempt(place: Path, *, afresh: bool = False) -> Iterator[Path]:
    """A folder with what the last attempt left, unless that one's inputs have changed."""
    began = time.monotonic()
    with the_watch().paused():
        earlier = _attempts(place)
        reads = _valid_reads(earlier[-1]) if earlier and not afresh else None
        number = int(earlier[-1].name[:6]) + 1 if earlier else 1
        folder = place / f"{number:06}-{secrets.token_hex(4)}"
        (draft := folder.with_suffix(".draft")).mkdir(parents=True)
        journal = folder.with_suffix(".jsonl").open("a", buffering=1)
        journal.writelines(f"{json.dumps(pair)}\n" for pair in (reads or {}).items())
        if reads is not None:
            with suppress(shutil.Error):  # an attempt that still runs has removed a file
                shutil.copytree(earlier[-1], draft, symlinks=True, dirs_exist_ok=True)
        draft.rename(folder)
        for each in earlier[:-1]:
            _remove(each)
        held = os.open(folder, os.O_RDONLY)

    def record(name: str, digest: str) -> None:
        is_sweep = digest and name.endswith(SWEEP_MARKER)
        journal.write(f"{json.dumps([name, present_digest(name) if is_sweep else digest])}\n")

    try:
        with journal, the_watch().ignoring(str(folder)), the_watch().recording(reads or {}, record):
            yield folder
        if not os.path.samestat(os.fstat(held), os.stat(folder)):
            raise FileNotFoundError("its own folder was removed while it ran")
    except Exception as error:
        if reads is not None:
            error.add_note(
                f"It went on from the files in {KIND}/{place.name} of the sweep folder. "
                "Delete that to start it afresh."
            )
        raise
    finally:
        os.close(held)
        if not earlier and time.monotonic() - began < WORTH_KEEPING_SECONDS:
            with the_watch().paused():
                _remove(folder)
                with suppress(OSError):  # another worker has begun it too
                    place.rmdir()


def _valid_reads(earlier: Path) -> dict[str, str] | None:
    """An attempt's inputs. ``None`` if any has changed, or if they are not known."""
    try:
        lines = earlier.with_suffix(".jsonl").read_text().split("\n")[:-1]  # a kill may cut one off
        reads: dict[str, str] = dict(map(json.loads, lines))
        is_same = all(x == WRITTEN or x == present_digest(name) for name, x in reads.items())
    except (OSError, ValueError):
        return None
    return reads if is_same else None


def _remove(path: Path) -> None:
    """A worker that is still in it then finds it gone, and never half empty."""
    with suppress(OSError):
        shutil.rmtree(path.rename(path.with_suffix(".gone")), ignore_errors=True)
        path.with_suffix(".jsonl").unlink(missing_ok=True)


def _among(sweep: Path, spans: Records) -> Iterator[tuple[int, int]]:
    """The cells and numbers of those replicates in ``spans`` that have a folder."""
    names = os.listdir(sweep / KIND) if (sweep / KIND).is_dir() else []
    for match in filter(None, map(_REPLICATE.fullmatch, names)):
        cell_id, number = int(match[1], 16), int(match[2])
        own = spans[spans["cell"] == np.uint64(cell_id)]
        if ((own["start"] <= number) & (number < own["stop"])).any():
            yield cell_id, number


def discard(sweep: Path, stored: Records) -> None:
    """Remove the folders of replicates whose rows are ``stored``."""
    for cell_id, number in _among(sweep, stored):
        _remove(place_of(sweep, cell_id, number))


def saved_since(sweep: Path, spans: Records, moment: float) -> set[tuple[int, int]]:
    """Those replicates of ``spans`` that have written more than logs to their folders since."""
    found = set()
    for replicate in _among(sweep, spans):
        for folder in _attempts(place_of(sweep, *replicate))[-1:]:
            for path in folder.rglob("*"):
                with suppress(OSError):
                    if path.suffix != ".log" and path.is_file() and path.stat().st_mtime > moment:
                        found.add(replicate)
    return found
