"""Planning a sweep of a user's own Hydra app, by Hydra's rules: a cell is its resolved config."""

import base64
import itertools
import math
import os
import pickle
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from hydra._internal import utils as hydra_utils
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from decisionsim.common.contents import text_digest
from decisionsim.common.errors import InputError
from decisionsim.contract.app import App, app_task, load_app, overridden, set_hydra, typed
from decisionsim.contract.task import APP_CONFIG, Input
from decisionsim.contract.values import show
from decisionsim.grid import syntax
from decisionsim.grid.axes import MAX_CELLS, Interval
from decisionsim.grid.composer import USE_A_BACKEND
from decisionsim.grid.hydra_state import HydraState
from decisionsim.grid.sources import Loader, importing

OURS = "sweep."
_OUR_KEYS = (
    "replicates",
    "seed",
    "out",
    "dry_run",
    "backend",
    "precision",
    "timeout",
    "where",
    "check",
    "old_rows",
)
_UNUSED = ("hydra.run.dir", "hydra.sweep.dir", "hydra.sweep.subdir")
_ERRORS = (HydraException, OmegaConfBaseException, ValueError)


class Script(NamedTuple):
    """What the command line says about an app, apart from its overrides."""

    path: Path
    config_name: str | None = None
    config_path: str | None = None
    config_dirs: Sequence[str] = ()


class Base(NamedTuple):
    """The config of one choice of groups."""

    pickled: bytes
    config: DictConfig
    hydra: DictConfig
    stored: Input


class Job(NamedTuple):
    columns: dict[str, Any]
    groups: list[str]  # the overrides that chose its base
    inputs: dict[str, Input]
    config: DictConfig


@contextmanager
def opened(script: Script, loader: Loader) -> Iterator["AppGrid"]:
    """Afterwards Hydra's and OmegaConf's global state is the caller's again."""
    if not script.path.is_file():
        raise InputError(f"--app {script.path} is not a file")
    main = sys.modules["__main__"]
    with HydraState.present().copied():
        try:
            with importing(str(script.path)), loader.freezer.script(script.path) as code:
                app = load_app(code, os.path.abspath(script.path))
            task = app_task(app)
            loader.keep(f"{app.name}.__main__", task, loader.freezer.freeze([app.name], None))
            # Neither the time nor the output folder may tell one cell from another.
            OmegaConf.register_new_resolver("now", lambda *_: "0", replace=True)
            yield AppGrid(script, app, task)
        finally:
            sys.modules["__main__"] = main


class AppGrid:
    def __init__(self, script: Script, app: App, task: Any) -> None:
        self.task, self._name = task, script.config_name or app.config_name
        file, module = hydra_utils.detect_calling_file_or_module_from_task_function(app.function)
        search_path = hydra_utils.create_automatic_config_search_path(
            file, module, script.config_path or app.config_path
        )
        for folder in script.config_dirs:
            search_path.append("command-line", f"file://{os.path.abspath(folder)}")
        self._loader = ConfigLoaderImpl(search_path)
        self._bases: dict[tuple[str, ...], Base] = {}
        with _refusing(str(script.path)):
            self._default = self._loader.load_configuration(self._name, [], RunMode.MULTIRUN)
            self._groups = self._loader._parse_overrides_and_create_caching_repo(self._name, [])[1]

    @property
    def is_multirun(self) -> bool:
        return bool(self._default.hydra.mode == RunMode.MULTIRUN)

    def split(self, overrides: Sequence[str]) -> tuple[list[str], list[str]]:
        """Ours, and the app's. A key that both have is the app's, and ours begins with sweep."""
        ours, theirs = [], []
        for word in overrides:
            top = word.partition("=")[0].partition(".")[0]
            if word.startswith(OURS) and word[len(OURS) :].startswith(_OUR_KEYS):
                ours.append(word.removeprefix(OURS))
            elif top in _OUR_KEYS and not self.has(top):
                ours.append(word)
            else:
                theirs.append(word)
        return ours, theirs

    def has(self, key: str) -> bool:
        """A folder with no options is no group: the sweep's own may lie among the configs."""
        is_group = self._groups.group_exists(key) and self._groups.get_group_options(key)
        return bool(is_group) or key in self._default.keys()  # noqa: SIM118

    def axes(self, overrides: Sequence[str]) -> dict[str, Sequence[Any]]:
        """By key, with its ``+`` or ``~``. The command's replace ``hydra.sweeper.params``."""
        sweeper = self._default.hydra.sweeper
        written: Any = OmegaConf.to_container(sweeper.params) if sweeper.get("params") else {}
        words = [f"{key}={value}" for key, value in written.items()]
        axes: dict[str, tuple[str, Sequence[Any]]] = {}
        for word in [*words, *overrides]:
            key, equals, text = word.partition("=")
            name = key.lstrip("+~")
            if name.startswith(("hydra/launcher", "hydra.launcher")):
                raise InputError(USE_A_BACKEND)
            if name in _UNUSED:
                raise InputError(f"{name} is not used: name the sweep folder with out=")
            if not equals and key[:1] != "~":
                raise InputError(f"cannot read {word}: write key=value")
            options = self._groups.get_group_options
            values = syntax.values_in(name.partition("@")[0], text, options) if equals else [None]
            if isinstance(values[0], Interval):
                raise InputError(f"{word} is an interval: list an app's values, or give a range")
            axes[name] = key, values
        if (size := math.prod(len(values) for _, values in axes.values())) > MAX_CELLS:
            raise InputError(f"the sweep has {size:,} cells: a plan holds at most {MAX_CELLS:,}")
        return dict(axes.values())

    def jobs(self, axes: dict[str, Sequence[Any]], shown: Sequence[str]) -> Iterator[Job]:
        """``shown`` are further keys to give as columns."""
        composing = [key for key in axes if self._needs_composing(key)]
        others = [key for key in axes if key not in composing]
        for chosen in itertools.product(*(axes[key] for key in composing)):
            groups = list(map(_word, composing, chosen))
            base = self.base(groups)
            choices = base.hydra.runtime.choices.items()
            columns = {key: x for key, x in choices if not key.startswith("hydra/")}
            checked = [[(key, typed(base.config, key, x)) for x in axes[key]] for key in others]
            for values in itertools.product(*checked):
                words = [*groups, *itertools.starmap(_word, values)]
                with _refusing(" ".join(words)):
                    config = overridden(base.pickled, values)
                set_hydra(base.hydra, config, job__override_dirname=",".join(sorted(words)))
                keys = dict.fromkeys([*shown, *(key.lstrip("+~") for key in others)])
                own = columns | {key: _column(config, key) for key in keys if key not in columns}
                job = Input({"values": values, "words": words})
                job.digest = text_digest(repr([_resolved(config), _effects(base.hydra)]))
                yield Job(own, groups, {"base": base.stored, APP_CONFIG: job}, config)

    def _needs_composing(self, key: str) -> bool:
        name = key.lstrip("+~").partition("@")[0]
        return name.startswith("hydra.") or self._groups.group_exists(name)

    def base(self, groups: Sequence[str]) -> Base:
        if tuple(groups) not in self._bases:
            with _refusing(" ".join(groups)):
                config = self._loader.load_configuration(self._name, list(groups), RunMode.RUN)
            node = config.hydra
            del config.__dict__["_content"]["hydra"]
            node._set_parent(None)
            with open_dict(node):  # these hold this machine's paths, and may hold its secrets
                node.runtime.update(cwd=".", output_dir=".", config_sources=[])
                node.update(searchpath=[], mode=RunMode.MULTIRUN)
                for unused in ("launcher", "sweeper", "help", "hydra_help", "hydra_logging"):
                    del node.__dict__["_content"][unused]
                node.job.update(num=0, id="0")
                node.job.env_set.update({key: f"${{oc.env:{key}}}" for key in node.job.env_copy})
            pickled = pickle.dumps(config)
            stored = Input(base64.b64encode(pickle.dumps((pickled, node))).decode())
            content = OmegaConf.to_container(config), _effects(node), dict(node.runtime.choices)
            stored.digest = text_digest(repr(content))
            self._bases[tuple(groups)] = Base(pickled, config, node, stored)
        return self._bases[tuple(groups)]

    def base_digests(self, choices: Sequence[Sequence[str]]) -> Iterator[tuple[Sequence[str], str]]:
        """Of those choices of groups that can still be composed."""
        for groups in choices:
            with suppress(InputError):
                yield groups, self.base(groups).stored.digest


@contextmanager
def _refusing(what: str) -> Iterator[None]:
    try:
        yield
    except _ERRORS as error:
        cause = error.__cause__ if isinstance(error.__cause__, OmegaConfBaseException) else ""
        reason = f"{error} {str(cause).partition(chr(10))[0]}".partition("Config search path")[0]
        raise InputError(f"cannot compose {what}: {' '.join(reason.split())}") from None


def spelled(values: Mapping[str, Any]) -> list[str]:
    """A mapping as overrides, in which a list or a range is an axis."""
    axes = {key: x if isinstance(x, list | range) else [x] for key, x in values.items()}
    return [f"{key}={','.join(map(syntax.spell, axis))}" for key, axis in axes.items()]


def _word(key: str, value: Any) -> str:
    return key if key[0] == "~" and value is None else f"{key}={syntax.spell(_bare(value))}"


def _bare(value: Any) -> Any:
    return getattr(value, "natural", value) if show(value) in ("null", "true", "false") else value


def _effects(node: DictConfig) -> Any:
    """What else of Hydra's own settings a result can depend on."""
    return node.job.chdir, OmegaConf.to_container(node.job.env_set)


def _resolved(config: Any) -> Any:
    """Without the ``hydra`` node. What cannot be resolved before the job runs stays as written."""
    if not OmegaConf.is_config(config):
        return config
    resolved = {}
    is_root = config._get_parent() is None
    for key in config if isinstance(config, DictConfig) else range(len(config)):
        if not (is_root and key == "hydra"):
            try:
                resolved[key] = _resolved(config[key])
            except OmegaConfBaseException:
                resolved[key] = str(config._get_node(key))
    return getattr(OmegaConf.get_type(config), "__name__", ""), resolved


def _column(config: DictConfig, key: str) -> Any:
    """A value that comes from the environment may be a secret, and is shown as it was written."""
    parent, _, leaf = key.rpartition(".")
    with suppress(OmegaConfBaseException, ValueError, KeyError, AttributeError):
        holder = OmegaConf.select(config, parent) if parent else config
        node = holder._get_node(leaf if isinstance(holder, DictConfig) else int(leaf))
        if "oc.env" in str(node):
            return str(node)
        value = OmegaConf.select(config, key)
        if OmegaConf.is_config(value):
            value = OmegaConf.to_container(value, resolve=True, enum_to_str=True)
        return value if isinstance(value, bool | int | float | list | dict | None) else show(value)
    return None
