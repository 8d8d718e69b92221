"""The only module that uses private names of Hydra and OmegaConf. Check it when they are upgraded.

Their public ways compose or copy a whole config for each job, which takes longer than a small job.
"""

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from hydra._internal import utils
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra._internal.config_repository import CachingConfigRepository
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.grammar.functions import FunctionCall, Functions
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, JobRuntime
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.version import VersionBase
from omegaconf import DictConfig, OmegaConf
from omegaconf.basecontainer import BaseContainer

__all__ = ["Callbacks", "FileConfigSource", "FunctionCall", "Functions"]
__all__ += ["create_config_search_path"]

BASIC_SWEEPER = "hydra._internal.core_plugins.basic_sweeper.BasicSweeper"
BASIC_LAUNCHER = "hydra._internal.core_plugins.basic_launcher.BasicLauncher"
_SMALL_SINGLETONS: tuple[Any, ...] = (HydraConfig, JobRuntime, VersionBase)


class ConfigLoader(ConfigLoaderImpl):
    """Hydra's composer. ``on_load``, if set, hears of each config that a composition reads."""

    on_load: Callable[[str], None] | None = None

    def groups(self, config_name: str | None, overrides: Sequence[str]) -> CachingConfigRepository:
        """The config groups, with those that ``hydra.searchpath`` adds."""
        return super()._parse_overrides_and_create_caching_repo(config_name, list(overrides))[1]

    def _parse_overrides_and_create_caching_repo(self, *args: Any, **named: Any) -> Any:
        overrides, repository = super()._parse_overrides_and_create_caching_repo(*args, **named)
        return overrides, _Reporting(repository, self.on_load) if self.on_load else repository


class _Reporting(CachingConfigRepository):
    def __init__(self, repository: CachingConfigRepository, on_load: Callable[[str], None]) -> None:
        self.delegate, self.cache, self._on_load = repository.delegate, repository.cache, on_load

    def load_config(self, config_path: str) -> ConfigResult | None:
        self._on_load(config_path)
        return super().load_config(config_path)


def register_source(source: type[ConfigSource]) -> None:
    """Let search paths use the scheme of ``source``."""
    SourcesRegistry.instance().register(source)


def config_file_name(config_path: str) -> str:
    """``config_path`` with its ending."""
    return ConfigSource._normalize_file_name(config_path)


def search_path_of(function: Any, config_path: str | None) -> ConfigSearchPath:
    """Where ``@hydra.main(config_path)`` on ``function`` looks for configs."""
    file, module = utils.detect_calling_file_or_module_from_task_function(function)
    return utils.create_automatic_config_search_path(file, module, config_path)


def job_name_of(function: Any) -> str:
    """The default ``hydra.job.name`` of an app."""
    return utils.detect_task_name(*utils.detect_calling_file_or_module_from_task_function(function))


def locate(target: str) -> Any:
    """What a ``_target_`` names. Hydra's public function would also log a failure."""
    try:
        return utils._locate(target)
    except ImportError as error:
        raise error.__cause__ or error from None  # its own message runs over several lines


@functools.lru_cache(maxsize=4096)
def parse_override(word: str) -> Override:
    """Hydra's reading of one override. Do not change the result, which is shared."""
    return _parser().parse_override(word)


_parser = functools.cache(OverridesParser.create)


def override_of(key: str, value: Any) -> Override:
    """The override that gives ``value`` to ``key``, which may begin with ``+`` or ``~``."""
    return dataclasses.replace(parse_override(f"{key}=0"), _value=value, input_line=key)


def apply_overrides(config: DictConfig, overrides: list[Override]) -> None:
    """Change a composed config as overrides do that choose no config group."""
    ConfigLoaderImpl._apply_overrides_to_config(overrides, config)


def override_dirname(node: DictConfig, words: Sequence[str]) -> str:
    """``hydra.job.override_dirname`` for the overrides ``words``, by the rules in ``node``."""
    keys = (parse_override(f"{word.partition('=')[0]}=0") for word in words)
    lines = [dataclasses.replace(key, input_line=x) for key, x in zip(keys, words, strict=True)]
    rules = node.job.config.override_dirname
    return get_overrides_dirname(lines, list(rules.exclude_keys), rules.item_sep, rules.kv_sep)


def take_hydra_node(config: DictConfig) -> DictConfig:
    """Remove the ``hydra`` node, even from a structured or read-only config, and return it."""
    node: DictConfig = config.__dict__["_content"].pop("hydra")
    node._set_parent(None)
    return node


def set_hydra_node(config: DictConfig, node: DictConfig) -> DictConfig:
    """Put ``node`` into ``config``, and make it what ``HydraConfig.get()`` gives, with no copy.

    Returns a config that holds only the node.
    """
    holder = OmegaConf.create()
    for root in (holder, config):
        root.__dict__["_content"]["hydra"] = node
    node._set_parent(config)
    HydraConfig.instance().cfg = holder  # type: ignore[assignment]
    return holder


def as_written(container: Any, key: Any) -> str:
    """The text of an entry of a config, with its interpolations unresolved."""
    return str(container._get_node(key))


def outcome_of(job: JobReturn) -> Any:
    """What a job returned, or the error that it raised."""
    return job._return_value


@contextmanager
def resolver_calls(*names: str) -> Iterator[list[str]]:
    """Yields a list, which gets the name of each of these resolvers that is called meanwhile."""
    resolvers, calls = BaseContainer._resolvers, []
    real = {name: resolvers[name] for name in names if name in resolvers}

    def call(name: str, *arguments: Any) -> Any:
        calls.append(name)
        return real[name](*arguments)

    resolvers.update({name: functools.partial(call, name) for name in real})
    try:
        yield calls
    finally:
        resolvers.update(real)


class HydraState(NamedTuple):
    """Hydra's and OmegaConf's global state, which an app changes as it is imported.

    ``Singleton.set_state`` would import the plugins again, and so break pickles of configs.
    """

    configs: dict[str, Any]
    resolvers: dict[str, Any]
    singletons: dict[type, Any]

    @classmethod
    def present(cls) -> "HydraState":
        """The state that is the global one now."""
        Plugins.instance()  # they register configs too
        singletons = {kind: kind.instance() for kind in _SMALL_SINGLETONS}
        return cls(ConfigStore.instance().repo, BaseContainer._resolvers, singletons)

    @contextmanager
    def copied(self) -> Iterator[None]:
        """Meanwhile a copy of this state is the global one."""
        before = self.present()
        singletons = {kind: copy.copy(each) for kind, each in self.singletons.items()}
        singletons[JobRuntime].conf = copy.deepcopy(singletons[JobRuntime].conf)
        HydraState(_tree(self.configs), dict(self.resolvers), singletons)._install()
        try:
            yield
        finally:
            before._install()

    def _install(self) -> None:
        ConfigStore.instance().repo, BaseContainer._resolvers = self.configs, self.resolvers
        Singleton._instances.update(self.singletons)


def _tree(configs: dict[str, Any]) -> dict[str, Any]:
    return {key: _tree(each) if isinstance(each, dict) else each for key, each in configs.items()}
