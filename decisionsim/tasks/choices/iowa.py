"""Models of the Iowa Gambling Task, as hBayesDM defines them and with its columns.

A card's outcome is (gain - |loss|) / ``payscale``. In a simulation, every ten cards of a deck have
its published gain, number of losses and sum of losses (Bechara et al. 1994). In the progressive
decks these grow with every ten, five times (Bechara, Tranel and Damasio 2000). Within a ten, the
gains are equal, and so are the losses.
"""

import math

import numpy as np

from decisionsim.common.arrays import Floats
from decisionsim.contract.params import param
from decisionsim.fitting.model import Theta
from decisionsim.fitting.trial_model import Trial, TrialModel, Trials
from decisionsim.kernels.random import Rng, uniform
from decisionsim.tasks.choices.models import by_fifths, rate, share
from decisionsim.tasks.choices.prospect import utility

DECKS = ("A", "B", "C", "D")
WORTH, VALUE, FREQUENCY, PERSEVERANCE, DRAWN = range(5)
"""The rows of the memory, which has a column for each deck. The worth is in log odds."""
LOSING = (
    ("24689", "134678", "1356708", "01267348", "023456789", "0123456789"),
    ("8", "3", "0", "1", "5", "7"),
    ("24689", "126794", "3458917", "34689027", "023456789", "0123456789"),
    ("9", "9", "8", "4", "4", "7"),
)
"""``[deck][ten]``: which of the progressive decks' ten cards have a loss, from 0. The original
decks end after four tens, and have only the first five losses of each."""
PLACES = np.array([[[ten.find(at) for at in "0123456789"] for ten in deck] for deck in LOSING])
"""``[deck, ten, card]``: the card's place among those, or -1."""


def card(deck: int, drawn: int, progressive: bool) -> tuple[float, float]:
    """The gain and the loss of a deck's next card."""
    ten = min(drawn // 10, 5) if progressive else drawn // 10 % 4
    grown, size = ten if progressive else 0, 2 if deck < 2 else 1
    gain, lost = size * (50.0 + 5 * grown), 1250 + 250 * grown if deck < 2 else 250 + 25 * grown
    losses = 1 if deck % 2 else 5 + grown
    return gain, -lost / losses if 0 <= PLACES[deck, ten, drawn % 10] < losses else 0.0


def log_chance(memory: Floats, deck: int) -> float:
    """Of a deck, by softmax over the worths."""
    top = max(memory[WORTH, 0], memory[WORTH, 1], memory[WORTH, 2], memory[WORTH, 3])
    total = 0.0
    for other in range(4):
        total += math.exp(memory[WORTH, other] - top)
    return float(memory[WORTH, deck] - top - math.log(total))


def outcome_of(theta: Theta, trial: Trial) -> float:
    """The card's net outcome."""
    return float((trial.gain - abs(trial.loss)) / theta.payscale)


class Iowa(TrialModel):
    """Chooses among the decks by their worths, which a subclass's ``learn`` sets."""

    payscale: float = param("the amount that counts as 1", default=100.0, above=0)
    progressive: bool = param("simulate the decks whose payoffs grow", default=False)
    responses, options, columns = ("choice",), {"choice": DECKS}, ("gain", "loss")

    def memory(self, size: int, /) -> Floats:
        return np.zeros((DRAWN + 1, len(DECKS)))

    @staticmethod
    def log_density(theta: Theta, memory: Floats, trial: Trial) -> float:
        return log_chance(memory, int(trial.choice))

    @staticmethod
    def respond(theta: Theta, memory: Floats, trial: Trial, rng: Rng) -> None:
        deck, left = 0, uniform(rng)
        while deck < 3 and (left := left - math.exp(log_chance(memory, deck))) >= 0:
            deck += 1
        trial.choice = deck
        trial.gain, trial.loss = card(deck, int(memory[DRAWN, deck]), theta.progressive)
        memory[DRAWN, deck] += 1

    def statistics(self, trials: Trials, /) -> dict[str, float]:
        """Each deck's share over the session, and what its cards paid."""
        found, net = dict[str, float](), trials.gain - abs(trials.loss)
        for at, deck in enumerate(DECKS):
            found |= by_fifths(f"Share of deck {deck}, by fifth of the trials", trials.choice == at)
        for at, deck in enumerate(DECKS):
            found[f"Net outcome of a card: {deck}"] = share(net[trials.choice == at])
        stays, later = np.diff(trials.choice) == 0, ~trials.first[1:]
        for name, is_kind in ("after a net loss", net < 0), ("otherwise", net >= 0):
            found[f"Stay probability: {name}"] = share(stays[is_kind[:-1] & later])
        return found


class PvlDelta(Iowa):
    """Learns each deck's prospect utility by the delta rule (Ahn et al. 2008)."""

    name = "pvl_delta"
    alpha: float = rate("learning rate", 0.2)
    shape: float = param("exponent of the utility", default=0.5, min=0, fit=(0, 2))
    loss_aversion: float = param("weight of a loss", default=1.5, min=0, fit=(0, 10), scale="log")
    consistency: float = param("c, where beta is 3^c - 1", default=1.0, min=0, fit=(0, 5))

    @staticmethod
    def learn(theta: Theta, memory: Floats, trial: Trial) -> None:
        deck, felt = int(trial.choice), utility(outcome_of(theta, trial), theta)
        memory[VALUE, deck] += theta.alpha * (felt - memory[VALUE, deck])
        memory[WORTH, deck] = (3**theta.consistency - 1) * memory[VALUE, deck]


class Orl(Iowa):
    """Learns each deck's value and how often it wins, and perseveres (Haines et al. 2018)."""

    alpha_gain: float = rate("learning rate after a gain", 0.2)
    alpha_loss: float = rate("learning rate after a loss", 0.1)
    decay: float = param(
        "K: perseverance falls by 3^K", default=0.5, min=0, fit=(0, 5), scale="log"
    )
    beta_frequency: float = param("weight of how often a deck wins", default=1.5, fit=(-20, 20))
    beta_perseverance: float = param("weight of perseverance", default=1.0, fit=(-20, 20))

    @staticmethod
    def learn(theta: Theta, memory: Floats, trial: Trial) -> None:
        chosen, outcome = int(trial.choice), outcome_of(theta, trial)
        kept = math.exp(-theta.decay * math.log(3))  # far quicker than a power
        own = theta.alpha_gain if outcome >= 0 else theta.alpha_loss
        others = theta.alpha_loss if outcome >= 0 else theta.alpha_gain
        memory[VALUE, chosen] += own * (outcome - memory[VALUE, chosen])
        memory[PERSEVERANCE, chosen] = 1
        for deck in range(4):
            step, won = (
                (own, np.sign(outcome)) if deck == chosen else (others, -np.sign(outcome) / 3)
            )
            memory[FREQUENCY, deck] += step * (won - memory[FREQUENCY, deck])
            memory[PERSEVERANCE, deck] *= kept
            memory[WORTH, deck] = (
                memory[VALUE, deck]
                + theta.beta_frequency * memory[FREQUENCY, deck]
                + theta.beta_perseverance * memory[PERSEVERANCE, deck]
            )
