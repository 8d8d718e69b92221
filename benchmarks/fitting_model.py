"""cpm-toolbox's delta-rule model of its four-armed bandit, as a user would write it."""

import math

from decisionsim import ChoiceModel, param


class Rlrw(ChoiceModel):
    alpha: float = param("learning rate", default=0.5, fit=(0, 1))
    beta: float = param("inverse temperature", default=5.0, fit=(0, 10))
    options, columns = 2, ("arm_left", "arm_right", "feedback")

    @staticmethod
    def start(theta, memory):
        for arm in range(1, 5):
            memory[arm] = 0.25

    @staticmethod
    def policy(theta, memory, trial, p):
        lead = memory[int(trial.arm_right)] - memory[int(trial.arm_left)]
        p[1] = 1 / (1 + math.exp(-theta.beta * lead))
        p[0] = 1 - p[1]

    @staticmethod
    def learn(theta, memory, trial, choice):
        arm = int(trial.arm_right if choice else trial.arm_left)
        memory[arm] += theta.alpha * (trial.feedback - memory[arm])
