"""What runs in a Ray actor: the supervisor of one worker process, which it replaces as needed."""

from decisionsim.backends.supervisor import Supervisor
from decisionsim.engine.watch import Call, Death, Running


class Actor:
    """Batches travel as plain pickles, which costs the driver less than Ray's own serialiser.

    ``interrupt`` and ``end`` arrive on a second thread, while the first is waiting.
    """

    def __init__(self) -> None:
        self._worker = Supervisor()
        self._is_dead = False

    def ready(self) -> None:
        pass

    def run(self, batch: bytes, timeout: float | None, seconds: float) -> bytes | Running | Death:
        if self._is_dead:
            self._worker = Supervisor()
        self._worker.send(batch, timeout)
        return self.wait(seconds)

    def wait(self, seconds: float) -> bytes | Running | Death:
        news = self._worker.wait(seconds)
        self._is_dead = isinstance(news, Death)
        return news

    def interrupt(self, call: Call) -> None:
        self._worker.interrupt(call)

    def end(self) -> None:
        self._worker.end()
