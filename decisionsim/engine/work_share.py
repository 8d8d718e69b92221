"""What a driver needs to know when it is one of several on a plan."""

from typing import Protocol

from decisionsim.common.arrays import Ints, Records
from decisionsim.store.coverage import Coverage
from decisionsim.store.failures import Failed


class Share(Protocol):
    fingerprints: dict[str, str]
    is_restart: bool
    is_first: bool  # of the drivers: it tests whether new rows repeat
    stored: Records  # replicates whose shards the driver's folder does not list
    inherited: list[Failed]  # failures of those who had this work before, which are not retried
    is_waiting: bool  # for work that may yet be handed over
    is_overtaken: bool  # others have finished all that it had

    @property
    def spans(self) -> Records:
        """The work that is this driver's for now."""

    def extend(self, seconds: float, avoiding: Ints, *, only_own: bool) -> bool:
        """Take on ``seconds`` of work or more, with a cell that is not in ``avoiding``."""

    def settle(self, coverage: Coverage) -> None:
        """The holes of ``coverage`` are what has neither a row nor a failure."""

    def report(self, *, has_spare: bool) -> None:
        """Called a few times a second. ``has_spare``: much of its work has not been started."""
