"""Withdraw a plan: results leave out the cells that only it asked for. No row is deleted.

  decisionsim drop runs/paper 9d5feeca
  decisionsim drop runs/paper 9d5feeca --undo

Cells that it had superseded count again.
"""

import sys
from pathlib import Path

from decisionsim.common import cli
from decisionsim.common.errors import InputError
from decisionsim.store.folder import Folder
from decisionsim.store.history import id_of


def drop(out: str | Path, plan: str, *, undo: bool = False) -> str:
    """Withdraw a plan, named by the start of its id or as ``latest``. Returns the whole id."""
    folder = Folder.open(out)
    source, target = ("dropped", "plans") if undo else ("plans", "dropped")
    paths = folder.files(source, ".zip")
    known = list(dict.fromkeys(map(id_of, paths)))
    named = (
        list(map(id_of, paths[-1:]))
        if plan == "latest"
        else [x for x in known if x.startswith(plan)]
    )
    if len(named) != 1 or not plan:
        remedy = f"use latest, or one of {', '.join(known)}" if known else "there is none"
        raise InputError(f"{plan} does not name one {'dropped ' if undo else ''}plan: {remedy}")
    folder.create()
    (folder.path / target).mkdir(exist_ok=True)
    for path in paths:
        if id_of(path) == named[0]:
            path.replace(folder.path / target / path.name)
    return named[0]


@cli.command
def main(arguments: list[str]) -> int:
    """Run the command, and return its exit code."""
    parser = cli.Parser("drop", __doc__)
    parser.add_argument("folder")
    parser.add_argument("plan", help="its id from status, or latest")
    parser.add_argument("--undo", action="store_true", help="bring a dropped plan back")
    options = parser.parse_args(arguments)
    plan = drop(options.folder, options.plan, undo=options.undo)
    back = cli.hint("drop", options.folder, plan, "--undo")
    print(f"Plan {plan} is back." if options.undo else f"Dropped plan {plan}. To undo it: {back}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
