"""The ``gridworld`` task: its outputs, its checks, and what a habit reads."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from decisionsim.common.errors import InputError
from decisionsim.contract.params import param
from decisionsim.contract.task import Cell, Need, Output, Reader, Rows, Task
from decisionsim.tasks.gridworld import maps, placement
from decisionsim.tasks.gridworld.params import (
    Aquatic,
    Direct,
    Habit,
    Hybrid,
    Optimal,
    Planner,
    Search,
    Terrestrial,
)

MAX_KEPT_NODES = 20_000_000
MAX_POLICY_BYTES = 250_000_000
MAX_HABIT_TURNS = 100_000_000


class Gridworld(Task):
    """A prey crosses a grid to safety while a faster predator hunts it."""

    agents = (Planner, Habit, Hybrid, Direct, Optimal)
    envs = (Terrestrial, Aquatic)
    sampling_axes = ("env.map", "env.spawn")
    outputs = {
        "survived": Output("proportion", "reached the goal"),
        "caught": Output("proportion", "caught by the predator", optional=True),
        "timed_out": Output("proportion", "still on the way after max_steps", optional=True),
        "outcome": Output("str", "survived, caught or timeout", optional=True),
        "steps": Output("float", "length of the episode", "turns", optional=True),
        "discounted_return": Output("float", "discounted sum of rewards", optional=True),
        "simulated_steps": Output("int", "turns imagined by all searches", "turns"),
        "predator_trapped": Output("proportion", "it stayed within 2 cells", optional=True),
        "planned": Output("proportion", "hybrid: share of moves planned", optional=True),
        "library_size": Output("int", "habit, hybrid: paths in the library", optional=True),
        "library_empty": Output("bool", "habit, hybrid: no path to follow", optional=True),
        "predator_x": Output("int", "the predator's start", summary=False),
        "predator_y": Output("int", "the predator's start", summary=False),
        "prey_path": Output("str", "a letter of NESW per turn", optional=True),
        "predator_path": Output("str", "two letters per turn; a dot is no step", optional=True),
    }

    # A GPU rounds differently, which can turn a close choice, so its cells are other cells.
    device: Literal["cpu", "cuda"] = param(
        "set by the top-level key device", default="cpu", neutral="cpu", output_switch=True
    )

    def prepare(self, cell: Cell, read: Reader) -> Iterable[Cell]:
        cell = placement.with_map(cell, read)
        placement.check_spawn(cell)
        agent, turns = cell.agent, cell.env.max_steps
        if isinstance(agent, Direct) and agent.path is not None:
            _check_path(agent.path, maps.grid_of(cell.inputs["map"]))
        if isinstance(agent, Optimal):
            _check_solvable(cell)
        if isinstance(agent, Search) and agent.reuse_tree:
            _check_size("agent.simulations", agent.simulations, turns, MAX_KEPT_NODES)
        if isinstance(agent, Habit):
            _check_size("agent.episodes", agent.episodes, turns, MAX_HABIT_TURNS)
        return (cell,)

    def needs(self, cell: Cell, read: Reader) -> Iterable[Need]:
        if not isinstance(cell.agent, Habit):
            return ()
        library = cell.agent.library
        planner = read.once(_library_planner, library)
        return [
            Need(Cell(self, planner, env, cell.seed), library.episodes, ("survived", "prey_path"))
            for env in _library_envs(cell)
        ]

    def run(self, cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
        from decisionsim.tasks.gridworld import play

        return play.rows(cell, replicates, needed)

    def uses_gpu(self, cell: Cell) -> bool:
        return self.device == "cuda" and isinstance(cell.agent, Planner)

    def run_together(self, work: Sequence[tuple[Cell, range]], seconds: float) -> list[Rows]:
        from decisionsim.tasks.gridworld import gpu

        return gpu.run_together(work, seconds)

    def replay(
        self, cell: Cell, replicate: int, episode: int, needed: Sequence[Rows], stored: Rows
    ) -> bytes:
        from decisionsim.tasks.gridworld.animation import animate

        return animate(cell, replicate, episode, needed, stored)


def _library_planner(library: Search) -> Planner:
    return Planner.build(library.flat)


def _library_envs(cell: Cell) -> Iterator[Terrestrial | Aquatic]:
    """This start if it is in view or the only one, else all the low spawns that start unseen."""
    env = cell.env.but(**{"predator.omniscient": False})
    if env.predator_start or placement.starts_seen(cell):
        yield env
        return
    for spawn in range(cell.agent.library.spawns):
        other = env.but(spawn=spawn)
        candidate = Cell(cell.task, None, other, cell.seed, cell.inputs)
        if not placement.starts_seen(candidate):
            yield other


def _check_path(path: str, grid: maps.Grid) -> None:
    if set(path.upper()) - set(maps.MOVES):
        raise InputError(f"agent.path={path} is not allowed: use the letters N, E, S and W")
    cells = grid.walk(grid.start, path.upper())
    if grid.goal not in cells:
        raise InputError(
            f"agent.path={path} ends at {grid.xy(cells[-1])}: it must reach the goal "
            f"{grid.xy(grid.goal)}"
        )


def _check_solvable(cell: Cell) -> None:
    grid = maps.grid_of(cell.inputs["map"])
    if "#" in grid.text or cell.env.visual_range is not None:
        raise InputError(
            "agent=optimal needs both animals always in sight: "
            "use a map with nothing blocked (env.entropy=0) and env.visual_range=null"
        )
    _check_size(
        "the solver's state count", len(grid.text) ** 2, cell.env.max_steps, MAX_POLICY_BYTES
    )


def _check_size(what: str, value: int, turns: int, limit: int) -> None:
    if value * turns > limit:
        raise InputError(
            f"{what}={value} with env.max_steps={turns} needs too much memory: "
            f"their product may be at most {limit:,}"
        )
