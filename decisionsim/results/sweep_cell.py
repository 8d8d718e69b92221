"""The cells of one sweep as an axis of another.

Each cell's rows are an input in the second sweep's plan, as a participant's are. So that sweep
needs nothing but its own folder, and a cell of it is computed anew only if those rows change.
"""

import hashlib
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from decisionsim.common.errors import InputError, suggest, warn
from decisionsim.contract.input_axis import InputAxis
from decisionsim.contract.task import Input, digest

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from decisionsim.results.reader import Results

MOST_VALUES = 100_000_000
_ROWS = ""
"""The name of the replicate table, among further ones."""


class SweepCell(InputAxis):
    """A cell of an earlier sweep. An argument of this type is given that sweep's folder.

    ``parameters`` has the cell's, by their keys without ``task.``.
    """

    def __init__(self, stored: Mapping[str, Any]) -> None:
        self.parameters: dict[str, Any] = dict(stored["parameters"])
        self._tables = stored["tables"]

    def rows(self, table: str | None = None) -> "pd.DataFrame":
        """A row for each of its replicates, or the rows of a nested ``table``."""
        import pandas as pd

        if (name := table or _ROWS) not in self._tables:
            hint = suggest(name, filter(None, self._tables)) if len(self._tables) > 1 else "none"
            raise InputError(f"the earlier sweep has no table {table}: {hint}")
        return pd.DataFrame({key: _decoded(x) for key, x in self._tables[name].items()})

    @staticmethod
    def inputs_in(path: Path) -> dict[str, Input]:
        """Refuses a sweep that has not ended."""
        from decisionsim.results.reader import Results

        results = Results(path)
        totals = results.catalog.totals
        if totals["done"] + totals["failed"] < totals["planned"] or results.catalog.is_refuted:
            raise InputError(f"finish {path} first. {results.catalog.completeness}")
        if totals["failed"] or results.catalog.doubts:
            warn(f"{path}: {results.catalog.completeness}")
        tables: dict[int, dict[str, pa.Table]] = {}
        for cell, name, rows in _tables(results, path):
            tables.setdefault(cell, {})[name] = rows
        if not totals["done"]:
            raise InputError(f"{path} has no rows")
        inputs, catalog = {}, results.catalog
        for cell in sorted(cell for cell, own in tables.items() if _ROWS in own):
            # A column would widen 1 to 1.0 as soon as another cell has 0.5.
            values = catalog.plans[catalog.plan[cell]].values(catalog.row[cell])
            given = {key.removeprefix("task."): value for key, value in values}
            found = _input({"sweep": path.resolve().name} | given, tables[cell])
            inputs[found.digest] = found
        return inputs


def _tables(results: "Results", path: Path) -> Iterator[tuple[int, str, "pa.Table"]]:
    """Each table of each cell, without files and other bytes."""
    import pyarrow as pa

    count = 0
    for task in results.tasks:
        cells, columns = results.cells.of_task(task), {_ROWS: list[str]()}
        for name, output in results.outputs(task).items():
            table, _, column = name.rpartition(".")
            if output.type != "bytes" and table != "files":
                columns.setdefault(table, []).append(column)
        for table, names in columns.items():
            parts = [results.schema(table or None, ["replicate", *names]).empty_table()]
            owners = [cells[:0]]
            for _, cell, chunk in results.chunks(table or None, names, cells):
                if (count := count + len(chunk) * len(names)) > MOST_VALUES:
                    raise InputError(
                        f"{path} has over {MOST_VALUES:,} values, too many for a plan: "
                        "read it with decisionsim.load inside the function"
                    )
                parts.append(chunk.select(parts[0].column_names))
                owners.append(cell)
            rows, owner = pa.concat_tables(parts), np.concatenate(owners)
            order = np.lexsort((rows["replicate"].to_numpy(), owner))
            rows, owner = rows.take(order), owner[order]
            ends = (np.searchsorted(owner, cells, side).tolist() for side in ("left", "right"))
            for cell, start, stop in zip(cells.tolist(), *ends, strict=True):
                if stop > start or table:
                    yield cell, table, rows.slice(start, stop - start)


def _input(parameters: dict[str, Any], tables: Mapping[str, "pa.Table"]) -> Input:
    """Its digest is that of the values. Their types may widen as the first sweep grows."""
    stored: dict[str, dict[str, Any]] = {}
    state = hashlib.blake2b(digest(parameters).encode(), digest_size=8)
    for table, rows in tables.items():
        own = stored[table] = {}
        for name, column in zip(rows.column_names, rows.columns, strict=True):
            values = column.to_numpy()
            own[name] = values.tolist() if values.dtype == object else _encoded(values)
            if column.null_count < len(column):
                is_listed = values.dtype == object
                state.update(f"{table}.{name} {len(values)}".encode())
                state.update(digest(own[name]).encode() if is_listed else values.astype("<f8").data)
    found = Input({"parameters": parameters, "tables": stored})
    found.digest = state.hexdigest()
    return found


def _encoded(values: Any) -> dict[str, str]:
    """Hex digits cannot spell a name or a path, which ``publish`` would replace."""
    return {"type": values.dtype.str, "zlib": zlib.compress(values.tobytes(), 1).hex()}


def _decoded(stored: Any) -> Any:
    if isinstance(stored, list):
        return stored
    return np.frombuffer(zlib.decompress(bytes.fromhex(stored["zlib"])), stored["type"])
