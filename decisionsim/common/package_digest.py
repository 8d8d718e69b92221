"""Digests of decisionsim's own source files."""

import hashlib
import re
from functools import cache
from pathlib import Path

from decisionsim.common.sources import PACKAGE


@cache
def folder_digest(first: Path) -> str:
    """A digest of a folder of the package, and of the folders of compiled code that it imports."""
    queue, sources = list(dict.fromkeys([PACKAGE / "kernels", first])), []
    for folder in queue:
        for path in sorted(folder.glob("*.py")):
            sources.append((path.name, text := path.read_text(encoding="utf-8")))
            for name in re.findall(r"decisionsim\.(solvers|fitting|tasks\.\w+)", text):
                if (other := PACKAGE.joinpath(*name.split("."))) not in queue:
                    queue.append(other)
    return hashlib.sha256(repr(sources).encode()).hexdigest()[:20]
