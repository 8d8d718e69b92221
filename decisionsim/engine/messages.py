"""What passes between a driver and its workers, and what a back end must offer."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from decisionsim.common.arrays import Records
from decisionsim.contract.code.frozen import Code
from decisionsim.contract.efforts import Efforts
from decisionsim.contract.task import Input
from decisionsim.engine.shared_files import Write
from decisionsim.engine.worker_state import Call, Death, Running
from decisionsim.store.failures import Failure
from decisionsim.store.parts import Part, Parts
from decisionsim.store.plan import GROUPS
from decisionsim.store.shards import USAGE

_Named = TypeVar("_Named", bound=tuple[Any, ...])
RETIRED = 86
"""The exit code of a worker that makes way for a new process."""
Needed = dict[int, Sequence[dict[str, list[Any]]]]
"""The rows that cells read, by the cells' positions in a batch."""


def _by_row(kind: type[_Named], *columns: Iterable[Any]) -> list[_Named]:
    """Named tuples from their columns, in half the time that their own constructor takes."""
    return list(map(tuple.__new__, repeat(kind), zip(*columns, strict=True)))


class Piece(NamedTuple):
    """Replicates ``start`` to ``stop`` - 1 of the cell in row ``cell`` of the plan."""

    cell: int
    start: int
    stop: int
    chunk: int  # replicates that are safe to run in the first call
    singly: bool = False  # one of them is known to hang or to kill its worker


class CellSpec(NamedTuple):
    id: int
    task: Part
    agent: Part | None
    env: Part | None
    seed: int
    inputs: dict[str, Input]
    needed: Sequence[dict[str, list[Any]]]


@dataclass(eq=False)
class CellSpecs:
    """A list of them, sent by column: objects cost more to send than quick cells do to run."""

    cells: Records  # as in a plan, with indices into these fields
    parts: Parts
    inputs: dict[int, dict[str, Input]]
    needed: Needed

    @cached_property
    def listed(self) -> list[CellSpec]:
        """The cells, one by one."""
        parts: list[Any] = [*self.parts, None]  # index -1 is "none"
        ids, seeds, inputs = (self.cells[name].tolist() for name in ("id", "seed", "inputs"))
        chosen = (map(parts.__getitem__, self.cells[group].tolist()) for group in GROUPS)
        needed = [self.needed.get(position, ()) for position in range(len(ids))]
        return _by_row(CellSpec, ids, *chosen, seeds, map(self.inputs.get, inputs), needed)

    def __getitem__(self, position: int) -> CellSpec:
        return self.listed[position]


class Batch(NamedTuple):
    """Work for one worker, which returns after ``seconds`` with whatever it has finished."""

    pieces: list[Piece]
    cells: CellSpecs  # one per piece
    seconds: float
    code: dict[str, Code]
    fingerprints: dict[str, str]  # of the model code that the command was given with
    timeout: float | None = None  # a call that lasts longer ends its worker
    efforts: Mapping[int, Efforts] = {}  # by position, for pieces that an earlier batch began
    is_check: bool = False  # its rows are only compared, and its timeout is a generous guess
    is_retest: bool = False  # it needs a new process, whose clocks are shifted
    sweep: str = ""  # the folder that its rows go to, in which replicates may have their own

    def __reduce__(self) -> tuple[Any, ...]:
        return _batch_from, (list(zip(*self.pieces, strict=True)), *self[1:])


def _batch_from(columns: list[tuple[Any, ...]], *others: Any) -> Batch:
    return Batch(_by_row(Piece, *columns), *others)


class Result(NamedTuple):
    tables: dict[str, pa.Table]  # by task
    reached: list[int]  # per piece, the first replicate that has neither a row nor a failure
    seconds: list[float]  # per piece, the time inside the task
    failures: list[tuple[Call, Failure]]
    host: str
    printed: Sequence[tuple[Call, str]] = ()
    usage: Records = np.empty(0, USAGE)  # per piece
    reads: Sequence[tuple[str, str, str]] = ()  # code, path and digest of new inputs
    columns: Mapping[str, Mapping[str, str]] = {}  # by task, for those that learn theirs
    libraries: Mapping[str, str] = {}
    cpu: str = ""
    ran_together: bool = False  # whether most pieces went to a task's ``run_together``
    efforts: Mapping[int, Efforts] = {}  # by position, for replicates that were only begun
    written: Sequence[Write] = ()


class Refusal(NamedTuple):
    """A worker cannot run this plan at all."""

    reason: str


Answer = Result | Death | Refusal


class Pool(Protocol):
    """Workers, wherever they are."""

    @property
    def size(self) -> int:
        """How many batches can run at once, now or soon."""

    def has_room(self) -> bool:
        """Whether a worker is free."""

    def submit(self, batch: Batch) -> None:
        """Give a batch to a free worker."""

    def collect(self, timeout: float) -> Iterator[tuple[Batch, Answer | Running]]:
        """What arrives first, within ``timeout`` seconds. A late batch reports now and then."""

    def interrupt(self, batch: Batch, call: Call) -> None:
        """End the batch's worker, if it is still in ``call``. Its answer is then a ``Death``."""

    def close(self) -> None:
        """End all workers."""
