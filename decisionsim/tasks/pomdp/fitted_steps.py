"""The compiled methods of a planner that is fitted: its likelihood, simulation and learning."""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.arrays import Bools, Floats, Ints, Records
from decisionsim.common.errors import InputError
from decisionsim.fitting.ranges import SearchSpace, searchable
from decisionsim.fitting.sessions import FitError, Session
from decisionsim.fitting.trial_model import Trial, check_options
from decisionsim.kernels import random
from decisionsim.kernels.compiling import explained
from decisionsim.kernels.jit import allocating, helper, rarely
from decisionsim.kernels.records import record
from decisionsim.kernels.states import State, conform, numbers, pack, unpack
from decisionsim.solvers import policy_graph, tables
from decisionsim.solvers.model import ModelError, Theta
from decisionsim.solvers.row_index import ABSENT
from decisionsim.solvers.solution import NEGLIGIBLE_WEIGHT
from decisionsim.tasks.pomdp import preparation, tabulation
from decisionsim.tasks.pomdp.adapter import CompiledPomdp, Thetas, check_observation
from decisionsim.tasks.pomdp.agent import BELIEVES, PomdpPlanner
from decisionsim.tasks.pomdp.episodes import EPISODE, choose, step_type
from decisionsim.tasks.pomdp.file_problem import FileProblem
from decisionsim.tasks.pomdp.fitted import MAX_SIMULATIONS, FittedPlanner, derived
from decisionsim.tasks.pomdp.histories import decision_after
from decisionsim.tasks.pomdp.model import Pomdp
from decisionsim.tasks.pomdp.planners import Mind, by_pomcp
from decisionsim.tasks.pomdp.task import check_problem

COLDEST = 1e-9
"""A temperature that leaves ties as they are, whatever their rounding."""
PLACE = record(
    [
        ("step", np.int64),  # of the episode
        ("discount", np.float64),  # this and the next as the agent has them
        ("depth", np.float64),
        ("observations", np.int64),  # how many there are; 0 if they are continuous
        ("has_state", np.uint8, (2,)),  # whether each of ``Memory.states`` is one to go on from
        ("node", np.int64),  # of the policy graph
        ("root", np.int64),  # the step at which that was solved
    ]
)


class Memory(NamedTuple):
    """Of a planner in a session."""

    chances: Floats  # [action] of the optimal agent; first, so that ``task.trials`` records them
    place: Records  # one PLACE
    history: Records  # [step] of ``step_type``
    worlds: Thetas
    beliefs: Thetas
    like: State
    states: Ints  # [2, word] in a simulation, the true state and the one that was drawn to follow
    mind: Mind


class Method(NamedTuple):
    """What differs between the agents. Each takes the model's ``theta`` and its ``Memory``."""

    begin: Callable[..., None]  # as a session starts
    follow: Callable[..., None]  # as an episode starts, and after each of its steps
    decide: Callable[..., int]  # also takes ``rng``


class _ExactMind(NamedTuple):
    draft: Any  # room for the believed tables, unless they are a file's
    policy: policy_graph.PolicyGraph


class _PomcpMind(NamedTuple):
    planner: Mind
    values: Floats  # [action]
    legal: Bools
    episode: Records  # one EPISODE
    rng: random.Rng  # of the belief


@helper
def _weigh(theta: Theta, memory: Memory) -> None:
    """Fill ``memory.chances``: a softmax at each of the two nearest depths, or else a lapse."""
    place, chances, values = memory.place[0], memory.chances, memory.mind.policy.values
    depth, beta = min(place.depth, len(memory.history) - place.step), 1 / COLDEST
    beta, node, low, offered = min(1 / theta.temperature, beta), place.node, int(depth), 0
    for action in range(len(chances)):
        offered += values[1, node, action] > -np.inf
    for action in range(len(chances)):
        chances[action] = theta.lapse * (values[1, node, action] > -np.inf) / offered
    for steps in range(low, math.ceil(depth) + 1):
        top, total, share = -np.inf, 0.0, (1 - theta.lapse) * (1 - abs(depth - steps))
        for action in range(len(chances)):
            top = max(top, values[steps, node, action])
        for action in range(len(chances)):
            total += math.exp(beta * (values[steps, node, action] - top))
        for action in range(len(chances)):
            chances[action] += share / total * math.exp(beta * (values[steps, node, action] - top))


@helper
def _log_density(theta: Theta, memory: Memory, trial: Trial) -> float:
    return math.log(memory.chances[int(trial.choice)])


@helper
def _by_chances(theta: Theta, memory: Memory, rng: random.Rng) -> int:
    return tables.drawn_state(memory.chances, rng)


@helper
def _as_they_are(theta: Theta, memory: Memory) -> None:
    return


@allocating
def _tables_of_file(memory: Memory) -> tables.Tables:
    found: tables.Tables = memory.beliefs[0].tables
    return found


@allocating
def _tables_of_draft(memory: Memory) -> tables.Tables:
    return tabulation.finished(memory.mind.draft).tables


def _exactly(problem: CompiledPomdp) -> Method:
    tables_in, begin = _tables_of_file, _as_they_are
    if problem.transitions:
        tables_in, fill = _tables_of_draft, tabulation.fill_for(problem, listed=True)

        @allocating
        def begin(theta: Theta, memory: Memory) -> None:
            if not fill(memory.beliefs, memory.mind.draft, 0):
                raise ModelError("the believed problem has far more outcomes than the true one")

    @allocating
    def solve(memory: Memory) -> None:
        place = memory.place[0]
        history, depth = memory.history[: place.step], math.ceil(place.depth)
        policy_graph.solve_after(
            tables_in(memory), history, place.discount, depth, memory.mind.policy
        )
        place.node, place.root = 0, place.step

    @helper
    def follow(theta: Theta, memory: Memory) -> None:
        place, following = memory.place[0], memory.mind.policy.following
        if place.step:
            last = memory.history[place.step - 1]
            shown = int(last.observation[0])
            is_kept = shown < following.shape[2]
            place.node = following[place.node, last.action, shown] if is_kept else ABSENT
        else:
            place.node = ABSENT if place.root else 0
        if rarely(place.node == ABSENT):
            solve(memory)
        _weigh(theta, memory)

    return Method(begin, follow, _by_chances)


@helper
def _rounded(number: float, rng: random.Rng) -> int:
    return int(number + random.uniform(rng))


def _by_search(problem: CompiledPomdp) -> Method:
    begin_belief, _, evaluate, observe, _ = by_pomcp(problem)
    is_legal = problem.model.legal

    @helper
    def begin(theta: Theta, memory: Memory) -> None:
        place = memory.place[0]
        memory.mind.planner.search.status[0].discount = place.discount
        if math.isnan(theta.max_depth) and place.discount < 1:
            far = math.log(NEGLIGIBLE_WEIGHT) / math.log(place.discount)
            place.depth = min(max(math.ceil(far), 1), place.depth)

    @helper
    def follow(theta: Theta, memory: Memory) -> None:
        mind, step, believed = memory.mind, memory.place[0].step, memory.beliefs[0]
        if step:
            observe(believed, mind.planner, mind.episode[0], memory.history[:step], mind.rng)
        else:
            mind.episode[0].refills, mind.episode[0].belief_lost = 0, False
            begin_belief(believed, mind.planner, mind.rng)
        state = unpack(mind.planner.particles.rows[0], memory.like)
        for action in range(len(mind.legal)):
            mind.legal[action] = is_legal(believed, state, action)

    @helper
    def decide(theta: Theta, memory: Memory, rng: random.Rng) -> int:
        mind, place = memory.mind, memory.place[0]
        status = mind.planner.search.status[0]
        status.max_depth = _rounded(place.depth, rng)
        status.simulations, status.root = _rounded(theta.simulations, rng), 0
        if random.uniform(rng) < theta.lapse:
            for action in range(len(mind.values)):
                mind.values[action] = 0.0
        else:
            left = len(memory.history) - place.step
            evaluate(memory.beliefs[0], mind.planner, left, mind.values, rng)
        return choose(mind.values, mind.legal, theta.temperature, rng)

    return Method(begin, follow, decide)


def _believing(keys: tuple[str, ...]) -> Callable[..., None]:
    """The helper that writes what the model believes into the problem's ``theta``."""
    if not keys:
        return _as_they_are
    key, others = keys[0], _believing(keys[1:])

    @helper
    def believe(theta: Theta, memory: Memory) -> None:
        if not math.isnan(theta.believes[key]):
            memory.beliefs[0][key] = theta.believes[key]
        others(theta, memory)

    return believe


@cache
def _methods(problem: CompiledPomdp, keys: tuple[str, ...], is_exact: bool) -> dict[str, Any]:
    begin, follow, decide = (_exactly if is_exact else _by_search)(problem)
    believe, initial, step = _believing(keys), problem.initial, problem.model.step

    @helper
    def start(theta: Theta, memory: Memory) -> None:
        believe(theta, memory)
        place = memory.place[0]
        if not math.isnan(theta.believes.discount):
            place.discount = theta.believes.discount
        if not math.isnan(theta.max_depth):
            place.depth = min(theta.max_depth, place.depth)
        begin(theta, memory)
        follow(theta, memory)

    @helper
    def respond(theta: Theta, memory: Memory, trial: Trial, rng: random.Rng) -> None:
        place, world, action = memory.place[0], memory.worlds[0], decide(theta, memory, rng)
        state = unpack(memory.states[0], memory.like)
        if not place.has_state[0]:
            state = conform(initial(world, rng), memory.like)
        state, observation, _, done = step(world, state, action, rng)
        pack(memory.states[1], state)
        place.has_state[1] = not done
        trial.choice, trial.observation = action, observation
        trial.ends = done or place.step + 1 == len(memory.history)

    @helper
    def learn(theta: Theta, memory: Memory, trial: Trial) -> None:
        place, last = memory.place[0], memory.history[memory.place[0].step]
        for word in range(memory.states.shape[1]):
            memory.states[0, word] = memory.states[1, word]
        place.has_state[0] = 0 if trial.ends else place.has_state[1]
        last.action, last.observation[0] = trial.choice, trial.observation
        place.step = 0 if trial.ends else place.step + 1
        if place.step:
            check_observation(trial.observation, place.observations)
        follow(theta, memory)

    methods = {"start": start, "respond": respond, "learn": learn}
    return methods | ({"log_density": _log_density} if is_exact else {})


def _exact_mind(world: Pomdp) -> _ExactMind:
    found, like = preparation.tables_for(world), preparation.state_like(world)
    assert found
    sizes = int(world.actions), int(world.observations)
    policy = policy_graph.new_policy_graph(found.tables, world.max_steps, sizes[1])
    if isinstance(world, FileProblem):
        return _ExactMind(0, policy)
    room = 4 * max(len(found.tables.outcomes), found.tables.legal.size) + 64
    return _ExactMind(tabulation.new_draft(like, len(numbers(like)), *sizes, room), policy)


def _pomcp_mind(model: Any, world: Pomdp) -> _PomcpMind:
    given = {key: model.flat[key] for key in ("particles", "exploration", "backup", "rollout")}
    most = {"simulations": MAX_SIMULATIONS, "max_depth": world.max_steps}
    agent = PomdpPlanner.build({"method": "pomcp", **given, **most})
    return _PomcpMind(
        preparation.by_sampling(agent, world, world).mind,
        np.zeros(world.actions),
        np.zeros(world.actions, bool),
        np.zeros(1, EPISODE),
        np.zeros(1, np.uint64),
    )


def _memory(model: FittedPlanner, size: int) -> Memory:
    world = model.world
    assert world
    thetas, like = preparation.theta_for(world), preparation.state_like(world)
    place = np.zeros(1, PLACE)
    place["discount"], place["depth"], place["root"] = world.discount, world.max_steps, ABSENT
    place["observations"] = world.observations or 0
    return Memory(
        np.zeros(world.actions * model.has_likelihood()),
        place,
        np.zeros(world.max_steps, step_type(1)),
        thetas,
        thetas if isinstance(world, FileProblem) else thetas.copy(),
        like,
        np.zeros((2, len(numbers(like))), np.int64),
        _exact_mind(world) if model.has_likelihood() else _pomcp_mind(model, world),
    )


@lru_cache(maxsize=64)
def _model_in(kind: type[FittedPlanner], world: Pomdp, at_random: bool) -> type[FittedPlanner]:
    problem, is_exact = preparation.compiled_of(world), kind.has_likelihood()
    if is_exact and not (preparation.has_exact_tables(world) and preparation.tables_for(world)):
        raise InputError(
            f"a fit of agent=optimal needs exact tables of env={world.name}: list its "
            "first_states and transitions if they are few, or use agent=pomcp"
        )
    if isinstance(preparation.observation_like(world), tuple):
        raise InputError(f"a fit needs observations of one number, and env={world.name} has more")
    keys = [key.removeprefix(BELIEVES) for key in kind.fields() if key.startswith(BELIEVES)]
    written = () if isinstance(world, FileProblem) else tuple(keys)
    methods = _methods(problem.at_random() if at_random else problem, written, is_exact)
    own = {name: staticmethod(method) for name, method in methods.items()}
    names = world.contents.names["actions"] if isinstance(world, FileProblem) else ["0"]
    options = {"choice": int(world.actions) if names[0].isdecimal() else tuple(names)}
    made: type[FittedPlanner] = derived(kind, world=world, options=options, memory=_memory, **own)
    return made


def _shape_of(world: Pomdp) -> list[Any]:
    arrays = [np.asarray(each).tobytes() for each in world.tables().values()]
    return [world.actions, world.observations, *arrays]


@lru_cache(maxsize=64)
def space_in(agent: SearchSpace, world: Pomdp) -> SearchSpace:
    """``agent``, whose model has the methods that act in ``world``."""
    check_problem(world)
    check_options(f"{type(world).__name__}.actions={world.actions} in a fit", int(world.actions))
    with explained(type(world)):
        model = _model_in(agent.model, world, bool(agent.flat.get("rollout")))
    for key, (low, high) in agent.ranges.items():
        own = {key.removeprefix(BELIEVES): low + 0.382 * (high - low)}
        if key.startswith(BELIEVES) and _shape_of(world.but(**own)) != _shape_of(world):
            raise InputError(
                f"{key} cannot be fitted, because {type(world).__name__} reads it in tables, or to "
                "count its actions or observations: read it only in the static methods"
            )
    return SearchSpace(searchable(model), agent.flat)


def check_episodes(world: Pomdp, session: Session) -> None:
    """``FitError`` for a step that the true problem rules out, as far as its tables tell."""
    found = preparation.tables_for(world) if preparation.has_exact_tables(world) else None
    count, step = world.observations, 0
    belief: Floats = np.zeros(0)
    for at, (choice, shown, ends) in enumerate(session.values.tolist()):
        where, action = session.where(at), int(choice)
        if found:
            belief = belief if step else found.tables.start.copy()
            if not (offered := found.tables.legal[belief > 0])[:, action].any():
                raise FitError(f"{where}: the action {session.options[action]} is not legal here")
            if (offered != offered[0]).any():
                raise FitError(f"{where}: {policy_graph.HIDDEN_OFFER}")
        if (step := 0 if ends else step + 1) == world.max_steps:
            raise FitError(f"{where}: the episode goes on after env.max_steps={world.max_steps}")
        if step and count and not (0 <= shown < count and shown == int(shown)):
            raise FitError(f"{where}: the observation is {shown:g}, and not 0 to {count - 1}")
        if step and found and not tables.update(found.tables, belief, action, int(shown)):
            raise FitError(
                f"{where}: in env={world.name}, no episode goes on after the action "
                f"{session.options[action]} with the observation {shown:g}"
            )


def check_beliefs(world: Pomdp, particles: int, session: Session) -> None:
    """``FitError`` for an episode that a belief of particles cannot follow in the true problem."""
    agent = PomdpPlanner(method="pomcp", particles=particles, simulations=1, exploration=1.0)
    setup, first = preparation.setup_for(agent, world, world, (0, 1)), 0
    for last in np.flatnonzero(session.values[:, 2]).tolist():
        if decision_after(setup, session.values[first:last, :2].tolist()).belief_lost:
            raise FitError(
                f"{session.where(first)}: the belief is lost in the episode that begins here. If "
                f"its steps can happen in env={world.name}, give the planner more agent.particles, "
                "or the problem a likelihood"
            )
        first = last + 1
