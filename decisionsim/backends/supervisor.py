"""One worker process, watched from outside. Every back end runs its workers through this.

Batches and answers pass as bytes, so a supervisor imports nothing large.
"""

import fcntl
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing import Pipe

import psutil

from decisionsim.backends.allocation import HASH_SEED, ONE_THREAD
from decisionsim.common.cache import USERS_PYTHONPATH, WORKER_SCRATCH, users_pythonpath
from decisionsim.common.errors import CANNOT_START, DEVICE_FAILED
from decisionsim.common.privacy import Redactor
from decisionsim.engine import capture
from decisionsim.engine.worker_state import STATE_BYTES, Call, Death, Running, WorkerState

POLL_SECONDS = 0.1
REPORT_SECONDS = 1.0
"""A late batch reports this often, or once in its own time if that is longer."""
DUMP_SIGNAL = signal.SIGUSR1
"""On this a worker writes its Python stack, even from inside compiled code."""
DUMP_SECONDS = 1.0

_GUARD = "trap '' HUP INT TERM USR2; exec 3<&0; (read -r _ <&3; kill -s KILL 0) & wait"
"""Ends its process group when its input closes, which it does even if the supervisor is killed."""
_CLEANER = (
    "trap '' HUP INT TERM USR2; read -r _; "
    'rm -rf "$0" || { sleep 1; chmod -R u+rwx "$0"; rm -rf "$0"; }'
)
"""Removes the worker's scratch folder once the guard has ended, and the worker with it."""
_FRAME = re.compile(r'File "(.+)", line (\d+) in (.+)')


class Supervisor:
    """The worker and all that it starts form one process group, and end together."""

    def __init__(self, variables: Mapping[str, str] = {}) -> None:
        self._output = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        fcntl.fcntl(self._output, fcntl.F_SETFL, os.O_APPEND)
        self._shared = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._shared.write(bytes(STATE_BYTES))  # stack dumps follow the state
        self._state = WorkerState(self._shared.fileno())
        self._channel, theirs = Pipe()
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        variables = {**variables, WORKER_SCRATCH: tempfile.mkdtemp(prefix="decisionsim-worker-")}
        self._cleaner = subprocess.Popen(
            ["/bin/sh", "-c", _CLEANER, variables[WORKER_SCRATCH]],
            stdin=self._guard.stdout,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.defpath + os.pathsep + os.environ.get("PATH", "")},
            process_group=0,
        )
        # Not multiprocessing: forking is unsafe beside threads, and spawning reruns the script.
        path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
        variables[USERS_PYTHONPATH] = users_pythonpath()
        passed = theirs.fileno(), self._shared.fileno()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-P", "-m", "decisionsim.backends.child", *map(str, passed)],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=passed,
                process_group=self._guard.pid,
                env={**os.environ, **ONE_THREAD, **HASH_SEED, **variables, "PYTHONPATH": path},
            )
        self._timeout: float | None = None
        self._unwanted: Call | None = None
        self._ending = threading.Lock()

    def send(self, batch: bytes, timeout: float | None) -> None:
        """Give the worker a pickled batch. A call that lasts over ``timeout`` ends the worker."""
        self._timeout, self._unwanted = timeout, None
        with suppress(OSError):  # ``wait`` finds it dead
            self._channel.send_bytes(batch)

    def interrupt(self, call: Call) -> None:
        """Have ``wait`` end the worker if it is in ``call``. Another thread may ask this."""
        self._unwanted = call

    def wait(self, seconds: float) -> bytes | Running | Death:
        """The answer or, after ``seconds``, what the worker is doing. A death is final."""
        until = time.monotonic() + seconds
        while True:
            try:
                if self._channel.poll(POLL_SECONDS):
                    return self._channel.recv_bytes()
            except (EOFError, OSError):
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(1)
                return self._death()
            if self._process.poll() is not None:
                return self._death()
            capture.trim(self._output.fileno())
            running = self._state.read()
            if running.call and running.call == self._unwanted:
                return self._death()._replace(cause="interruption", call=running.call)
            if running.call and self._timeout and running.seconds > self._timeout:
                self._dump_stack()
                return self._death()._replace(cause="timeout", call=running.call)
            if time.monotonic() > until:
                return running

    def _dump_stack(self) -> None:
        self._process.send_signal(DUMP_SIGNAL)
        give_up, size = time.monotonic() + DUMP_SECONDS, STATE_BYTES
        while time.monotonic() < give_up:
            time.sleep(0.02)
            before, size = size, os.fstat(self._shared.fileno()).st_size
            if size == before > STATE_BYTES:
                return

    def _death(self) -> Death:
        code = self.end()
        reason = f"signal {signal.strsignal(-code)}" if code < 0 else f"exit code {code}"
        death = Death(
            "an error of the GPU's driver" if code in (CANNOT_START, DEVICE_FAILED) else reason,
            "start" if self._state.is_blank or code == CANNOT_START else "death",
            self._state.read().call,
            _as_traceback(os.pread(self._shared.fileno(), 100_000, STATE_BYTES)),
            capture.take(self._output.fileno()),
        )
        self.close()
        return death

    def end(self) -> int:
        """Kill the worker and all that it started, and return its exit code. Any thread may."""
        with self._ending:
            if self._guard.returncode is None:
                strays = []  # they have left the group
                if self._process.poll() is None:
                    with suppress(psutil.Error):
                        strays = psutil.Process(self._process.pid).children(recursive=True)
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._guard.pid, signal.SIGKILL)
                for stray in strays:
                    with suppress(psutil.Error):
                        stray.kill()
                self._process.kill()
                self._guard.communicate()
                self._cleaner.wait()
            return self._process.wait()

    def close(self) -> None:
        """End the worker and free its files. No other thread may be waiting for it."""
        self.end()
        for each in (self._state, self._channel, self._shared, self._output):
            each.close()


def _as_traceback(dump: bytes) -> str:
    """faulthandler's frames in the usual order and form, from the task's ``run`` inward."""
    lines = []
    for file, line, function in _FRAME.findall(dump.decode(errors="replace")):
        if file.endswith(os.path.join("decisionsim", "engine", "worker.py")):
            break
        lines.append(f'  File "{file}", line {line}, in {function}\n')
    return Redactor()("".join(["Stack (most recent call last):\n", *lines[::-1]])) if lines else ""


def pickled(message: object) -> bytes:
    """A batch as the bytes that ``send`` takes."""
    return pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
