"""What passes between a driver and its workers, and what a back end must offer."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

from decisionsim.contract.task import Input
from decisionsim.store.folder import Failure
from decisionsim.store.plan import Code, Part


class Piece(NamedTuple):
    """Replicates ``start`` to ``stop`` - 1 of the cell in row ``cell`` of the plan."""

    cell: int
    start: int
    stop: int
    chunk: int  # replicates that are safe to run in the first call


class CellSpec(NamedTuple):
    id: int
    task: Part
    agent: Part | None
    env: Part | None
    seed: int
    inputs: dict[str, Input]
    needed: list[dict[str, list[Any]]]


class Batch(NamedTuple):
    """Work for one worker, which returns after ``seconds`` with whatever it has finished."""

    pieces: list[Piece]
    cells: list[CellSpec]  # one per piece
    seconds: float
    code: dict[str, Code]
    fingerprints: dict[str, str]  # of the model code that the command was given with


class Result(NamedTuple):
    tables: dict[str, Any]  # task to Arrow rows
    reached: list[int]  # per piece, the first replicate not done
    seconds: list[float]  # per piece, the time inside the task
    failures: dict[int, Failure]  # by position of the piece
    host: str


class Death(NamedTuple):
    """A worker ended without answering."""

    reason: str


class Refusal(NamedTuple):
    """A worker cannot run this plan at all."""

    reason: str


Answer = Result | Death | Refusal


class Pool(Protocol):
    """Workers, wherever they are."""

    @property
    def size(self) -> int:
        """How many batches can run at once, now or soon."""

    def has_room(self) -> bool: ...

    def submit(self, batch: Batch) -> None: ...

    def collect(self, timeout: float) -> Iterator[tuple[Batch, Answer]]:
        """The answers that arrive first, waiting at most ``timeout`` seconds."""

    def close(self) -> None: ...
