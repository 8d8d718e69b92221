"""The jobs of a user's own Hydra app, as Hydra's multirun makes them. A cell is a resolved config.

Hydra composes the config of the whole command, and then each job's. Here it composes only once for
each choice of config groups; its own code then applies a job's other overrides to a copy.
"""

import base64
import copy
import itertools
import math
import os
import pickle
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.config_search_path import SearchPathQuery
from hydra.core.override_parser.types import (
    ChoiceSweep,
    Glob,
    IntervalSweep,
    Override,
    RangeSweep,
    Transformer,
)
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from decisionsim.common.contents import text_digest
from decisionsim.common.errors import InputError
from decisionsim.contract import hydra_adapter
from decisionsim.contract.app import App, overridden, packed
from decisionsim.contract.hydra_adapter import parse_override
from decisionsim.contract.task import APP_CALLBACKS, APP_CONFIG, Input
from decisionsim.contract.values import mapped, natural, show
from decisionsim.grid import syntax
from decisionsim.grid.app_script import Script
from decisionsim.grid.axes import Interval, exact_range, flatten, refuse_too_many
from decisionsim.grid.cell_table import read_overrides
from decisionsim.grid.code_loader import importing
from decisionsim.grid.composer import HYDRA_ERRORS, composing, refuse_launch_key
from decisionsim.grid.conditions import Condition
from decisionsim.store.parts import BARE

OURS = "sweep."
MULTIRUN = {"-m", "--multirun"}
_OUR_KEYS = {"replicates", "seed", "out", "dry_run", "backend", "precision", "timeout", "where"}
_OUR_KEYS |= {"check", "old_rows", "cells", "design", "samples", "minimise", "maximise", "search"}
OPTUNA_SWEEPER = "hydra_plugins.hydra_optuna_sweeper.optuna_sweeper.OptunaSweeper"
_TAKEN = ("task", "cell_id", "replicate")
"""Our own columns. An app's keys of these names get ``app.`` before them."""
_WORKERS_RESOLVERS = ("oc.env", "now", "hydra")


class AppConfig(NamedTuple):
    """A config, with its ``hydra`` node apart."""

    pickled: bytes
    config: DictConfig
    hydra: DictConfig
    stored: Input
    is_multirun: bool  # by its hydra.mode

    @classmethod
    def of(cls, stored: Input) -> "AppConfig":
        """The config that a plan holds."""
        pickled, node = pickle.loads(base64.b64decode(stored.value))
        return cls(pickled, pickle.loads(pickled), node, stored, True)


class Argument(NamedTuple):
    """One override, as text and as Hydra reads it."""

    word: str
    override: Override
    is_composed: bool  # it chooses a config group or sets Hydra's own config


class Job(NamedTuple):
    """One cell of an app."""

    columns: dict[str, Any]
    groups: list[str]  # the overrides that chose its base
    inputs: dict[str, Input]
    config: DictConfig

    @property
    def values(self) -> dict[str, Any]:
        """The columns, as a plan's part has them."""
        return {BARE + column_name(key): value for key, value in self.columns.items()}

    def tested(self, keys: Sequence[str]) -> dict[str, Any]:
        """The values of those of ``keys`` that it has."""
        absent = object()
        found = {
            key: self.columns.get(key, OmegaConf.select(self.config, key, default=absent))
            for key in keys
        }
        return {key: value for key, value in found.items() if value is not absent}

    def is_kept(self, conditions: Sequence[Condition]) -> bool:
        """Whether all the conditions hold of it."""
        return all(each.keeps(self.tested(each.keys)) for each in conditions)


def column_name(key: str) -> str:
    """The column of one of an app's keys."""
    return f"app.{key}" if key in _TAKEN else key


class AppGrid:
    """One command for an app. ``ours`` are its words for the sweep; the others are the app's."""

    def __init__(self, script: Script, app: App, overrides: Sequence[str]) -> None:
        self._name = script.config_name or app.config_name
        path = hydra_adapter.search_path_of(app.function, script.config_path or app.config_path)
        for folder in script.config_dirs:
            address = f"file://{os.path.abspath(folder)}"
            path.prepend("command-line", address, SearchPathQuery(provider="schema"))
        self._loader = hydra_adapter.ConfigLoader(path)
        self._composed: dict[tuple[Any, ...], AppConfig] = {}
        for word in set(overrides) - {"hydra/launcher=basic"}:
            refuse_launch_key(word.partition("=")[0].lstrip("+~"))
        words = [*overrides, *_added_by(app)]
        searching = [word for word in words if word.startswith("hydra.searchpath=")]
        with composing(str(script.path)):
            self._groups = self._loader.groups(self._name, searching)

        # Whether a word such as seed=1 is the app's shows only in the configs that the others make.
        self.own_keys = {key for key in _OUR_KEYS if self._options(key)}
        self._read(words)
        bases = [self.base(groups) for groups in self._choices()]
        self.own_keys.update(str(key) for each in (self.whole, *bases) for key in each.config)
        self.ours = [word.removeprefix(OURS) for word in words if self._is_ours(word)]
        if len(self.ours) + len(self._typed) < len(words):
            self._read(words)
        self.ignores_groups = any(_for_all(x.hydra) != _for_all(self.whole.hydra) for x in bases)
        """Whether a swept group has a sweep or callbacks of its own, which Hydra does not use."""

    def _options(self, group: str) -> list[str]:
        """A folder with none is no group to us: the sweep's own may lie among the configs."""
        return self._groups.get_group_options(group) if self._groups.group_exists(group) else []

    def _is_ours(self, word: str) -> bool:
        """A key that both have is the app's, and ours then begins with ``sweep.``."""
        top = word.removeprefix(OURS).partition("=")[0].partition(".")[0]
        return top in _OUR_KEYS and (word.startswith(OURS) or top not in self.own_keys)

    def _argument(self, word: str) -> Argument:
        override = parsed(word)
        key, is_mapping = override.key_or_group, isinstance(override.value(), dict)
        is_hydras = override.is_hydra_override() or key == "hydra"
        is_composed = is_hydras or (self._groups.group_exists(key) and not is_mapping)
        return Argument(str(override.input_line), override, is_composed)

    def _read(self, words: Sequence[str]) -> None:
        """Set ``whole`` and ``axes``. The command's axes replace ``hydra.sweeper.params``."""
        self._typed = [self._argument(word) for word in words if not self._is_ours(word)]
        self._hydras = [arg.word for arg in self._typed if arg.override.is_hydra_override()]
        self.whole = self._whole()
        given = [*self._written(), *(arg for arg in self._typed if arg.word not in self._hydras)]
        self.given = {arg.override.get_key_element(): arg for arg in given}
        self.spans = {key: span for key, arg in self.given.items() if (span := _span(arg))}
        """The intervals. Each stands in ``axes`` as its lower end."""
        texts = {key: self._texts(arg) for key, arg in self.given.items()}
        refuse_too_many(math.prod(map(len, texts.values())))
        self.axes = {
            key: [self._argument(f"{key}={x}") for x in each] for key, each in texts.items()
        }

    def _whole(self) -> AppConfig:
        """The config of the whole command, which has the sweeper, the mode and the callbacks."""
        groups = [arg.word for arg in self._typed if arg.is_composed]
        base = self._compose(groups, RunMode.MULTIRUN)
        config, node = pickle.loads(base.pickled), copy.deepcopy(base.hydra)
        for _, override, is_composed in self._typed:
            if not (is_composed or override.is_sweep_override()):
                with suppress(*HYDRA_ERRORS):  # the key may exist only in the swept groups
                    hydra_adapter.apply_overrides(config, [override])
        words = [arg.word for arg in self._typed if arg.word not in self._hydras]
        node.overrides.task = words
        node.job.override_dirname = hydra_adapter.override_dirname(node, words)
        stored = Input(packed(pickled := pickle.dumps(config), node))
        hydra_adapter.set_hydra_node(config, node)
        stored.digest = text_digest(repr(_resolved(node.callbacks, None)))
        return base._replace(pickled=pickled, config=config, hydra=node, stored=stored)

    def _written(self) -> Iterator[Argument]:
        """``hydra.sweeper.params``. Text from the environment, say, is left for the worker."""
        sweeper = self.whole.hydra.sweeper
        self.has_optuna = sweeper.get("_target_") == OPTUNA_SWEEPER
        if sweeper.get("_target_") != hydra_adapter.BASIC_SWEEPER and not self.has_optuna:
            raise InputError(
                f"the app's sweeper {sweeper.get('_target_')} would not be used: add "
                "hydra/sweeper=basic, and list the values to run"
            )
        for key in (params := sweeper.get("params") or {}):
            watching = hydra_adapter.resolver_calls(*_WORKERS_RESOLVERS)
            with composing(f"hydra.sweeper.params.{key}"), watching as calls:
                arg = self._argument(f"{key}={params[key]}")
            if calls and isinstance(arg.override.value(), str) and not arg.is_composed:
                arg = self._argument(f"{key}={hydra_adapter.as_written(params, key)}")
            yield arg

    def _texts(self, arg: Argument) -> list[str]:
        """The values of an override, as Hydra's sweeper writes them for each job."""
        values: Any = arg.override.value()
        if isinstance(values, IntervalSweep):
            return [str(values.start)]
        if isinstance(values, Glob):
            group = arg.override.key_or_group
            values = values.filter(self._loader.get_group_options(group) or self._options(group))
        elif isinstance(values, RangeSweep):  # Hydra's own steps drift, and may include the end
            limits: Any = values.start, values.stop, values.step
            kind = int if all(isinstance(each, int) for each in limits) else float
            try:
                values = exact_range(*map(kind, limits))
            except InputError as error:
                raise InputError(f"{arg.word} is not allowed: {error}") from None
        elif isinstance(values, ChoiceSweep):
            values = values.list
        else:
            return [arg.override.get_value_element_as_str()]
        if not values:
            raise InputError(f"{arg.word} has no values")
        return list(map(Transformer.str, values))

    def _choices(self) -> Iterator[list[str]]:
        """Each combination of the overrides that need composing."""
        axes = [{x.is_composed and x.word: x for x in axis}.values() for axis in self.axes.values()]
        return map(self.groups_in, itertools.product(*axes))

    def groups_in(self, job: Sequence[Argument]) -> list[str]:
        """The overrides that choose a job's base."""
        return [*self._hydras, *(arg.word for arg in job if arg.is_composed)]

    def table(self, path: Path) -> list[list[Argument]]:
        """The rows of a table of cells."""

        def is_key(name: str) -> bool:
            return (
                name.startswith("+")
                or name.partition(".")[0] in self.own_keys
                or bool(self._options(name))
            )

        rows = [list(map(self._argument, words)) for words in read_overrides(path, is_key)]
        keys = {arg.override.get_key_element() for row in rows for arg in row}
        if twice := keys.intersection(arg.override.get_key_element() for arg in self._typed):
            raise InputError(f"{min(twice)} is set both in {path} and by an override")
        for key in keys:  # the table replaces hydra.sweeper.params, as an override does
            self.axes.pop(key, None), self.spans.pop(key, None)
        return rows

    def jobs(self, shown: Sequence[str], *zipped: Sequence[Sequence[Argument]]) -> Iterator[Job]:
        """The cells, in Hydra's order. ``shown`` are further keys to give as columns.

        Each of ``zipped`` is a further axis, of rows that set several keys.
        """
        callbacks = self.callbacks()
        axes = [[[x] for x in axis] for key, axis in self.axes.items() if key not in self.spans]
        refuse_too_many(math.prod(map(len, [*axes, *zipped])))
        for rows in itertools.product(*axes, *zipped):
            groups = self.groups_in(job := [arg for row in rows for arg in row])
            yield job_of(self.base(groups), job, groups, shown, callbacks)

    def callbacks(self) -> dict[str, Input]:
        """The input that each job needs if there are any. Refuses one that cannot be imported."""
        hydra_adapter.set_hydra_node(self.whole.config, node := self.whole.hydra)
        for name in node.callbacks:
            with importing(f"the callback {name}"):
                if target := OmegaConf.select(node.callbacks, f"{name}._target_"):
                    hydra_adapter.locate(target)
        return {APP_CALLBACKS: self.whole.stored} if node.callbacks else {}

    def base(self, groups: Sequence[str]) -> AppConfig:
        """The config of one choice of groups."""
        return self._compose(groups, RunMode.RUN)

    def _compose(self, words: Sequence[str], mode: RunMode) -> AppConfig:
        if (mode, *words) not in self._composed:
            with composing(" ".join(words) or "the app's config"):
                config = self._loader.load_configuration(self._name, list(words), mode)
            node = hydra_adapter.take_hydra_node(config)
            is_multirun = node.mode == RunMode.MULTIRUN
            _make_portable(node)
            stored = Input(packed(pickled := pickle.dumps(config), node))
            content = OmegaConf.to_container(config), _effects(node), dict(node.runtime.choices)
            callbacks = [OmegaConf.to_container(node.callbacks)] if node.callbacks else []
            stored.digest = text_digest(repr((*content, *callbacks)))
            self._composed[mode, *words] = AppConfig(pickled, config, node, stored, is_multirun)
        return self._composed[mode, *words]

    def base_digests(self, choices: Sequence[Sequence[str]]) -> Iterator[tuple[Sequence[str], str]]:
        """The digest of each choice of groups that can still be composed; '' if it is no choice."""
        for groups in choices:
            with suppress(InputError):
                digest = self.base(groups).stored.digest
                yield groups, digest if all(self._argument(x).is_composed for x in groups) else ""


def job_of(
    base: AppConfig,
    arguments: Sequence[Argument],
    groups: list[str],
    shown: Sequence[str],
    callbacks: Mapping[str, Input],
) -> Job:
    """The cell that ``arguments`` make of the ``base`` that ``groups`` chose."""
    words = [arg.word for arg in arguments if not arg.override.is_hydra_override()]
    values = [_stored(arg) for arg in arguments if not arg.is_composed]
    with composing(" ".join(words)):
        config = overridden(base.pickled, values)
        hydra_adapter.set_hydra_node(config, base.hydra)
        base.hydra.job.override_dirname = hydra_adapter.override_dirname(base.hydra, words)
    own = Input({"values": values, "words": words})
    identity = [_resolved(config), _effects(base.hydra)]
    own.digest = text_digest(repr(identity + [x.digest for x in callbacks.values()]))
    inputs = {"base": base.stored, APP_CONFIG: own, **callbacks}
    return Job(_columns(config, arguments, shown), groups, inputs, config)


def argument_of(key: str, value: str | float) -> Argument:
    """The override that gives a key, which is no group, a number or a value's text."""
    word = f"{key}={value}"
    override = parsed(word) if isinstance(value, str) else hydra_adapter.override_of(key, value)
    return Argument(word, override, False)


def _span(arg: Argument) -> Interval | None:
    if not isinstance(values := arg.override.value(), IntervalSweep):
        return None
    if arg.is_composed:
        raise InputError(f"{arg.word} is not allowed: list the options of a config group")
    return syntax.interval_of(values)


def as_overrides(values: Mapping[str, Any]) -> list[str]:
    """A mapping as overrides, in which a list or a range is an axis."""
    axes = {key: x if isinstance(x, list | range) else [x] for key, x in values.items()}
    return [f"{key}={','.join(map(syntax.override_text, axis))}" for key, axis in axes.items()]


def _added_by(app: App) -> list[str]:
    """The overrides that the script puts into ``sys.argv``."""
    words = [word for word in app.arguments if word not in MULTIRUN]
    if flags := [word for word in words if word.startswith("-")]:
        raise InputError(f"{app.name}.py adds {flags[0]} to sys.argv: give that in the command")
    return words


def parsed(word: str) -> Override:
    """Where Hydra cannot read a value, our own reader explains why, or quotes such as é and ~."""
    key, equals, text = word.partition("=")
    if "shuffle(" in text:
        syntax.values_in(key, text, lambda _: [])  # refuses a shuffled list
    with suppress(HydraException):
        return parse_override(word)
    if equals:
        values = syntax.values_in(key, text, lambda _: [])
        with suppress(HydraException):
            return parse_override(f"{key}={','.join(map(syntax.override_text, natural(values)))}")
    raise InputError(f"cannot read {word}: write key=value")


def _stored(arg: Argument) -> Any:
    """As ``overridden`` takes it. A container stays text, as JSON would change its keys."""
    value = arg.override.value()
    return arg.word if isinstance(value, dict | list) else (arg.override.get_key_element(), value)


def _make_portable(node: DictConfig) -> None:
    """Take this machine's paths, accounts and variables out of a ``hydra`` node."""
    if node.mode != RunMode.MULTIRUN:
        node.overrides.hydra.append("hydra.mode=MULTIRUN")
    with open_dict(node):
        node.runtime.update(cwd=".", output_dir=".", config_sources=[])
        node.update(searchpath=[], mode=RunMode.MULTIRUN)
        sweeper = OmegaConf.to_container(node.sweeper) if node.get("sweeper") else {}
        for unused in ("launcher", "sweeper", "help", "hydra_help"):
            del node[unused]
        node.update(launcher={"_target_": hydra_adapter.BASIC_LAUNCHER}, sweeper=sweeper)
        node.job.update(num=0, id="0")
        node.job.env_set.update({key: f"${{oc.env:{key}}}" for key in node.job.env_copy})


def _for_all(node: DictConfig) -> Any:
    """What Hydra takes from the config of the whole command alone."""
    return OmegaConf.to_container(node.sweeper), OmegaConf.to_container(node.callbacks)


def _effects(node: DictConfig) -> Any:
    """What else of Hydra's own settings a result can depend on."""
    return node.job.chdir, OmegaConf.to_container(node.job.env_set)


def _resolved(config: Any, hidden: str | None = "hydra") -> Any:
    """Without the ``hydra`` node. What cannot be resolved before the job runs stays as written."""
    if not OmegaConf.is_config(config):
        return config
    resolved = {}
    for key in config if isinstance(config, DictConfig) else range(len(config)):
        if hidden is None or key != hidden:
            try:
                resolved[key] = _resolved(config[key], None)
            except OmegaConfBaseException:
                resolved[key] = hydra_adapter.as_written(config, key)
    return getattr(OmegaConf.get_type(config), "__name__", ""), resolved


def _columns(config: DictConfig, job: Sequence[Argument], shown: Sequence[str]) -> dict[str, Any]:
    """The chosen groups, and the values of the keys that are overridden or ``shown``."""
    choices = config.hydra.runtime.choices.items()
    columns = {key: choice for key, choice in choices if not key.startswith("hydra/")}
    keys = list(shown)
    for _, override, is_composed in job:
        key, value = override.get_key_element().lstrip("+~"), override.value()
        if is_composed and isinstance(value, list):  # several options of one group
            columns[key] = value
        elif not is_composed:
            keys += flatten({key: value}) if key in columns else [key]
    return columns | {key: _column(config, key) for key in keys if key not in columns}


def _column(config: DictConfig, key: str) -> Any:
    """A value that comes from the environment may be a secret, and is shown as it was written."""
    parent, _, leaf = key.rpartition(".")
    with suppress(*HYDRA_ERRORS, AttributeError), hydra_adapter.resolver_calls("oc.env") as calls:
        holder = OmegaConf.select(config, parent) if parent else config
        written = hydra_adapter.as_written(holder, leaf if OmegaConf.is_dict(holder) else int(leaf))
        if "oc.env" in written:
            return written
        value = OmegaConf.select(config, key)
        if OmegaConf.is_config(value):
            value = OmegaConf.to_container(value, resolve=True, enum_to_str=True)
        if calls:
            return written if "${" in written else f"${{{key}}}"
        return mapped(value, lambda x: x if isinstance(x, bool | int | float | None) else show(x))
    return None
