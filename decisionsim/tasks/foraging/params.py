"""Foraging's environments. Times are in seconds; planet types are 0 poor, 1 neutral, 2 rich."""

import math
from pathlib import Path
from typing import Literal

from decisionsim.common.errors import InputError
from decisionsim.contract.params import Params, param

TYPES = ("poor", "neutral", "rich")
MAX_PLANETS = 10_000
MAX_STAY = 10_000


class Decay(Params):
    """The distribution of the decay on each type of planet."""

    poor: tuple[float, float] = param("Beta shapes of the decay on poor planets", min=1, max=1e6)
    neutral: tuple[float, float] = param(
        "Beta shapes of the decay on neutral planets", min=1, max=1e6
    )
    rich: tuple[float, float] = param("Beta shapes of the decay on rich planets", min=1, max=1e6)

    @property
    def shapes(self) -> tuple[tuple[float, float], ...]:
        """By type."""
        return self.poor, self.neutral, self.rich

    @property
    def nominal(self) -> tuple[float, ...]:
        """What the benchmark expects: the mean, which the paper rounds for its own shapes."""
        rounded = {(13.0, 51.0): 0.2, (50.0, 12.0): 0.8}
        return tuple(rounded.get((a, b), a / (a + b)) for a, b in self.shapes)


class Space(Params):
    """The timings and rewards of Harhen and Bornstein's task."""

    blocks: int = param("blocks in a session", min=1, max=MAX_PLANETS)
    planets_per_block: int = param("most planets in a block", min=1, max=MAX_PLANETS)
    block_time: float = param("seconds into a block after which no dig starts", above=0)
    start_time: float = param("seconds on the clock when a block begins", min=0)
    dig_time: float = param("seconds that one dig takes", above=0, max=1e6)
    travel_time: float = param("seconds from one planet to the next", min=0, max=1e6)
    first_reward: float = param("mean of a planet's first reward", above=0, max=1e9)
    first_reward_sd: float = param("standard deviation of the first reward", min=0, max=1e9)
    decay: Decay

    def __post_init__(self) -> None:
        if self.blocks * self.planets_per_block > MAX_PLANETS:
            raise InputError(
                f"env.blocks times env.planets_per_block may be at most {MAX_PLANETS:,}"
            )
        if not 1 <= self.longest_stay <= MAX_STAY:
            raise InputError(
                f"env.block_time={self.block_time} is not allowed: after env.start_time it must "
                f"leave room for 1 to {MAX_STAY:,} digs"
            )

    @property
    def longest_stay(self) -> int:
        """A whole block of digging."""
        return math.ceil((self.block_time - self.start_time) / self.dig_time)


class Galaxies(Space):
    """Runs of poor, neutral and rich planets."""

    keep_type: float = param("chance that the next planet has the same type", min=0, max=1)
    order: Path | None = param("a table of true_planet and galaxy, in place of random types")


class SinglePatch(Space):
    """Planets of one type."""

    name = "single_patch"
    galaxy: int = param("type of all planets: 0 poor, 1 neutral, 2 rich", min=0, max=2)


class Columns(Params):
    """What the table of digs calls each column."""

    sub_num: str = param("column of the participant's id", output_switch=True)
    block: str = param("column of the block, from 1", output_switch=True)
    true_planet: str = param("column of the planet's number in the session", output_switch=True)
    galaxy: str = param("column of the planet's type", output_switch=True)
    stay_num: str = param("column of the dig's number on its planet, from 0", output_switch=True)
    reward: str = param("column of the reward", output_switch=True)
    rt_ms: str = param("column of the decision time, if any", output_switch=True)


class Exclusions(Params):
    """Who is left out when raw logs are read."""

    min_catches: int = param("fewest attention checks passed", min=0, output_switch=True)
    max_quiz_attempts: int = param(
        "most attempts at the instructions quiz", min=1, output_switch=True
    )
    min_prt: float = param("lowest mean of digs on a planet", min=0, output_switch=True)
    max_prt_sd: float = param("most SDs above the finishers' mean PRT", above=0, output_switch=True)


class Participants(Galaxies):
    """The planets and rewards that real participants met."""

    data: Path | None = param("a table of digs, a folder of jsPsych logs, or 'example'")
    participant: str | None = param("a participant's id; null takes them all")
    visits: Literal["participant", "clock"] = param("play their planets, or run against the clock")
    benchmark_decays: Path | None = param("a table of pre-drawn decays for the benchmark")
    round_rewards: bool = param(
        "round generated rewards, provided that the data show such rounding",
        default=True,
        neutral=True,
    )
    columns: Columns
    exclude: Exclusions


class ParticipantsInFolds(Participants):
    """The planets and rewards that real participants met, split for cross-validation."""

    name = "participants"
    folds: Path = param("a number, or a table of sub_num, true_planet and fold", default=Path("10"))
