"""The impulsivity study's three agents, choosing by softmax so that they can be fitted."""

import math
from typing import Literal, NamedTuple

import numpy as np

from decisionsim.common.arrays import Bools, Floats, Ints
from decisionsim.contract.params import param
from decisionsim.contract.setup_cache import shared_setup
from decisionsim.fitting.choice_model import ChoiceModel, Trial, softmax
from decisionsim.fitting.model import Theta
from decisionsim.tasks.choices.models import TwoOffers, inverse_temperature, rate
from decisionsim.tasks.impulsivity.basis import presented, triple_number
from decisionsim.tasks.impulsivity.induction import DRAW, BeadsGame, induct

MOST_GAMMA, MOST_P, DEFAULT_CAP, MOST_CAP = 0.99, 0.5, 15, 16
GAMMA_NODES, P_NODES = 8, 6


class SoftDiscounter(TwoOffers):
    """An amount is worth amount (gamma delta)^delay.

    Choices show only the product, so ``delta`` is fitted only on request, with ``gamma`` fixed.
    """

    name = "discounter"
    gamma: float = rate("discount factor per step", 0.6)
    delta: float = rate("believed chance that an offer survives a step", 0.55)
    beta: float = inverse_temperature(1.0)
    fix = {"delta": 1.0}

    @staticmethod
    def policy(theta: Theta, memory: Floats, trial: Trial, p: Floats) -> None:
        memory[0] = trial.amount_sooner * (theta.gamma * theta.delta) ** trial.delay_sooner
        memory[1] = trial.amount_later * (theta.gamma * theta.delta) ** trial.delay_later
        softmax(memory, theta.beta, p)


class Induction(NamedTuple):
    """The bead counter's memory: the solved game."""

    worth: Floats  # [action] in the present state
    values: Floats  # [beads seen, blue ones, action]
    draws: Bools
    posterior: Floats


class SoftBeadCounter(ChoiceModel):
    """Guesses a colour or draws again. A row is one decision, with the draws and blues so far."""

    name = "bead_counter"
    gamma: float = param("discount factor per draw", default=0.55, min=0, max=1, fit=(0, 1))
    q: float = param(
        "believed share of the majority colour", default=0.55, min=0.5, below=1, fit=(0.5, 1)
    )
    beta: float = inverse_temperature(1.0)
    c_draw: float = param("cost of a draw", default=0.1, min=0)
    r_correct: float = param("reward for guessing the majority colour", default=10.0)
    r_error: float = param("reward for guessing the other colour", default=-12.0)
    max_draws: int = param("draws after which a guess is forced", default=20, min=0, max=500)
    options, columns = ("blue", "other", "draw"), ("draws", "blue")

    def memory(self, size: int, /) -> Induction:
        side = self.max_draws + 1
        draws = np.zeros((side, side), bool)
        return Induction(np.zeros(3), np.zeros((side, side, 3)), draws, np.zeros(2 * side))

    @staticmethod
    def start(theta: Theta, memory: Induction) -> None:
        stakes = theta.c_draw, theta.r_correct, theta.r_error
        game = BeadsGame(theta.gamma, theta.q, theta.q, *stakes, theta.max_draws, -np.inf, False)
        induct(game, memory.values, memory.draws, memory.posterior)

    @staticmethod
    def policy(theta: Theta, memory: Induction, trial: Trial, p: Floats) -> None:
        draws, blue = int(trial.draws), int(trial.blue)
        if not 0 <= blue <= draws <= theta.max_draws or (draws, blue) != (trial.draws, trial.blue):
            raise ValueError("it needs whole numbers with 0 <= blue <= draws <= agent.max_draws")
        for action in range(3):
            memory.worth[action] = memory.values[draws, blue, action]
        softmax(memory.worth, theta.beta, p[: DRAW if draws == theta.max_draws else 3])


class ArmBeliefs(NamedTuple):
    """The explorer's memory."""

    worth: Floats  # [arm] its Q, less a constant
    counts: Ints  # [arm, 3]: pulls, wins and state number
    shown: Floats  # [arm] which stimulus it is
    pays: Floats  # [arm] in a simulation, its chance; negative until that is drawn
    weights: Floats  # [node]
    values: Floats  # [triple, node]
    cap: int
    arm_probs: Floats


def _gamma_position(gamma: float) -> float:
    return math.log1p(-gamma) / math.log1p(-MOST_GAMMA)


def _p_position(p: float) -> float:
    return math.log1p(50 * p) / math.log1p(50 * MOST_P)


_GAMMA_AT, _P_AT = ((1 - np.cos(np.linspace(0, np.pi, n))) / 2 for n in (GAMMA_NODES, P_NODES))


@shared_setup
def _values_at_nodes(cap: int) -> Floats:
    """``[triple, node]``: V less its value for three new arms. All participants share it."""
    from decisionsim.tasks.impulsivity.tabular import values_before_replacement

    gammas = -np.expm1(_GAMMA_AT * math.log1p(-MOST_GAMMA))
    ps = np.expm1(_P_AT * math.log1p(50 * MOST_P)) / 50
    states = (cap + 1) * (cap + 2) // 2
    table = np.empty((triple_number(states, 0, 0), GAMMA_NODES * P_NODES), np.float32)
    for node, (gamma, p) in enumerate((gamma, p) for gamma in gammas for p in ps):
        values = values_before_replacement(float(gamma), float(p), cap)
        table[:, node] = values[: len(table)] - values[0]
    table.flags.writeable = False  # so that it is not copied with the rest of the memory
    return table


def _lagrange(nodes: Floats, node: int, position: float) -> float:
    weight = 1.0
    for other in range(len(nodes)):
        if other != node:
            weight *= (position - nodes[other]) / (nodes[node] - nodes[other])
    return weight


def _onward(memory: ArmBeliefs, arm: int, mean: float) -> float:
    """The expected V after a pull."""
    state, pulls = memory.counts[arm, 2], memory.counts[arm, 0]
    second, third = memory.counts[(arm + 1) % 3, 2], memory.counts[(arm + 2) % 3, 2]
    failed = paid = triple_number(state, second, third)
    if pulls < memory.cap:
        failed = triple_number(state + pulls + 1, second, third)
        paid = triple_number(state + pulls + 2, second, third)
    total = 0.0
    for node in range(len(memory.weights)):
        after = mean * memory.values[paid, node] + (1 - mean) * memory.values[failed, node]
        total += memory.weights[node] * after
    return total


class SoftExplorer(ChoiceModel):
    """Picks among three arms that it expects to be replaced. A column names each arm's stimulus.

    Solving the bandit is slow, so it is solved once, on a Chebyshev grid of gamma and p, and the
    values in between are interpolated.
    """

    name = "explorer"
    gamma: float = param(
        "discount factor per trial", default=0.65, min=0, max=MOST_GAMMA, fit=(0, MOST_GAMMA)
    )
    p: float = param(
        "believed chance of a replacement per trial",
        default=0.08,
        min=0,
        max=MOST_P,
        fit=(0, MOST_P),
    )
    beta: float = inverse_temperature(10.0)
    solver: Literal["tabular"] = param("the solver that can be fitted", default="tabular")
    cap: int | None = param(
        f"pulls after which an arm stops learning; null is {DEFAULT_CAP}",
        default=None,
        min=1,
        max=MOST_CAP,
    )
    arm_probs: tuple[float, ...] = param(
        "in a simulation, the pay-off chances that a new arm may have",
        default=(0.8, 0.5, 0.3),
        min=0,
        max=1,
    )
    options, columns = 3, ("arm_1", "arm_2", "arm_3", "outcome")

    def memory(self, size: int, /) -> ArmBeliefs:
        cap, (worth, shown, pays) = self.cap or DEFAULT_CAP, np.full((3, 3), np.nan)
        counts, weights = np.zeros((3, 3), np.int64), np.zeros(GAMMA_NODES * P_NODES)
        values, chances = _values_at_nodes(cap), np.array(self.arm_probs)
        return ArmBeliefs(worth, counts, shown, pays, weights, values, cap, chances)

    @staticmethod
    def start(theta: Theta, memory: ArmBeliefs) -> None:
        along_gamma, along_p = _gamma_position(theta.gamma), _p_position(theta.p)
        for row in range(GAMMA_NODES):
            weight = _lagrange(_GAMMA_AT, row, along_gamma)
            for column in range(P_NODES):
                memory.weights[row * P_NODES + column] = weight * _lagrange(_P_AT, column, along_p)

    @staticmethod
    def policy(theta: Theta, memory: ArmBeliefs, trial: Trial, p: Floats) -> None:
        for arm, stimulus in enumerate((trial.arm_1, trial.arm_2, trial.arm_3)):
            if stimulus != memory.shown[arm]:
                memory.shown[arm], memory.pays[arm] = stimulus, -1.0
                memory.counts[arm, 0] = memory.counts[arm, 1] = memory.counts[arm, 2] = 0
        for arm in range(3):
            pulls = min(memory.counts[arm, 0], memory.cap)
            mean = (memory.counts[arm, 2] - pulls * (pulls + 1) // 2 + 1) / (pulls + 2)
            memory.worth[arm] = mean + theta.gamma * _onward(memory, arm, mean)
        softmax(memory.worth, theta.beta, p)

    @staticmethod
    def learn(theta: Theta, memory: ArmBeliefs, trial: Trial, choice: int) -> None:
        pulls, wins = memory.counts[choice, 0] + 1, memory.counts[choice, 1] + (trial.outcome > 0)
        memory.counts[choice, 0], memory.counts[choice, 1] = pulls, wins
        memory.counts[choice, 2] = presented(pulls, wins, memory.cap)

    @staticmethod
    def outcome(theta: Theta, memory: ArmBeliefs, trial: Trial, choice: int, rng: Ints) -> float:
        if memory.pays[choice] < 0:
            memory.pays[choice] = memory.arm_probs[int(np.random.random() * len(memory.arm_probs))]
        return 1.0 if np.random.random() < memory.pays[choice] else 0.0
