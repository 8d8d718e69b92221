"""Cancel a folder's Slurm jobs. Running tasks store what they have finished first."""

import sys
from pathlib import Path

from decisionsim.backends.slurm.queue import cancel_arrays
from decisionsim.common import cli
from decisionsim.store.activity import drivers
from decisionsim.store.folder import Folder


def cancel(folder: str | Path) -> list[str]:
    """Cancel the folder's live Slurm jobs, and return their ids."""
    return cancel_arrays(list(Folder.open(folder).records("jobs")))


@cli.command
def main(arguments: list[str]) -> int:
    """Run the command, and return its exit code."""
    parser = cli.Parser("cancel", __doc__)
    parser.add_argument("folder")
    folder = parser.parse_args(arguments).folder
    if arrays := cancel(folder):
        print(f"Cancelled job {', '.join(arrays)}. Finished work is kept.")
    else:
        print("This folder has no live Slurm jobs.")
        if hosts := drivers(Folder(folder)):
            print(f"A sweep is running on {hosts[0]}: stop it there with Ctrl-C.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
