"""The settings that the figures are about: ours, the text's, and those of the released code."""

from typing import Any

from decisionsim.tasks.gridworld.params import Believed, BelievedPredator

Setting = dict[str, Any]

SEARCH = {
    "max_depth": 100,
    "exploration": 100,
    "tree_observation": "sighting",
    "rollout": "random",
    "temperature": 0,
    "reuse_tree": False,
    **{f"believes.{key}": None for key in Believed.fields()},
}
PAPER: Setting = {
    "env.size": 15,
    "env.layout": None,
    "env.predator_start": None,
    "env.spawn_exclusion": 4,
    "env.max_steps": 200,
    "env.discount": 0.95,
    "env.safe_goal": True,
    "env.leak": False,
    "env.predator.chase": 0.75,
    "env.predator.sprint": 0.5,
    "env.predator.omniscient": False,
    "env.predator.pounce": False,
    "env.predator.ties": "random",
    "env.predator.second_step": "same",
    "env.predator.no_return": "none",
    "env.predator.lingers": False,
    "env.predator.sprints_when_lost": True,
    "env.reward.turn": -1,
    "env.reward.survived": 1000,
    "env.reward.caught": -100,
    "env.reward.wall": -25,
    "task.image": None,
    "agent.path": None,
    "agent.may_wait": False,
    "agent.tau_step": 0.001,
    "agent.drops_reversals": False,
    "agent.epsilon": 0.1,
    "agent.scale": "max",
    "agent.border": "zero",
    "agent.library.safe_goal": None,
    **{f"agent.library.predator.{key}": None for key in BelievedPredator.fields()},
    **{f"agent.{within}{key}": x for key, x in SEARCH.items() for within in ("", "library.")},
}
PRIOR_KEYS = ("agent.prior_visits", "agent.library.prior_visits")
PRIOR_VISITS = {"terrestrial": (1, 10, 0), "aquatic": (10, 0)}
"""The first that a folder has is used: the authors' value, release 0.1's default, or today's."""

AS_WRITTEN: Setting = {
    "agent.prior_visits": 0,
    "agent.temperature": 1,
    "agent.reuse_tree": True,
    "agent.tree_observation": "cell",
}

SHARED_RULES: dict[str, Setting] = {
    "Ties in a chase have a fixed order": {"env.predator.ties": "fixed"},
    "The second step always chases": {"env.predator.second_step": "chase"},
    "The second step never undoes the first": {"env.predator.no_return": "chase"},
    "The prey can be caught on the goal": {"env.safe_goal": False},
    "A lost predator does not sprint": {"env.predator.sprints_when_lost": False},
    "It lingers where it last saw the prey": {"env.predator.lingers": True},
    "The true state leaks into the belief": {"env.leak": True},
}
HABIT_RULES: dict[str, Setting] = {
    "The habit's predator is omniscient": {"env.predator.omniscient": True},
    "The habit does not learn": {"agent.tau_step": 0},
    "The habit drops reversals": {"agent.drops_reversals": True},
}
"""With ``SHARED_RULES``, the released code on land, in the order of ``mugan_rule_by_rule``."""
RELEASED_PLANNER = {key: value for rule in SHARED_RULES.values() for key, value in rule.items()}
RELEASED_HABIT = {
    **RELEASED_PLANNER,
    **{key: value for rule in HABIT_RULES.values() for key, value in rule.items()},
    "agent.library.predator.second_step": "chase",
}


def released_in_water(agent: str, reach: int) -> Setting:
    """The settings of the released code for one agent at one visual range."""
    search = {"tree_observation": "cell", "max_depth": {4: 100, 5: 200}.get(reach, 50)}
    world = {"predator.chase": 0.7, "predator.no_return": "chase", "safe_goal": False}
    setting: Setting = {"env.predator.ties": "fixed", "env.visual_range": reach}
    if agent == "planner":
        setting |= {f"agent.{key}": value for key, value in search.items()}
        return setting | {f"env.{key}": value for key, value in world.items()}
    return setting | {
        **{f"agent.library.{key}": value for key, value in (search | world).items()},
        "agent.library.predator.second_step": "same",
        "agent.drops_reversals": True,
        "env.predator.no_return": "random",
        "env.predator.second_step": "chase" if reach == 1 else "same",
    }
