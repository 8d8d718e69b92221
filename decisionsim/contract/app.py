"""An unchanged ``@hydra.main`` script as a task.

The script runs as ``__main__`` until it calls its decorated function. A cell holds the composed
config of its choice of groups, and the overrides to apply to that. A replicate is a job of Hydra's
multirun, with the same steps in the same order.
"""

import base64
import functools
import logging
import os
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager, nullcontext
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, ClassVar, NamedTuple

import hydra
from hydra import version
from hydra.core.utils import (
    JobReturn,
    JobRuntime,
    JobStatus,
    configure_log,
    env_override,
    setup_globals,
)
from omegaconf import DictConfig, OmegaConf, read_write

from decisionsim.common.errors import InputError
from decisionsim.contract import hydra_adapter
from decisionsim.contract.app_callbacks import start_in_worker
from decisionsim.contract.function import RowByRow
from decisionsim.contract.hydra_adapter import Callbacks
from decisionsim.contract.own_folder import files_in, temporary_folder
from decisionsim.contract.returned import ColumnLearner
from decisionsim.contract.task import APP_CALLBACKS, APP_CONFIG, Cell, Input


class App(NamedTuple):
    """A script's function, with the arguments of its ``@hydra.main``."""

    name: str
    function: Callable[[Any], Any]
    config_path: str | None
    config_name: str | None
    arguments: Sequence[str] = ()  # that the script itself adds to sys.argv


class _Called(BaseException):
    """Ends the script where Hydra would take over."""


def load_app(code: CodeType, place: str) -> App:
    """Run a script up to the call of its app.

    It stays ``sys.modules["__main__"]``, where its configs' classes are found.
    """
    name, apps, real_main, real_argv = Path(place).stem, [], hydra.main, sys.argv

    def main(config_path: Any = ..., config_name: Any = None, *more: Any, **named: Any) -> Any:
        real_main(None, None, *more, **named)  # sets the version of Hydra's behaviour
        if config_path is ...:
            config_path = None if version.base_at_least("1.2") else "."

        def decorate(function: Any) -> Any:
            apps.append(app := App(name, function, config_path, config_name))

            @functools.wraps(function)
            def decorated(config: Any = None) -> Any:
                if config is None:
                    raise _Called(app._replace(arguments=sys.argv[1:]))
                return function(config)

            return decorated

        return decorate

    OmegaConf.clear_resolvers()  # the script may register the names that ours have
    setup_globals()
    script = sys.modules["__main__"] = ModuleType("__main__")
    script.__file__ = place
    hydra.main, sys.argv = main, [place]
    try:
        exec(code, vars(script))
    except _Called as called:
        apps[:] = called.args
    finally:
        hydra.main, sys.argv = real_main, real_argv
    if len(apps) != 1:
        raise InputError(f"{name}.py must call one function that has the decorator @hydra.main")
    JobRuntime().set("name", hydra_adapter.job_name_of(apps[0].function))
    return apps[0]


def packed(pickled: bytes, node: DictConfig) -> str:
    """A pickled config and its ``hydra`` node, as text for a plan."""
    return base64.b64encode(pickle.dumps((pickled, node))).decode()


@functools.lru_cache(maxsize=64)
def _unpacked(text: str) -> tuple[bytes, DictConfig]:
    pickled, node = pickle.loads(base64.b64decode(text))
    OmegaConf.set_readonly(node, True)
    return pickled, node


def overridden(pickled: bytes, values: Sequence[Any]) -> DictConfig:
    """A new config. Each of ``values`` is an override's text, or its key and value."""
    config: DictConfig = pickle.loads(pickled)
    parse, join = hydra_adapter.parse_override, hydra_adapter.override_of
    overrides = [parse(each) if isinstance(each, str) else join(*each) for each in values]
    hydra_adapter.apply_overrides(config, overrides)
    return config


def multirun_config(text: str) -> DictConfig:
    """The ``packed`` config of the whole command, from which Hydra makes the callbacks."""
    pickled, node = pickle.loads(base64.b64decode(text))
    config: DictConfig = pickle.loads(pickled)
    hydra_adapter.set_hydra_node(config, node)
    node.runtime.cwd = os.getcwd()
    return config


@functools.cache
def _started(task: type, stored: Input | None) -> tuple[Callbacks, str | None]:
    """The callbacks, which all the jobs of a worker share; and ``hydra.sweep.dir``, for them."""
    if stored is None:
        return Callbacks(), None
    callbacks = Callbacks(config := multirun_config(stored.value))
    return callbacks, start_in_worker(callbacks, config, stored.digest)


class AppTask(RowByRow):
    """The base of the class that ``app_task`` makes."""

    app: ClassVar[App]

    def _row(self, cell: Cell, number: int) -> dict[str, Any]:
        (pickled, node), job = _unpacked(cell.inputs["base"].value), cell.inputs[APP_CONFIG].value
        callbacks, sweep_folder = _started(type(self), cell.inputs.get(APP_CALLBACKS))
        config, own = (overridden(pickled, job["values"]) for _ in range(2))  # own has no hydra
        holder = hydra_adapter.set_hydra_node(config, node)
        with temporary_folder() as folder:
            with read_write(node):
                _describe_job(node, job["words"], number, str(folder))
                if sweep_folder:
                    node.sweep.dir = sweep_folder
            moves = not version.base_at_least("1.2") if node.job.chdir is None else node.job.chdir
            with chdir(folder) if moves else nullcontext(), _logging_to(node):
                ended = JobReturn(list(job["words"]), own, holder, os.getcwd())
                result = self._run_job(config, ended, callbacks)
            files = files_in(folder)
        row: dict[str, Any] = self.learner.row(result, files)
        return row

    def _run_job(self, config: DictConfig, ended: JobReturn, callbacks: Callbacks) -> Any:
        """The function's result, as the callbacks leave it."""
        with env_override(dict(config.hydra.job.env_set)):
            callbacks.on_job_start(config=config, task_function=self.app.function)
            try:
                ended.return_value, ended.status = self.app.function(ended.cfg), JobStatus.COMPLETED
            except Exception as error:
                ended.return_value, ended.status = error, JobStatus.FAILED
        ended.task_name = JobRuntime().get("name")
        callbacks.on_job_end(config=config, job_return=ended)
        if ended.status is JobStatus.FAILED:
            raise hydra_adapter.outcome_of(ended)
        return ended.return_value


def _describe_job(node: DictConfig, words: list[str], number: int, folder: str) -> None:
    node.runtime.output_dir = node.run.dir = folder
    node.runtime.cwd = os.getcwd()
    node.job.num, node.job.id = number, str(number)
    node.job.override_dirname = hydra_adapter.override_dirname(node, words)
    node.overrides.task = words


@contextmanager
def _logging_to(node: DictConfig) -> Iterator[None]:
    configure_log(node.job_logging, node.verbose)
    try:
        yield
    finally:
        for handler in list(logging.root.handlers):
            logging.root.removeHandler(handler)
            handler.close()


def app_task(app: App) -> type[AppTask]:
    """The task class that runs ``app``."""
    learner = ColumnLearner()
    members = {"app": app, "learner": learner, "outputs": learner.outputs, "name": app.name}
    about = {"__doc__": app.function.__doc__ or f"The Hydra app {app.name}.py."}
    return type("App", (AppTask,), members | about | {"function": staticmethod(app.function)})
