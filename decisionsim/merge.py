"""Copy the plans and results of other folders into one. The sources stay as they are."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from decisionsim.common import cli
from decisionsim.common.errors import RunError
from decisionsim.results.catalog import Catalog
from decisionsim.store import merging
from decisionsim.store.folder import Folder


def merge(sources: str | Path | Sequence[str | Path], to: str | Path) -> int:
    """Copy what the folder ``to`` lacks or holds only in part. Returns the number of files."""
    paths = [sources] if isinstance(sources, str | Path) else sources
    target, opened = Folder(to), [Folder.open(path) for path in paths]
    with suppress(RunError):  # a damaged file, which another of the folders may have whole
        planned = [x.path for x in (target, *opened) if x.exists() and x.files("plans", ".zip")]
        if len(planned) > 1:
            Catalog(planned).check_consistent()
    return merging.merge(target, opened)


@cli.command
def main(arguments: list[str]) -> int:
    """Run the command, and return its exit code."""
    parser = cli.Parser("merge", __doc__)
    parser.add_argument("sources", nargs="+", metavar="FOLDER")
    parser.add_argument("--to", required=True, metavar="DIR", help="a new or existing sweep folder")
    options = parser.parse_args(arguments)
    copied = merge(options.sources, options.to)
    print(
        f"Copied {cli.counted(copied, 'file')}. {options.to}: {Catalog([options.to]).completeness}"
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
