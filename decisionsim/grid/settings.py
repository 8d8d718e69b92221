"""The keys that belong to the whole command rather than to a cell."""

from pathlib import Path
from typing import Literal

from decisionsim.common.durations import seconds_in
from decisionsim.common.errors import InputError
from decisionsim.contract.params import Params, param

MAX_REPLICATES = 1_000_000_000


def timeout_seconds(text: str | None) -> float | None:
    """The time that ``timeout=`` allows a replicate; ``None`` is no limit."""
    return None if text is None else seconds_in("timeout", text, least="100ms")


def check_seconds(text: str | None) -> float | None:
    """The time that ``check=`` allows; ``None`` is the default."""
    if text == "none":
        return 0
    try:
        return None if text is None else seconds_in("check", text, least="1s")
    except InputError as error:
        raise InputError(f"{error}; or none") from None


class Stopping(Params):
    """The ``precision`` keys, which say when a cell has replicates enough."""

    output: str | None = param("run each cell until this output is known well enough")
    width: float | None = param("full width that its 95 % interval must fall below", above=0)
    max: int = param("replicates at which a cell stops regardless", min=2, max=MAX_REPLICATES)

    def __post_init__(self) -> None:
        if (self.output is None) != (self.width is None):
            raise InputError("set both precision.output and precision.width, or neither")


class Settings(Params):
    """Settings of the whole command."""

    out: Path | None = param("the sweep folder; null is runs/<experiment or task>")
    dry_run: bool = param("only count the work and estimate its cost")
    device: Literal["cpu", "cuda"] = param("where kernels run")
    cells: Path | None = param("a table with a config key per column and a cell per row")
    where: str | None = param(
        "keep only the cells for which this holds: agent.low < agent.high", default=None
    )
    design: Literal["grid", "sobol", "lhs", "saltelli"] = param("how interval axes are sampled")
    samples: int = param("points of that design", min=1, max=2**20)
    precision: Stopping
    timeout: str | None = param(
        "fail a replicate that runs longer than this, such as 30s or 2h", default=None
    )
    check: str | None = param(
        "time for computing stored rows of your code again, such as 5m, or none; null is a second",
        default=None,
    )
    old_rows: Literal["auto", "recompute", "keep"] = param(
        "if they differ; auto recomputes a minute's work, and otherwise stops", default="auto"
    )


class Repeats(Params):
    """Keys of every cell."""

    replicates: int = param("independent repetitions of a cell", min=1, max=MAX_REPLICATES)
    seed: int = param("root of all random streams", min=0)
