"""The packaged models of learning and of delay discounting, and parts that other models use."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from decisionsim.common.arrays import Floats
from decisionsim.contract.params import param
from decisionsim.fitting.choice_model import ChoiceModel, Trial, softmax
from decisionsim.fitting.model import Theta


def rate(doc: str, default: float = 0.3) -> Any:
    """A fitted parameter from 0 to 1."""
    return param(doc, default=default, min=0, max=1, fit=(0, 1), scale="logit")


def inverse_temperature(default: float = 3.0) -> Any:
    """The fitted parameter of a softmax."""
    return param("inverse temperature", default=default, min=0, fit=(0, 50), scale="log")


def log_logistic(odds: float) -> float:
    """The logarithm of the probability that has these log odds."""
    return min(odds, 0.0) - math.log1p(math.exp(-abs(odds)))


def share(values: NDArray[Any]) -> float:
    """The mean, or NaN if there are no values."""
    return float(values.mean()) if len(values) else math.nan


def by_fifths(panel: str, values: NDArray[Any]) -> dict[str, float]:
    """Statistics for one panel: the mean of each fifth of the values."""
    return {f"{panel}: {at}": share(part) for at, part in enumerate(np.array_split(values, 5), 1)}


class QLearning(ChoiceModel):
    """Values start at 0, and the chosen one moves by alpha toward the outcome."""

    name = "q_learning"
    alpha: float = rate("learning rate")
    beta: float = inverse_temperature()
    columns = ("outcome",)

    @staticmethod
    def policy(theta: Theta, memory: Floats, trial: Trial, p: Floats) -> None:
        softmax(memory, theta.beta, p)

    @staticmethod
    def learn(theta: Theta, memory: Floats, trial: Trial, choice: int) -> None:
        memory[choice] += theta.alpha * (trial.outcome - memory[choice])


class QTwoRates(ChoiceModel):
    """Q-learning with one rate for outcomes above the chosen value, and one for those below."""

    name = "q_two_rates"
    alpha_gain: float = rate("learning rate after a good surprise")
    alpha_loss: float = rate("learning rate after a bad surprise")
    beta: float = inverse_temperature()
    columns = ("outcome",)

    policy = staticmethod(QLearning.policy)

    @staticmethod
    def learn(theta: Theta, memory: Floats, trial: Trial, choice: int) -> None:
        surprise = trial.outcome - memory[choice]
        memory[choice] += theta.alpha_gain * max(surprise, 0) + theta.alpha_loss * min(surprise, 0)


class Wsls(ChoiceModel):
    """Win-stay lose-shift. The first choice, and any lapse, is uniform over all options."""

    lapse: float = param("chance of a random choice", default=0.2, min=0, max=1, fit=(0, 1))
    win_above: float = param("an outcome above this is a win", default=0.0)
    columns = ("outcome",)

    def memory(self, size: int, /) -> Floats:
        """The last choice, counted from 1, and whether it won."""
        return np.zeros(2)

    @staticmethod
    def policy(theta: Theta, memory: Floats, trial: Trial, p: Floats) -> None:
        lapse, won = theta.lapse if memory[0] else 1.0, memory[1]
        for option in range(len(p)):
            rule = won if option + 1 == memory[0] else (1 - won) / (len(p) - 1)
            p[option] = (1 - lapse) * rule + lapse / len(p)

    @staticmethod
    def learn(theta: Theta, memory: Floats, trial: Trial, choice: int) -> None:
        memory[0], memory[1] = choice + 1, trial.outcome > theta.win_above


class TwoOffers(ChoiceModel):
    """A choice between a sooner amount and a later one, under hBayesDM's column names."""

    options = ("sooner", "later")
    columns = ("amount_sooner", "delay_sooner", "amount_later", "delay_later")

    def memory(self, size: int, /) -> Floats:
        """What the two offers are worth."""
        return np.zeros(2)


class Hyperbolic(TwoOffers):
    """An amount is worth amount / (1 + k delay)."""

    k: float = param(
        "discount rate per unit of delay", default=0.02, min=0, fit=(1e-5, 10), scale="log"
    )
    beta: float = inverse_temperature(1.0)

    @staticmethod
    def policy(theta: Theta, memory: Floats, trial: Trial, p: Floats) -> None:
        memory[0] = trial.amount_sooner / (1 + theta.k * trial.delay_sooner)
        memory[1] = trial.amount_later / (1 + theta.k * trial.delay_later)
        softmax(memory, theta.beta, p)


class Exponential(Hyperbolic):
    """An amount is worth amount exp(-k delay)."""

    @staticmethod
    def policy(theta: Theta, memory: Floats, trial: Trial, p: Floats) -> None:
        memory[0] = trial.amount_sooner * math.exp(-theta.k * trial.delay_sooner)
        memory[1] = trial.amount_later * math.exp(-theta.k * trial.delay_later)
        softmax(memory, theta.beta, p)
