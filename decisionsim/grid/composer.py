"""Hydra's composition of the config tree, once for each combination of group choices."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.config_search_path import SearchPathQuery
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from decisionsim import tasks
from decisionsim.common.errors import InputError, nearest, suggest
from decisionsim.contract import hydra_adapter
from decisionsim.grid.axes import flatten
from decisionsim.grid.config_files import ROOT, SWEEPER, ConfigFolder, with_text
from decisionsim.grid.syntax import override_text
from decisionsim.store.plan import GROUPS

_PACKAGE = Path(__file__).parent.parent
# In a clone, and in an editable install, the tree lies beside the package.
PACKAGED = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
USE_A_BACKEND = (
    "Hydra launchers are not used: choose backend=slurm (for submitit), backend=ray or "
    "backend=local (for joblib and basic)"
)
HYDRA_ERRORS = (HydraException, OmegaConfBaseException, ValueError, KeyError, RecursionError)
MAX_INCLUSIONS = 40  # of one file, in one composition


class Composed(NamedTuple):
    """The config of one choice of groups."""

    values: dict[str, Any]  # by dotted key: unchecked, and with interpolations unresolved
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


def option_hint(group: str, option: str, known: Sequence[str]) -> str:
    """What to write in place of a task, agent or environment that does not exist."""
    own = f"; or, for Name in your file model.py, write {group}=model.Name"
    return suggest(option, known) + ("" if nearest(option, known) else own)


def refuse_launch_key(key: str) -> None:
    """Refuse a key by which Hydra is told where jobs run, or where their folders go."""
    if key.startswith(("hydra/launcher", "hydra.launcher")):
        raise InputError(USE_A_BACKEND)
    if key in ("hydra.run.dir", "hydra.sweep.dir", "hydra.sweep.subdir"):
        raise InputError(f"{key} is not used: name the sweep folder with out=")


@contextmanager
def composing(what: str) -> Iterator[None]:
    """Turn Hydra's errors into an ``InputError`` of one line."""
    try:
        yield
    except InputError:
        raise
    except HYDRA_ERRORS as error:
        if (getattr(error, "missing_cfg_file", None) or "").startswith("hydra/launcher/"):
            raise InputError(USE_A_BACKEND) from None
        cause = error.__cause__ if isinstance(error.__cause__, OmegaConfBaseException) else ""
        reason = f"{error} {str(cause).partition(chr(10))[0]}".partition("Config search path")[0]
        raise InputError(f"cannot compose {what}: {' '.join(reason.split())}") from None


def _inclusion_limit() -> Callable[[str], None]:
    """For one composition, in which Hydra would follow a file that includes itself for ever."""
    loads: Counter[str] = Counter()

    def count(config_path: str) -> None:
        loads[config_path] += 1
        if loads[config_path] > MAX_INCLUSIONS:
            raise InputError(
                f"{config_path} includes itself through defaults, or is included over "
                f"{MAX_INCLUSIONS} times"
            )

    return count


class Composer:
    """Composes the packaged config tree with the user's folders.

    It has its own loader, so it also works inside a user's Hydra application.
    """

    def __init__(self, config_dirs: Sequence[str | Path] = ()) -> None:
        self.folders = user_folders(config_dirs)
        search_path = hydra_adapter.create_config_search_path(
            f"{ConfigFolder.scheme()}://{PACKAGED}"
        )
        for folder in self.folders:  # a user's file wins over a packaged one of the same name
            address = f"{ConfigFolder.scheme()}://{folder}"
            search_path.prepend("user", address, SearchPathQuery(provider="main"))
        hydra_adapter.register_source(ConfigFolder)
        self._loader = hydra_adapter.ConfigLoader(search_path)
        self._composed: dict[tuple[str, ...], Composed] = {}

    @property
    def code_folders(self) -> list[Path]:
        """Where a user's modules are looked for."""
        return [*(place for f in self.folders for place in (f, f.parent)), Path.cwd()]

    def is_group(self, key: str) -> bool:
        """Whether ``key`` is a config group with at least one option."""
        return any(os.path.isdir(folder / key) for folder in (*self.folders, PACKAGED)) and (
            "." not in key and bool(self.options(key))
        )

    def options(self, group: str) -> list[str]:
        """The names of a group's config files."""
        return self._loader.repository.get_group_options(group)  # the loader would copy it first

    def is_users(self, group: str, option: str) -> bool:
        """Whether one of the user's folders has this option."""
        return any((folder / group / f"{option}.yaml").is_file() for folder in self.folders)

    @cached_property
    def folder_tasks(self) -> dict[str, str]:
        """Targets of the packaged tasks with no YAML: ``my_task/task.py`` defines ``MyTask``."""
        targets = {}
        for file in (file for place in tasks.__path__ for file in Path(place).glob("*/task.py")):
            name, title = file.parent.name, file.parent.name.title().replace("_", "")
            if name not in self.options("task") and f"class {title}(" in file.read_text("utf-8"):
                targets[name] = f"{tasks.__name__}.{name}.task.{title}"
        return targets

    def is_code(self, group: str, option: Any) -> bool:
        """Whether ``option`` is a function or class, or its ``module.name``, and no file."""
        if group not in GROUPS or option is None:
            return False
        if not isinstance(option, str):
            return True
        if group == "task" and option in self.folder_tasks:
            return True
        is_dotted = re.fullmatch(r"[^\W\d]\w*(\.[^\W\d]\w*)+", option)
        return (
            bool(is_dotted) and not option.endswith(".yaml") and option not in self.options(group)
        )

    def require(self, group: str, option: Any) -> None:
        """Refuse an option that has no file, and suggest the nearest."""
        folder, _, name = f"{group}/{option}".rpartition("/")
        if name not in self.options(folder):
            hint = suggest(str(option), self.options(group))
            if group in GROUPS:
                hint = option_hint(group, str(option), self.options(group))
            if any(os.path.isfile(each / folder / f"{name}.yml") for each in self.folders):
                hint = f"rename {name}.yml to {name}.yaml"
            raise InputError(f"{group}={option} does not exist: {hint}")

    def compose(self, choices: Mapping[str, Any]) -> Composed:
        """The config for these options. A group whose option is ``None`` or code is left empty."""
        files = {g: None if self.is_code(g, option) else option for g, option in choices.items()}
        standard = (*GROUPS, "backend")
        overrides = tuple(
            f"{'' if group in standard else '+'}{group}={override_text(str(option))}"
            if option
            else f"~{group}"
            for group, option in files.items()
        )
        if overrides not in self._composed:
            for group, option in files.items():
                if option:
                    self.require(group, option)
            self._composed[overrides] = self._load(list(overrides))
        return self._composed[overrides]

    def _load(self, overrides: list[str]) -> Composed:
        self._loader.on_load = _inclusion_limit()
        with composing(" ".join(overrides)):
            config = self._loader.load_configuration(ROOT, overrides, RunMode.RUN)
        choices = dict(config.hydra.runtime.choices)
        if choices["hydra/launcher"] != "basic":
            raise InputError(USE_A_BACKEND)
        tree = with_text(OmegaConf.to_container(config))
        del tree["hydra"]
        grids = tree.pop("grids", None) or []
        if not isinstance(grids, list) or not all(isinstance(grid, dict) for grid in grids):
            raise InputError("grids must be a list, each item a mapping from keys to their values")
        sweeper, replaced = (tree.pop(key, None) or {} for key in (SWEEPER, "overrides"))
        if not isinstance(sweeper, dict) or not isinstance(replaced, dict):
            raise InputError("hydra.sweeper.params and overrides must map keys to their values")
        return Composed(flatten(tree), choices, grids, sweeper, replaced)
