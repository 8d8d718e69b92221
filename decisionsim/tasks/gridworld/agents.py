"""The packaged prey. Their compiled functions are imported late, so planning needs no numba."""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, Literal

from decisionsim.common.errors import InputError
from decisionsim.contract.params import param
from decisionsim.contract.task import Cell, Need, Reader
from decisionsim.tasks.gridworld import maps, placement
from decisionsim.tasks.gridworld.params import (
    MAX_SIMULATIONS,
    Arena,
    BelievedPredator,
    Search,
    switch,
)
from decisionsim.tasks.gridworld.prey import (
    Behaviour,
    Imagining,
    Learner,
    Prey,
    PreyMemory,
    Surroundings,
    check_size,
)

MAX_KEPT_NODES = 20_000_000
MAX_POLICY_BYTES = 250_000_000
MAX_SOLVED_CELLS = 1_600
EXPLORATION_SHARE = 0.03


class Planner(Imagining, Search):
    """POMCP (Silver and Veness 2010) over a particle belief, as in the paper."""

    version: ClassVar[int] = 2

    def check(self, cell: Cell) -> None:
        super().check(cell)
        if self.reuse_tree:
            check_size("agent.simulations", self.simulations, cell.env.max_steps, MAX_KEPT_NODES)

    def memory(self, setting: Surroundings) -> PreyMemory:
        from decisionsim.tasks.gridworld import custom_model, planner

        setting = self.imagined(setting)
        return planner.memory_of(self, setting, custom_model.theta_of(self, setting.env))

    def inherited(self, env: Arena) -> Behaviour:
        from decisionsim.tasks.gridworld import custom_model, planner

        return planner.policy_for(custom_model.imagined_model(self, env))


class Pomcp(Imagining):
    """Our planner: POMCP whose leaves are valued by the fully observed game."""

    simulations: int = param("simulations per move", default=1_000, min=1, max=MAX_SIMULATIONS)
    max_depth: int = param("most turns in one simulation", default=100, min=1, max=1_000)
    exploration: float | None = param(
        "the UCB1 constant; null is 3 % of the gap between the rewards for surviving and dying",
        default=None,
        min=0,
        max=1e9,
    )
    prior_visits: int = param(
        "visits that a new node gives each action, at its value in the fully observed game",
        default=30,
        min=0,
        max=10**6,
    )

    def check(self, cell: Cell) -> None:
        super().check(cell)
        if self.has_own_rollouts():
            raise InputError(f"agent={self.name} would never call roll_out: derive it from Planner")
        if (cells := len(maps.grid_of(cell.inputs["map"]).text)) > MAX_SOLVED_CELLS:
            raise InputError(
                f"agent={self.name} solves maps of at most {MAX_SOLVED_CELLS:,} cells, and this "
                f"one has {cells:,}: use a smaller env.size, or agent=planner"
            )

    def memory(self, setting: Surroundings) -> PreyMemory:
        from decisionsim.tasks.gridworld import guided_planner

        values = self.flat | {"tree_observation": "cell", "temperature": 0, "reuse_tree": False}
        if self.exploration is None:
            values["exploration"] = EXPLORATION_SHARE * setting.env.reward.span
        search = Search.build(values | {"rollout": "random"})
        return guided_planner.memory_of(self, search, self.imagined(setting))

    def inherited(self, env: Arena) -> Behaviour:
        from decisionsim.tasks.gridworld import custom_model, guided_planner, planner

        return planner.policy_for(guided_planner.guided(custom_model.imagined_model(self, env)))


class Library(Search):
    episodes: int = param("planner episodes read per spawn", min=1, max=100_000)
    spawns: int = param("spawns pooled when the predator starts unseen", min=1, max=1_000)
    predator: BelievedPredator  # where the one that this planner met differs from the habit's
    safe_goal: bool | None = switch("the planner's own env.safe_goal; null is the habit's", None)

    def met_in(self, env: Arena) -> Arena:
        """The world of its episodes, for a habit that lives in ``env``."""
        changes = {} if self.safe_goal is None else {"safe_goal": self.safe_goal}
        return self.predator.applied_to(env.but(**changes, **{"predator.omniscient": False}))


class Habit(Learner):
    """Replays the planner's surviving paths without looking, and learns which of them pay."""

    version: ClassVar[int] = 2  # with the planner, whose paths it reads
    tau_step: float = param("rise of the inverse temperature after a survival", min=0, max=1e6)
    drops_reversals: bool = switch(
        "leave out each move that lies between two opposite ones, as the authors' code does", False
    )
    library: Library

    def needs(self, cell: Cell, read: Reader) -> Iterable[Need]:
        planner, columns = read.once(_planner_of, self.library), ("survived", "prey_path")
        return [
            Need(Cell(cell.task, planner, env, cell.seed), self.library.episodes, columns)
            for env in self._library_envs(cell)
        ]

    def _library_envs(self, cell: Cell) -> Iterator[Arena]:
        """This start if it is in view or the only one, else the low spawns that start unseen."""
        env = self.library.met_in(cell.env)
        if env.predator_start or placement.starts_seen(cell):
            yield env
            return
        for spawn in range(self.library.spawns):
            other = env.but(spawn=spawn)
            if not placement.starts_seen(Cell(cell.task, None, other, cell.seed, cell.inputs)):
                yield other

    def can_play(self, setting: Surroundings) -> bool:
        return bool(_surviving_paths(setting))

    def describe(self, setting: Surroundings) -> dict[str, Any]:
        size = len(_surviving_paths(setting))
        return {"library_size": size, "library_empty": not size}

    def memory(self, setting: Surroundings) -> PreyMemory:
        from decisionsim.tasks.gridworld import habit

        paths = _surviving_paths(setting)
        if self.drops_reversals:
            paths = [habit.without_reversals(setting.grid, path) for path in paths]
        return habit.habits_of(paths, self.tau_step)

    def inherited(self, env: Arena) -> Behaviour:
        from decisionsim.tasks.gridworld import habit

        return habit.BEHAVIOUR


def _planner_of(library: Library) -> Planner:
    return Planner.build(library.flat)


def _surviving_paths(setting: Surroundings) -> list[str]:
    return [
        path
        for rows in setting.needed
        for path, survived in zip(rows["prey_path"], rows["survived"], strict=True)
        if survived
    ]


class Hybrid(Habit, Planner):
    """Follows a habit, and plans where the map opens up."""

    epsilon: float = param("change in eigencentrality that makes a transition count", min=0)
    switch_back: Literal["next_cell", "paper"] = param(
        "return to habit when this cell is more open than the next one, or than all its neighbours"
    )
    scale: Literal["max", "length", "sd"] = switch(
        "eigencentrality is scaled so that this is 1: its maximum, length or standard deviation",
        "max",
    )
    border: Literal["zero", "one_sided"] = switch(
        "the gradient at the map's edge takes 0 beyond it, or a one-sided difference", "zero"
    )

    def memory(self, setting: Surroundings) -> PreyMemory:
        from decisionsim.tasks.gridworld import hybrid

        reading = self.switch_back == "paper", self.scale, self.border == "one_sided"
        arbiter = hybrid.arbiter_of(setting.map, self.epsilon, *reading)
        return hybrid.HybridMemory(
            Habit.memory(self, setting), Planner.memory(self, setting), arbiter
        )

    def inherited(self, env: Arena) -> Behaviour:
        from decisionsim.tasks.gridworld import hybrid

        return hybrid.policy_with(Planner.inherited(self, env))


class Direct(Prey):
    """Walks a fixed path, blind."""

    path: str | None = param("moves such as NNE; null takes a shortest path")

    def check(self, cell: Cell) -> None:
        if self.path is None:
            return
        if set(self.path.upper()) - set(maps.MOVES):
            raise InputError(
                f"agent.path={self.path} is not allowed: use the letters N, E, S and W"
            )
        grid = maps.grid_of(cell.inputs["map"])
        cells = grid.walk(grid.start, self.path.upper())
        if grid.goal not in cells:
            raise InputError(
                f"agent.path={self.path} ends at {grid.xy(cells[-1])}: it must reach the goal "
                f"{grid.xy(grid.goal)}"
            )

    def memory(self, setting: Surroundings) -> PreyMemory:
        return maps.actions_of((self.path or setting.grid.shortest_path).upper())

    def inherited(self, env: Arena) -> Behaviour:
        from decisionsim.tasks.gridworld import fixed_policies

        return fixed_policies.DIRECT


class Optimal(Prey):
    """The policy with the highest survival, where both animals always see each other."""

    may_wait: bool = param(
        "may stand still by walking into a wall, which the planner never does", default=False
    )

    def check(self, cell: Cell) -> None:
        env, grid = cell.env, maps.grid_of(cell.inputs["map"])
        if "#" in grid.text or env.visual_range is not None:
            raise InputError(
                "agent=optimal needs both animals always in sight: "
                "use a map with nothing blocked (env.entropy=0) and env.visual_range=null"
            )
        if env.has_own_predator():
            raise InputError(
                f"agent=optimal is solved for the packaged predator, not for that of env={env.name}"
            )
        if not env.has_solved_rules:
            raise InputError(
                "agent=optimal is solved only for env.safe_goal=true, "
                "env.predator.second_step=same and env.predator.no_return=none: use agent=pomcp"
            )
        check_size("the solver's state count", len(grid.text) ** 2, env.max_steps, MAX_POLICY_BYTES)

    def memory(self, setting: Surroundings) -> PreyMemory:
        from decisionsim.tasks.gridworld import induction

        env = setting.env
        return induction.best_survival(setting.map, env.predator, self.may_wait, env.max_steps)[0]

    def inherited(self, env: Arena) -> Behaviour:
        from decisionsim.tasks.gridworld import fixed_policies

        return fixed_policies.OPTIMAL
