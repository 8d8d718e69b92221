"""Taking private details out of text that will leave with a sweep folder."""

import os
import re
import sys
from pathlib import PurePosixPath

_QUOTED = re.compile(r"""(?<=(['"]))/[^/'"\n]+/[^'"\n]*(?=\1)""")  # it may hold spaces
_BARE = re.compile(r"""(?:(?<![\w./~)\]-])|(?<=file://))/[^\s/'",;]+/[^\s'",;)\]]*""")
_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|(?<![A-Z])(API)?KEY(?![A-Z])|JWT", re.I)
_SHORTEST_SECRET = 6


def is_secret(name: str, value: str) -> bool:
    """Whether a variable is named as a secret, and is long enough to be one."""
    return bool(_SECRET_NAME.search(name)) and len(value) >= _SHORTEST_SECRET


class Redactor:
    """Shortens absolute paths, and hides the values of variables that are named as secrets."""

    def __init__(self) -> None:
        roots = {os.path.abspath(entry) for entry in (os.curdir, *sys.path)} - {os.sep}
        longest_first = sorted(roots, key=len, reverse=True)
        self._roots = re.compile(rf"(?<![\w./])({'|'.join(map(re.escape, longest_first))})/(?=\S)")
        self._secrets = {
            value: f"${name}" for name, value in os.environ.items() if is_secret(name, value)
        }

    def __call__(self, text: str) -> str:
        """A path below the working folder or ``sys.path`` becomes relative; another, its name."""
        for value, name in self._secrets.items():
            text = text.replace(value, name)
        if "/" not in text:
            return text
        text = self._roots.sub("", text)
        return _BARE.sub(_last_part, _QUOTED.sub(_last_part, text))


def _last_part(match: re.Match[str]) -> str:
    return f".../{PurePosixPath(match[0]).name}"
