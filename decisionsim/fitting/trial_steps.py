"""The steps of a trial that fits and simulations share, and what to say when one goes wrong.

A model works on copies of its parameters and of the trial, and each block finds the memory as it
was made. So nothing that a model writes can reach the next point of a search, or the data.
"""

from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Floats, Ints, Records
from decisionsim.fitting.choice_model import ChoiceModel
from decisionsim.fitting.model import Memory, Theta
from decisionsim.fitting.sessions import FitError, Session
from decisionsim.fitting.trial_model import RowModel, Trial
from decisionsim.kernels.compiling import compiled
from decisionsim.kernels.jit import helper
from decisionsim.kernels.memory import Snapshot, restore, snapshot

SLACK = 1e-6
MODEL_ERRORS = (IndexError, ArithmeticError, AssertionError, ValueError)
"""What a model's compiled functions can raise."""


class TrialBuffers(NamedTuple):
    """The arrays on which a model works."""

    given: Records  # one record of parameters
    theta: Records  # the model's copy of it
    trial: Records  # the model's copy of the trial in hand
    reached: Ints  # that trial's index, for messages
    snapshot: Snapshot  # of the memory


def trial_buffers(model: RowModel, thetas: Records, trials: Records) -> tuple[TrialBuffers, Memory]:
    """With the model's memory."""
    memory = model.memory(len(trials))
    copies = thetas.copy(), thetas.copy(), np.zeros(1, trials.dtype), np.zeros(1, np.int64)
    return TrialBuffers(*copies, snapshot(model, memory)), memory


def memory_slots(memory: Memory) -> Floats:
    """The numbers of a memory that can be recorded: its array, or the first of a tuple."""
    first = np.asarray(memory[0] if isinstance(memory, tuple) else memory)
    return first.reshape(-1) if first.dtype == np.float64 else np.empty(0)


@cache
def block_starter(model: type[RowModel]) -> Callable[..., None]:
    """The helper that restores the parameters and the memory, and calls ``start``."""
    start = compiled(model.start)

    @helper
    def begin(buffers: TrialBuffers, memory: Memory) -> None:
        buffers.theta[0] = buffers.given[0]
        restore(buffers.snapshot)
        start(buffers.theta[0], memory)

    return begin


@cache
def predictor(model: type[ChoiceModel]) -> Callable[..., bool]:
    """The helper that calls ``policy``."""
    policy, known = compiled(model.policy), model.option_count() or 0

    @helper
    def predict(theta: Theta, memory: Memory, trial: Trial, p: Floats) -> bool:
        """Fill ``p``, and say whether it is a distribution."""
        count = known if known else len(p)  # a constant unrolls the loops
        for option in range(count):
            p[option] = 0.0
        policy(theta, memory, trial, p[:count])
        total = size = 0.0
        for option in range(count):
            total, size = total + p[option], size + abs(p[option])
        return (total >= 1 - SLACK) & (size <= 1 + SLACK)

    return predict


def no_distribution(p: Floats) -> str:
    """What is wrong with probabilities, for ``fault``."""
    shown = ", ".join(f"{value:.4g}" for value in p[:10])
    if not np.isfinite(p).all():
        return (
            f"gives probabilities that are not finite ({shown}); if exp overflows, "
            "use decisionsim.softmax or a narrower range"
        )
    flaw = "are negative" if (p < 0).any() else f"sum to {p.sum():.7g} and not to 1"
    return f"gives probabilities that {flaw} ({shown})"


def if_learnt_nan(session: Session) -> str:
    """A likely cause of a NaN, for ``fault``; or nothing."""
    if session.answered.all():
        return ""
    return (
        f"; learn gets NaN as trial.{session.columns[0]} where that is missing, so test it with "
        "math.isnan, or drop those rows with env.rows"
    )


def raised(error: Exception) -> str:
    """What a model's exception means, for ``fault``."""
    if isinstance(error, IndexError):
        return "indexes past the end of an array; for a larger memory, define memory(self, size)"
    return f"raises {type(error).__name__}: {error}"


def fault(
    session: Session, trial: int, name: str, values: Mapping[str, float], problem: str
) -> FitError:
    """The error for a model's ``problem`` on a trial, at these values of its parameters."""
    at = ", ".join(f"{key}={value:.4g}" for key, value in values.items())
    subject = f"{name} with {at}" if at else name
    return FitError(f"{session.where(trial)}: {subject} {problem}")
