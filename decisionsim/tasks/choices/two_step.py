"""The hybrid learner of the two-step task (Daw, Gershman, Seymour, Dayan and Dolan 2011).

A first choice commonly leads to its own second state, and rarely to the other. The second choice is
0 or 1 in the first of those states, and 2 or 3 in the second. The columns are hBayesDM's.
"""

import math

import numpy as np

from decisionsim.common.arrays import Floats
from decisionsim.contract.params import param
from decisionsim.fitting.model import Theta
from decisionsim.fitting.trial_model import Trial, TrialModel, Trials
from decisionsim.kernels.distributions import normal
from decisionsim.kernels.random import Rng, uniform
from decisionsim.tasks.choices.models import inverse_temperature, log_logistic, rate, share

FIRST, SECOND, LAST, CHANCES = 0, 2, 6, 7
"""Where the memory has each stage's values, the last first choice as -1 or 1, and the rewards'
chances in a simulation."""
LEAST, MOST, STEP = 0.25, 0.75, 0.025
"""Those chances wander between two walls, by normal steps."""


def first_odds(theta: Theta, memory: Floats) -> float:
    """The log odds of option 1 at the first stage."""
    ahead = max(memory[SECOND + 2], memory[SECOND + 3]) - max(memory[SECOND], memory[SECOND + 1])
    planned, learnt = (2 * theta.common - 1) * ahead, memory[FIRST + 1] - memory[FIRST]
    lead = theta.w * planned + (1 - theta.w) * learnt
    return float(theta.beta_1 * lead + theta.stickiness * memory[LAST])


def second_odds(theta: Theta, memory: Floats, option: int) -> float:
    """The log odds of a second choice, against the other in its state."""
    return float(theta.beta_2 * (memory[SECOND + option] - memory[SECOND + (option ^ 1)]))


class TwoStep(TrialModel):
    """Mixes values that are planned from the transitions with values learnt by SARSA(lambda)."""

    name = "two_step"
    alpha_1: float = rate("learning rate at the first stage", 0.5)
    alpha_2: float = rate("learning rate at the second stage", 0.4)
    beta_1: float = inverse_temperature(5.0)
    beta_2: float = inverse_temperature(4.0)
    w: float = param("weight of the planned values", default=0.4, min=0, max=1, fit=(0, 1))
    trace: float = param("eligibility, lambda", default=0.6, min=0, max=1, fit=(0, 1))
    stickiness: float = param("log odds for the last first choice", default=0.5, fit=(-5, 5))
    common: float = param("chance of the common transition", default=0.7, min=0.5, max=1)
    responses, columns = ("level1_choice", "level2_choice"), ("reward",)
    options = {"level1_choice": 2, "level2_choice": 4}

    @staticmethod
    def log_density(theta: Theta, memory: Floats, trial: Trial) -> float:
        """Of both choices, given the transition."""
        first = (2 * trial.level1_choice - 1) * first_odds(theta, memory)
        second = second_odds(theta, memory, int(trial.level2_choice))
        # One logarithm serves both, as two would take most of a fit's time.
        sums = (1 + math.exp(-abs(first))) * (1 + math.exp(-abs(second)))
        return float(min(first, 0.0) + min(second, 0.0) - math.log(sums))

    @staticmethod
    def respond(theta: Theta, memory: Floats, trial: Trial, rng: Rng) -> None:
        for at in range(CHANCES, CHANCES + 4):
            chance = memory[at] or LEAST + (MOST - LEAST) * uniform(rng)
            chance += STEP * normal(rng)
            memory[at] = min(max(chance, 2 * LEAST - chance), 2 * MOST - chance)
        first = int(uniform(rng) < math.exp(log_logistic(first_odds(theta, memory))))
        second = 2 * (first if uniform(rng) < theta.common else 1 - first)
        second += int(uniform(rng) < math.exp(log_logistic(second_odds(theta, memory, second + 1))))
        trial.level1_choice, trial.level2_choice = first, second
        trial.reward = uniform(rng) < memory[CHANCES + second]

    @staticmethod
    def learn(theta: Theta, memory: Floats, trial: Trial) -> None:
        first, second = FIRST + int(trial.level1_choice), SECOND + int(trial.level2_choice)
        surprise = trial.reward - memory[second]
        memory[first] += theta.alpha_1 * (memory[second] - memory[first] + theta.trace * surprise)
        memory[second] += theta.alpha_2 * surprise
        memory[LAST] = 2 * trial.level1_choice - 1

    def statistics(self, trials: Trials, /) -> dict[str, float]:
        """How often the first choice is repeated, by the last trial's reward and transition."""
        is_common, won = trials.level1_choice == trials.level2_choice // 2, trials.reward > 0
        stays, found = np.diff(trials.level1_choice) == 0, {}
        for reward, has_reward in ("reward", won), ("none", ~won):
            for kind, is_kind in ("common", is_common), ("rare", ~is_common):
                counted = (has_reward & is_kind)[:-1] & ~trials.first[1:]
                found[f"Stay probability, by last outcome and transition: {reward}, {kind}"] = (
                    share(stays[counted])
                )
        return found | {
            "Share of trials: common": share(is_common),
            "Share of trials: rewarded": share(won),
        }
