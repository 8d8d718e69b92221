"""Show what replicates printed or logged, by cell and number.

  decisionsim logs runs/a
  decisionsim logs runs/a task.rate=0.1 3

CELL is the start of a cell_id, or KEY=VALUE pairs with commas between them.
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa

from decisionsim.common import cli
from decisionsim.results.loading import cells_matching
from decisionsim.results.reader import Results
from decisionsim.results.run_status import CellNames
from decisionsim.store import printed
from decisionsim.store.labels import numbered
from decisionsim.store.shards import integers

SCHEMA = pa.schema(
    {
        "cell_id": pa.string(),
        "parameters": pa.string(),
        "replicate": pa.int64(),
        "replicates": pa.int64(),
        "text": pa.large_string(),
    }
)


def logs(folder: str | Path, cell: str | None = None, replicate: int | None = None) -> pa.Table:
    """A row for each call that printed, in the order of the grid; of repeated calls, the last.

    A call ran ``replicates`` replicates, from number ``replicate``. For a function that is one.
    """
    results = Results(folder, inputs_too=True)
    catalog = results.catalog
    chosen = catalog.ids if cell is None else catalog.ids[cells_matching(results, cell)]
    texts: dict[tuple[int, int, int], str] = {}
    for table in printed.tables(printed.files(catalog.folders[0])):
        ids, start, stop = (integers(table[name]) for name in ("cell_id", "start", "stop"))
        wanted = np.isin(ids, chosen)
        if replicate is not None:
            wanted &= (start <= replicate) & (replicate < stop)
        keys = catalog.index.find(ids[wanted]), start[wanted], stop[wanted]
        calls = zip(*(each.tolist() for each in keys), strict=True)
        texts.update(zip(calls, table["text"].filter(wanted).to_pylist(), strict=True))
    names = CellNames(catalog)
    described = {at: names.of(int(catalog.ids[at])) for at in {call[0] for call in texts}}
    rows = [
        described[at] | {"replicate": first, "replicates": end - first, "text": text}
        for (at, first, end), text in sorted(texts.items())
    ]
    return pa.Table.from_pylist(rows, SCHEMA)


@cli.command
def main(arguments: list[str]) -> int:
    """Run the command, and return its exit code."""
    parser = cli.Parser("logs", __doc__)
    parser.add_replicate()
    options = parser.parse_args(arguments)
    rows = logs(options.folder, options.cell, options.replicate).to_pylist()
    for row in rows:
        which = numbered([(row["replicate"], row["replicate"] + row["replicates"])])
        values = f" ({row['parameters']})" if row["parameters"] else ""
        print(f"--- {which} of cell {row['cell_id']}{values}", row["text"].rstrip("\n"), sep="\n")
    if not rows:
        print(f"No output is stored for that in {Path(options.folder, printed.PLACE)}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
