"""Models of other responses than one choice, and data that plain loops make."""

import math

import numpy as np
import pandas as pd

from decisionsim import TrialModel, param
from decisionsim.tasks.kernels import distributions, random


class Rater(TrialModel):
    alpha: float = param("learning rate", default=0.3, fit=(0, 1))
    noise: float = param("SD of a rating", default=1.0, fit=(0.01, 100), scale="log")
    responses, columns = ("rating",), ("outcome",)

    @staticmethod
    def log_density(theta, memory, trial):
        z = (trial.rating - memory[0]) / theta.noise
        return -z * z / 2 - math.log(theta.noise * math.sqrt(2 * math.pi))

    @staticmethod
    def respond(theta, memory, trial, rng):
        trial.rating = memory[0] + theta.noise * distributions.normal(rng)

    @staticmethod
    def learn(theta, memory, trial):
        memory[0] += theta.alpha * (trial.outcome - memory[0])


class Simulated(TrialModel):
    """``q_learning``, with nothing but a simulator. Option 0 pays 80 % of the time, and 1 20 %."""

    alpha: float = param("learning rate", default=0.3, fit=(0, 1))
    beta: float = param("inverse temperature", default=3.0, fit=(0, 50), scale="log")
    responses, options, columns = ("choice",), {"choice": 2}, ("outcome",)

    @staticmethod
    def respond(theta, memory, trial, rng):
        trial.choice = (
            random.uniform(rng) * (1 + math.exp(theta.beta * (memory[0] - memory[1]))) < 1
        )
        trial.outcome = random.uniform(rng) < 0.8 - 0.6 * trial.choice

    @staticmethod
    def learn(theta, memory, trial):
        memory[int(trial.choice)] += theta.alpha * (trial.outcome - memory[int(trial.choice)])


class Chooser(Simulated):
    @staticmethod
    def log_density(theta, memory, trial):
        return -math.log1p(math.exp(theta.beta * (memory[0] - memory[1]) * (2 * trial.choice - 1)))


class Timed(TrialModel):
    """A choice, and a time whose rate is doubled for option 1."""

    share: float = param("of option 1", default=0.3, fit=(0, 1))
    rate: float = param("per second", default=2.0, fit=(0.1, 20), scale="log")
    responses, options = ("key", "rt"), {"key": ("left", "right")}

    @staticmethod
    def log_density(theta, memory, trial):
        rate = theta.rate * (1 + trial.key)
        return math.log(rate * (theta.share if trial.key else 1 - theta.share)) - rate * trial.rt

    @staticmethod
    def respond(theta, memory, trial, rng):
        trial.key = random.uniform(rng) < theta.share
        trial.rt = np.random.exponential(1 / (theta.rate * (1 + trial.key)))


def ratings(alphas, noise, trials=120):
    rng, rows = np.random.default_rng(0), []
    for person, alpha in enumerate(alphas, 1):
        value = 0.0
        for trial in range(trials):
            outcome = rng.normal(5 * (trial // 20 % 2), 2)
            rows.append((person, rng.normal(value, noise), outcome))
            value += alpha * (outcome - value)
    return pd.DataFrame(rows, columns=["subjID", "rating", "outcome"])
