"""The program of a local worker process."""

import os
import pickle
import queue
import signal
import sys
import threading
from typing import Any

from decisionsim.engine.signals import STOPPING


def _listen(source: Any, batches: "queue.SimpleQueue[Any]") -> None:
    try:
        while True:
            batches.put(pickle.load(source))
    finally:
        os._exit(0)  # the driver is gone, so there is nobody to compute for


def main() -> None:
    for number in STOPPING:  # these reach the whole process group; the driver decides
        signal.signal(number, signal.SIG_IGN)
    source, sink = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # whatever a task prints must stay out of the channel
    sys.stdout = sys.stderr

    from decisionsim.engine.worker import Worker

    worker = Worker()
    batches: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(source, batches), daemon=True).start()
    while True:
        answer = pickle.dumps(worker.run(batches.get()), pickle.HIGHEST_PROTOCOL)
        try:
            sink.write(answer)
            sink.flush()
        except BrokenPipeError:
            os._exit(0)


if __name__ == "__main__":
    main()
