"""From a cell's agent and problem to a planner that is ready to act.

The method, and each setting that the agent leaves open, is chosen for the true problem. So it stays
the same in a sweep of what the agent believes, how far it looks or how hard it thinks.
"""

from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.arrays import Floats, Ints
from decisionsim.common.errors import InputError
from decisionsim.common.sources import is_ours
from decisionsim.contract.seeding import seed_globals
from decisionsim.contract.setup_cache import shared_setup
from decisionsim.contract.task import Cell, Reader
from decisionsim.contract.theta import theta_of
from decisionsim.kernels.compiling import explained
from decisionsim.kernels.states import State, numbers, unpack
from decisionsim.solvers import lookahead, solution
from decisionsim.solvers.particle_filter import new_particles, particle_bytes
from decisionsim.solvers.workspace import SearchSettings, new_planner, workspace_bytes
from decisionsim.tasks.pomdp import array_states, planners, probes, race, tabulation
from decisionsim.tasks.pomdp.adapter import (
    ACTIONS,
    CompiledPomdp,
    Thetas,
    own_functions,
    problem_of,
    unwritten,
)
from decisionsim.tasks.pomdp.agent import IdealObserver, PomdpAgent, PomdpPlanner, believed
from decisionsim.tasks.pomdp.episodes import Setup
from decisionsim.tasks.pomdp.file_problem import FileProblem, PomdpFile, read_file
from decisionsim.tasks.pomdp.model import Pomdp
from decisionsim.tasks.pomdp.tabulation import NO_BINS, Tabulated

BINS, MANY_OBSERVATIONS = 48, 1_000
MOST_TRIAL_STEPS = 200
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
        int(imagined.observations or 1),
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
    return workspace_bytes(search_settings(agent, imagined)) + particle_bytes(agent.belief_size, 1)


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
def _first_state(problem: Pomdp) -> State:
    with unwritten(problem, thetas := theta_for(problem)):
        return probes.first_state(own_functions(type(problem))["initial"], thetas)


def compiled_of(problem: Pomdp) -> CompiledPomdp:
    """Its functions, as the solvers call them."""
    shapes = array_states.shapes_of(_first_state(problem))
    return problem_of(type(problem)) if shapes is None else problem_of(type(problem), shapes)


def state_like(problem: Pomdp) -> State:
    """A state as the solvers keep it, whose type all the others must fit."""
    first = _first_state(problem)
    return first if array_states.shapes_of(first) is None else array_states.frozen(first, first, ())


@shared_setup
def _observations(problem: Pomdp) -> tuple[State, Floats]:
    """One observation, and the edges of bins that are about equally likely."""
    _fix_draws(problem)
    with unwritten(problem, thetas := theta_for(problem)):
        found = probes.observations(compiled_of(problem), thetas, state_like(problem))
    firsts = [numbers(each)[0] for each in found]
    return found[0], np.unique(np.quantile(np.array(firsts, float), np.arange(1, BINS) / BINS))


def observation_like(problem: Pomdp) -> State:
    """An observation, for its type."""
    return _observations(problem)[0] if problem.is_continuous() else 0


def has_exact_tables(problem: Pomdp) -> bool:
    """Whether it is a file, or lists its transitions."""
    return isinstance(problem, FileProblem) or problem.defines("transitions")


@shared_setup
def tables_for(problem: Pomdp) -> Tabulated | None:
    """Exact tables, or else estimated ones, with bins if need be. ``None`` if it is too large."""
    thetas, sizes = theta_for(problem), (int(problem.actions), int(problem.observations or 0))
    if isinstance(problem, FileProblem):
        tables = thetas[0].tables
        return Tabulated(tables, np.arange(len(tables.start))[:, None], NO_BINS)
    given, found = (compiled_of(problem), thetas, state_like(problem), sizes), None
    with unwritten(problem, thetas):
        if has_exact_tables(problem):
            return tabulation.listed(*given)
        if not problem.is_continuous():
            found = tabulation.estimated(*given, NO_BINS)
        if (
            found
            or 0 < sizes[1] <= MANY_OBSERVATIONS
            or isinstance(observation_like(problem), tuple)
        ):
            return found
        return tabulation.estimated(*given, _observations(problem)[1])


@shared_setup
def _default_method(world: Pomdp) -> tuple[str, str | None]:
    """The method, and POMCP's backup if that is open too."""
    is_for_pomcp = world.backup or world.defines("prior") or world.defines("refill")
    if not is_for_pomcp or has_exact_tables(world):
        found = tables_for(world)
        if found and solution.fits(found.tables, world.discount, world.max_steps):
            return "tables", None
    if world.backup or world.defines("prior"):  # a hopeful prior would pass for the best action
        return "pomcp", None
    entrants: list[tuple[Any, Any]] = [("pomcp", "mean"), ("pomcp", "best")]
    is_guided = is_for_pomcp or world.defines("rollout") or world.defines("leaf")
    if not is_guided and world.actions <= lookahead.MAX_ACTIONS:
        entrants.insert(0, ("lookahead", None))
    trial = world.but(max_steps=min(world.max_steps, MOST_TRIAL_STEPS))
    agents = [PomdpPlanner(method=method, backup=backup) for method, backup in entrants]
    return entrants[race.winner([setup_for(each, trial, trial, (0, 1)) for each in agents])]


def _name_of(problem: Pomdp, words: Ints) -> State:
    """The state that ``words`` hold, as its author knows it, but with tuples for arrays."""
    if isinstance(problem, FileProblem):
        return problem.contents.names["states"][words[0]]
    first = _first_state(problem)
    if array_states.shapes_of(first) is None:
        return unpack(words, first)
    return array_states.mapped(_hashable, array_states.thawed(tuple(words), first))


def _hashable(part: Any) -> Any:
    return tuple(map(_hashable, part)) if np.ndim(part) else np.asarray(part).item()


@shared_setup
def _by_tables(agent: PomdpAgent, imagined: Pomdp) -> Prepared:
    is_ideal, horizon = isinstance(agent, IdealObserver), agent.horizon_in(imagined)
    if not (found := tables_for(imagined)):
        raise InputError(
            f"env={imagined.name}, as the agent believes it to be, has too many states or outcomes "
            f"for tables: {'use agent=pomcp' if is_ideal else solution.SAMPLE_INSTEAD}"
        )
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
        used["method"] = "binned tables" if len(found.edges) else "estimated tables"
    elif is_ideal and horizon == imagined.max_steps:
        used["lower_bound"], used["upper_bound"] = solution.bounds(solved)

    def named(rows: Any) -> dict[State, float]:
        possible = np.flatnonzero(rows[:, 0])
        return {_name_of(imagined, found.states[at]): float(rows[at, 0]) for at in possible}

    planner, likelihood = planners.BY_TABLES, compiled_of(imagined).model.likelihood
    if likelihood and len(found.edges):  # its kernel holds these two, so their values must not vary
        examples = state_like(imagined), observation_like(imagined)
        zeros = (array_states.mapped(lambda x: type(x)(0), each) for each in examples)
        planner = planners.by_weighed_tables(likelihood, *zeros)
    mind = planners.TableMind(solved, np.zeros(len(found.states)), found.states, found.edges)
    return Prepared(planner, mind, np.zeros((len(found.states), 1)), named, used)


@shared_setup
def _range_of_returns(world: Pomdp, problem: CompiledPomdp) -> float:
    _fix_draws(world)
    with unwritten(world, thetas := theta_for(world)):
        depth = PomdpPlanner().depth_in(world)
        return probes.range_of_returns(problem, thetas, state_like(world), depth)


def pomcp_settings(agent: PomdpPlanner, imagined: Pomdp) -> SearchSettings:
    """``search_settings``, with what only running the problem tells."""
    width = len(numbers(observation_like(imagined))) * imagined.defines("likelihood")
    return search_settings(agent, imagined)._replace(observed_numbers=width)


def by_sampling(agent: PomdpPlanner, world: Pomdp, imagined: Pomdp) -> Prepared:
    """A planner with a belief of particles, in arrays of its own."""
    problem, like, seen = compiled_of(world), state_like(world), observation_like(world)
    problem, settings = (
        problem.at_random() if agent.rollout else problem,
        pomcp_settings(agent, imagined),
    )
    used: dict[str, object] = {"method": agent.method}
    search: Any
    if agent.method == "lookahead":
        sizes = agent.simulations, settings.max_depth, settings.actions
        search = lookahead.new_lookahead(*sizes, like, len(numbers(seen)))
        planner = planners.by_lookahead(problem)
    else:
        backup = agent.backup or (None if agent.rollout else world.backup) or "mean"
        if (exploration := agent.exploration) is None:
            exploration = _range_of_returns(world, problem) * (BOLDER if backup == "best" else 1)
        rollout = "leaf" if problem.model.leaf else "own" if problem.model.rollout else "random"
        used |= {"exploration": exploration, "backup": backup, "rollout": rollout}
        settings = settings._replace(exploration=exploration, backs_up_best=backup == "best")
        planner, search = planners.by_pomcp(problem), new_planner(settings, like)

    def named(rows: Any) -> dict[State, float]:
        distinct, counts = np.unique(rows, axis=0, return_counts=True)
        pairs = zip(distinct, counts.tolist(), strict=True)
        return {_name_of(imagined, words): count / len(rows) for words, count in pairs}

    mind = planners.SamplingMind(new_particles(agent.belief_size, like, seen), search)
    shown = np.zeros((agent.belief_size, len(numbers(like))), np.int64)
    return Prepared(planner, mind, shown, named, used)


_by_sampling = shared_setup(by_sampling)


def setup_for(agent: PomdpAgent, world: Pomdp, imagined: Pomdp, keys: tuple[int, int]) -> Setup:
    """For an agent whose method has been chosen. ``keys`` seed the world and the agent."""
    cold = agent.but(temperature=0.0)  # cells that differ only in that share their planner
    if isinstance(cold, PomdpPlanner) and cold.method != "tables":
        made = _by_sampling(cold, world, imagined)
    else:
        made = _by_tables(cold, imagined)
    return Setup(
        world,
        compiled_of(world),
        state_like(world),
        observation_like(world),
        theta_for(world),
        theta_for(imagined),
        np.array(keys, np.uint64),
        agent.temperature,
        *made,
    )


def setup_of(cell: Cell) -> Setup:
    """The cell's planner, with the true problem beside the believed one."""
    (world, imagined), agent = problems_of(cell), cell.agent.original()
    with explained(type(world)):
        if isinstance(agent, PomdpPlanner) and not agent.method:
            is_pomcp = agent.pomcp_settings or cell.task.uses_gpu(cell)
            method, backup = ("pomcp", agent.backup) if is_pomcp else _default_method(world)
            agent = agent.but(method=method, backup=backup)
        return setup_for(agent, world, imagined, (cell.world_stream(), cell.agent_stream()))
