"""Hydra's and OmegaConf's global state, which an app changes as it is imported."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.singleton import Singleton
from hydra.core.utils import JobRuntime
from hydra.version import VersionBase
from omegaconf.basecontainer import BaseContainer

_SMALL: tuple[Any, ...] = (HydraConfig, JobRuntime, VersionBase)


class HydraState(NamedTuple):
    """``Singleton.set_state`` would import the plugins again, and so break pickles of configs."""

    configs: dict[str, Any]
    resolvers: dict[str, Any]
    singletons: dict[type, Any]

    @classmethod
    def present(cls) -> "HydraState":
        Plugins.instance()  # they register configs too
        singletons = {kind: kind.instance() for kind in _SMALL}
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
