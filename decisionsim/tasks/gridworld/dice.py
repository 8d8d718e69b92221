"""All the chance in one turn, cut from 64 random bits.

A search throws its dice in bulk. That loop is vectorised, and it takes the generator off the
path that restarts after every mispredicted end of a simulation.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, select
from decisionsim.kernels.records import record
from decisionsim.tasks.gridworld.params import Predator
from decisionsim.tasks.gridworld.world import PREFERRED, ROLLS, STAY


class Dice(NamedTuple):
    """Rolls for the prey's action, the predator's guess and its two steps.

    A step's roll is a row of ``world.wander``. ``*_chases`` is a mask: ``CHASES`` or 0.
    """

    prey: uint64
    guess: uint64
    first: uint64
    second: uint64
    first_chases: uint64
    second_chases: uint64


class Odds(NamedTuple):
    """One 32-bit number decides what the predator does in a turn.

    Its range is cut into six spans, in an order that makes each of the three events an interval:

        first step    chase  chase   chase  random random  random
        second step   none   random  chase  chase  random  none
    """

    chase_below: uint64
    sprint_from: uint64
    sprint_span: uint64
    second_chase_from: uint64
    second_chase_span: uint64
    fixed_ties: bool


CHASES = 0xFFFF
CUP_SIZE = 1024
CUP = record(
    [(name, np.uint16 if name.endswith("chases") else np.uint8, CUP_SIZE) for name in Dice._fields]
)


def odds_of(predator: Predator) -> Odds:
    chase, sprint = predator.chase, predator.sprint
    cuts = (chase, chase * (1 - sprint), sprint, chase * (1 - sprint * chase), sprint * chase)
    a, b, c, d, e = (uint64(round(cut * 2**32)) for cut in cuts)
    return Odds(a, b, c, d, e, predator.ties == "fixed")


@helper
def _roll(fraction: uint64) -> tuple[uint64, uint64]:
    """The leading base-12 digit of a 32-bit fraction, and the fraction that remains."""
    scaled = fraction * uint64(ROLLS)
    return scaled >> uint64(32), scaled & uint64(0xFFFFFFFF)


@helper
def throw(odds: Odds, bits: uint64) -> Dice:
    prey, rest = _roll(bits & uint64(0xFFFFFFFF))
    first, rest = _roll(rest)
    second, rest = _roll(rest)
    guess, rest = _roll(rest)
    mood = bits >> uint64(32)
    first_chases = mood < odds.chase_below
    sprints = (mood >= odds.sprint_from) & (mood < odds.sprint_from + odds.sprint_span)
    second_chases = (mood >= odds.second_chase_from) & (
        mood < odds.second_chase_from + odds.second_chase_span
    )
    first = select(first_chases & odds.fixed_ties, uint64(PREFERRED), first)
    second = select(second_chases & odds.fixed_ties, uint64(PREFERRED), second)
    return Dice(
        prey,
        guess,
        first,
        select(sprints, second, uint64(STAY)),
        select(first_chases, uint64(CHASES), uint64(0)),
        select(sprints & second_chases, uint64(CHASES), uint64(0)),
    )


@helper
def fill(cup: Any, odds: Odds, count: Any, rng: random.Rng) -> None:
    """Throw ``count`` turns' dice into a ``CUP``."""
    stream = rng[0]
    for index in range(count):
        stream = random.advance(stream)
        dice = throw(odds, random.mix(stream))
        cup.prey[index], cup.guess[index] = dice.prey, dice.guess
        cup.first[index], cup.second[index] = dice.first, dice.second
        cup.first_chases[index], cup.second_chases[index] = dice.first_chases, dice.second_chases
    rng[0] = stream


@helper
def take(cup: Any, index: uint64) -> Dice:
    return Dice(
        uint64(cup.prey[index]),
        uint64(cup.guess[index]),
        uint64(cup.first[index]),
        uint64(cup.second[index]),
        uint64(cup.first_chases[index]),
        uint64(cup.second_chases[index]),
    )
