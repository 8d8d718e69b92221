"""Loading the script that ``--app`` names, once its text shows that it is a Hydra app."""

import ast
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from omegaconf import OmegaConf

from decisionsim.common.errors import InputError
from decisionsim.contract.app import App, AppTask, app_task, load_app
from decisionsim.contract.code.freezing import Freezer
from decisionsim.contract.hydra_adapter import HydraState
from decisionsim.grid.code_loader import Loader, importing


class Script(NamedTuple):
    """What the command line says about an app, apart from its overrides."""

    path: Path
    config_name: str | None = None
    config_path: str | None = None
    config_dirs: Sequence[str] = ()


@contextmanager
def opened(path: Path, loader: Loader) -> Iterator[tuple[App, type[AppTask]]]:
    """Load an app for planning. Afterwards Hydra's global state is the caller's again."""
    if not path.is_file():
        raise InputError(f"--app {path} is not a file")
    with borrowed_hydra():
        with importing(str(path)):
            _require_hydra_main(path)
            with loader.freezer.script(path) as code:
                app = load_app(code, os.path.abspath(path))
        task = app_task(app)
        loader.keep(f"{app.name}.__main__", task, loader.freezer.freeze([app.name], None))
        stop_clock()
        yield app, task


@contextmanager
def borrowed_hydra() -> Iterator[None]:
    """For loading an app in the caller's process, whose script and configs come back afterwards."""
    main = sys.modules["__main__"]
    with HydraState.present().copied():
        try:
            yield
        finally:
            sys.modules["__main__"] = main


def stop_clock() -> None:
    """Neither the time nor the output folder may tell one cell from another."""
    OmegaConf.register_new_resolver("now", lambda *_: "0", replace=True)


def _require_hydra_main(path: Path) -> None:
    """Nothing would stop any other script, so it must not begin.

    The script may use ``hydra.main`` itself, or call a definition of the user's that leads there.
    """
    with Freezer() as freezer:
        with freezer.script(path):
            pass
        trees = {k: ast.parse(x) for k, x in freezer.freeze([path.stem], None).sources.items()}
    script = trees.pop(path.name)
    unused = [(node, tree) for tree in trees.values() for node in tree.body]
    reached: list[tuple[ast.AST, ast.Module]] = [(script, script)]
    for node, tree in reached:
        names = set(_names_used(node, _imported_names(tree)))
        leaves = {name.rpartition(".")[2] for name in names}
        if names & {"hydra.main", "hydra.main.main"} or "hydra_main" in leaves:  # hydra-zen's
            return
        reached += [each for each in unused if _defined_names(each[0]) & leaves]
        unused = [each for each in unused if each not in reached]
    raise InputError(
        f"{path} has no function with the decorator @hydra.main, so it was not run: to sweep a "
        f"plain function in it, write task={path.stem}.NAME in place of --app"
    )


def _imported_names(tree: ast.Module) -> dict[str, str]:
    """The dotted name behind each name that an import binds."""
    return {
        alias.asname or alias.name: f"{getattr(node, 'module', '') or ''}.{alias.name}".lstrip(".")
        for node in ast.walk(tree)
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }


def _names_used(node: ast.AST, imported: dict[str, str]) -> Iterator[str]:
    """Dotted, as they were imported."""
    for each in ast.walk(node):
        if isinstance(each, ast.Name | ast.Attribute) and isinstance(each.ctx, ast.Load):
            first, dot, rest = ast.unparse(each).partition(".")
            yield imported.get(first, first) + dot + rest


def _defined_names(node: ast.stmt) -> set[str]:
    targets = node.targets if isinstance(node, ast.Assign) else []
    return {getattr(node, "name", ""), *map(ast.unparse, targets)} - {""}
