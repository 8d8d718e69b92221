"""The ``pomdp`` task: its outputs and its checks."""

from collections.abc import Iterable, Sequence
from typing import Any

from decisionsim.common.errors import InputError
from decisionsim.contract.compiled_model import check_declarations
from decisionsim.contract.efforts import Efforts
from decisionsim.contract.params import param
from decisionsim.contract.task import Cell, GpuTask, Output, Reader, Rows
from decisionsim.contract.views import Kind
from decisionsim.tasks.pomdp import episodes, preparation
from decisionsim.tasks.pomdp.agent import PomdpPlanner, believed, believing
from decisionsim.tasks.pomdp.beads import BeadsProblem
from decisionsim.tasks.pomdp.model import MAX_STEPS, Pomdp
from decisionsim.tasks.pomdp.rocksample import RockSample
from decisionsim.tasks.pomdp.tiger import Tiger

MOST = {"actions": 10_000, "observations": 2**32}
MAX_PLANNER_BYTES = 2_000_000_000


class Planning(GpuTask):
    """A sampling planner acts in a partially observed problem."""

    name = "pomdp"
    agents = (PomdpPlanner,)
    envs = (Tiger, BeadsProblem, RockSample)
    env_base = Pomdp
    same_trials = True
    outputs = {
        "discounted_return": Output("float", "sum of rewards under the world's discount"),
        "total_reward": Output("float", "sum of rewards"),
        "steps": Output("int", "length of the episode", "steps"),
        "finished": Output("bool", "the episode was done within max_steps"),
        "refills": Output("int", "times that no particle explained the observation"),
        "simulated_steps": Output("int", "steps imagined by all searches", "steps"),
        "exploration": Output("float", "the UCB1 constant that was used", summary=False),
        "backup": Output("str", "the backup that was used: mean or best"),
        "rollout": Output("str", "what was used below the tree: own, leaf, random or action N"),
        "trace.step": Output("int", "number of the step, from 0", optional=True, index=True),
        "trace.action": Output("int", "the action taken", optional=True, summary=False),
        "trace.observation": Output("int", "what followed it", optional=True, summary=False),
        "trace.reward": Output("float", "the step's reward", optional=True),
        "trace.value": Output("float", "the return that the planner expected", optional=True),
    }

    trace: bool = param("record every step, as the table trace", default=False, output_switch=True)

    @classmethod
    def kinds(cls, agent: Any, env: Any) -> tuple[Kind | None, Kind | None]:
        return believing(agent, env), env

    def prepare(self, cell: Cell, read: Reader) -> Iterable[Cell]:
        world, imagined = cell.env, believed(cell.agent, cell.env)
        _check_problem(world)
        _check_problem(imagined)
        for count in MOST:
            if getattr(imagined, count) != getattr(world, count):
                raise InputError(
                    f"agent.believes gives {getattr(imagined, count)} {count}, but env="
                    f"{world.name} has {getattr(world, count)}: believe only in the same {count}"
                )
        agent = cell.agent.original()
        if (needed := preparation.planner_bytes(agent, imagined)) > MAX_PLANNER_BYTES:
            raise InputError(
                f"agent.simulations={agent.simulations} needs {needed / 1e9:.1f} GB for env="
                f"{world.name}: use fewer, or agent.reuse_tree=false, to stay within "
                f"{MAX_PLANNER_BYTES / 1e9:.0f} GB"
            )
        return (cell,)

    def run_on_cpu(self, cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
        return episodes.rows(cell, replicates)

    def run_together(
        self, work: Sequence[tuple[Cell, range]], seconds: float, efforts: Sequence[Efforts]
    ) -> list[Rows]:
        from decisionsim.tasks.pomdp import gpu

        return gpu.run_together(work, seconds)


def _check_problem(problem: Pomdp) -> None:
    name = type(problem).__name__
    check_declarations(type(problem))
    for count, most in MOST.items():
        value = getattr(problem, count)
        if not hasattr(value, "__index__") or not 1 <= value <= most:
            raise InputError(
                f"{name}.{count}={value} is not allowed: set how many there are, from 1 to {most:,}"
            )
    if problem.backup not in ("mean", "best", None):
        raise InputError(f"{name}.backup={problem.backup} is not allowed: use mean or best")
    # A subclass may declare these two again, without limits.
    if not (isinstance(problem.max_steps, int) and 1 <= problem.max_steps <= MAX_STEPS):
        raise InputError(
            f"env.max_steps={problem.max_steps} is not allowed: use 1 to {MAX_STEPS:,}"
        )
    if problem.discount is None or not 0 <= problem.discount <= 1:
        raise InputError(
            f"the discount {problem.discount} is not allowed: use a number from 0 to 1"
        )
