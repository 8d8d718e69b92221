"""Food-reward learning, simulated and exact.

At each step an agent meets a pair of foods. It eats the one it values more, except with chance
epsilon, and tosses a coin when the values are equal. Then V += alpha * (beta * p - V).

V depends only on the number of meals of that food, so an agent's state is its meal counts. The
responsivity beta is a power of two and changes no choice, so values are tabulated without it.
Food 0 is the worst. Group 4 * top + 2 * responsive + odd holds the rows of one kind.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from decisionsim.common.arrays import Floats, Ints
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, kernel, select

GROUPS = 8
V_HIGH, V_LOW, MEALS_HIGH, NEVER_HIGH, LOCKED_IN, LEARNED, TIME, LEARNED_LOW, TIME_LOW = range(9)
MEASURES = 9
BIN_WIDTH = 0.1


class Population(NamedTuple):
    pairs: Ints  # [pair, 2] foods, the worse first
    chances: Floats  # [top, column, pair]
    foods: Floats  # palatabilities
    rates: Floats  # [odd]
    values: Floats  # [odd, food, meals]
    needed: Ints  # [odd] meals until a value is learned
    group: Ints  # [row]
    agents: Ints  # [group]
    beta: Floats  # [group]
    p_switch: float


class Sums(NamedTuple):
    """Over the agents of each group or half, for each replicate."""

    final: Floats  # [replicate, group, measure]
    histogram: Floats  # [replicate, top, bin]
    course: Floats  # [replicate, step, group, V_HIGH or V_LOW]; no steps unless wanted
    world: Ints  # [replicate, row, column] pairs; no rows unless wanted
    eaten: Ints  # [replicate, row, column] foods; likewise


@helper
def _chance_of_better(population: Population, worse: float, better: float) -> float:
    """Of eating the second food of a pair, given both values."""
    return select(
        better == worse, 0.5, select(better > worse, 1 - population.p_switch, population.p_switch)
    )


@helper
def _add_values(
    population: Population, target: Floats, group: int, meals: Ints, weight: float
) -> None:
    values, best = population.values[group & 1], len(meals) - 1
    target[V_HIGH] += weight * population.beta[group] * values[best, meals[best]]
    target[V_LOW] += weight * population.beta[group] * values[0, meals[0]]


@helper
def _add_agent(
    population: Population, sums: Sums, index: int, group: int, meals: Ints, weight: float
) -> None:
    values, best, target = population.values[group & 1], len(meals) - 1, sums.final[index, group]
    high, outvalued = values[best, meals[best]], False
    for food in range(best):
        outvalued |= values[food, meals[food]] > high
    _add_values(population, target, group, meals, weight)
    target[MEALS_HIGH] += weight * meals[best]
    target[NEVER_HIGH] += weight * (meals[best] == 0)
    target[LOCKED_IN] += weight * outvalued
    target[LEARNED] += weight * (meals[best] >= population.needed[group & 1])
    target[LEARNED_LOW] += weight * (meals[0] >= population.needed[group & 1])
    sums.histogram[index, group >> 2, int(population.beta[group] * high / BIN_WIDTH + 1e-9)] += (
        weight
    )


class Column(NamedTuple):
    """The agents at one step. With rows as the last axis, loops vectorise: three times faster."""

    menu_bits: Ints  # 32 bits that decide the menu
    choice_bits: Ints  # 32 bits that decide the choice
    menu: Ints
    eaten: Ints
    value: Floats  # [food, row]
    meals: Ints  # [food, row]
    unsure: Ints  # [food, row] steps that ended with its value not yet learned


@helper
def _choose(population: Population, limits: Ints, step: int, now: Column) -> None:
    """Each row's menu is the last pair whose limit its bits reach."""
    size = len(population.group)
    for pair in range(len(population.pairs)):
        worse, better = population.pairs[pair, 0], population.pairs[pair, 1]
        bottom, top = limits[0, step, pair], limits[1, step, pair]
        for row in range(size):
            reached = now.menu_bits[row] >= select(2 * row >= size, top, bottom)
            chance = _chance_of_better(population, now.value[worse, row], now.value[better, row])
            food = select(now.choice_bits[row] < chance * 2.0**32, better, worse)
            now.menu[row] = select(reached, pair, now.menu[row])
            now.eaten[row] = select(reached, food, now.eaten[row])


@helper
def _eat(population: Population, now: Column) -> None:
    even_rate, odd_rate = population.rates[0], population.rates[1]
    even_needs, odd_needs = population.needed[0], population.needed[1]
    for food, palatability in enumerate(population.foods):
        for row in range(len(population.group)):
            eats, value = now.eaten[row] == food, now.value[food, row]
            learnt = value + select(row & 1, odd_rate, even_rate) * (palatability - value)
            now.value[food, row] = select(eats, learnt, value)
            meals = now.meals[food, row] = now.meals[food, row] + eats
            now.unsure[food, row] += meals < select(row & 1, odd_needs, even_needs)


@helper
def _cross(
    population: Population, sums: Sums, index: int, stream: uint64, limits: Ints, now: Column
) -> None:
    size, groups = len(population.group), population.group
    for step in range(1, size):
        for row in range(size):
            stream = random.advance(stream)
            now.menu_bits[row], now.choice_bits[row] = random.halves(random.mix(stream))
        _choose(population, limits, step, now)
        _eat(population, now)
        if sums.course.shape[1]:
            for row, group in enumerate(groups):
                sums.world[index, row, step] = now.menu[row]
                sums.eaten[index, row, step] = now.eaten[row]
                _add_values(
                    population, sums.course[index, step, group], group, now.meals[:, row], 1.0
                )
    for row, group in enumerate(groups):
        _add_agent(population, sums, index, group, now.meals[:, row], 1.0)
        for measure, food in ((TIME, len(population.foods) - 1), (TIME_LOW, 0)):
            if now.meals[food, row] >= population.needed[row & 1]:
                sums.final[index, group, measure] += now.unsure[food, row] + 1


@kernel
def simulate(population: Population, sums: Sums, limits: Ints, key: int, first: int) -> None:
    """Fill ``sums`` for the replicates from ``first`` on.

    ``limits[top, column, pair]`` is the chance of the pairs before it, times 2**32.
    """
    size, foods = len(population.group), len(population.foods)
    ints, counts = np.empty((4, size), np.int64), np.empty((2, foods, size), np.int64)
    now = Column(ints[0], ints[1], ints[2], ints[3], np.empty((foods, size)), counts[0], counts[1])
    for index in range(len(sums.final)):
        now.value[:], counts[:] = 0, 0
        _cross(population, sums, index, random.substream(key, first + index), limits, now)


@helper
def _count_down(meals: Ints, size: int) -> None:
    """To the state one lower. State s has the base-``size`` digits of s as meals of foods 1 up."""
    food = 1
    while food < len(meals) - 1 and meals[food] == 0:
        meals[food], meals[0] = size - 1, meals[0] - (size - 1)
        food += 1
    meals[food], meals[0] = meals[food] - 1, meals[0] + 1


@helper
def _start_at_top(meals: Ints, eaten: int, strides: Ints) -> int:
    """The highest state after ``eaten`` meals: all of them of the best food."""
    for food in range(len(meals)):
        meals[food] = 0
    meals[len(meals) - 1] = eaten
    return int(eaten * strides[len(meals) - 1])


@helper
def _push(
    population: Population,
    sums: Sums,
    kind: int,
    mass: Floats,
    strides: Ints,
    meals: Ints,
    eats: Floats,
) -> None:
    """Follow the distribution of meal counts, for the groups ``kind`` and ``kind`` + 2."""
    size, best = len(population.group), len(meals) - 1
    values, needed = population.values[kind & 1], population.needed[kind & 1]
    time = time_low = 0.0
    for step in range(1, size):
        # Mass only moves to higher states, so going down the states needs no second array.
        for state in range(_start_at_top(meals, step - 1, strides), -1, -1):
            here = mass[state]
            if here > 0:
                for pair, chance in enumerate(population.chances[kind >> 2, step]):
                    if chance == 0:
                        continue
                    worse, better = population.pairs[pair, 0], population.pairs[pair, 1]
                    share = _chance_of_better(
                        population, values[worse, meals[worse]], values[better, meals[better]]
                    )
                    eats[worse] += here * chance * (1 - share)
                    eats[better] += here * chance * share
                time += step * eats[best] * (meals[best] + 1 == needed)
                time_low += step * eats[0] * (meals[0] + 1 == needed)
                mass[state] = 0.0
                for food in range(len(meals)):
                    mass[state + strides[food]] += eats[food]
                    eats[food] = 0.0
            _count_down(meals, size)
        if step == size - 1 or sums.course.shape[1]:
            _record(population, sums, kind, mass, strides, meals, step)
    for group in (kind, kind + 2):
        sums.final[0, group, TIME] = time * population.agents[group]
        sums.final[0, group, TIME_LOW] = time_low * population.agents[group]


@helper
def _record(
    population: Population,
    sums: Sums,
    kind: int,
    mass: Floats,
    strides: Ints,
    meals: Ints,
    step: int,
) -> None:
    for state in range(_start_at_top(meals, step, strides), -1, -1):
        for group in (kind, kind + 2):
            weight = mass[state] * population.agents[group]
            if weight > 0:
                if sums.course.shape[1]:
                    _add_values(population, sums.course[0, step, group], group, meals, weight)
                if step == len(population.group) - 1:
                    _add_agent(population, sums, 0, group, meals, weight)
        _count_down(meals, len(population.group))


@kernel
def expect(population: Population, sums: Sums) -> None:
    """Fill ``sums`` with exact expectations, by following the distribution of meal counts."""
    size, foods = len(population.group), population.values.shape[1]
    strides, meals, eats = np.zeros(foods, np.int64), np.zeros(foods, np.int64), np.zeros(foods)
    for food in range(1, foods):
        strides[food] = size ** (food - 1)
    for kind in (0, 1, 4, 5):
        mass = np.zeros(size ** (foods - 1))
        mass[0] = 1.0
        _push(population, sums, kind, mass, strides, meals, eats)
