"""Workers as child processes, spoken to over their standard input and output."""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from decisionsim.backends import allocation
from decisionsim.engine import gpus
from decisionsim.engine.messages import Answer, Batch, Death
from decisionsim.store.plan import Plan


class _Child:
    def __init__(self, gpu: str | None) -> None:
        self.gpu = gpu
        own = {} if gpu is None else {"CUDA_VISIBLE_DEVICES": gpu}
        # Not multiprocessing: forking is unsafe beside threads, and spawning reruns the script.
        path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "decisionsim.backends.child"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **allocation.ONE_THREAD, **own, "PYTHONPATH": path},
        )

    def ask(self, batch: Batch) -> Answer:
        pipes: Any = self.process
        try:
            pickle.dump(batch, pipes.stdin, pickle.HIGHEST_PROTOCOL)
            pipes.stdin.flush()
            answer: Answer = pickle.load(pipes.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(1)
            code = self.end()
            return Death(f"signal {signal.strsignal(-code)}" if code < 0 else f"exit code {code}")
        return answer

    def end(self) -> int:
        self.process.kill()
        code = self.process.wait()
        for pipe in (self.process.stdin, self.process.stdout):
            with suppress(OSError):
                pipe.close()  # type: ignore[union-attr]
        return code


class LocalPool:
    """Processes start as batches need them, and a dead one is replaced."""

    def __init__(self, size: int, gpus: Sequence[str] = ()) -> None:
        """With ``gpus``, each process gets one of them."""
        self.size, self._gpus = min(size, len(gpus) or size), set(gpus)
        self._idle: list[_Child] = []
        self._busy: set[_Child] = set()
        self._answers: queue.SimpleQueue[tuple[_Child, Batch, Answer]] = queue.SimpleQueue()

    def has_room(self) -> bool:
        return len(self._busy) < self.size

    def submit(self, batch: Batch) -> None:
        free = self._gpus - {child.gpu for child in self._busy}
        child = self._idle.pop() if self._idle else _Child(min(free, default=None))
        self._busy.add(child)

        def converse() -> None:
            self._answers.put((child, batch, child.ask(batch)))

        threading.Thread(target=converse, daemon=True).start()

    def collect(self, timeout: float) -> Iterator[tuple[Batch, Answer]]:
        try:
            child, batch, answer = self._answers.get(timeout=timeout)
        except queue.Empty:
            return
        self._busy.remove(child)
        if not isinstance(answer, Death):
            self._idle.append(child)
        yield batch, answer

    def ask(self, batch: Batch) -> Answer:
        """Run one batch on an idle pool, and wait for it."""
        self.submit(batch)
        while True:
            for _, answer in self.collect(timeout=1):
                return answer

    def close(self) -> None:
        for child in (*self._idle, *self._busy):
            child.end()


def local_pool(plan: Plan, workers: int | None = None) -> LocalPool:
    """A worker for each CPU allowed or, if the plan wants them, for each GPU."""
    devices = gpus.visible() if gpus.wanted_by(plan) else []
    return LocalPool(workers or len(devices) or allocation.workers(), devices)
