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


class Searching(Params):
    """The ``search`` keys."""

    sampler: Literal["tpe", "cmaes", "gp", "random"] = param("which of Optuna's", default="tpe")
    batch: int = param("candidates that are proposed together, and run at once", default=4, min=1)
    confirm: int | None = param(
        "fresh replicates of the winner; null is a tenth of the search's",
        default=None,
        min=0,
        max=MAX_REPLICATES,
    )


class Settings(Params):
    """Settings of the whole command."""

    out: Path | None = param("the sweep folder; null is runs/<experiment or task>")
    dry_run: bool = param("only count the work and estimate its cost")
    device: Literal["cpu", "cuda"] = param("where kernels run")
    cells: Path | None = param("a table with a config key per column and a cell per row")
    where: str | None = param(
        "keep only the cells for which this holds: agent.low < agent.high", default=None
    )
    design: Literal["grid", "sobol", "lhs", "saltelli", "search"] = param(
        "how interval axes are sampled"
    )
    samples: int = param("points of that design, or candidates of a search", min=1, max=2**20)
    minimise: str | None = param("a search's objective: an output, or a formula", default=None)
    maximise: str | None = param("likewise, where more is better", default=None)
    search: Searching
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

    def __post_init__(self) -> None:
        if self.minimise and self.maximise:
            raise InputError("set minimise or maximise, and not both")


class Repeats(Params):
    """Keys of every cell."""

    replicates: int = param("independent repetitions of a cell", min=1, max=MAX_REPLICATES)
    seed: int = param("root of all random streams", min=0)
