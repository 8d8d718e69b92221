"""From a cell's agent and problem to a planner that is ready to act.

The method, and each setting that the agent leaves open, is chosen for the true problem. So it stays
the same in a sweep of what the agent believes, how far it looks or how hard it thinks.
"""

from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.errors import InputError
from decisionsim.common.sources import is_ours
from decisionsim.contract.seeding import seed_globals
from decisionsim.contract.setup_cache import shared_setup
from decisionsim.contract.task import Cell, Reader
from decisionsim.contract.theta import theta_of
from decisionsim.kernels.compiling import explained
from decisionsim.kernels.states import State, numbers, unpack
from decisionsim.solvers import solution
from decisionsim.solvers.workspace import SearchSettings, new_planner, workspace_bytes
from decisionsim.tasks.pomdp import planners, probes, tabulation
from decisionsim.tasks.pomdp.adapter import ACTIONS, Thetas, problem_of, unwritten
from decisionsim.tasks.pomdp.agent import IdealObserver, PomdpAgent, PomdpPlanner, believed
from decisionsim.tasks.pomdp.episodes import Setup
from decisionsim.tasks.pomdp.file_problem import FileProblem, PomdpFile, read_file
from decisionsim.tasks.pomdp.model import Pomdp
from decisionsim.tasks.pomdp.tabulation import Tabulated

BOLDER = 3
"""Exploring lowers a node's mean but not its best value, so Bellman backups can afford more."""


class Prepared(NamedTuple):
    """The part of a ``Setup`` that depends on the method."""

    planner: planners.Planner
    mind: planners.Mind
    shown: Any
    named: Any
    used: dict[str, object]


def with_files(cell: Cell, read: Reader) -> Cell:
    """The cell with the text of its true and its believed problem, if those are files."""
    if not isinstance(cell.env, PomdpFile):
        return cell
    paths = {"true": cell.env.path, "believed": believed(cell.agent, cell.env).path}
    return cell.reading(**{key: read.file(read_file, path)["text"] for key, path in paths.items()})


def problems_of(cell: Cell) -> tuple[Pomdp, Pomdp]:
    """The true problem, and the one that the agent believes in."""
    world, imagined = cell.env, believed(cell.agent, cell.env)
    if isinstance(world, PomdpFile):
        return world.filled(cell.inputs["true"]), imagined.filled(cell.inputs["believed"])
    return world, imagined


def search_settings(agent: PomdpPlanner, imagined: Pomdp) -> SearchSettings:
    """POMCP's, apart from the exploration and the backup."""
    return SearchSettings(
        int(imagined.actions),
        int(imagined.observations),
        agent.simulations,
        agent.belief_size,
        agent.depth_in(imagined),
        0.0,
        imagined.discount,
        reuse_tree=agent.reuse_tree,
        max_steps=imagined.max_steps,
    )


def planner_bytes(agent: PomdpAgent, imagined: Pomdp) -> int:
    """The memory that its search may need. A solution of tables keeps within limits of its own."""
    if not isinstance(agent, PomdpPlanner):
        return 0
    return workspace_bytes(search_settings(agent, imagined))


def _fix_draws(problem: Pomdp) -> None:
    """Every worker must get the same from a user's code that draws from the global generators."""
    if not is_ours(type(problem).__module__):
        seed_globals(0, 0)


@shared_setup
def theta_for(problem: Pomdp) -> Thetas:
    """The problem's parameters and tables, with the one that the planner adds."""
    if isinstance(problem, FileProblem):
        return (problem.as_theta(),)
    _fix_draws(problem)
    return theta_of(problem, {**problem.tables(), ACTIONS: int(problem.actions)})


@shared_setup
def state_like(problem: Pomdp) -> State:
    """A state whose type all the others must fit."""
    with unwritten(problem, thetas := theta_for(problem)):
        return probes.first_state(problem_of(type(problem)), thetas)


def has_exact_tables(problem: Pomdp) -> bool:
    """Whether it is a file, or lists its transitions."""
    return isinstance(problem, FileProblem) or problem.defines("transitions")


@shared_setup
def tables_for(problem: Pomdp) -> Tabulated | None:
    """Exact tables, or else estimated ones. ``None`` if the problem is too large for them."""
    thetas, sizes = theta_for(problem), (int(problem.actions), int(problem.observations))
    if isinstance(problem, FileProblem):
        return Tabulated(thetas[0].tables, np.arange(len(thetas[0].tables.start))[:, None])
    make = tabulation.listed if has_exact_tables(problem) else tabulation.estimated
    with unwritten(problem, thetas):
        return make(problem_of(type(problem)), thetas, state_like(problem), sizes)


def _default_method(world: Pomdp) -> str:
    is_for_pomcp = world.backup or world.defines("prior") or world.defines("refill")
    if is_for_pomcp and not has_exact_tables(world):
        return "pomcp"
    found = tables_for(world)
    is_small = found and solution.fits(found.tables, world.discount, world.max_steps)
    return "tables" if is_small else "pomcp"


def _name_of(problem: Pomdp, words: Any) -> State:
    """The state that ``words`` hold, as its author knows it."""
    if isinstance(problem, FileProblem):
        return problem.contents.names["states"][words[0]]
    return unpack(words, state_like(problem))


@shared_setup
def _by_tables(agent: PomdpAgent, imagined: Pomdp) -> Prepared:
    if not (found := tables_for(imagined)):
        raise InputError(
            f"env={imagined.name}, as the agent believes it to be, has too many states or outcomes "
            "for tables: use agent=pomcp agent.method=pomcp"
        )
    is_ideal, horizon = isinstance(agent, IdealObserver), agent.horizon_in(imagined)
    solved = solution.solve(
        found.tables,
        imagined.discount,
        imagined.max_steps,
        horizon,
        agent.simulations,
        exactly=is_ideal,
    )
    used: dict[str, object] = {"method": "exact" if solved.is_exact else "tables"}
    if not has_exact_tables(imagined):
        used["method"] = "estimated tables"
    elif is_ideal and horizon == imagined.max_steps:
        used["lower_bound"], used["upper_bound"] = solution.bounds(solved)

    def named(rows: Any) -> dict[State, float]:
        possible = np.flatnonzero(rows[:, 0])
        return {_name_of(imagined, found.states[at]): float(rows[at, 0]) for at in possible}

    mind = planners.TableMind(solved, np.zeros(len(found.states)))
    return Prepared(planners.BY_TABLES, mind, np.zeros((len(found.states), 1)), named, used)


@shared_setup
def _range_of_returns(world: Pomdp, *, at_random: bool) -> float:
    problem, like = problem_of(type(world)), state_like(world)
    _fix_draws(world)
    with unwritten(world, thetas := theta_for(world)):
        depth = PomdpPlanner().depth_in(world)
        return probes.range_of_returns(
            problem.at_random() if at_random else problem, thetas, like, depth
        )


@shared_setup
def _by_pomcp(agent: PomdpPlanner, world: Pomdp, imagined: Pomdp) -> Prepared:
    problem, like, at_random = problem_of(type(world)), state_like(world), bool(agent.rollout)
    problem = problem.at_random() if at_random else problem
    backup = agent.backup or (None if at_random else world.backup) or "mean"
    if (exploration := agent.exploration) is None:
        exploration = _range_of_returns(world, at_random=at_random)
        exploration *= BOLDER if backup == "best" else 1
    settings = search_settings(agent, imagined)
    settings = settings._replace(exploration=exploration, backs_up_best=backup == "best")
    rollout = "leaf" if problem.model.leaf else "own" if problem.model.rollout else "random"
    used = {"method": "pomcp", "exploration": exploration, "backup": backup, "rollout": rollout}

    def named(rows: Any) -> dict[State, float]:
        distinct, counts = np.unique(rows, axis=0, return_counts=True)
        pairs = zip(distinct, counts.tolist(), strict=True)
        return {_name_of(imagined, words): count / len(rows) for words, count in pairs}

    shown = np.zeros((agent.belief_size, len(numbers(like))), np.int64)
    return Prepared(planners.by_pomcp(problem), new_planner(settings, like), shown, named, used)


def setup_of(cell: Cell) -> Setup:
    """The cell's planner, with the true problem beside the believed one."""
    (world, imagined), agent = problems_of(cell), cell.agent.original()
    temperature, agent = agent.temperature, agent.but(temperature=0.0)
    with explained(type(world)):
        method = "tables"
        if isinstance(agent, PomdpPlanner):
            is_pomcp = agent.pomcp_settings or cell.task.uses_gpu(cell)
            method = agent.method or ("pomcp" if is_pomcp else _default_method(world))
        made = (
            _by_tables(agent, imagined) if method == "tables" else _by_pomcp(agent, world, imagined)
        )
        like, worlds, beliefs = state_like(world), theta_for(world), theta_for(imagined)
    keys = np.array([cell.world_stream(), cell.agent_stream()], np.uint64)
    return Setup(world, like, worlds, beliefs, keys, temperature, *made)
