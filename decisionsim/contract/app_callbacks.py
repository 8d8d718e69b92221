"""An app's Hydra callbacks, and how workers get what ``on_multirun_start`` has set up.

That hook runs once, for the command. The attributes that it sets, on callbacks and on the user's
modules and classes, travel in an environment variable: they may be secret, so no file holds them.
A worker that is not given them calls the hook itself.
"""

import base64
import hashlib
import os
import pickle
import pkgutil
import sys
import zlib
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from omegaconf import DictConfig

from decisionsim.common.sources import is_library
from decisionsim.contract.hydra_adapter import Callbacks

MAX_VARIABLE_BYTES = 100_000  # Linux starts no program with a variable of 128 KB
_Key = tuple[int | str, str]
"""A callback's place in the list, or the name of a module or class; and one of its attributes."""


def start_in_command(callbacks: Callbacks, config: DictConfig, digest: str) -> None:
    """Call ``on_multirun_start``, and put what it has set into this process's environment."""
    before = {key: _fingerprint(value) for key, value in _attributes(callbacks)}
    _start(callbacks, config)
    changed = {key: x for key, x in _attributes(callbacks) if before.get(key) != _fingerprint(x)}
    state = _pickled((changed, config.hydra.sweep.dir))
    if state and len(text := base64.b64encode(zlib.compress(state))) <= MAX_VARIABLE_BYTES:
        os.environ[_variable(digest)] = text.decode()


def start_in_worker(callbacks: Callbacks, config: DictConfig, digest: str) -> str:
    """Bring callbacks to their state after ``on_multirun_start``. Returns ``hydra.sweep.dir``."""
    if not (text := os.environ.get(_variable(digest))):
        _start(callbacks, config)
        return str(config.hydra.sweep.dir)
    changed, folder = pickle.loads(zlib.decompress(base64.b64decode(text)))
    for (owner, name), value in changed.items():
        if isinstance(owner, int):
            vars(callbacks.callbacks[owner])[name] = value
        else:
            setattr(pkgutil.resolve_name(owner), name, value)
    return str(folder)


def _variable(digest: str) -> str:
    return f"DECISIONSIM_CALLBACKS_{digest[:16]}"


def _start(callbacks: Callbacks, config: DictConfig) -> None:
    callbacks.on_multirun_start(config=config, config_name=config.hydra.job.config_name)


def _attributes(callbacks: Callbacks) -> Iterator[tuple[_Key, Any]]:
    owners: dict[int | str, Any] = dict(enumerate(callbacks.callbacks))
    for name, module in list(sys.modules.items()):
        known = getattr(module, "__dict__", {})
        if isinstance(file := known.get("__file__"), str) and not is_library(file):
            owners[name] = module
            for key, value in known.items():
                if isinstance(value, type) and value.__module__ == name:
                    owners[f"{name}:{key}"] = value
    for owner, thing in owners.items():
        for name, value in list(getattr(thing, "__dict__", {}).items()):
            if not (name.startswith("__") or isinstance(value, ModuleType)):
                yield (owner, name), value


def _fingerprint(value: Any) -> bytes | int:
    state = _pickled(value)
    return hashlib.sha256(state).digest() if state else id(value)


def _pickled(value: Any) -> bytes | None:
    try:
        return pickle.dumps(value)
    except Exception:  # an object's own way of pickling may raise anything
        return None
