"""Seeing which environment variables a user's code reads.

Python has no audit event for that, so ``os.environ`` gets a subclass that reports each look-up.
"""

import os
import re
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from decisionsim.common.contents import ABSENT, text_digest
from decisionsim.common.distributions import own_distributions
from decisionsim.common.privacy import is_named_secret, without_passwords
from decisionsim.common.sources import is_library

_SAYS_WHERE = re.compile(
    r"(SLURM|SLURMD|PBS|LSB|SGE|RAY|SSH|XDG|DECISIONSIM)_\w+|\w+_NUM_THREADS|\w+_VISIBLE_DEVICES"
    r"|TMPDIR|TE?MP|HOME|USER|LOGNAME|HOST(NAME)?|PWD|PATH|PYTHONPATH|LD_LIBRARY_PATH|DISPLAY"
    r"|TERM|COLUMNS|LINES"
)
"""These differ between logins and jobs. If one does change a result, the recomputation shows it."""
_GO_BETWEENS = ("os", "collections.abc", "posixpath", __name__)


def variable_digest(name: str) -> str:
    """Of a variable's present value. A secret's could be found from its hash, so it has none."""
    value = os.environb.get(os.fsencode(name))
    if value is None:
        return ABSENT
    if is_named_secret(name, text := os.fsdecode(value)):
        return "secret"
    return text_digest(repr([name, os.fsencode(without_passwords(text))]))


def report_variables(report: Callable[[str], None]) -> None:
    """From now on, pass ``report`` the name of each variable that a user's code looks up."""
    listed: set[str] = set()
    is_library(__file__)  # its first call looks up variables, and must not be entered again

    class Environ(type(os.environ)):  # type: ignore[misc]
        def __iter__(self) -> Iterator[str]:
            """Copying the environment looks up each of its names once, and uses none."""
            for name in super().__iter__():
                listed.add(name)
                yield name

        def __getitem__(self, name: Any) -> Any:
            if name in listed:
                listed.discard(name)
            elif _is_users(sys._getframe(1)) and not _SAYS_WHERE.fullmatch(name):
                report(name)
            return super().__getitem__(name)

    os.environ.__class__ = Environ


def _is_users(frame: FrameType | None) -> bool:
    """Whether the user's code asks, itself or by ``${oc.env:...}`` in a config."""
    while frame and frame.f_globals.get("__name__") in _GO_BETWEENS:
        frame = frame.f_back
    if frame is None:
        return False
    module = str(frame.f_globals.get("__name__"))
    if module == "omegaconf.resolvers.oc" or not is_library(frame.f_code.co_filename):
        return True
    return module.partition(".")[0] in own_distributions()
