"""The diffusion model of a choice and its time (Ratcliff 1978), and its form that learns.

Option 1 is the upper boundary, and times are in seconds. ``fitting.wiener`` has the definitions.
"""

import math

import numpy as np

from decisionsim.common.arrays import Floats
from decisionsim.contract.params import param
from decisionsim.fitting import wiener
from decisionsim.fitting.model import Theta
from decisionsim.fitting.trial_model import QUANTILES, Trial, TrialModel, Trials
from decisionsim.kernels.random import Rng, uniform
from decisionsim.tasks.choices.models import by_fifths, rate, share

PAIRS = 100


def log_density_at(drift: float, theta: Theta, trial: Trial) -> float:
    """Of a trial's choice and time. Other units than seconds would fit in silence, and badly."""
    if not 0 < trial.rt < 150:
        raise ValueError(
            "rt must be in seconds, above 0 and below 150; divide milliseconds by 1000, and give "
            "the code of a missed trial as env.missed"
        )
    return wiener.log_density(
        trial.rt,
        trial.choice,
        drift,
        theta.boundary,
        theta.bias,
        theta.delay,
        theta.stray,
        theta.longest,
    )


def respond_at(drift: float, theta: Theta, trial: Trial, rng: Rng) -> None:
    """Write a choice and its time."""
    trial.rt, trial.choice = wiener.sample(
        rng, drift, theta.boundary, theta.bias, theta.delay, theta.stray, theta.longest
    )


class TwoBoundaries(TrialModel):
    """All of a diffusion but its drift."""

    boundary: float = param(
        "distance between the two", default=1.5, above=0, fit=(0.2, 8), scale="log"
    )
    bias: float = param("start, as a share of that", default=0.5, above=0, below=1, fit=(0.1, 0.9))
    delay: float = param("seconds that are not spent deciding", default=0.3, min=0, fit=(0, 2))
    stray: float = param("share of contaminant trials", default=wiener.STRAY, min=0, max=1)
    longest: float = param(
        "seconds over which those spread", default=wiener.LONGEST, above=0, max=10
    )
    responses, options = ("choice", "rt"), {"choice": 2}

    def statistics(self, trials: Trials, /) -> dict[str, float]:
        """The upper boundary's share, and the quantiles of the times at each."""
        found = {"Share of choices: upper": share(trials.choice)}
        for choice, side in enumerate(("lower", "upper")):
            times = trials.rt[trials.choice == choice]
            values = np.quantile(times if len(times) >= len(QUANTILES) else [math.nan], QUANTILES)
            for quantile, value in zip(QUANTILES, values, strict=True):
                found[f"Seconds to the {side} boundary, by quantile: {quantile}"] = value
        return found


class Diffusion(TwoBoundaries):
    """Gathers noisy evidence at a steady rate, until it reaches one of two boundaries."""

    drift: float = param("evidence per second for option 1", default=1.0, fit=(-10, 10))

    @staticmethod
    def log_density(theta: Theta, memory: Floats, trial: Trial) -> float:
        return log_density_at(theta.drift, theta, trial)

    @staticmethod
    def respond(theta: Theta, memory: Floats, trial: Trial, rng: Rng) -> None:
        respond_at(theta.drift, theta, trial, rng)


def learnt_drift(theta: Theta, memory: Floats, trial: Trial) -> float:
    """In proportion to the difference between the values of the pair on offer."""
    if not (0 <= trial.cond < PAIRS and trial.cond % 1 == 0):
        raise ValueError("cond must number the pairs of options, from 0 or 1 to at most 99")
    return float(theta.gain * (memory[int(trial.cond), 1] - memory[int(trial.cond), 0]))


class LearningDiffusion(TwoBoundaries):
    """Drifts toward the option whose learnt value is higher (Pedersen, Frank and Biele 2017).

    ``cond`` numbers the pair on offer. In a simulation, its first option wins with the chance
    ``prob``, and its second with the rest. The columns are hBayesDM's.
    """

    name = "learning_diffusion"
    alpha: float = rate("learning rate", 0.1)
    gain: float = param("drift per unit of value", default=3.0, min=0, fit=(0, 50), scale="log")
    columns, exogenous = ("cond", "prob", "feedback"), ("cond", "prob")
    fix = {"bias": 0.5}

    def memory(self, size: int, /) -> Floats:
        """``[pair, option]``: the values."""
        return np.zeros((PAIRS, 2))

    @staticmethod
    def log_density(theta: Theta, memory: Floats, trial: Trial) -> float:
        return log_density_at(learnt_drift(theta, memory, trial), theta, trial)

    @staticmethod
    def respond(theta: Theta, memory: Floats, trial: Trial, rng: Rng) -> None:
        if not 0 <= trial.prob <= 1:
            raise ValueError("prob must be a chance, from 0 to 1")
        respond_at(learnt_drift(theta, memory, trial), theta, trial, rng)
        trial.feedback = uniform(rng) < (1 - trial.prob if trial.choice else trial.prob)

    @staticmethod
    def learn(theta: Theta, memory: Floats, trial: Trial) -> None:
        chosen = int(trial.cond), int(trial.choice)
        memory[chosen] += theta.alpha * (trial.feedback - memory[chosen])

    def statistics(self, trials: Trials, /) -> dict[str, float]:
        """Also how choices and times change over the session."""
        is_better = (trials.choice == 0) == (trials.prob >= 0.5)
        found = by_fifths("Better option, by fifth of the trials", is_better)
        found |= by_fifths("Mean rt, by fifth of the trials", trials.rt)
        return super().statistics(trials) | found
