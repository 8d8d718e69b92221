"""From a cell's agent and problem to a planner that is ready to search."""

from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Ints, Records
from decisionsim.common.sources import is_ours
from decisionsim.contract.seeding import seed_globals
from decisionsim.contract.setup_cache import shared_setup
from decisionsim.contract.task import Cell
from decisionsim.contract.theta import theta_of, unchanged
from decisionsim.kernels.compiling import explained
from decisionsim.solvers.workspace import SearchSettings, Workspace, new_planner, workspace_bytes
from decisionsim.tasks.pomdp import autotune
from decisionsim.tasks.pomdp.adapter import ACTIONS, REPEATED, CompiledPomdp, problem_of
from decisionsim.tasks.pomdp.agent import PomdpPlanner, believed
from decisionsim.tasks.pomdp.model import Pomdp

BOLDER = 3
"""Exploring lowers a node's mean but not its best value, so Bellman backups can afford more."""


class Prepared(NamedTuple):
    """A planner for a problem as the agent believes it to be."""

    problem: CompiledPomdp
    planner: Workspace
    settings: SearchSettings
    repeated: int  # for ``theta.repeated_action``
    used: dict[str, object]  # the settings that ``autotune`` may have chosen, as outputs


class Setup(NamedTuple):
    """All that a cell's episodes need. Most of it is as in ``Prepared``."""

    problem: CompiledPomdp
    planner: Workspace
    settings: SearchSettings
    worlds: Records  # one theta
    beliefs: Records  # the same as the planner takes it to be
    keys: Ints  # of the world's and the agent's streams
    used: dict[str, object]


def _settings(agent: PomdpPlanner, imagined: Pomdp) -> SearchSettings:
    return SearchSettings(
        int(imagined.actions),
        int(imagined.observations),
        agent.simulations,
        agent.belief_size,
        agent.depth_in(imagined),
        0.0,
        imagined.discount,
        agent.temperature,
        agent.reuse_tree,
        imagined.max_steps,
    )


def planner_bytes(agent: PomdpPlanner, imagined: Pomdp) -> int:
    """The memory that its planner needs."""
    return workspace_bytes(_settings(agent, imagined))


def _fix_draws(problem: Pomdp) -> None:
    """Every worker must get the same from a user's code that draws from the global generators."""
    if not is_ours(type(problem).__module__):
        seed_globals(0, 0)


@shared_setup
def theta_for(problem: Pomdp) -> Records:
    """The problem's parameters and tables, with those that the planner adds."""
    _fix_draws(problem)
    return theta_of(problem, {**problem.tables(), ACTIONS: int(problem.actions), REPEATED: 0})


@shared_setup
def prepared(agent: PomdpPlanner, imagined: Pomdp) -> Prepared:
    """Compile the problem, and choose the settings that the agent leaves open."""
    problem, thetas = problem_of(type(imagined)), theta_for(imagined)
    settings, backup = _settings(agent, imagined), agent.backup or imagined.backup
    at_random, exploration = agent.rollout == "random", agent.exploration
    way = autotune.AT_RANDOM if at_random else autotune.OWN
    is_settled = at_random or problem.model.rollout or problem.model.leaf
    _fix_draws(imagined)
    with unchanged(imagined, thetas):
        like = autotune.first_state(problem, thetas)
        if not (is_settled and backup and exploration is not None):
            way, best, scale = autotune.tune(
                problem, thetas, like, settings.max_depth, at_random=at_random
            )
            backup = backup or ("best" if best else "mean")
            if exploration is None:
                exploration = scale * (BOLDER if backup == "best" else 1)
    if way == autotune.OWN:
        rollout = "leaf" if problem.model.leaf else "own"
    else:
        rollout = "random" if way == autotune.AT_RANDOM else f"action {way}"
        problem = problem.with_rollouts(repeating=way != autotune.AT_RANDOM)
    settings = settings._replace(exploration=exploration, backs_up_best=backup == "best")
    used = {"exploration": exploration, "backup": backup, "rollout": rollout}
    return Prepared(problem, new_planner(settings, like), settings, way, used)


def setup_of(cell: Cell) -> Setup:
    """The cell's planner, with the true problem beside the believed one."""
    world, imagined = cell.env, believed(cell.agent, cell.env)
    with explained(type(world)):
        problem, planner, settings, repeated, used = prepared(cell.agent.original(), imagined)
        worlds, beliefs = theta_for(world), theta_for(imagined).copy()
    beliefs[REPEATED] = repeated
    keys = np.array([cell.world_stream(), cell.agent_stream()], np.uint64)
    return Setup(problem, planner, settings, worlds, beliefs, keys, used)
