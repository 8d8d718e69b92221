"""Writing tables for other programs."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from decisionsim.atomic import publishing
from decisionsim.results.summary import Tally
from decisionsim.results.sweep import Results

WIDE_ROWS = 250_000


def _inert(value: Any) -> Any:
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def write_csv(frame: Any, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    texts = [name for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]
    safe = frame.assign(**{name: frame[name].map(_inert) for name in texts})
    with publishing(path) as draft:
        safe.rename(columns=_inert).to_csv(draft, index=False)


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
