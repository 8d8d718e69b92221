"""RockSample (Smith and Simmons 2004), with the preferred actions of Silver and Veness (2010).

A rover samples rocks, each good (+10) or bad (-10) with equal chance, and leaves to the east (+10).
Checking a rock from a distance d tells the truth with chance (1 + 2^(-d / half_distance)) / 2.
Sets of rocks are bit masks. Besides the world, a state holds what the rover has been told, which
is all that the preferred actions read.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.errors import InputError
from decisionsim.contract.params import param
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, rarely, select
from decisionsim.kernels.lanes import count_bits, lookup, lowest_bit
from decisionsim.solvers.model import Theta
from decisionsim.tasks.pomdp.model import Pomdp

MOVES = ((0, 1), (1, 0), (0, -1), (-1, 0))
EAST, SAMPLE, CHECK = 1, 4, 5
NOTHING, BAD, GOOD = range(3)
REWARD = 10.0
MAX_ROCKS = 15
EVEN, ALL_EVEN = 8, 0x888888888888888
"""A rock's tally, in four bits, while as many checks have said good as bad."""
CONVINCING_LEAD, ENOUGH_CHECKS, PRIOR_VISITS = 2, 5, 10.0


class Rover(NamedTuple):
    """The state of RockSample. Sets of rocks are bit masks."""

    cell: int
    good: int  # the hidden part
    left: int  # rocks not yet sampled
    tallies: int  # four bits a rock: EVEN, plus its good checks, less its bad ones
    checks: int  # four bits a rock
    doubted: int  # rocks with more bad checks than good
    settled: int  # rocks that are not worth another check


@helper
def _told(rover: Rover, rock: int, says_good: bool, is_certain: bool) -> Rover:
    shift, bit = 4 * rock, 1 << rock
    tally, checks = rover.tallies >> shift & 15, rover.checks >> shift & 15
    new_tally = max(0, min(tally + select(says_good, 1, -1), 15))
    if is_certain:
        new_tally = select(says_good, 15, 0)
    is_settled = (abs(new_tally - EVEN) >= CONVINCING_LEAD) | (checks + 1 >= ENOUGH_CHECKS)
    return Rover(
        rover.cell,
        rover.good,
        rover.left,
        rover.tallies + (new_tally - tally << shift),
        rover.checks + select(checks < 15, 1 << shift, 0),
        rover.doubted & ~bit | select(new_tally < EVEN, bit, 0),
        rover.settled & ~bit | select(is_settled, bit, 0),
    )


@helper
def _preferred(theta: Theta, rover: Rover) -> int:
    """A mask of actions: sample a rock that seems good, else approach or check hopeful ones."""
    here, hopeful = theta.takes[rover.cell, SAMPLE] & rover.left, rover.left & ~rover.doubted
    if here and rover.tallies >> 4 * np.int64(lowest_bit(here)) & 15 > EVEN:
        return 1 << SAMPLE
    actions = (rover.left & ~rover.settled) << CHECK if hopeful else 0
    for move in range(len(MOVES)):
        actions |= int(theta.rocks_toward[rover.cell, move] & hopeful != 0) << move
    return actions or 1 << EAST


class RockSample(Pomdp):
    """Actions: north, east, south, west, sample, and a check of each rock."""

    size: int = param("cells along each side", min=1, max=100)
    rock_x: tuple[int, ...] = param("each rock's column, from the west", min=0)
    rock_y: tuple[int, ...] = param("each rock's row, from the south", min=0)
    half_distance: float = param("distance at which a check is right 3 times in 4", above=0)
    guided: bool = param("imagine the preferred actions, not random ones, and skip idle ones")
    observations = 3

    def __post_init__(self) -> None:
        places = set(zip(self.rock_x, self.rock_y, strict=False))
        if not len(places) == len(self.rock_x) == len(self.rock_y) <= MAX_ROCKS:
            raise InputError(
                f"env.rock_x and env.rock_y must give at most {MAX_ROCKS} different places"
            )
        if max(self.rock_x + self.rock_y) >= self.size:
            raise InputError(f"env.rock_x and env.rock_y must be below env.size={self.size}")

    @property
    def actions(self) -> int:
        """The moves, sampling, and a check of each rock."""
        return CHECK + len(self.rock_x)

    def tables(self) -> Mapping[str, Any]:
        size, cells, bits = self.size, np.arange(self.size**2), 1 << np.arange(len(self.rock_x))
        y, x = np.divmod(cells[:, None], size)
        dx, dy = np.array(self.rock_x) - x, np.array(self.rock_y) - y
        after = np.repeat(cells[:, None], self.actions, axis=1)
        for move, (east, north) in enumerate(MOVES):
            to_x, to_y = (np.clip(z, 0, size - 1)[:, 0] for z in (x + east, y + north))
            after[:, move] = to_y * size + to_x
        after[x[:, 0] == size - 1, EAST] = size**2
        takes = np.zeros_like(after)
        takes[:, SAMPLE] = ((dx == 0) & (dy == 0)) @ bits
        accuracy = np.full((len(cells), self.actions), 0.5)
        accuracy[:, CHECK:] += 2 ** (-np.hypot(dx, dy) / self.half_distance) / 2
        return {
            "start": size // 2 * size,
            "outside": size**2,
            "all_rocks": bits.sum(),
            "after": after,  # [cell, action]
            "accuracy": accuracy,  # [cell, action]
            "takes": takes,  # [cell, action] the rock that is sampled
            "rocks_toward": np.stack([(dx * e + dy * n > 0) @ bits for e, n in MOVES], axis=1),
        }

    @staticmethod
    def initial(theta: Theta, rng: random.Rng) -> Rover:
        good = random.below(rng, theta.all_rocks + 1)
        return Rover(theta.start, good, theta.all_rocks, ALL_EVEN, 0, 0, 0)

    @staticmethod
    def step(
        theta: Theta, state: Rover, action: int, rng: random.Rng
    ) -> tuple[Rover, int, float, bool]:
        cell, good, left, tallies, checks, doubted, settled = state
        chance, after = random.uniform(rng), int(np.int64(lookup(theta.after, cell, action)))
        if rarely(after == theta.outside):
            return state, NOTHING, REWARD, True
        taken = np.int64(lookup(theta.takes, cell, action)) & left
        if rarely(taken):
            rover = Rover(cell, good, int(left ^ taken), tallies, checks, doubted, settled)
            return rover, NOTHING, REWARD if taken & good else -REWARD, False
        rover = Rover(after, good, left, tallies, checks, doubted, settled)
        rock, accuracy = max(action - CHECK, 0), lookup(theta.accuracy, cell, action)
        says_good = ((good & left) >> rock & 1 == 1) == (chance < accuracy)
        if theta.guided and action >= CHECK:
            rover = _told(rover, rock, says_good, accuracy == 1)
        return rover, select(action >= CHECK, select(says_good, GOOD, BAD), NOTHING), 0.0, False

    @staticmethod
    def legal(theta: Theta, state: Rover, action: int) -> bool:
        if not theta.guided:
            return True
        if action >= CHECK:
            return bool(state.left >> action - CHECK & 1)
        if action == SAMPLE:
            return bool(theta.takes[state.cell, SAMPLE] & state.left)
        return bool(theta.after[state.cell, action] != state.cell)

    @staticmethod
    def rollout(theta: Theta, state: Rover, rng: random.Rng) -> int:
        if not theta.guided:
            return int(random.below(rng, theta.action_count))
        actions = _preferred(theta, state)
        for _ in range(random.below(rng, count_bits(actions))):
            actions &= actions - 1
        return int(np.int64(lowest_bit(actions)))

    @staticmethod
    def prior(theta: Theta, state: Rover, action: int) -> tuple[float, float]:
        if theta.guided and _preferred(theta, state) >> action & 1:
            return PRIOR_VISITS, 3 * REWARD
        return 0.0, 0.0
