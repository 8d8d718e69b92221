"""A learner with noisy values and lapses, written as a simulator alone, and its exact form."""

import math

from decisionsim import TrialModel, param
from decisionsim.tasks.kernels import distributions, random


class Noisy(TrialModel):
    gain: float = param("learning rate after a good surprise", default=0.3, fit=(0, 1))
    loss: float = param("learning rate after a bad surprise", default=0.3, fit=(0, 1))
    noise: float = param("SD of the values' difference", default=0.3, fit=(0.03, 3), scale="log")
    lapse: float = param("chance of a guess", default=0.05, fit=(0.01, 0.5))
    responses, options, columns = ("choice",), {"choice": 2}, ("outcome",)

    @staticmethod
    def respond(theta, memory, trial, rng):
        if random.uniform(rng) < theta.lapse:
            trial.choice = random.uniform(rng) < 0.5
        else:
            trial.choice = memory[1] - memory[0] + theta.noise * distributions.normal(rng) > 0

    @staticmethod
    def learn(theta, memory, trial):
        surprise = trial.outcome - memory[int(trial.choice)]
        memory[int(trial.choice)] += (theta.gain if surprise > 0 else theta.loss) * surprise


class Exact(Noisy):
    @staticmethod
    def log_density(theta, memory, trial):
        lead = (memory[1] - memory[0]) * (2 * trial.choice - 1) / theta.noise
        return math.log(theta.lapse / 2 + (1 - theta.lapse) * math.erfc(-lead / math.sqrt(2)) / 2)
