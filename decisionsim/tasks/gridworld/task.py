"""The ``gridworld`` task: its agents, environments and outputs."""

from collections.abc import Iterable, Sequence

from decisionsim.contract.compiled_model import check_declarations
from decisionsim.contract.efforts import Efforts
from decisionsim.contract.task import Cell, GpuTask, Need, Output, Reader, Rows
from decisionsim.tasks.gridworld import placement
from decisionsim.tasks.gridworld.agents import Direct, Habit, Hybrid, Optimal, Planner, Pomcp
from decisionsim.tasks.gridworld.params import Aquatic, Arena, Terrestrial
from decisionsim.tasks.gridworld.prey import Prey


class Gridworld(GpuTask):
    """A prey crosses a grid to safety while a faster predator hunts it."""

    agents = (Planner, Pomcp, Habit, Hybrid, Direct, Optimal)
    envs = (Terrestrial, Aquatic)
    agent_base, env_base = Prey, Arena
    sampling_axes = ("env.map", "env.spawn")
    outputs = {
        "survived": Output("proportion", "reached the goal"),
        "caught": Output("proportion", "caught by the predator", optional=True),
        "timed_out": Output("proportion", "still on the way after max_steps", optional=True),
        "outcome": Output("str", "survived, caught or timeout", optional=True),
        "steps": Output("float", "length of the episode", "turns", optional=True),
        "discounted_return": Output("float", "discounted sum of rewards", optional=True),
        "simulated_steps": Output("int", "turns imagined by all searches", "turns"),
        "predator_trapped": Output(
            "proportion", "the predator stayed within 2 cells of its start", optional=True
        ),
        "planned": Output("proportion", "share of a run's moves that were planned", optional=True),
        "library_size": Output("int", "habit, hybrid: paths in the library", optional=True),
        "library_empty": Output("bool", "habit, hybrid: no path to follow", optional=True),
        "predator_x": Output("int", "x of the predator's start", summary=False),
        "predator_y": Output("int", "y of the predator's start", summary=False),
        "prey_path": Output("str", "a letter of NESW per turn", optional=True),
        "surviving_paths": Output(
            "str", "a run's prey paths that reached the goal, between spaces", optional=True
        ),
        "predator_path": Output("str", "two letters per turn; a dot is no step", optional=True),
    }

    def prepare(self, cell: Cell, read: Reader) -> Iterable[Cell]:
        cell = placement.with_map(cell, read)
        placement.check_spawn(cell)
        cell.agent.check(cell)
        check_declarations(cell.agent.__class__)
        check_declarations(cell.env.__class__)
        return (cell,)

    def needs(self, cell: Cell, read: Reader) -> Iterable[Need]:
        prey: Prey = cell.agent
        return prey.needs(cell, read)

    def run_on_cpu(self, cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
        if is_packaged_search(cell):
            from decisionsim.tasks.gridworld import lockstep_episodes

            return lockstep_episodes.rows(cell, replicates)
        from decisionsim.tasks.gridworld import play

        return play.rows(cell, replicates, needed)

    def uses_gpu(self, cell: Cell) -> bool:
        return self.device == "cuda" and is_packaged_search(cell)

    def runs_together(self, cell: Cell) -> bool:
        return is_packaged_search(cell)

    def run_together(
        self, work: Sequence[tuple[Cell, range]], seconds: float, efforts: Sequence[Efforts]
    ) -> list[Rows]:
        if self.device == "cuda":
            from decisionsim.tasks.gridworld import gpu

            return gpu.run_together(work, seconds)
        from decisionsim.tasks.gridworld import lockstep_episodes

        return lockstep_episodes.run_together(work, seconds, efforts)

    def replay(
        self, cell: Cell, replicate: int, episode: int, needed: Sequence[Rows], stored: Rows
    ) -> bytes:
        from decisionsim.tasks.gridworld.animation import animate

        return animate(cell, replicate, episode, needed, stored)


def is_packaged_search(cell: Cell) -> bool:
    """The paper's planner with the paper's predator, for which there are faster drivers."""
    if type(cell.agent) is not Planner or cell.env.has_own_predator():
        return False
    return bool(cell.agent.believes.applied_to(cell.env) == cell.env)
