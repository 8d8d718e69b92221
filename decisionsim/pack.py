"""Join a folder's shards and logs into a few files, for copying. It is safe to interrupt."""

import sys
from pathlib import Path

from decisionsim.backends.slurm import records
from decisionsim.common import cli
from decisionsim.common.errors import RunError
from decisionsim.store import packing, unfinished
from decisionsim.store.activity import drivers
from decisionsim.store.folder import Folder, all_spans


def pack(folder: str | Path) -> tuple[int, int]:
    """Join the folder's shards and logs. Returns the numbers of shards before and after."""
    opened = Folder.open(folder)
    if hosts := drivers(opened):
        raise RunError(f"a sweep is working on {opened.path} from {hosts[0]}: pack it afterwards")
    before = len(opened.shards())
    packing.pack(opened)
    packing.pack_printed(opened)
    packing.pack_places(opened)
    unfinished.discard(opened.path, all_spans(opened.shards()))
    records.pack_logs(opened)
    return before, len(opened.shards())


@cli.command
def main(arguments: list[str]) -> int:
    """Run ``decisionsim pack``."""
    parser = cli.Parser("pack", __doc__)
    parser.add_argument("folder")
    folder = parser.parse_args(arguments).folder
    before, after = pack(folder)
    print(f"{folder}: {before:,} shards are now {after:,}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
