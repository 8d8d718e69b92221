"""Make a copy of a sweep folder that is fit to publish, and list the personal data left in it.

  decisionsim publish runs/paper --to public/paper

The copy has the current results, and no logs, secrets, absolute paths, user names or host names.
"""

import secrets
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from decisionsim.common import cli
from decisionsim.common.errors import InputError, RunError
from decisionsim.reporting.public_copy import PublicCopy
from decisionsim.store.activity import drivers
from decisionsim.store.folder import Folder


class Publication(NamedTuple):
    """The copy, and what to know before it is handed on."""

    path: Path
    personal: list[str]  # what is, or may be, personal data in it
    changed: list[str]  # the places from which something private was removed
    left_out: list[str]  # superseded cells, and files that are no part of the sweep
    unresumable: list[str]  # ids of the plans whose parameters, inputs or code were changed


def publish(folder: str | Path, to: str | Path) -> Publication:
    """Write the copy to the new folder ``to``, whole or not at all. The original is not changed."""
    source, target = Folder.open(folder), Folder(to).path
    if target.resolve().is_relative_to(source.path.resolve()):
        raise InputError(f"{to} lies in {folder}: name a place outside it")
    if target.exists() and (target.is_file() or any(target.iterdir())):
        raise InputError(f"{to} is in use, and may hold private files: name a new or empty folder")
    if not source.files("plans", ".zip"):
        raise InputError(f"{folder} holds no plan: repeat the sweep's command")
    if hosts := drivers(source):
        raise RunError(f"a sweep is working on {folder} from {hosts[0]}: publish it afterwards")
    copy = PublicCopy(source)
    draft = target.resolve().with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        copy.write(Folder(draft))
        draft.rename(target.resolve())
    except OSError as error:
        raise RunError(f"cannot copy {folder} to {to}: {error.strerror or error}") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return Publication(target, copy.personal, copy.changed, copy.left_out, copy.unresumable)


@cli.command
def main(arguments: list[str]) -> int:
    """Run ``decisionsim publish``."""
    parser = cli.Parser("publish", __doc__)
    parser.add_argument("folder")
    parser.add_argument("--to", required=True, metavar="DIR", help="a new folder")
    options = parser.parse_args(arguments)
    done = publish(options.folder, options.to)
    print(f"Wrote {done.path}, without logs, job records, dropped plans or derived files.")
    for heading, lines in {
        "Also left out:": done.left_out,
        "Secrets, paths or names were removed from:": done.changed,
        "So these plans can be read, but not resumed:": done.unresumable,
        "It still holds the following. Publish it only if none of that is private:": done.personal,
    }.items():
        if lines:
            print(heading, *lines, sep="\n  ")
    if not done.personal:
        print("No personal data were found in it.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
