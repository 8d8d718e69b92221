"""Installed distributions: their versions, and which of them are the user's own.

``importlib.metadata`` takes a fifth of a second to say which of them holds a module, so this reads
the installers' records directly.
"""

import csv
import json
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from decisionsim.common.contents import ABSENT, text_digest
from decisionsim.common.sources import is_ours


def _records(pattern: str = "") -> list[Path]:
    """The ``.dist-info`` folders on the import path, or their files of one name."""
    return [path for entry in sys.path for path in Path(entry).glob(f"*-*.dist-info/{pattern}")]


def _name_and_version(record: Path) -> tuple[str, str]:
    name, _, version = record.stem.partition("-")
    return name.lower(), version


def _files(record: Path) -> list[list[str]]:
    """The name and hash of each importable file."""
    with suppress(OSError):
        lines = csv.reader((record / "RECORD").read_text(encoding="utf-8").splitlines())
        return [x[:2] for x in lines if x and not re.search(r"^\.\./|\.dist-info/|\.pyc$", x[0])]
    return []


def _modules(record: Path) -> set[str]:
    return {re.split(r"[/.]", name)[0] for name, _ in _files(record)}


@cache
def _installed() -> dict[str, Path]:
    return {_name_and_version(record)[0]: record for record in reversed(_records())}


@cache
def _holder(module: str) -> Path | None:
    """Parsing every record takes a fifth of a second, so their bytes are searched first."""
    for record in reversed(_installed().values()):
        with suppress(OSError):
            listing = b"\n" + (record / "RECORD").read_bytes()
            if f"\n{module}".encode() in listing and module in _modules(record):
                return record
    return None


def version_of(module: str) -> str | None:
    """The version of the distribution that holds an imported top-level module."""
    stated = getattr(sys.modules.get(module), "__dict__", {}).get("__version__")
    record = _installed().get(module.lower())
    if not record and isinstance(stated, str):
        return str(stated)
    record = record or _holder(module)
    return _name_and_version(record)[1] if record else None


def _own_records() -> list[Path]:
    """Those installed from a folder, a repository or a file. An editable one is plain source, and
    conda's builds keep the address of the folder that they were made in."""
    found = []
    for path in _records("direct_url.json"):
        with suppress(OSError, ValueError):
            is_editable = json.loads(path.read_bytes()).get("dir_info", {}).get("editable")
            installer = path.with_name("INSTALLER")
            is_condas = installer.exists() and installer.read_text().strip() == "conda"
            if not (is_editable or is_condas or is_ours(_name_and_version(path.parent)[0])):
                found.append(path.parent)
    return found


@cache
def own_distributions() -> dict[str, tuple[str, str]]:
    """By top-level module: the name and digest of the user's own distribution that holds it."""
    return {
        module: (_name_and_version(record)[0], _digest(record))
        for record in reversed(_own_records())
        for module in _modules(record)
    }


def distribution_digest(name: str) -> str:
    """Of the files of the distribution that is installed under ``name`` now."""
    records = [record for record in _records() if _name_and_version(record)[0] == name]
    return _digest(records[0]) if records else ABSENT


def _digest(record: Path) -> str:
    return text_digest(repr(sorted(_files(record))))
