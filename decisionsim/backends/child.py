"""The program of a worker process. Its arguments are two open files: its channel and its state."""

import faulthandler
import gc
import logging
import os
import pickle
import resource
import signal
import sys
from multiprocessing.connection import Connection

from decisionsim.common.gc_control import no_collection
from decisionsim.engine.signals import STOPPING
from decisionsim.engine.worker_state import WorkerState

MANY_PIECES = 1_000
"""Such batches set off full collections, which should not go through all the libraries' objects."""


def _outlive_signals(received: list[int]) -> None:
    """Slurm signals every process of a job, and it is for the driver to decide.

    Ignoring them would be inherited, and ``multiprocessing.Pool`` could not end its processes.
    """

    def restore() -> None:
        for number in STOPPING:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOPPING)

    for number in STOPPING:
        signal.signal(number, lambda number, _: received.append(number))
    signal.pthread_sigmask(signal.SIG_SETMASK, ())  # the supervisor's thread may block some
    os.register_at_fork(  # blocked in between, or a fork that is ended at once would miss it
        before=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, STOPPING),
        after_in_parent=lambda: signal.pthread_sigmask(signal.SIG_UNBLOCK, STOPPING),
        after_in_child=restore,
    )


def _show_log_records() -> None:
    """From INFO up, in a way that leaves a task's own ``logging.basicConfig`` working."""
    logging.getLogger().setLevel(logging.INFO)
    logging.lastResort = logging.StreamHandler()
    logging.lastResort.setFormatter(logging.Formatter(logging.BASIC_FORMAT))


def _children_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main() -> None:
    """Run the batches that arrive on the channel, until the supervisor ends this process."""
    signals: list[int] = []
    _outlive_signals(signals)
    descriptor, shared = map(int, sys.argv[1:])
    del sys.argv[1:]
    channel = Connection(descriptor)
    for each in (descriptor, shared):
        os.set_inheritable(each, False)
    os.register_at_fork(after_in_child=channel.close)
    faulthandler.enable(shared, all_threads=False)
    faulthandler.register(signal.SIGUSR1, shared, all_threads=False)
    _show_log_records()

    with no_collection():
        from decisionsim.engine.worker import Worker

        gc.freeze()

    worker, has_frozen = Worker(WorkerState(shared), os.dup(sys.stderr.fileno())), False
    while True:
        batch, before = pickle.loads(channel.recv_bytes()), _children_seconds()
        if len(batch.pieces) > MANY_PIECES and not has_frozen:
            has_frozen = True
            gc.collect()
            gc.freeze()
        answer = worker.run(batch)
        if signals and _children_seconds() > before:
            os._exit(1)  # the signal may have cut a subprocess short, so the rows are not safe
        signals.clear()
        channel.send_bytes(pickle.dumps(answer, pickle.HIGHEST_PROTOCOL))


if __name__ == "__main__":
    main()
