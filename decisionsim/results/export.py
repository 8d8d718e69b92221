"""Writing tables for other programs."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from decisionsim.common.atomic import publishing
from decisionsim.results.summary import Tally
from decisionsim.results.sweep import Results

WIDE_ROWS = 250_000


def _inert(texts: Any) -> Any:
    return pc.replace_substring_regex(texts, r"^(\s*[=+@-])", r"'\1")


def write_csv(rows: Any, path: Path) -> None:
    """Of a table or a frame. Text that a spreadsheet would run as a formula gets an apostrophe."""
    if not isinstance(rows, pa.Table):
        texts = [name for name in rows if not pd.api.types.is_numeric_dtype(rows[name])]
        rows = rows.astype(dict.fromkeys(texts, "string")).rename(columns=str)
        rows = pa.Table.from_pandas(rows, preserve_index=False)
    columns = [_inert(x) if x.type in (pa.string(), pa.large_string()) else x for x in rows.columns]
    names = _inert(pa.array(rows.column_names, pa.string())).to_pylist()
    with publishing(path) as draft:
        pyarrow.csv.write_csv(pa.table(columns, names), draft)


def write_rows(results: Results, table: str | None, path: Path, tallies: list[Tally]) -> None:
    """Stream a table into Parquet. The same pass feeds ``tallies``."""
    schema, cells = results.schema(table), results.cells.table
    # Text parameters go in as dictionaries, which is much faster, and come out as plain text.
    columns = {
        name: pc.dictionary_encode(column) if column.type == pa.string() else column
        for name, column in zip(cells.column_names, cells.combine_chunks(), strict=True)
    }
    fields = [pa.field(f.name, columns[f.name].type) if f.name in columns else f for f in schema]
    options = {"compression": "zstd", "store_schema": False, "write_batch_size": 65_536}
    repeating = [f.name for f in schema if f.name in columns or not pa.types.is_floating(f.type)]
    with (
        publishing(path) as draft,
        pq.ParquetWriter(draft, pa.schema(fields), use_dictionary=repeating, **options) as writer,
    ):
        for task, cell, chunk in results.chunks(table):
            for tally in tallies:
                if tally.task == task:
                    tally.add(cell, chunk)
            for first in range(0, len(cell), WIDE_ROWS):
                at, part = pa.array(cell[first : first + WIDE_ROWS]), chunk.slice(first, WIDE_ROWS)
                arrays = [columns[n].take(at) if n in columns else part[n] for n in schema.names]
                writer.write_table(pa.Table.from_arrays(arrays, schema=writer.schema))
