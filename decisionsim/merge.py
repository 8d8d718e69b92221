"""Copy the plans and results of other folders into one. The sources stay as they are."""

import sys

from decisionsim.common import cli
from decisionsim.results.catalog import Catalog
from decisionsim.store.folder import Folder
from decisionsim.store.packing import merge


@cli.command
def main(arguments: list[str]) -> int:
    parser = cli.Parser("merge", __doc__)
    parser.add_argument("sources", nargs="+", metavar="FOLDER")
    parser.add_argument("--to", required=True, metavar="DIR", help="a new or existing sweep folder")
    options = parser.parse_args(arguments)
    sources, target = [Folder.open(path) for path in options.sources], Folder(options.to)
    copied = sum(merge(target, source) for source in sources)
    print(f"Copied {copied:,} files. {target.path}: {Catalog([target.path]).completeness}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
