"""Writing tables for other programs."""

import contextlib
import io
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
from decisionsim.results.summary import Tally
from decisionsim.results.sweep import Results

if TYPE_CHECKING:
    import pandas as pd

WIDE_ROWS = 250_000
MOST_CODED_CELLS = 20_000
SUMMARY_FILES = ["summary.parquet", "summary.csv"]
_TEXT = pa.string(), pa.large_string()


def rows_file(table: str | None) -> str:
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


def write_csv(frame: "pd.DataFrame", path: Path) -> None:
    from pandas.api.types import is_numeric_dtype

    texts = [name for name in frame if not is_numeric_dtype(frame[name])]
    frame = frame.astype(dict.fromkeys(texts, "string")).rename(columns=str)
    pyarrow.csv.write_csv(_inert(pa.Table.from_pandas(frame, preserve_index=False)), path)


def write_summary(pieces: Iterable[pa.Table], schema: pa.Schema, folder: Path) -> None:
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
    tables = (
        {name.partition(".")[0] for name in outputs if "." in name}
        if any(folder.iterdir())
        else set()
    )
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
