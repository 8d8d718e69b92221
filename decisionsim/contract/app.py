"""An unchanged ``@hydra.main`` script as a task.

The script runs as ``__main__`` until it calls its decorated function. A cell holds the composed
config of its choice of groups, and the values that override it.
"""

import base64
import dataclasses
import functools
import logging
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager, nullcontext
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, ClassVar, NamedTuple
from unittest import mock

import hydra
from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, ValueType
from hydra.core.utils import JobRuntime, configure_log, env_override, setup_globals
from omegaconf import DictConfig, OmegaConf, StringNode

from decisionsim.common.errors import InputError
from decisionsim.contract.function import RowByRow
from decisionsim.contract.returned import Learner
from decisionsim.contract.task import APP_CONFIG, Cell
from decisionsim.contract.values import natural, show

FILES = "files"
"""The further table that holds what a replicate left in its output folder."""
MAX_FILE_BYTES = 1_000_000_000


class App(NamedTuple):
    name: str
    function: Callable[[Any], Any]
    config_path: str | None
    config_name: str | None


class _Called(BaseException):
    """Ends the script where Hydra would take over."""


def load_app(code: CodeType, place: str) -> App:
    """Leaves the script as ``sys.modules["__main__"]``, where its configs' classes are found."""
    name, apps, real_main = Path(place).stem, [], hydra.main

    def main(config_path: Any = ..., config_name: str | None = None, **options: Any) -> Any:
        real_main(config_path=None, **options)  # sets the version of Hydra's behaviour
        if config_path is ...:
            config_path = None if version.base_at_least("1.2") else "."

        def decorate(function: Any) -> Any:
            apps.append(app := App(name, function, config_path, config_name))

            @functools.wraps(function)
            def decorated(config: Any = None) -> Any:
                if config is None:
                    raise _Called(app)
                return function(config)

            return decorated

        return decorate

    OmegaConf.clear_resolvers()  # the script may register the names that ours have
    setup_globals()
    script = sys.modules["__main__"] = ModuleType("__main__")
    script.__file__ = place
    JobRuntime().set("name", name)
    try:
        with mock.patch.object(hydra, "main", main), mock.patch.object(sys, "argv", [place]):
            exec(code, vars(script))
    except _Called as called:
        return App(*called.args[0])
    if len(apps) != 1:
        raise InputError(f"{name}.py must call one function that has the decorator @hydra.main")
    return apps[0]


@functools.cache
def _override_of(key: str) -> Override:
    override = OverridesParser.create().parse_override(f"{key}=0")
    return dataclasses.replace(override, value_type=ValueType.ELEMENT, input_line=key)


def typed(config: DictConfig, key: str, value: Any) -> Any:
    """Text stays as it was typed where a structured config asks for text."""
    parent, _, leaf = key.lstrip("+~").rpartition(".")
    node = OmegaConf.select(config, parent, default=None) if parent else config
    is_text = isinstance(node, DictConfig) and isinstance(node._get_node(leaf, False), StringNode)
    return show(value) if is_text and natural(value) is not None else natural(value)


def overridden(pickled: bytes, values: Sequence[Sequence[Any]]) -> DictConfig:
    """A new config. Each of ``values`` is a key, with any ``+`` or ``~``, and its value."""
    config: DictConfig = pickle.loads(pickled)
    overrides = [dataclasses.replace(_override_of(key), _value=value) for key, value in values]
    ConfigLoaderImpl._apply_overrides_to_config(overrides, config)
    return config


def set_hydra(node: DictConfig, config: DictConfig, **runtime: Any) -> None:
    """Make ``node`` what ``HydraConfig.get()`` gives, for a job of ``config``.

    Hydra's own ``set_config`` copies the node, which takes longer than a small job.
    """
    holder = OmegaConf.create()
    for root in (holder, config):
        root.__dict__["_content"]["hydra"] = node
    node._set_parent(config)
    for key, value in runtime.items():
        OmegaConf.update(node, key.replace("__", "."), value, force_add=True)
    HydraConfig.instance().cfg = holder  # type: ignore[assignment]


@functools.lru_cache(maxsize=64)
def _composed(text: str) -> tuple[bytes, DictConfig]:
    config, node = pickle.loads(base64.b64decode(text))
    return config, node


class AppTask(RowByRow):
    app: ClassVar[App]

    def _row(self, cell: Cell, number: int) -> dict[str, Any]:
        (pickled, node), job = _composed(cell.inputs["base"].value), cell.inputs[APP_CONFIG].value
        with tempfile.TemporaryDirectory(prefix="decisionsim-job-") as folder:
            set_hydra(
                node,
                overridden(pickled, job["values"]),
                runtime__output_dir=folder,
                runtime__cwd=os.getcwd(),
                run__dir=folder,
                job__num=number,
                job__id=str(number),
                job__override_dirname=",".join(sorted(job["words"])),
                overrides__task=job["words"],
            )
            moves = not version.base_at_least("1.2") if node.job.chdir is None else node.job.chdir
            with chdir(folder) if moves else nullcontext(), _as_a_job(node):
                result = self.app.function(overridden(pickled, job["values"]))
            files = _files(Path(folder))
        row: dict[str, Any] = self.learner.row(result, {FILES: files})
        return row


@contextmanager
def _as_a_job(node: DictConfig) -> Iterator[None]:
    configure_log(node.job_logging, node.verbose)
    try:
        with env_override(node.job.env_set):
            yield
    finally:
        for handler in list(logging.root.handlers):
            logging.root.removeHandler(handler)
            handler.close()


def _files(folder: Path) -> dict[str, list[Any]]:
    paths = [path for path in sorted(folder.rglob("*")) if path.is_file()]
    paths = [path for path in paths if path.suffix != ".log" or path.stat().st_size]
    if (size := sum(path.stat().st_size for path in paths)) > MAX_FILE_BYTES:
        raise ValueError(
            f"it left {size / 1e9:.1f} GB in its output folder, and at most "
            f"{MAX_FILE_BYTES / 1e9:.0f} GB is kept: write larger files to a place of your own"
        )
    names = [path.relative_to(folder).as_posix() for path in paths]
    return {"name": names, "content": [path.read_bytes() for path in paths]}


def app_task(app: App) -> type[AppTask]:
    learner = Learner()
    members = {"app": app, "learner": learner, "outputs": learner.outputs, "name": app.name}
    about = {"__doc__": app.function.__doc__ or f"The Hydra app {app.name}.py."}
    return type("App", (AppTask,), members | about | {"function": staticmethod(app.function)})
