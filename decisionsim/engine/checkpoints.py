"""Replicates that a batch only began, until another batch takes them up.

They are never stored: one that is lost starts again, and gives the same row.
"""

from decisionsim.contract.efforts import Efforts
from decisionsim.engine.messages import Batch, Piece, Result


class Checkpoints:
    def __init__(self) -> None:
        self._efforts: dict[int, Efforts] = {}  # by cell

    def add(self, batch: Batch, result: Result) -> None:
        """Keep the states of the replicates that a batch left unfinished."""
        for position, efforts in result.efforts.items():
            self._efforts.setdefault(batch.pieces[position].cell, {}).update(efforts)

    def take(self, pieces: list[Piece]) -> dict[int, Efforts]:
        """By position in ``pieces``."""
        taken = {}
        for position, (cell, start, stop, _, _) in enumerate(pieces if self._efforts else ()):
            if efforts := self._efforts.pop(cell, None):
                taken[position] = {n: efforts.pop(n) for n in list(efforts) if start <= n < stop}
            if efforts:
                self._efforts[cell] = efforts
        return taken
