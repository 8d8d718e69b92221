"""The negative log-likelihood of a session's responses, compiled once for each model."""

import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Bools, Floats, Ints, Records
from decisionsim.contract.theta import column_of
from decisionsim.fitting.choice_model import ChoiceModel
from decisionsim.fitting.choice_simulation import play
from decisionsim.fitting.model import Memory
from decisionsim.fitting.ranges import SearchSpace
from decisionsim.fitting.search import compiled_value_at
from decisionsim.fitting.sessions import Session
from decisionsim.fitting.trial_model import TrialModel
from decisionsim.fitting.trial_simulation import follow
from decisionsim.fitting.trial_steps import (
    MODEL_ERRORS,
    TrialBuffers,
    block_starter,
    fault,
    if_learnt_nan,
    no_distribution,
    predictor,
    raised,
    trial_buffers,
)
from decisionsim.kernels.compiling import compiled
from decisionsim.kernels.jit import helper, kernel, rarely

LEAST = 1e-150
"""A choice counts with at least this probability, so that two can be multiplied."""
LOG_LEAST = math.log(LEAST)


class Workspace(NamedTuple):
    """What stays the same from one point of a search to the next."""

    trials: Records
    choices: Ints
    opens: Bools
    stops: Ints  # [fold] the trials that count toward it
    axes: Records
    slots: Ints  # [axis] its place in ``words``
    words: Floats  # the buffers' given parameters, by position
    p: Floats  # [option]; or, of densities, the last logarithm and the least
    buffers: TrialBuffers


@cache
def _choice_sum(model: type[ChoiceModel]) -> Callable[..., bool]:
    begin, predict, learn = block_starter(model), predictor(model), compiled(model.learn)

    @helper
    def add_up(fixed: Workspace, memory: Memory, fold: int, point: int, losses: Floats) -> bool:
        """Probabilities are multiplied until they run low, which saves most logarithms."""
        buffers, p, first = fixed.buffers, fixed.p, 0
        theta, trial = buffers.theta[0], buffers.trial[0]
        total, product = 0.0, 1.0
        for passed in range(fold + 1):
            for index in range(np.uint64(first), np.uint64(fixed.stops[passed])):
                buffers.reached[0], buffers.trial[0] = index, fixed.trials[index]
                if rarely(fixed.opens[index]):
                    begin(buffers, memory)
                choice = fixed.choices[index]
                if rarely(not predict(theta, memory, trial, p)):
                    return False
                product *= max(p[np.uint64(choice)], LEAST)
                if rarely(product < LEAST):
                    total, product = total - math.log(product), 1.0
                learn(theta, memory, trial, choice)
            first = fixed.stops[passed]
            losses[point, passed] = total - math.log(product)
        return True

    return add_up


@cache
def _density_sum(model: type[TrialModel]) -> Callable[..., bool]:
    begin, density, learn = block_starter(model), compiled(model.log_density), compiled(model.learn)

    @helper
    def add_up(fixed: Workspace, memory: Memory, fold: int, point: int, losses: Floats) -> bool:
        buffers, first, total, least = fixed.buffers, 0, 0.0, np.inf
        theta, trial = buffers.theta[0], buffers.trial[0]
        for passed in range(fold + 1):
            for index in range(np.uint64(first), np.uint64(fixed.stops[passed])):
                buffers.reached[0], buffers.trial[0] = index, fixed.trials[index]
                if rarely(fixed.opens[index]):
                    begin(buffers, memory)
                if fixed.choices[index] >= 0:
                    value = density(theta, memory, trial)
                    if rarely(not value < np.inf):
                        fixed.p[0] = value
                        return False
                    total, least = total - max(value, LOG_LEAST), min(least, value)
                learn(theta, memory, trial)
            first, losses[point, passed] = fixed.stops[passed], total
        fixed.p[1] = least
        return True

    return add_up


def summer(model: type[ChoiceModel] | type[TrialModel]) -> Callable[..., bool]:
    """The helper that adds up a session's losses. It gives False if the model goes wrong."""
    return _choice_sum(model) if issubclass(model, ChoiceModel) else _density_sum(model)


@cache
def _evaluator(model: type[ChoiceModel] | type[TrialModel]) -> Callable[..., bool]:
    add_up = summer(model)

    @kernel
    def evaluate(
        fixed: Workspace, memory: Memory, points: Floats, folds: Ints, losses: Floats
    ) -> bool:
        for point in range(len(points)):
            for at in range(len(fixed.axes)):
                fixed.words[fixed.slots[at]] = compiled_value_at(fixed.axes[at], points[point, at])
            if not add_up(fixed, memory, folds[point], point, losses):
                return False
        return True

    return evaluate


def workspace_of(agent: SearchSpace, session: Session, stops: Ints) -> tuple[Workspace, Memory]:
    """With the model's memory."""
    trials = session.trials
    buffers, memory = trial_buffers(agent.example, agent.theta, trials)
    words = np.frombuffer(buffers.given, np.float64, buffers.given.itemsize // 8)
    p = np.zeros(2 if session.responses else len(session.options))
    rows = trials, session.choices, session.opens, stops
    return Workspace(*rows, agent.axes, agent.slots, words, p, buffers), memory


class _SessionLikelihood:
    """What the two kinds of ``Likelihood`` share."""

    def __init__(self, agent: SearchSpace, session: Session, stops: Ints) -> None:
        self.agent, self.session, self.stops = agent, session, stops
        self._evaluate = _evaluator(agent.model)
        self._fixed, self._memory = workspace_of(agent, session, stops)

    def __call__(self, points: Floats, folds: Ints) -> Floats:
        losses = np.zeros((len(points), len(self.stops)))
        try:
            if self._evaluate(self._fixed, self._memory, points, folds, losses):
                return losses
            problem = self._problem()
        except MODEL_ERRORS as error:
            problem = raised(error)
        buffers = self._fixed.buffers
        values = {key: column_of(buffers.given, key)[0] for key in self.agent.ranges}
        raise fault(self.session, buffers.reached[0], self.agent.name, values, problem)

    def _problem(self) -> str:
        raise NotImplementedError


class ChoiceLikelihood(_SessionLikelihood):
    """The ``Likelihood`` of a session of choices."""

    def _problem(self) -> str:
        return no_distribution(self._fixed.p)

    def check(self, values: Mapping[str, float], nll: float) -> None:
        """``FitError`` if even the best ``values`` rule out one of the choices."""
        if nll < -math.log(LEAST):
            return
        session = self.session
        p = play(self.agent.at(values), session, follow=True).p
        p = p[np.arange(len(session)), session.choices]
        if p.min() <= LEAST:
            problem = (
                f"gives the choice {session.options[session.choices[p.argmin()]]} a probability of "
                "0, and no other values do better; give the model a lapse rate"
            )
            raise fault(session, int(p.argmin()), self.agent.name, values, problem)


class DensityLikelihood(_SessionLikelihood):
    """The ``Likelihood`` of a model with a ``log_density``."""

    def _problem(self) -> str:
        return f"gives a log density of {self._fixed.p[0]}{if_learnt_nan(self.session)}"

    def check(self, values: Mapping[str, float], nll: float) -> None:
        """``FitError`` if even the best ``values`` rule out one of the responses."""
        point = self.agent.positions(values).reshape(1, -1)
        self(np.ascontiguousarray(point, float), np.array([len(self.stops) - 1]))
        if self._fixed.p[1] <= LOG_LEAST:
            worst = int(np.nanargmin(follow(self.agent.at(values), self.session).log_densities))
            problem = (
                "gives these responses a density of 0, and no other values do better; give the "
                "model a share of stray responses"
            )
            raise fault(self.session, worst, self.agent.name, values, problem)


def likelihood_of(
    agent: SearchSpace, session: Session, stops: Ints
) -> ChoiceLikelihood | DensityLikelihood:
    """The one that suits the model."""
    kind = ChoiceLikelihood if issubclass(agent.model, ChoiceModel) else DensityLikelihood
    return kind(agent, session, stops)


def least_trials(agent: SearchSpace) -> int:
    """The fewest trials to which a model can be fitted."""
    return max(len(agent.free), 1) + 1
