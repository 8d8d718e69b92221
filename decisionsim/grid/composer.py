"""Hydra's composition of the config tree, once for each combination of group choices."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from decisionsim.common.errors import InputError, suggest
from decisionsim.grid.axes import flatten

_PACKAGE = Path(__file__).parent.parent
# In a clone, and in an editable install, the tree lies beside the package.
PACKAGED = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
NEEDS_HEADER = "an experiment file must have '# @package _global_' as its first line"
USE_A_BACKEND = (
    "Hydra launchers are not used: choose backend=slurm (for submitit), backend=ray or "
    "backend=local (for joblib and basic)"
)


class Composed(NamedTuple):
    values: dict[str, Any]  # by dotted key, interpolations unresolved
    choices: dict[str, str | None]
    grids: list[dict[str, Any]]
    sweeper: dict[str, Any]  # hydra.sweeper.params, which every grid starts from
    overrides: dict[str, Any]  # which replace the grids' values, as the command line's do


def user_folders(given: Sequence[str | Path]) -> list[Path]:
    """The ``--config-dir`` folders, then the user's standing one."""
    for folder in given:
        if not Path(folder).is_dir():
            raise InputError(f"--config-dir {folder} is not a folder")
    home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    standing = Path(os.environ.get("DECISIONSIM_CONFIG_DIR") or home / "decisionsim")
    return [Path(f).absolute() for f in (*given, standing) if os.path.isdir(f)]


class Composer:
    """Uses its own loader, so it also works inside a user's Hydra application."""

    def __init__(self, config_dirs: Sequence[str | Path] = ()) -> None:
        self.folders = user_folders(config_dirs)
        search_path = create_config_search_path(f"file://{PACKAGED}")
        for folder in self.folders:  # a user's file wins over a packaged one of the same name
            search_path.prepend("user", f"file://{folder}", SearchPathQuery(provider="main"))
        self._loader = ConfigLoaderImpl(search_path)
        self._composed: dict[tuple[str, ...], Composed] = {}

    @property
    def code_folders(self) -> list[Path]:
        """Where a user's modules are looked for."""
        return [*(place for f in self.folders for place in (f, f.parent)), Path.cwd()]

    def is_group(self, key: str) -> bool:
        return any((folder / key).is_dir() for folder in (*self.folders, PACKAGED)) and (
            "." not in key and bool(self.options(key))
        )

    def options(self, group: str) -> list[str]:
        return self._loader.get_group_options(group)

    def is_users(self, group: str, option: str) -> bool:
        return any((folder / group / f"{option}.yaml").is_file() for folder in self.folders)

    def require(self, group: str, option: Any) -> None:
        folder, _, name = f"{group}/{option}".rpartition("/")
        if name not in self.options(folder):
            hint = suggest(str(option), self.options(group))
            raise InputError(f"{group}={option} does not exist: {hint}")

    def compose(self, choices: Mapping[str, Any]) -> Composed:
        standard = ("task", "agent", "env", "backend")
        overrides = tuple(
            f"{'' if group in standard else '+'}{group}={option}" if option else f"~{group}"
            for group, option in choices.items()
        )
        if overrides not in self._composed:
            for group, option in choices.items():
                if option:
                    self.require(group, option)
            self._composed[overrides] = self._load(list(overrides))
        return self._composed[overrides]

    def _load(self, overrides: list[str]) -> Composed:
        try:
            config = self._loader.load_configuration("config", overrides, RunMode.RUN)
        except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
            reason = str(error) or str(error.__cause__)
            reason = " ".join(reason.partition("Config search path")[0].split())
            if "hydra/launcher" in reason:
                raise InputError(USE_A_BACKEND) from None
            if "@experiment." in reason:
                raise InputError(NEEDS_HEADER) from None
            raise InputError(f"cannot compose {' '.join(overrides)}: {reason}") from None
        tree: Any = OmegaConf.to_container(config)
        hydra = tree.pop("hydra")
        if hydra["runtime"]["choices"]["hydra/launcher"] != "basic":
            raise InputError(USE_A_BACKEND)
        if isinstance(tree.get("experiment"), dict):
            raise InputError(NEEDS_HEADER)
        grids = tree.pop("grids", None) or []
        if not isinstance(grids, list) or not all(isinstance(grid, dict) for grid in grids):
            raise InputError("grids must be a list, each item a mapping from keys to their values")
        sweeper = hydra["sweeper"].get("params") or {}
        replaced = tree.pop("overrides", None) or {}
        return Composed(flatten(tree), hydra["runtime"]["choices"], grids, sweeper, replaced)
