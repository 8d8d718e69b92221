"""The random draws of one turn: the predator's guess, and how it takes each of its steps."""

from typing import NamedTuple

from numpy import uint64

from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, rarely, select
from decisionsim.kernels.lanes import Lanes, digit, draw, short, unsigned
from decisionsim.tasks.gridworld.params import Predator
from decisionsim.tasks.gridworld.world import PREFERRED, ROLLS, STAY


class Draws(NamedTuple):
    """Rolls for the predator's guess and its two steps, each a row of ``world.steps``."""

    guess: Lanes
    first: Lanes
    second: Lanes
    first_chases: Lanes
    second_chases: Lanes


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


def odds_of(predator: Predator) -> Odds:
    """The spans that give a predator its chances of chasing and sprinting."""
    chase, sprint = predator.chase, predator.sprint
    cuts = (chase, chase * (1 - sprint), sprint, chase * (1 - sprint * chase), sprint * chase)
    a, b, c, d, e = (uint64(round(cut * 2**32)) for cut in cuts)
    if predator.second_step == "chase":
        d, e = b, c
    return Odds(a, b, c, d, e, predator.ties == "fixed")


@helper
def _roll(fraction: uint64) -> tuple[uint64, uint64]:
    """The leading base-12 digit of a 32-bit fraction, and the fraction that remains."""
    scaled = fraction * uint64(ROLLS)
    return scaled >> uint64(32), scaled & uint64(0xFFFFFFFF)


@helper
def _draws(odds: Odds, rolls: tuple[Lanes, Lanes, Lanes], number: Lanes, dropped: uint64) -> Draws:
    """``number`` is the one of ``Odds``, without its lowest ``dropped`` bits."""
    first, second, guess = rolls
    first_chases = number < odds.chase_below >> dropped
    sprints = _within(number, odds.sprint_from, odds.sprint_span, dropped)
    second_chases = _within(number, odds.second_chase_from, odds.second_chase_span, dropped)
    if rarely(odds.fixed_ties):
        first = select(first_chases, unsigned(PREFERRED), first)
        second = select(second_chases, unsigned(PREFERRED), second)
    second = select(sprints, second, unsigned(STAY))
    return Draws(guess, first, second, first_chases, sprints & second_chases)


@helper
def _within(number: Lanes, start: uint64, span: uint64, dropped: uint64) -> Lanes:
    return (number >= start >> dropped) & (number < start + span >> dropped)


@helper
def draw_turn(odds: Odds, bits: uint64) -> Draws:
    """A real turn's draws, from 64 random bits."""
    _, rest = _roll(bits & uint64(0xFFFFFFFF))  # stored results rest on skipping one
    first, rest = _roll(rest)
    second, rest = _roll(rest)
    guess, rest = _roll(rest)
    return _draws(odds, (first, second, guess), bits >> uint64(32), uint64(0))


@helper
def draw_turn_in_lanes(odds: Odds, rng: random.Rng) -> Draws:
    """An imagined turn's draws, from 32 random bits. Its chances are multiples of 2**-15."""
    number, rest = draw(rng)
    first, rest = digit(rest, ROLLS)
    second, rest = digit(rest, ROLLS)
    guess, _ = digit(short(rest + number * 0x9E37), ROLLS)  # two rolls leave too few bits alone
    return _draws(odds, (first, second, guess), unsigned(number >> 1), uint64(17))
