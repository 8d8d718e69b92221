"""What the commands share: argument parsing, exit codes and printing."""

import argparse
import atexit
import functools
import gc
import io
import os
import shlex
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from decisionsim.common.errors import InputError, UserError

INTERRUPTED = 130


class Parser(argparse.ArgumentParser):
    def __init__(self, verb: str, description: str | None) -> None:
        super().__init__(
            f"decisionsim {verb}",
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    def error(self, message: str) -> NoReturn:
        """Raise ``InputError``, where argparse would exit."""
        if message.startswith("unrecognized") and "KEY=VALUE" in self.format_usage():
            message += "; write a setting as key=value, with no dashes"
        raise InputError(f"{message}; see {self.prog} --help")

    def add_config_dir(self) -> None:
        """The option ``--config-dir``."""
        help = "a folder of further YAML options; may be repeated"
        self.add_argument("-cd", "--config-dir", action="append", default=[], help=help)

    def add_replicate(self) -> None:
        """A folder and, if the user narrows it, a cell and one of its replicates."""
        self.add_argument("folder")
        self.add_argument("cell", nargs="?")
        self.add_argument("replicate", nargs="?", type=int)

    def add_folders(self) -> None:
        """The sweep folders to read, with the options ``--plan`` and ``--to``."""
        self.add_argument("folders", nargs="+", metavar="FOLDER")
        help = "only this plan: its id from status, or latest; may be repeated"
        self.add_argument("--plan", action="append", help=help)
        self.add_argument("--to", type=Path, metavar="DIR", help="write here, not in the folder")


def command(function: Callable[[list[str]], int]) -> Callable[..., int]:
    """Make a ``main``, which prints a user's error as one line and returns the exit code."""

    @functools.wraps(function)
    def main(arguments: list[str] | None = None) -> int:
        # Commands do no linear algebra, and starting its threads costs more than some of them.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        atexit.register(gc.freeze)  # or Python ends by searching every library for cycles
        if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot show
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return function(sys.argv[1:] if arguments is None else arguments)
        except UserError as error:
            print(f"error: {error}", file=sys.stderr)
            return error.exit_code
        except KeyboardInterrupt:
            print("Interrupted. Finished work is stored: repeat the command.", file=sys.stderr)
            return INTERRUPTED
        except BrokenPipeError:  # as in `decisionsim list | head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0
        except OSError as error:
            print(f"error: {error}", file=sys.stderr)
            return 1

    return main


def counted(count: int, noun: str) -> str:
    """A number with its noun, such as ``1 cell`` or ``2,000 cells``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def hint(verb: str, *words: Any) -> str:
    """A command that the user can paste into a shell."""
    return shlex.join(["decisionsim", verb, *map(str, words)])


def output_folder(folder: Path, to: str | Path | None, name: str) -> Path:
    """Where derived files go: ``--to``, else the folder or, if that is read-only, here."""
    target = Path(to).expanduser() if to else folder / name
    if not to and not (os.access(folder, os.W_OK) and folder.stat().st_mode & 0o222):
        target = Path(f"{folder.resolve().name}-{name}")
        print(f"{folder} is read-only, so output goes to {target}; --to names another place.")
    target.mkdir(parents=True, exist_ok=True)
    return target


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], title: str = "") -> None:
    """Entries are plain text: brackets in them are not markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name in header:
        table.add_column(Text(name), overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    console = Console(width=None if sys.stdout.isatty() else 200)
    if title:
        console.print(Text(f"\n{title}", style="bold"), soft_wrap=True)
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))
