"""The planets of a session, as arrays for the kernels."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from decisionsim.kernels.records import record
from decisionsim.tasks.foraging.params import SinglePatch, Space

UNKNOWN = -1
PLANET = record(
    [
        ("number", np.int64),  # true_planet
        ("block", np.int64),
        ("galaxy", np.int64),  # UNKNOWN is drawn anew for each session
        ("cap", np.int64),  # on digs
        ("observed", np.int64),  # the participant's PRT; 0 where they never came
        ("first", np.int64),  # of their rewards
        ("fold", np.int64),
    ]
)


class Course(NamedTuple):
    planets: Any
    rewards: Any  # the participant's, planet after planet
    shapes: Any  # [type, 2] of the decay's Beta distribution
    nominal: Any  # [type] the decay that the benchmark expects
    mixed: bool
    keep_type: float
    first_reward: float
    first_reward_sd: float
    start_time: float
    block_time: float  # infinite when the participant's planets are played
    dig_time: float
    travel_time: float


def course_of(
    env: Space,
    visits: Mapping[str, Any] | None = None,
    order: list[int] | None = None,
    *,
    clock: bool = True,
) -> Course:
    """``visits`` are a participant's; ``order`` gives the types of the other planets."""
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
    stays = np.array(list(map(len, seen["rewards"])), int)
    planets["galaxy"][at], planets["observed"][at] = seen["galaxy"], stays
    planets["first"][at], planets["cap"] = stays.cumsum() - stays, env.longest_stay
    if not clock:  # the end of a block cut its last stay short
        last = np.r_[np.diff(planets["block"]) != 0, True]
        planets["cap"][last] = planets["observed"][last]
    return Course(
        planets,
        np.array([reward for stay in seen["rewards"] for reward in stay], float),
        np.array(env.decay.shapes),
        np.array(env.decay.nominal),
        not isinstance(env, SinglePatch),
        getattr(env, "keep_type", 1.0),
        env.first_reward,
        env.first_reward_sd,
        env.start_time,
        env.block_time if clock else np.inf,
        env.dig_time,
        env.travel_time,
    )
