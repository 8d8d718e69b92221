"""The planets of a session, as arrays for the kernels."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.arrays import Floats, Ints, Records
from decisionsim.kernels.records import record
from decisionsim.tasks.foraging.design import Patches, PatchType
from decisionsim.tasks.foraging.params import SinglePatch, Space

UNKNOWN = -1
PLANET = record(
    [
        ("number", np.int64),  # true_planet
        ("block", np.int64),
        ("galaxy", np.int64),  # its type; UNKNOWN is drawn anew for each session
        ("cap", np.int64),  # on digs
        ("observed", np.int64),  # the participant's PRT; 0 where they never came
        ("replayed", np.int64),  # digs that pay what they paid the participant
        ("first", np.int64),  # index of their first reward here
        ("fold", np.int64),
        ("travel_time", np.float64),
    ]
)
PLANET_TYPE = record([(name, np.float64) for name in PatchType._fields])

Visits = Mapping[str, Any]
"""A participant's planets: a list each of ``true_planet``, ``block``, ``galaxy``, ``rewards``."""


class Course(NamedTuple):
    """The planets of one session, and its rules."""

    planets: Records  # PLANET
    types: Records  # PLANET_TYPE, by galaxy
    rewards: Floats  # the participant's, planet after planet
    hides_poor: bool  # whether the benchmark takes a poor planet for neutral at the first dig
    round_rewards: bool  # whether generated rewards are whole numbers
    keep_type: float
    first_reward_sd: float
    start_time: float
    block_time: float  # infinite when the participant's planets are played
    dig_time: float


def galaxy_types(env: Space) -> list[PatchType]:
    """The poor, the neutral and the rich type."""
    return [
        PatchType(env.first_reward, nominal, 0.0, *shapes)
        for nominal, shapes in zip(env.decay.nominal, env.decay.shapes, strict=True)
    ]


def galaxy_course(
    env: Space, visits: Visits | None = None, order: list[int] | None = None, *, clock: bool = True
) -> Course:
    """Harhen and Bornstein's design. ``order`` gives the types of the planets not in ``visits``."""
    seen = visits or {"true_planet": [], "block": [], "galaxy": [], "rewards": []}
    if clock:
        planets = np.zeros(env.blocks * env.planets_per_block, PLANET)
        planets["number"] = np.arange(len(planets))
        planets["block"] = planets["number"] // env.planets_per_block + 1
        planets["galaxy"] = getattr(env, "galaxy", UNKNOWN)
        planets["galaxy"][: len(order or ())] = (order or [])[: len(planets)]
        at = np.array(seen["true_planet"], int)
    else:
        planets = np.zeros(len(seen["block"]), PLANET)
        planets["number"], planets["block"] = seen["true_planet"], seen["block"]
        at = np.arange(len(planets))
    rewards = _replay(planets, at, seen["rewards"])
    planets["galaxy"][at] = seen["galaxy"]
    planets["cap"], planets["travel_time"] = env.longest_stay, env.travel_time
    if not clock:
        _cut_at_block_ends(planets)
    return Course(
        planets,
        np.array(galaxy_types(env), PLANET_TYPE),
        rewards,
        not isinstance(env, SinglePatch),
        getattr(env, "round_rewards", True),
        getattr(env, "keep_type", 1.0),
        env.first_reward_sd,
        env.start_time,
        env.block_time if clock else np.inf,
        env.dig_time,
    )


def patch_course(env: Patches, visits: Visits) -> Course:
    """Another design. ``visits`` has each patch's ``travel_time``, and whether to ``replay``."""
    planets = np.zeros(len(visits["block"]), PLANET)
    planets["number"], planets["cap"] = visits["true_planet"], env.longest_stay
    for name in ("block", "galaxy", "travel_time"):
        planets[name] = visits[name]
    rewards = _replay(planets, np.arange(len(planets)), visits["rewards"])
    if not visits["replay"]:
        planets["replayed"] = 0
    if env.blocks_cut_stays:
        _cut_at_block_ends(planets)
    types = np.array(list(env.patch_types), PLANET_TYPE)
    return Course(
        planets, types, rewards, False, False, 1.0, env.first_reward_sd, 0.0, np.inf, env.dig_time
    )


def _replay(planets: Records, at: Ints, rewards: list[list[float]]) -> Floats:
    """Point ``planets[at]`` to the participant's rewards there, and return those end to end."""
    stays = np.array(list(map(len, rewards)), int)
    planets["observed"][at] = planets["replayed"][at] = stays
    planets["first"][at] = stays.cumsum() - stays
    return np.array([reward for stay in rewards for reward in stay], float)


def _cut_at_block_ends(planets: Records) -> None:
    last = np.r_[np.diff(planets["block"]) != 0, True]
    planets["cap"][last] = planets["observed"][last]
