"""The files that source code names in calls that read.

A compiled library, such as HDF5, opens files without Python's knowledge. Computing stored rows
again would show an edit to one, but only where a replicate is quick enough for that.
"""

import ast
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from decisionsim.contract.code.source_digest import Statement, last_name

_READS = re.compile(r"read|load|scan_|open|File$|^[Dd]ataset$")
_WRITE_MODE = re.compile(r"(r\+|[wax]\+?)[bt]?\+?")


def named_files(kept: list[Statement], names: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    """The files that these statements name in calls that read, and in no call that may write.

    ``names`` has the globals of each source file.
    """
    read, other = set(), set()
    for each in kept:
        for call in ast.walk(each.node):
            if isinstance(call, ast.Call):
                texts = _texts(call, names.get(each.file, {}))
                writes = any(map(_WRITE_MODE.fullmatch, texts))
                if texts and _READS.search(last_name(call)) and not writes:
                    read.add(texts[0])
                elif last_name(call) not in ("Path", "print", "str", "exists", "is_file"):
                    other.update(texts)
    return (os.path.abspath(path) for path in sorted(read - other) if os.path.isfile(path))


def _texts(call: ast.Call, names: Mapping[str, Any]) -> list[str]:
    """The arguments whose values are known."""
    given = [*call.args, *(keyword.value for keyword in call.keywords)]
    if isinstance(call.func, ast.Attribute):  # as in Path("a.txt").read_text()
        given.insert(0, call.func.value)
    return list(filter(None, (_text(each, names) for each in given)))


def _text(node: ast.expr, names: Mapping[str, Any]) -> str:
    """The value of a constant, a global or a path that is joined from them; else ''."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        left, right = _text(node.left, names), _text(node.right, names)
        return os.path.join(left, right) if left and right else ""
    if isinstance(node, ast.Attribute) and node.attr == "parent":
        return os.path.dirname(_text(node.value, names))
    if isinstance(node, ast.Call) and last_name(node) in ("Path", "str") and len(node.args) == 1:
        return _text(node.args[0], names)
    value = names.get(node.id) if isinstance(node, ast.Name) else getattr(node, "value", None)
    return str(value) if isinstance(value, str | Path) else ""
