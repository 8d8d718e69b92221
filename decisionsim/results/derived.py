"""A command's derived files. They are replaced as one set, and no other file is ever touched.

A hidden list beside them holds each one's digest, so a file that the user has edited is theirs.
"""

import contextlib
import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from decisionsim.common.atomic import publish
from decisionsim.common.errors import InputError
from decisionsim.results.sweep import Results

PLACES = {"aggregate": "results", "report": "report"}


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _rows_digest(results: Results) -> str:
    """Equal for two readings of a sweep that give the same table of replicates."""
    catalog = results.catalog
    names = results.cells.schema.names, sorted({k for p in catalog.plans for k in p.files})
    sha = hashlib.sha256(repr(names).encode())
    for array in (catalog.ids, catalog.coverage.done):
        sha.update(array.tobytes())
    return sha.hexdigest()


def _read_list(folder: Path, verb: str) -> tuple[str, dict[str, list[str]]] | None:
    """The digest of the rows that the files show, and the digests that each file may have."""
    try:
        stored = json.loads((folder / f".decisionsim-{verb}.json").read_text())
        return stored["rows"], dict(stored["files"])
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError):
        return "", {}


class Derived:
    """``unlisted`` names the files in a folder that release 0.1, which kept no list, wrote."""

    def __init__(
        self, folder: Path, verb: str, results: Results, unlisted: Callable[[Path], Iterable[str]]
    ) -> None:
        self.folder, self._verb, self._results = folder, verb, results
        self._rows = _rows_digest(results)
        rows, listed = _read_list(folder, verb) or ("", None)
        names = set(unlisted(folder) if listed is None else listed) & set(os.listdir(folder))
        found = {name: _digest(folder / name) for name in names if (folder / name).is_file()}
        self._ours = {k: v for k, v in found.items() if listed is None or v in listed[k]}
        self._same_rows = rows == self._rows
        self.removed: list[str] = []

    def is_free(self, name: str) -> bool:
        return name in self._ours or not os.path.lexists(self.folder / name)

    def check_free(self, names: Iterable[str]) -> None:
        for name in names:
            if not self.is_free(name):
                raise InputError(
                    f"{self.folder / name} is not as {self._verb} wrote it, so it will not be "
                    "replaced: move it away, or name another folder with --to"
                )

    @contextlib.contextmanager
    def replacing(self, keep: Iterable[str] = ()) -> Iterator[Path]:
        """Yield a hidden folder for the new set. The files ``keep`` stay if their rows do."""
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=self.folder) as drafts:
            yield Path(drafts)
            new = {}
            for path in sorted(Path(drafts).iterdir()):
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
                new[path.name] = _digest(path)
            self.check_free(new)
            kept = {k: self._ours[k] for k in keep if k in self._ours and self._same_rows}
            # Whenever this is killed, the list covers what is there, and old never meets new.
            self._write_list("", self._ours, new)
            for name in self._ours.keys() - kept:
                (self.folder / name).unlink(missing_ok=True)
            for name in new:
                Path(drafts, name).replace(self.folder / name)
            self._write_list(self._rows, kept, new)
            self.removed = sorted(self._ours.keys() - kept - new.keys())

    def _write_list(self, rows: str, *sets: dict[str, str]) -> None:
        files = {k: [each[k] for each in sets if k in each] for k in sorted(set().union(*sets))}
        text = json.dumps({"rows": rows, "files": files}, indent=1)
        publish(self.folder / f".decisionsim-{self._verb}.json", text.encode())

    def outdated(self) -> Iterator[str]:
        """A line for each other command whose files, beside these, show other rows."""
        sweep = self._results.catalog.folders[0].path
        for verb, place in PLACES.items():
            folder = sweep / place if self.folder == sweep / PLACES[self._verb] else self.folder
            if (stored := _read_list(folder, verb)) and stored[0] != self._rows:
                yield f"The files of {verb} in {folder} show other rows: repeat that command."
