"""A learner that also tends to repeat its last choice."""

from decisionsim import ChoiceModel, param, softmax


class Sticky(ChoiceModel):
    alpha: float = param("learning rate", default=0.3, fit=(0, 1), scale="logit")
    beta: float = param("inverse temperature", default=3.0, fit=(0.01, 50), scale="log")
    stickiness: float = param("bonus of the last choice, in log odds", default=0.5, fit=(-5, 5))
    options, columns = 2, ("outcome",)

    @staticmethod
    def policy(theta, memory, trial, p):
        """memory[0] and memory[1] are the values; memory[2] and memory[3] mark the last choice."""
        for option in range(2):
            p[option] = theta.beta * memory[option] + theta.stickiness * memory[2 + option]
        softmax(p, 1.0, p)

    @staticmethod
    def learn(theta, memory, trial, choice):
        memory[choice] += theta.alpha * (trial.outcome - memory[choice])
        memory[2], memory[3] = choice == 0, choice == 1
