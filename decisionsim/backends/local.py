"""Workers as child processes of the driver."""

import pickle
import queue
import resource
import threading
from collections.abc import Iterator, Sequence

from decisionsim.backends import allocation
from decisionsim.backends.supervisor import REPORT_SECONDS, Supervisor, pickled
from decisionsim.engine import gpus
from decisionsim.engine.messages import Answer, Batch
from decisionsim.engine.worker_state import Call, Death, Running
from decisionsim.store.plan import Plan

FILES_PER_WORKER = 8


def _allow_files(count: int) -> None:
    """The usual soft limit of 1,024 open files is too few for a large node's workers."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(count, hard) if hard >= 0 else count, hard))


class LocalPool:
    """Processes start as batches need them, and a dead one is replaced."""

    def __init__(self, size: int, gpus: Sequence[str] = ()) -> None:
        """With ``gpus``, each process gets one of them."""
        self.size = min(size, len(gpus) or size)
        _allow_files(128 + FILES_PER_WORKER * self.size)
        self._free_gpus = list(gpus)
        self._gpu_of: dict[Supervisor, str] = {}
        self._idle: list[Supervisor] = []
        self._busy: dict[int, Supervisor] = {}  # by the id() of its batch
        self._news: queue.SimpleQueue[tuple[Batch, Answer | Running | Exception]]
        self._news = queue.SimpleQueue()

    def has_room(self) -> bool:
        """Whether a worker is free for a batch."""
        return len(self._busy) < self.size

    def _start(self) -> Supervisor:
        if not self._free_gpus:
            return Supervisor()
        gpu = self._free_gpus.pop(0)
        worker = Supervisor({"CUDA_VISIBLE_DEVICES": gpu})
        self._gpu_of[worker] = gpu
        return worker

    def submit(self, batch: Batch) -> None:
        """Give ``batch`` to a free worker."""
        worker = self._busy[id(batch)] = self._idle.pop() if self._idle else self._start()
        threading.Thread(target=self._converse, args=(worker, batch), daemon=True).start()

    def _converse(self, worker: Supervisor, batch: Batch) -> None:
        try:
            worker.send(pickled(batch), batch.timeout)
            while isinstance(news := worker.wait(max(batch.seconds, REPORT_SECONDS)), Running):
                self._news.put((batch, news))
            self._news.put((batch, pickle.loads(news) if isinstance(news, bytes) else news))
        except Exception as error:  # or the driver would wait for ever
            self._news.put((batch, error))

    def collect(self, timeout: float) -> Iterator[tuple[Batch, Answer | Running]]:
        """Yield the next answer or progress report, if one arrives within ``timeout`` seconds."""
        try:
            batch, news = self._news.get(timeout=timeout)
        except queue.Empty:
            return
        if isinstance(news, Exception):
            raise news
        if not isinstance(news, Running):
            worker = self._busy.pop(id(batch))
            if not isinstance(news, Death):
                self._idle.append(worker)
            elif worker in self._gpu_of:
                self._free_gpus.append(self._gpu_of.pop(worker))
        yield batch, news

    def interrupt(self, batch: Batch, call: Call) -> None:
        """End the batch's worker, if it is still in ``call``."""
        self._busy[id(batch)].interrupt(call)

    def ask(self, batch: Batch) -> Answer:
        """Run one batch on an idle pool, and wait for it."""
        self.submit(batch)
        while True:
            for _, news in self.collect(timeout=1):
                if not isinstance(news, Running):
                    return news

    def close(self) -> None:
        """End all workers."""
        for worker in self._busy.values():
            worker.end()  # its thread frees the rest
        for worker in self._idle:
            worker.close()


def local_pool(plan: Plan, workers: int | None = None) -> LocalPool:
    """A worker for each CPU allowed or, if the plan wants them, for each GPU."""
    devices = gpus.visible() if gpus.wanted_by(plan) else []
    return LocalPool(workers or len(devices) or allocation.workers(), devices)
