"""What source code means: a digest of the statements that a definition can reach.

Comments, layout, docstrings and the Python version do not enter it, nor do definitions that nothing
reachable names. Where code looks names up at run time, everything counts.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from decisionsim.common.contents import text_digest
from decisionsim.common.errors import InputError
from decisionsim.common.sources import Sources

IMPORTS_BY_NAME = frozenset(("import_module", "__import__", "instantiate"))
_LOOKS_UP_NAMES = IMPORTS_BY_NAME | {
    *("globals", "locals", "vars", "dir", "getattr", "attrgetter", "eval", "exec", "getmembers"),
    *("__dict__", "__subclasses__", "modules", "pickle", "joblib", "dill", "torch"),
}
_HARMLESS_DECORATORS = {"dataclass", "cache", "lru_cache", "shared_setup"}
_HARMLESS_DECORATORS |= {"jit", "njit", "vectorize", "kernel", "helper"}
_REGISTERS_CLASSES = re.compile(r"__init_subclass__|metaclass")
_QUOTED_TYPE = re.compile(r"[\w.\[\]]+(( ?\| ?|, ?)[\w.\[\]]+)*")
_UNIMPORTANT_FIELDS = ("kind", "type_comment", "type_ignores", "ctx")
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


class Statement(NamedTuple):
    """One statement at the top of a module. It counts only if it ``defines`` a name that is used;
    one that defines none may have any effect, and always counts."""

    file: str
    node: ast.stmt
    defines: frozenset[str]
    uses: frozenset[str]


def reachable(sources: Sources, roots: Iterable[str] | None) -> list[Statement]:
    """The statements on which the names ``roots`` depend. With ``None``, all of them."""
    every = [each for name in sorted(sources) for each in statements(name, sources[name])]
    if roots is None or any(_REGISTERS_CLASSES.search(text) for text in sources.values()):
        return every
    names, size = set(roots), -1
    while len(names) > size:
        size = len(names)
        kept = [each for each in every if not each.defines or each.defines & names]
        names.update(*(each.uses for each in kept))
    if names & _LOOKS_UP_NAMES:
        return [each for each in every if not _is_script_part(each.node)]
    return [each for each in kept if not _is_script_part(each.node)]


def source_digest(kept: list[Statement]) -> str:
    """A digest of statements that leaves out layout, comments and unread docstrings."""
    docs_matter = any("__doc__" in each.uses for each in kept)
    return text_digest(repr([(each.file, _canonical(each.node, docs_matter)) for each in kept]))


@lru_cache(maxsize=2000)
def statements(file: str, text: str) -> list[Statement]:
    """The top-level statements of a module. Raises ``InputError`` for a syntax error."""
    try:
        body = ast.parse(text).body
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}") from None
    found = []
    for node in (part for whole in body if not _is_text(whole) for part in _split(whole)):
        if _is_script_part(node):
            found.append(Statement(file, node, frozenset({"__main__"}), frozenset()))
        else:
            found.append(Statement(file, node, frozenset(_defined(node)), frozenset(_used(node))))
    return found


def _split(node: ast.stmt) -> list[ast.stmt]:
    """An import of several names is several imports."""
    if isinstance(node, ast.Import):
        return [ast.Import([alias]) for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        return [ast.ImportFrom(node.module, [alias], node.level) for alias in node.names]
    return [node]


def _is_text(node: Any) -> bool:
    is_constant = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_constant and isinstance(node.value.value, str)


def _is_script_part(node: ast.stmt) -> bool:
    is_guard = isinstance(node, ast.If) and not node.orelse
    return is_guard and ast.unparse(node.test) == "__name__ == '__main__'"  # type: ignore[attr-defined]


def last_name(node: ast.expr) -> str:
    """``c`` of ``a.b.c`` or of ``a.b.c(...)``."""
    node = node.func if isinstance(node, ast.Call) else node
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def _defined(node: ast.stmt) -> list[str]:
    """The names that a statement binds, if that is all that it does."""
    if isinstance(node, _Definition):
        is_harmless = {last_name(each) for each in node.decorator_list} <= _HARMLESS_DECORATORS
        return [node.name] if is_harmless else []
    if isinstance(node, ast.Import | ast.ImportFrom):
        (alias,) = node.names
        is_special = alias.name == "*" or getattr(node, "module", "") == "__future__"
        return [] if is_special else [alias.asname or alias.name.partition(".")[0]]
    if isinstance(node, ast.Assign | ast.AnnAssign):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        parts = [part for target in targets for part in getattr(target, "elts", [target])]
        calls = any(isinstance(each, ast.Call | ast.NamedExpr) for each in ast.walk(node))
        if not calls and all(isinstance(part, ast.Name) for part in parts):
            return [part.id for part in parts]
    return []


def _used(node: ast.stmt) -> Iterator[str]:
    for each in ast.walk(node):
        if isinstance(each, ast.Name | ast.Attribute):
            yield last_name(each)
        elif isinstance(each, ast.alias):
            yield each.name
        elif isinstance(each, ast.Constant) and _QUOTED_TYPE.fullmatch(str(each.value)):
            yield from re.findall(r"\w+", str(each.value))


def _canonical(node: Any, docs_matter: bool) -> Any:
    """Nested tuples. Empty fields are left out, since each Python version adds some."""
    if isinstance(node, list):
        items = [each for each in node if docs_matter or not _is_text(each)]
        return [_canonical(each, docs_matter) for each in items if not isinstance(each, ast.Pass)]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = {k: x for k, x in ast.iter_fields(node) if k not in _UNIMPORTANT_FIELDS}
    if isinstance(node, ast.JoinedStr):  # some versions pad an f-string with empty text
        fields["values"] = [each for each in node.values if getattr(each, "value", None) != ""]
    parts = [(k, _canonical(x, docs_matter)) for k, x in fields.items() if x is not None]
    return type(node).__name__, [part for part in parts if part[1] != []]
