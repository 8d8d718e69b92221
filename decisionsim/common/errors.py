"""Errors that a user can act on. Commands print them as one line, without a traceback."""

import sys
from collections.abc import Iterable
from difflib import get_close_matches

CANNOT_START, DEVICE_FAILED = 213, 214
"""A worker's exit codes: it cannot open its GPU, or the GPU's driver has failed in its work."""


class UserError(Exception):
    """Something that the user has to mend; ``exit_code`` is the command's status."""

    exit_code = 1


class InputError(UserError, ValueError):
    """Bad input, refused before any work."""

    exit_code = 2


class RunError(UserError):
    """The sweep cannot go on (a full disk, a refused submission). The folder stays resumable."""


def warn(message: str) -> None:
    """Print a warning on standard error."""
    print(f"warning: {message}", file=sys.stderr)


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known name that ``word`` was most likely meant to be."""
    names, leaf = sorted(known), word.rpartition(".")[2].lower()
    same_leaf = [name for name in names if name.rpartition(".")[2].lower() == leaf]
    return next(iter(same_leaf or get_close_matches(word, names, n=1, cutoff=0.7)), None)


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of an error message: the known name nearest to ``word``, else all of them."""
    names = sorted(known)
    meant = nearest(word, names)
    return f"did you mean {meant}?" if meant else f"choose from {', '.join(names)}"
