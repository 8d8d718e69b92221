"""Slips in a model that would give a wrong fit quietly, and the check of a simulator."""

import math

import numpy as np
import pytest
from choice_support import learners, prepared
from trial_models import Chooser, Rater, Simulated, Timed, ratings

from decisionsim import InputError, TrialModel, param, softmax
from decisionsim.tasks.choices.models import QLearning
from decisionsim.tasks.kernels import distributions, random
from decisionsim.testing import check_model


class Peeks(QLearning):
    @staticmethod
    def policy(theta, memory, trial, p):
        softmax(memory, theta.beta if trial.outcome > 0 else -theta.beta, p)


class Draws(QLearning):
    @staticmethod
    def policy(theta, memory, trial, p):
        softmax(memory, theta.beta + np.random.normal(), p)


class Primed(QLearning):
    first: float = param("value", default=0.5, fit=(0, 1))

    def memory(self, size):
        return np.full(2, self.first)


class DensityPeeks(Rater):
    @staticmethod
    def log_density(theta, memory, trial):
        return -((trial.rating - trial.outcome) ** 2) / 2 - math.log(2 * math.pi) / 2


class DensityDraws(Rater):
    @staticmethod
    def log_density(theta, memory, trial):
        return -np.random.random()


class RespondPeeks(Simulated):
    @staticmethod
    def respond(theta, memory, trial, rng):
        trial.choice = random.uniform(rng) < 0.2 + 0.6 * trial.outcome
        trial.outcome = random.uniform(rng) < 0.5


class Drifts(Simulated):
    @staticmethod
    def respond(theta, memory, trial, rng):
        memory[2] += distributions.normal(rng)
        trial.choice = memory[2] > 0


class Continuous(Rater):
    log_density = staticmethod(TrialModel.log_density)


def table():
    return learners([0.4], [4], 120).assign(rating=ratings([0.3], 1)["rating"])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Peeks, "Peeks.policy reads trial.outcome"),
        (Draws, "policy, learn or start draws random numbers"),
        (Primed, "Primed.memory reads the fitted parameter first"),
        (DensityPeeks, "DensityPeeks.log_density reads trial.outcome"),
        (DensityDraws, "log_density, learn or start draws random numbers"),
        (RespondPeeks, "uses the participant's own outcome"),
        (Drifts, "its draws change what it does on later trials"),
        (Continuous, "its rating is continuous"),
    ],
)
def test_a_slip_is_refused_before_any_fit(model, message):
    with pytest.raises(InputError, match=message):
        prepared(model, table())


def test_what_is_no_slip_is_accepted():
    assert prepared(Primed, table(), agent__fix__first=0.2)[0]
    assert prepared(type("Happy", (DensityPeeks,), {"exogenous": ("outcome",)}), table())[0]


class TwoStages(TrialModel):
    """The first choice leads to its own state 70 % of the time, which the density leaves out."""

    responses, columns = ("one", "two"), ("state", "reward")
    options = {"one": 2, "two": 2}

    @staticmethod
    def log_density(theta, memory, trial):
        return math.log(0.5 * (0.9 if trial.two == trial.state else 0.1))

    @staticmethod
    def respond(theta, memory, trial, rng):
        trial.one = random.uniform(rng) < 0.5
        trial.state = trial.one if random.uniform(rng) < 0.7 else 1 - trial.one
        trial.two = trial.state if random.uniform(rng) < 0.9 else 1 - trial.state
        trial.reward = random.uniform(rng)


class Pair(TrialModel):
    """Two normal responses, with a correlation. The density may be wrong in several ways."""

    rho: float = 0.6
    believed: float = 0.6
    factor: float = 1.0
    shift: float = 0.0
    responses = ("x", "y")

    @staticmethod
    def log_density(theta, memory, trial):
        x, rest = trial.x - theta.shift, 1 - theta.believed**2
        exponent = x**2 + (trial.y - theta.believed * x) ** 2 / rest
        return -exponent / 2 + math.log(theta.factor / (2 * math.pi * math.sqrt(rest)))

    @staticmethod
    def respond(theta, memory, trial, rng):
        trial.x = distributions.normal(rng)
        trial.y = theta.rho * trial.x + math.sqrt(1 - theta.rho**2) * distributions.normal(rng)


class Deadline(TrialModel):
    """A time with a heavy tail, which is cut off, so that one value has a probability."""

    responses = ("rt",)

    @staticmethod
    def log_density(theta, memory, trial):
        return -math.log1p(trial.rt) * (1 if trial.rt == 99.5 else 2)

    @staticmethod
    def respond(theta, memory, trial, rng):
        trial.rt = min(1 / (1 - random.uniform(rng)) - 1, 99.5)


@pytest.mark.parametrize("model", [Rater(noise=0.01), Timed(), Pair(), Deadline()])
def test_a_simulator_that_draws_from_the_density_passes(model):
    for seed in range(3):
        check_model(model, seed=seed)


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        ({"factor": 1.01}, "not normalised"),
        ({"factor": 0.99}, "not normalised"),
        ({"believed": 0.55}, "respond draws x from"),
        ({"shift": 0.05}, "respond draws x from"),
    ],
)
def test_a_density_that_is_slightly_wrong_fails(slip, message):
    with pytest.raises(AssertionError, match=message):
        check_model(Pair(**slip))


class Backwards(Chooser):
    @staticmethod
    def log_density(theta, memory, trial):
        return -math.log1p(math.exp(theta.beta * (memory[1] - memory[0]) * (2 * trial.choice - 1)))


def test_a_slip_that_only_learning_shows():
    history = [{"choice": 1, "outcome": 1}]
    check_model(Chooser(), history=history)
    check_model(Backwards())
    with pytest.raises(AssertionError, match="respond draws choice = "):
        check_model(Backwards(), history=history)


def test_a_chance_event_between_two_responses():
    check_model(TwoStages(), chance=lambda trials: np.where(trials.state == trials.one, 0.7, 0.3))
    with pytest.raises(AssertionError, match="respond draws one = "):
        check_model(TwoStages(), chance=lambda trials: 0.5)
