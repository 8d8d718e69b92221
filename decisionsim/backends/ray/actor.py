"""What runs in a Ray actor: the supervisor of one worker process, which it replaces as needed."""

from decisionsim.backends.supervisor import Supervisor
from decisionsim.engine.worker_state import Call, Death, Running


class Actor:
    """One worker on a Ray node. Batches travel as plain pickles, which cost less than Ray's own.

    ``interrupt`` and ``end`` arrive on a second thread, while the first is waiting.
    """

    def __init__(self) -> None:
        self._worker = Supervisor()
        self._is_dead = False

    def ready(self) -> None:
        """Return at once, which shows that the actor has started."""
        pass

    def run(self, batch: bytes, timeout: float | None, seconds: float) -> bytes | Running | Death:
        """Start a batch, in a new process if the last one died, and ``wait`` for it."""
        if self._is_dead:
            self._worker = Supervisor()
        self._worker.send(batch, timeout)
        return self.wait(seconds)

    def wait(self, seconds: float) -> bytes | Running | Death:
        """The pickled answer or, after ``seconds``, what the worker is doing."""
        news = self._worker.wait(seconds)
        self._is_dead = isinstance(news, Death)
        return news

    def interrupt(self, call: Call) -> None:
        """End the worker, if it is still in ``call``."""
        self._worker.interrupt(call)

    def end(self) -> None:
        """Kill the worker and all that it started."""
        self._worker.end()
