"""The files that ``aggregate`` and ``report`` write: Parquet and CSV, replaced as one set.

No other file is ever touched. A hidden list beside them holds each one's digest, so a file that
the user has edited is theirs.
"""

import contextlib
import hashlib
import io
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from decisionsim.common.arrays import Ints
from decisionsim.common.atomic import publish
from decisionsim.common.errors import InputError
from decisionsim.results.reader import Results
from decisionsim.results.summary import Tally

if TYPE_CHECKING:
    import pandas as pd

WIDE_ROWS = 250_000
MOST_CODED_CELLS = 20_000
SUMMARY_FILES = ["summary.parquet", "summary.csv"]
_TEXT = pa.string(), pa.large_string()
PLACES = {"aggregate": "results", "report": "report"}


def rows_file(table: str | None) -> str:
    """The file name of the replicate table, or of a nested one."""
    if table is None:
        return "replicates.parquet"
    is_taken = table.lower() in ("replicates", "summary")
    return f"{table}_table.parquet" if is_taken else f"{table.replace('/', '_')}.parquet"


def _inert(rows: pa.Table) -> pa.Table:
    """Text that a spreadsheet would run as a formula gets an apostrophe."""

    def marked(texts: pa.Array) -> pa.Array:
        coded = pc.dictionary_encode(texts)  # few are distinct
        safe = pc.replace_substring_regex(coded.dictionary, r"^(\s*[=+@-])", r"'\1")
        return texts if safe.equals(coded.dictionary) else safe.take(coded.indices)

    columns = [marked(x.combine_chunks()) if x.type in _TEXT else x for x in rows.columns]
    return pa.table(columns, marked(pa.array(rows.column_names, pa.string())).to_pylist())


def write_csv(frame: "pd.DataFrame", path: Path, *, append: bool = False) -> None:
    """Write a frame as CSV, in which no text runs as a spreadsheet's formula."""
    from pandas.api.types import is_numeric_dtype

    texts = [name for name in frame if not is_numeric_dtype(frame[name])]
    frame = frame.astype(dict.fromkeys(texts, "string")).rename(columns=str)
    rows = _inert(pa.Table.from_pandas(frame, preserve_index=False))
    with path.open("ab" if append else "wb") as file:
        pyarrow.csv.write_csv(rows, file, pyarrow.csv.WriteOptions(include_header=not append))


def write_summary(pieces: Iterable[pa.Table], schema: pa.Schema, folder: Path) -> None:
    """Stream a summary into its Parquet and CSV files."""
    parquet, csv = (folder / name for name in SUMMARY_FILES)
    repeating = [name for name in schema.names if name not in ("mean", "sem", "low", "high")]
    header, options = _inert(schema.empty_table()).schema, pyarrow.csv.WriteOptions(batch_size=8192)
    with (
        pq.ParquetWriter(parquet, schema, use_dictionary=repeating) as first,
        pyarrow.csv.CSVWriter(csv, header, write_options=options) as second,
    ):
        for piece in pieces:
            first.write_table(piece)
            second.write_table(_inert(piece))


def write_rows(results: Results, table: str | None, path: Path, tallies: list[Tally]) -> None:
    """Stream a table into Parquet. The same pass feeds ``tallies``."""
    schema, cells = results.schema(table), results.cells
    distinct = {"cell_id"} if len(cells.ids) > MOST_CODED_CELLS else set()
    columns: dict[str, Callable[[Ints], pa.Array]] = {}
    for field in cells.schema:
        # Text goes in as a dictionary, which is much faster, and comes out as plain text.
        is_coded = field.type == pa.string() and field.name not in distinct
        columns[field.name] = (
            cells.coded(field.name) if is_coded else partial(cells.take, field.name)
        )
    none = np.empty(0, int)
    fields = [f.with_type(columns[f.name](none).type) if f.name in columns else f for f in schema]
    options = {"compression": "zstd", "store_schema": False, "write_batch_size": 65_536}
    repeating = [f.name for f in schema if f.name in columns or not pa.types.is_floating(f.type)]
    repeating = [name for name in repeating if name not in distinct]
    with pq.ParquetWriter(path, pa.schema(fields), use_dictionary=repeating, **options) as writer:
        for task, cell, chunk in results.chunks(table):
            for tally in tallies:
                if tally.task == task:
                    tally.add(cell, chunk)
            for first in range(0, len(cell), WIDE_ROWS):
                at, part = cell[first : first + WIDE_ROWS], chunk.slice(first, WIDE_ROWS)
                arrays = [columns[n](at) if n in columns else part[n] for n in schema.names]
                writer.write_table(pa.Table.from_arrays(arrays, schema=writer.schema))


def unlisted_files(results: Results, folder: Path) -> Iterator[str]:
    """The files that release 0.1 wrote, by their names and their form."""
    plans = (plan for each in results.catalog.folders for plan in each.plans())
    outputs = (name for plan in plans for task in plan.tasks.values() for name in task["outputs"])
    tables = {x.partition(".")[0] for x in outputs if "." in x} if any(folder.iterdir()) else ()
    for name in map(rows_file, (None, *tables)):
        with contextlib.suppress(OSError, pa.ArrowException):
            about = pq.read_metadata(folder / name)
            columns = about.schema.names
            is_plain = about.created_by.startswith("parquet-cpp") and not about.metadata
            if is_plain and columns[:3] == ["task", "agent", "env"] and "replicate" in columns:
                yield name
    with contextlib.suppress(OSError, pa.ArrowException):
        summary, text = pq.ParquetFile(folder / "summary.parquet").read(), io.BytesIO()
        last = ["output", "n", "mean", "sem", "low", "high", "across", "replicates"]
        if summary.column_names[-8:] == last and not summary.schema.metadata:
            yield "summary.parquet"
            pyarrow.csv.write_csv(_inert(summary), text)
            if (folder / "summary.csv").read_bytes() == text.getvalue():
                yield "summary.csv"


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


class OutputFiles:
    """One command's files in ``folder``. ``unlisted`` names those of 0.1, which kept no list."""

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
        """Whether ``name`` may be written: it is absent, or just as this command left it."""
        return name in self._ours or not os.path.lexists(self.folder / name)

    def check_free(self, names: Iterable[str]) -> None:
        """Refuse names that are not free."""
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
