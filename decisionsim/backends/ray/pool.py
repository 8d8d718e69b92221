"""Workers as long-lived Ray actors, in a private Ray or on a running cluster."""

import logging
import os
import pickle
import queue
import secrets
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

from decisionsim.backends import allocation
from decisionsim.backends.ray.actor import Actor
from decisionsim.backends.ray.adapter import ask_head, is_loopback, quiet_ray, scratch_folder
from decisionsim.backends.settings import Ray
from decisionsim.backends.supervisor import REPORT_SECONDS, pickled
from decisionsim.common.cache import USERS_PYTHONPATH, users_pythonpath
from decisionsim.common.errors import InputError, RunError, warn
from decisionsim.engine import gpus
from decisionsim.engine.messages import Answer, Batch
from decisionsim.engine.worker_state import Call, Death, Running

OBJECT_STORE_BYTES = 300_000_000
CONNECT_SECONDS = 5
JOIN_SECONDS = 25
CENSUS_SECONDS = 1.0
PATIENCE_SECONDS = 30
CLOSING_SECONDS = 2
FALSE_STARTS = 5
MOST_PENDING = 256

_TOKEN = secrets.token_hex(32)
"""Ray reads its token once per process, so every private Ray that this one starts shares it."""


def reach(address: str) -> bool:
    """Fail at once where Ray would retry for minutes. Returns whether the head is on loopback."""
    if address == "auto":
        return False
    host, _, port = address.rpartition("://")[2].rpartition(":")
    if not host or not port.isdigit() or int(port) > 65535:
        raise InputError(f"backend.address={address} is not allowed: use HOST:PORT or auto")
    try:
        socket.create_connection((host, int(port)), CONNECT_SECONDS).close()
        return is_loopback(host)
    except OSError as error:
        raise RunError(f"no Ray head answers at {address}: {error.strerror or error}") from None


def _check_head(address: str) -> None:
    """Something listens there; but if it is not Ray's head, Ray would wait for ever."""
    answer: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()

    def ask() -> None:
        try:
            ask_head(address, CONNECT_SECONDS)
            answer.put(None)
        except Exception as error:
            answer.put(error)

    threading.Thread(target=ask, daemon=True).start()
    try:
        error = answer.get(timeout=JOIN_SECONDS)
    except queue.Empty:
        error = TimeoutError(f"it did not answer as a Ray head within {JOIN_SECONDS} s")
    if error:
        raise error


def _connect(backend: Ray, stack: ExitStack, on_gpu: bool) -> Any:
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        return sys.modules["ray"]  # the caller's own Ray, which is theirs to shut down
    options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": True}
    if backend.address:
        setup = quiet_ray(loopback=reach(backend.address))
    else:
        path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
        variables = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": _TOKEN, "PYTHONPATH": path}
        variables[USERS_PYTHONPATH] = users_pythonpath()
        scratch = stack.enter_context(scratch_folder())
        setup = quiet_ray(loopback=True, scratch=scratch, variables=variables)
        options |= {
            "num_cpus": backend.workers or allocation.workers(),
            "num_gpus": len(gpus.visible()) if on_gpu else 0,
            "include_dashboard": False,
            "object_store_memory": OBJECT_STORE_BYTES,
        }
    ray, ours = stack.enter_context(setup), signal.getsignal(signal.SIGTERM)
    stack.callback(ray.shutdown)
    try:
        if backend.address and backend.address != "auto" and "://" not in backend.address:
            _check_head(backend.address)
        ray.init(address=backend.address or "local", **options)
    except Exception as error:
        cause = " ".join(str(error).split())
        raise RunError(f"cannot use Ray at {backend.address or 'this machine'}: {cause}") from error
    if ours and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, ours)  # Ray's handler would exit without flushing
    return ray


class RayPool:
    """An actor per CPU, or GPU, of the cluster. It follows nodes as they leave and join.

    While work waits, further actors are left pending. That is the demand an autoscaler acts on,
    and unlike a request for resources it ends with the driver.
    """

    def __init__(self, backend: Ray, *, on_gpu: bool = False) -> None:
        with ExitStack() as stack:
            self._ray = _connect(backend, stack, on_gpu)
            self._stack = stack.pop_all()
        self._resource = "GPU" if on_gpu else "CPU"
        self._class = self._ray.remote(
            num_cpus=1, num_gpus=int(on_gpu), max_concurrency=2, scheduling_strategy="SPREAD"
        )(Actor)
        self._limit = backend.workers or sys.maxsize
        self._actors: set[Any] = set()  # starting, idle or busy
        self._idle: list[Any] = []
        self._busy: dict[int, Any] = {}  # by the id() of its batch
        self._events: queue.SimpleQueue[tuple[Any, Batch | None, Any]] = queue.SimpleQueue()
        self._false_starts = 0
        self._may_grow = bool(backend.address)
        self._is_wanted = False  # whether work has found no room since the last census
        self._pending = 0
        self._census_due = 0.0
        self._warning_due = time.monotonic() + PATIENCE_SECONDS
        self.size = 0
        self._recruit()

    def _recruit(self) -> None:
        if time.monotonic() > self._census_due:
            self._census_due = time.monotonic() + CENSUS_SECONDS
            self.size = min(int(self._ray.cluster_resources().get(self._resource, 0)), self._limit)
            is_short = self._may_grow and self._is_wanted
            self._pending = min(max(self.size, 1), MOST_PENDING) if is_short else 0
            self._is_wanted = False
        while len(self._actors) < min(self.size + self._pending, self._limit):
            actor = self._class.remote()
            self._actors.add(actor)
            self._watch(actor, None, actor.ready.remote())
        if time.monotonic() > self._warning_due:
            self._warning_due = float("inf")
            warn(f"waiting for a free {self._resource} on the Ray cluster")

    def _watch(self, actor: Any, batch: Batch | None, reference: Any) -> None:
        # Callbacks cost the same for any number of actors; ray.wait scans them all each time.
        reference.future().add_done_callback(lambda done: self._events.put((actor, batch, done)))

    def has_room(self) -> bool:
        """Whether a worker is free for a batch."""
        self._is_wanted |= not self._idle
        return bool(self._idle)

    def submit(self, batch: Batch) -> None:
        """Give ``batch`` to a free worker."""
        actor = self._busy[id(batch)] = self._idle.pop()
        seconds = batch.seconds + REPORT_SECONDS
        self._watch(actor, batch, actor.run.remote(pickled(batch), batch.timeout, seconds))

    def interrupt(self, batch: Batch, call: Call) -> None:
        """End the batch's worker, if it is still in ``call``."""
        self._busy[id(batch)].interrupt.remote(call)

    def collect(self, timeout: float) -> Iterator[tuple[Batch, Answer | Running]]:
        """Yield the next answer or progress report, if one arrives within ``timeout`` seconds."""
        self._recruit()
        try:
            actor, batch, done = self._events.get(timeout=timeout)
        except queue.Empty:
            return
        error = done.exception()
        news = None if error else done.result()
        if batch and isinstance(news, Running):
            self._watch(actor, batch, actor.wait.remote(max(batch.seconds, REPORT_SECONDS)))
            yield batch, news
            return
        self._busy.pop(id(batch), None)
        if error is None:
            self._idle.append(actor)
            self._false_starts, self._warning_due = 0, float("inf")
            if batch:
                yield batch, news if isinstance(news, Death) else pickle.loads(done.result())
            return
        self._actors.remove(actor)
        self._ray.kill(actor)
        if batch:
            yield batch, Death(type(error).__name__)
        else:
            self._false_starts += 1
            if self._false_starts > FALSE_STARTS + self.size:
                cause = str(error).strip().rpartition("\n")[2]
                raise RunError(f"Ray cannot start a worker; is decisionsim on every node? {cause}")

    def close(self) -> None:
        """End all workers, and leave or shut down Ray."""
        with self._stack:
            if ends := [actor.end.remote() for actor in (*self._idle, *self._busy.values())]:
                self._ray.wait(ends, num_returns=len(ends), timeout=CLOSING_SECONDS)
            for actor in self._actors:
                self._ray.kill(actor)
