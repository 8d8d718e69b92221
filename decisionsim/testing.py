"""The contract test of a task and the check of a model, for ours and for yours."""

import shlex
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from decisionsim.backends.local import LocalPool
from decisionsim.common.errors import InputError, RunError, suggest
from decisionsim.engine.batches import Batcher, fingerprints
from decisionsim.engine.messages import Piece, Result
from decisionsim.fitting.trial_model import TrialModel, Trials, check_trial_model
from decisionsim.results.catalog import Catalog
from decisionsim.results.run_status import failure_groups
from decisionsim.store import rows
from decisionsim.sweep import run

REPLICATES = 5


def check_task(
    overrides: str | Sequence[str], *, config_dir: str | Path | Sequence[str | Path] = ()
) -> None:
    """Raise ``AssertionError`` unless the task keeps the promises that resuming rests on.

    The grid is swept. Then a fresh process computes it again in reverse order, first a replicate
    at a time and then in one call. Outputs must be as declared, and the rows the same each time.
    """
    words = shlex.split(overrides) if isinstance(overrides, str) else list(overrides)
    with tempfile.TemporaryDirectory() as out, closing(LocalPool(1)) as pool:
        try:
            run([f"replicates={REPLICATES}", *words], out, config_dir=config_dir)
        except RunError as error:
            failures = failure_groups(Catalog([out], inputs_too=True))
            raise AssertionError(
                "\n".join([str(error), *(f["traceback"] for f in failures)])
            ) from None
        catalog = Catalog([out])
        plan = catalog.plans[0]
        batcher = Batcher(plan, fingerprints(plan))
        batcher.read_needs(np.arange(len(plan.cells)), catalog.shards)
        for cell in reversed(range(len(plan.cells))):
            row, count = plan.cells[cell : cell + 1], int(plan.cells["replicates"][cell])
            stored = rows.gather(catalog.shards, row["id"], row["replicates"], None)[1]
            singly = [Piece(cell, number, number + 1, 1) for number in reversed(range(count))]
            for pieces, how in (
                (singly, "one by one"),
                ([Piece(cell, 0, count, count)], "together"),
            ):
                answer = pool.ask(batcher.batch(pieces, seconds=3600))
                if not isinstance(answer, Result) or answer.failures:
                    raise AssertionError(f"computing replicates {how} failed: {answer}")
                _compare(stored, *answer.tables.values(), how=how)


def check_model(
    model: TrialModel,
    trial: Mapping[str, float] | None = None,
    *,
    history: Sequence[Mapping[str, float]] = (),
    chance: Callable[[Trials], Any] | None = None,
    draws: int = 100_000,
    seed: int = 0,
) -> None:
    """Raise ``AssertionError`` unless the model's ``respond`` draws from its ``log_density``.

        check_model(Rater(noise=2), history=[{"rating": 0, "outcome": 5}])

    The model learns from the rows of ``history``, and then responds to ``trial`` many times. A
    column that is not given is 0. If the world draws something between two responses, and the
    density leaves that out, ``chance`` gives its probability from arrays of the simulated rows.
    """
    from decisionsim.fitting.agreement import LastTrial, disagreement
    from decisionsim.tasks.choices.simulating import blank_session

    kind, given = type(model), [*history, trial or {}]
    if not isinstance(model, TrialModel) or not all(map(kind.defines, ("log_density", "respond"))):
        raise InputError(
            "check_model needs an instance of a TrialModel with log_density and respond"
        )
    check_trial_model(kind)
    session = blank_session(kind, 0, len(given))
    for values, row in zip(session.values, given, strict=True):
        for name in set(row) - set(session.columns):
            raise InputError(
                f"{kind.__name__} has no column {name}: {suggest(name, session.columns)}"
            )
        values[:] = [row.get(name, 0) for name in session.columns]
    if problem := disagreement(LastTrial(model, session, chance), draws, seed):
        raise AssertionError(f"{kind.__name__}: {problem}")


def _compare(stored: pa.Table, again: pa.Table, *, how: str) -> None:
    again = again.sort_by("replicate")
    if differing := [name for name in stored.column_names if not stored[name].equals(again[name])]:
        raise AssertionError(
            f"{', '.join(differing)} changed when the replicates were computed again {how}. Draw "
            "all randomness from the cell's streams and the replicate's number, and keep no state."
        )
