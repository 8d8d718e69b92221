"""What counts as a secret, and taking private details out of text that is to be stored."""

import os
import re
import sys
from collections.abc import Mapping
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any, AnyStr
from urllib.parse import unquote

_QUOTED = re.compile(r"""(?<=(['"]))/[^/'"\n]+/[^'"\n]*(?=\1)""")  # it may hold spaces
_BARE = re.compile(r"""(?:(?<![\w./~)\]-])|(?<=file://))/[^\s/'",;]+/[^\s'",;)\]]*""")
_SECRET_NAME = re.compile(
    r"TOKEN(?!I[SZ])|SECRET|PASSW|CREDENTIAL|(?<![A-Z])(API)?KEY(?![A-Z])|JWT", re.I
)
_PASSWORD_IN_URL = re.compile(r"(://[^/\s:@]*:)([^/\s]+)@")
_SHORTEST_SECRET = 6


def is_named_secret(name: str, value: str) -> bool:
    """Whether a variable is named as a secret, is long enough to be one, and names no file."""
    is_named = bool(_SECRET_NAME.search(name)) and len(value) >= _SHORTEST_SECRET
    return is_named and not (os.path.isabs(value) and os.path.exists(value))


def without_passwords(text: str) -> str:
    """``text`` without the passwords of its URLs."""
    return _PASSWORD_IN_URL.sub(r"\1@", text)


def secret_variables() -> Mapping[str, str]:
    """By value, the variables that are named as secrets or hold a URL with a password."""
    return _secrets(_environment())[0]


def secret_texts() -> Mapping[str, str]:
    """Likewise, with the URLs' passwords by themselves too. In both, the longest come first."""
    return _secrets(_environment())[1]


def _environment() -> tuple[tuple[bytes, bytes], ...]:
    environ: Any = os.environ  # its public methods are too slow to call for each replicate
    return tuple(environ._data.items())


@lru_cache(maxsize=1)
def _secrets(environment: tuple[tuple[bytes, bytes], ...]) -> list[dict[str, str]]:
    whole, passwords = dict[str, str](), dict[str, str]()
    for name, value in (map(os.fsdecode, pair) for pair in sorted(environment)):
        found = [password for _, password in _PASSWORD_IN_URL.findall(value)]
        if found or is_named_secret(name, value):
            whole[value] = name
        passwords |= {x: name for x in (*found, *map(unquote, found)) if len(x) >= _SHORTEST_SECRET}
    return [
        dict(sorted(x.items(), key=lambda pair: -len(pair[0]))) for x in (whole, passwords | whole)
    ]


def masked(text: AnyStr) -> AnyStr:
    """``text`` with ``$NAME`` in place of each variable's secret."""
    for value, name in secret_texts().items():
        if isinstance(text, bytes):
            text = text.replace(os.fsencode(value), os.fsencode(f"${name}"))
        else:
            text = text.replace(value, f"${name}")
    return text


class Redactor:
    """Shortens absolute paths, and masks secrets."""

    def __init__(self) -> None:
        roots = {os.path.abspath(entry) for entry in (os.curdir, *sys.path)} - {os.sep}
        longest_first = sorted(roots, key=len, reverse=True)
        self._roots = re.compile(rf"(?<![\w./])({'|'.join(map(re.escape, longest_first))})/(?=\S)")

    def __call__(self, text: str) -> str:
        """A path below the working folder or ``sys.path`` becomes relative; another, its name."""
        text = masked(text)
        if "/" not in text:
            return text
        text = self._roots.sub("", text)
        return _BARE.sub(_last_part, _QUOTED.sub(_last_part, text))


def _last_part(match: re.Match[str]) -> str:
    return f".../{PurePosixPath(match[0]).name}"
