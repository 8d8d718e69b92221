"""Join a folder's shards into a few files, for copying or archiving. It is safe to interrupt."""

import sys
from pathlib import Path

from decisionsim.common import cli
from decisionsim.common.errors import RunError
from decisionsim.store import packing
from decisionsim.store.activity import drivers
from decisionsim.store.folder import Folder


def pack(folder: str | Path) -> tuple[int, int]:
    """Join the folder's shards. Returns how many there were, and how many there are."""
    opened = Folder.open(folder)
    if hosts := drivers(opened):
        raise RunError(f"a sweep is working on {opened.path} from {hosts[0]}: pack it afterwards")
    before = len(opened.shards())
    packing.pack(opened)
    packing.pack_printed(opened)
    return before, len(opened.shards())


@cli.command
def main(arguments: list[str]) -> int:
    parser = cli.Parser("pack", __doc__)
    parser.add_argument("folder")
    folder = parser.parse_args(arguments).folder
    before, after = pack(folder)
    print(f"{folder}: {before:,} shards are now {after:,}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
