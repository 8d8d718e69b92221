"""Prospect theory for an even gamble against a sure amount (Sokol-Hessner et al. 2009).

The columns are hBayesDM's. The option 1 of ``gamble`` takes the gamble.
"""

import math

import numpy as np

from decisionsim.common.arrays import Floats
from decisionsim.contract.params import param
from decisionsim.fitting.model import Theta
from decisionsim.fitting.trial_model import Trial, TrialModel, Trials
from decisionsim.kernels.random import Rng, uniform
from decisionsim.tasks.choices.models import by_fifths, inverse_temperature, log_logistic


def utility(amount: float, theta: Theta) -> float:
    """|amount|^shape for a gain, and -loss_aversion times that for a loss."""
    size = abs(amount) ** theta.shape if amount else 0.0
    return float(size if amount > 0 else -theta.loss_aversion * size)


def gamble_odds(theta: Theta, trial: Trial) -> float:
    """The log odds of taking the gamble."""
    gamble = (utility(trial.gain, theta) + utility(-abs(trial.loss), theta)) / 2
    return float(theta.beta * (gamble - utility(trial.cert, theta)))


class Prospect(TrialModel):
    """Weighs losses more than gains, and both by a power of their size."""

    shape: float = param("exponent of the utility", default=0.9, min=0, fit=(0, 2))
    loss_aversion: float = param("weight of a loss", default=1.5, min=0, fit=(0, 10), scale="log")
    beta: float = inverse_temperature(1.0)
    responses, options = ("gamble",), {"gamble": 2}
    columns, exogenous = ("gain", "loss", "cert"), True

    @staticmethod
    def log_density(theta: Theta, memory: Floats, trial: Trial) -> float:
        return log_logistic((2 * trial.gamble - 1) * gamble_odds(theta, trial))

    @staticmethod
    def respond(theta: Theta, memory: Floats, trial: Trial, rng: Rng) -> None:
        trial.gamble = uniform(rng) < math.exp(log_logistic(gamble_odds(theta, trial)))

    def statistics(self, trials: Trials, /) -> dict[str, float]:
        """How often the gamble is taken, from the worst offers to the best."""
        order = np.argsort((trials.gain - abs(trials.loss)) / 2 - trials.cert, kind="stable")
        return by_fifths("Gambles, by fifth of their expected advantage", trials.gamble[order])
