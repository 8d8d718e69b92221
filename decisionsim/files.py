"""Unpack the files that replicates left in their own folders.

  decisionsim files runs/lr --to unpacked
  decisionsim files runs/lr lr=0.1,db=small 3 --to unpacked

CELL is the start of a cell_id, or KEY=VALUE pairs. Files go to DIR/<cell_id>/<replicate>/.
"""

import sys
from pathlib import Path

from decisionsim.common import cli
from decisionsim.common.atomic import publish
from decisionsim.common.errors import InputError
from decisionsim.results.loading import cells_matching
from decisionsim.results.reader import Results
from decisionsim.store.plan import cell_name


def files(
    folder: str | Path,
    cell: str | None = None,
    replicate: int | None = None,
    *,
    to: str | Path | None = None,
) -> list[Path]:
    """Unpack the files that replicates left in their own folders, and return their paths.

    By default they go below ``files/`` in the sweep folder. Nothing is overwritten.
    """
    results = Results(folder)
    if "files" not in results.tables:
        raise InputError(f"no replicate in {folder} left a file")
    target, paths = Path(to or Path(folder, "files")), []
    chosen = None if cell is None else cells_matching(results, cell)
    for _, cells, chunk in results.chunks("files", cells=chosen):
        for at, row in zip(cells.tolist(), chunk.to_pylist(), strict=True):
            if replicate in (None, row["replicate"]):
                own = target / cell_name(results.cells.ids[at]) / str(row["replicate"])
                paths.append(_unpacked(own, row["name"], row["content"]))
    return paths


def _unpacked(folder: Path, name: str, content: bytes) -> Path:
    path = folder / name
    if not path.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"a stored file has the unsafe name {name}")
    if not path.exists():
        publish(path, content)
    elif path.read_bytes() != content:
        raise InputError(f"{path} exists, and differs from the stored file: name another --to")
    return path


@cli.command
def main(arguments: list[str]) -> int:
    """Run the command, and return its exit code."""
    parser = cli.Parser("files", __doc__)
    parser.add_replicate()
    parser.add_argument("--to", metavar="DIR", help="by default, files/ in the sweep folder")
    options = parser.parse_intermixed_args(arguments)
    paths = files(options.folder, options.cell, options.replicate, to=options.to)
    print(*paths, sep="\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
