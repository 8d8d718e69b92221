"""The negative log-likelihood of a session's choices, compiled once for each model."""

import math
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.arrays import Bools, Floats, Ints, Records
from decisionsim.fitting.choice_model import ChoiceModel
from decisionsim.fitting.compiling import compiled
from decisionsim.fitting.ranges import Ranged, value_at
from decisionsim.fitting.sessions import FitError, Session
from decisionsim.kernels.jit import helper, kernel, rarely

LEAST = 1e-150
"""A choice counts with at least this probability, so that two can be multiplied."""
SLACK = 1e-6
MODEL_ERRORS = (IndexError, ArithmeticError, AssertionError, ValueError)
"""What a model's compiled functions can raise."""

compiled_value_at = helper(value_at)


class Setting(NamedTuple):
    """What stays the same from one point of a search to the next."""

    trials: Records
    choices: Ints
    opens: Bools
    stops: Ints  # [goal] the trials that count toward it
    axes: Records
    slots: Ints  # [axis] its place in ``words``
    thetas: Records  # one record
    words: Floats  # the same memory, by position
    p: Floats  # [option]
    reached: Ints  # the trial in hand, for messages


@cache
def predictor(model: type[ChoiceModel]) -> Callable[..., bool]:
    policy, known = compiled(model.policy), model.option_count() or 0

    @helper
    def predict(theta: Any, memory: Any, trial: Any, p: Floats) -> bool:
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


@cache
def _evaluator(model: type[ChoiceModel]) -> Callable[..., bool]:
    start, predict, learn = compiled(model.start), predictor(model), compiled(model.learn)

    @helper
    def add_up(setting: Setting, memory: Any, goal: int, point: int, losses: Floats) -> bool:
        """Probabilities are multiplied until they run low, which saves most logarithms."""
        theta, p, first = setting.thetas[0], setting.p, 0
        total, product = 0.0, 1.0
        for passed in range(goal + 1):
            for index in range(np.uint64(first), np.uint64(setting.stops[passed])):
                setting.reached[0] = index
                if rarely(setting.opens[index]):
                    start(theta, memory)
                trial, choice = setting.trials[index], setting.choices[index]
                if rarely(not predict(theta, memory, trial, p)):
                    return False
                product *= max(p[np.uint64(choice)], LEAST)
                if rarely(product < LEAST):
                    total, product = total - math.log(product), 1.0
                learn(theta, memory, trial, choice)
            first = setting.stops[passed]
            losses[point, passed] = total - math.log(product)
        return True

    @kernel
    def evaluate(
        setting: Setting, memory: Any, points: Floats, goals: Ints, losses: Floats
    ) -> bool:
        for point in range(len(points)):
            for at in range(len(setting.axes)):
                setting.words[setting.slots[at]] = compiled_value_at(
                    setting.axes[at], points[point, at]
                )
            if not add_up(setting, memory, goals[point], point, losses):
                return False
        return True

    return evaluate


@lru_cache(maxsize=256)
def _template(agent: Ranged) -> tuple[Records, Ints]:
    thetas = agent.thetas(np.full((1, len(agent.free)), 0.5))
    return thetas, np.array([(thetas.dtype.names or ()).index(key) for key in agent.free], np.int64)


class Likelihood:
    """A loss for ``minimise``. Goal g is the negative log-likelihood of the first ``stops[g]``."""

    def __init__(self, agent: Ranged, session: Session, stops: Ints) -> None:
        template, slots = _template(agent)
        thetas = template.copy()
        self.agent, self.session, self.stops = agent, session, stops
        self._evaluate, self._memory = _evaluator(agent.model), agent.example.memory(len(session))
        self._setting = Setting(
            session.trials,
            session.choices,
            session.opens,
            stops,
            agent.axes,
            slots,
            thetas,
            thetas.view(np.float64),
            np.zeros(len(session.options)),
            np.zeros(1, np.int64),
        )

    def __call__(self, points: Floats, goals: Ints) -> Floats:
        """``[point, goal]``, filled in up to each point's own goal."""
        losses = np.zeros((len(points), len(self.stops)))
        try:
            if self._evaluate(self._setting, self._memory, points, goals, losses):
                return losses
            problem = no_distribution(self._setting.p)
        except MODEL_ERRORS as error:
            problem = raised(error)
        values = {key: self._setting.thetas[key][0] for key in self.agent.ranges}
        raise fault(self.session, self._setting.reached[0], self.agent.name, values, problem)


def no_distribution(p: Floats) -> str:
    shown = ", ".join(f"{value:.4g}" for value in p[:10])
    if not np.isfinite(p).all():
        return (
            f"gives probabilities that are not finite ({shown}); if exp overflows, "
            "use decisionsim.softmax or a narrower range"
        )
    flaw = "are negative" if (p < 0).any() else f"sum to {p.sum():.7g} and not to 1"
    return f"gives probabilities that {flaw} ({shown})"


def raised(error: Exception) -> str:
    if isinstance(error, IndexError):
        return "indexes past the end of an array; for a larger memory, define memory(self, size)"
    return f"raises {type(error).__name__}: {error}"


def fault(
    session: Session, trial: int, name: str, values: Mapping[str, float], problem: str
) -> FitError:
    at = ", ".join(f"{key}={value:.4g}" for key, value in values.items())
    subject = f"{name} with {at}" if at else name
    return FitError(f"{session.where(trial)}: {subject} {problem}")
