"""Calling an app's ``on_multirun_start`` before a command's work, and ``on_multirun_end`` after it.

They run in a process of their own, so that the app's imports, logging and working folder do not
stay with the caller. The environment that the first leaves is the one that the workers get.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path

from decisionsim.common.errors import RunError
from decisionsim.contract.code.frozen import WORKING_FOLDER, Code, script_code
from decisionsim.contract.code.input_watch import variable_digests
from decisionsim.contract.task import APP_CALLBACKS
from decisionsim.store.plan import Plan


@contextmanager
def multirun_hooks(plan: Plan) -> Iterator[Callable[[], None] | None]:
    """Start the multirun of an app with callbacks, and yield the function that ends it."""
    if not (digest := plan.input_sets and plan.input_sets[0].get(APP_CALLBACKS)):
        yield None
        return
    (code,), before = plan.code.values(), dict(os.environ)
    plan.variables = plan.variables or variable_digests()  # those that a callback sets are no input
    channel, theirs = Pipe()
    sys.stdout.flush()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-u", "-P", "-m", __name__, str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            env=before | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        )

    def ask(message: object) -> dict[str, str]:
        try:
            channel.send(message)
            variables: dict[str, str] = channel.recv()
        except (EOFError, OSError):
            raise RunError("the app's callbacks stopped: see the error above") from None
        return variables

    def end() -> None:
        ask("end")

    try:
        _set_variables(ask((code, plan.inputs[digest], digest)))
        yield end
    finally:
        _set_variables(before)
        channel.close()
        process.wait()


def _set_variables(variables: Mapping[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)


def _serve(channel: Connection, code: Code, stored: str, digest: str) -> None:
    from hydra.core.utils import configure_log

    from decisionsim.contract.app import load_app, multirun_config
    from decisionsim.contract.app_callbacks import start_in_command
    from decisionsim.contract.hydra_adapter import Callbacks

    with suppress(KeyError, OSError):
        os.chdir(code.places[WORKING_FOLDER])
    load_app(*script_code(code))
    config = multirun_config(stored)
    configure_log(config.hydra.hydra_logging, config.hydra.verbose)
    start_in_command(callbacks := Callbacks(config), config, digest)
    folder = Path(config.hydra.sweep.dir).absolute()  # callbacks may write there
    made = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    channel.send(dict(os.environ))
    channel.recv()
    callbacks.on_multirun_end(config=config, config_name=config.hydra.job.config_name)
    with suppress(OSError):  # one is not empty
        for each in made:
            each.rmdir()
    channel.send({})


if __name__ == "__main__":
    with suppress(EOFError, KeyboardInterrupt), Connection(int(sys.argv[1])) as _channel:
        _serve(_channel, *_channel.recv())
