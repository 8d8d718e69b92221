"""Join a folder's shards into a few files, for copying or archiving. It is safe to interrupt."""

import sys

from decisionsim.common import cli
from decisionsim.common.errors import RunError
from decisionsim.store.activity import drivers
from decisionsim.store.folder import Folder
from decisionsim.store.packing import pack


@cli.command
def main(arguments: list[str]) -> int:
    parser = cli.Parser("pack", __doc__)
    parser.add_argument("folder")
    folder = Folder.open(parser.parse_args(arguments).folder)
    if hosts := drivers(folder):
        raise RunError(f"a sweep is working on {folder.path} from {hosts[0]}: pack it afterwards")
    before = len(folder.shards())
    pack(folder)
    print(f"{folder.path}: {before:,} shards are now {len(folder.shards()):,}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
