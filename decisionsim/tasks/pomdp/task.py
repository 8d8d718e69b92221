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
from decisionsim.tasks.pomdp.agent import IdealObserver, PomdpPlanner, believing
from decisionsim.tasks.pomdp.beads import BeadsProblem
from decisionsim.tasks.pomdp.file_problem import PomdpFile
from decisionsim.tasks.pomdp.model import MAX_STEPS, Pomdp
from decisionsim.tasks.pomdp.rocksample import RockSample
from decisionsim.tasks.pomdp.tiger import Tiger

MOST = {"actions": 10_000, "observations": 2**32}
MAX_PLANNER_BYTES = 2_000_000_000


class Planning(GpuTask):
    """A planner acts in a partially observed problem."""

    name = "pomdp"
    version = 2
    agents = (PomdpPlanner, IdealObserver)
    envs = (Tiger, BeadsProblem, RockSample, PomdpFile)
    env_base = Pomdp
    same_trials = True
    outputs = {
        "discounted_return": Output("float", "sum of rewards under the world's discount"),
        "total_reward": Output("float", "sum of rewards"),
        "steps": Output("int", "length of the episode", "steps"),
        "finished": Output("bool", "the episode was done within max_steps"),
        "refills": Output("int", "times that no particle explained the observation"),
        "simulated_steps": Output("int", "steps imagined by all searches", "steps"),
        "belief_lost": Output("bool", "the belief ceased to follow from the history"),
        "mends": Output("int", "times that the belief was drawn anew from the whole history"),
        "method": Output("str", "how the agent planned"),
        "exploration": Output("float", "POMCP's UCB1 constant", optional=True, summary=False),
        "backup": Output("str", "POMCP's backup: mean or best", optional=True),
        "rollout": Output("str", "below POMCP's tree: own, leaf or random", optional=True),
        "lower_bound": Output("float", "on the best return that it can expect", optional=True),
        "upper_bound": Output("float", "on the best return that it can expect", optional=True),
        "trace.step": Output("int", "number of the step, from 0", optional=True, index=True),
        "trace.action": Output("int", "the action taken", optional=True, summary=False),
        "trace.observation": Output("int", "what followed it", optional=True, summary=False),
        "trace.reward": Output("float", "the step's reward", optional=True),
        "trace.value": Output(
            "float", "the agent's estimate of that action's return", optional=True
        ),
        "observed.step": Output("int", "number of the step, from 0", optional=True, summary=False),
        "observed.part": Output("int", "place in the observation", optional=True, summary=False),
        "observed.value": Output("float", "a continuous observation", optional=True, summary=False),
        "values.step": Output("int", "number of the step, from 0", optional=True, summary=False),
        "values.action": Output("int", "an action that it valued", optional=True, summary=False),
        "values.value": Output("float", "its estimated return", optional=True, summary=False),
        "belief.step": Output("int", "number of the step, from 0", optional=True, summary=False),
        "belief.state": Output("str", "a state that it thought possible", optional=True),
        "belief.chance": Output("float", "of that state", optional=True, summary=False),
    }

    trace: bool = param("record every step, as the table trace", default=False, output_switch=True)
    trace_values: bool = param(
        "record every action's value at every step, as the table values",
        default=False,
        output_switch=True,
    )
    trace_belief: bool = param(
        "record the belief at every step, as the table belief", default=False, output_switch=True
    )

    @property
    def traces(self) -> episodes.Traces:
        """What is kept of each step."""
        return episodes.Traces(self.trace, self.trace_values, self.trace_belief)

    @classmethod
    def kinds(cls, agent: Any, env: Any) -> tuple[Kind | None, Kind | None]:
        return believing(agent, env), env

    def prepare(self, cell: Cell, read: Reader) -> Iterable[Cell]:
        cell = preparation.with_files(cell, read)
        world, imagined = preparation.problems_of(cell)
        check_problem(world)
        check_problem(imagined)
        for count in MOST:
            if getattr(imagined, count) != getattr(world, count):
                raise InputError(
                    f"agent.believes gives {getattr(imagined, count)} {count}, but env="
                    f"{world.name} has {getattr(world, count)}: believe only in the same {count}"
                )
        agent = cell.agent.original()
        if self.uses_gpu(cell) and getattr(agent, "method", "tables") not in (None, "pomcp"):
            raise InputError("device=cuda is not allowed: only agent.method=pomcp uses a GPU")
        if self.uses_gpu(cell) and isinstance(cell.env, PomdpFile):
            raise InputError("device=cuda is not allowed: env=pomdp_file does not use a GPU")
        if (needed := preparation.planner_bytes(agent, imagined)) > MAX_PLANNER_BYTES:
            raise InputError(
                f"agent.simulations={agent.simulations} needs {needed / 1e9:.1f} GB for env="
                f"{world.name}: use fewer, or agent.reuse_tree=false, to stay within "
                f"{MAX_PLANNER_BYTES / 1e9:.0f} GB"
            )
        return (cell,)

    def run_on_cpu(self, cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
        return episodes.rows(preparation.setup_of(cell), self.traces, replicates)

    def run_together(
        self, work: Sequence[tuple[Cell, range]], seconds: float, efforts: Sequence[Efforts]
    ) -> list[Rows]:
        from decisionsim.tasks.pomdp import gpu

        return gpu.run_together(work, seconds)


def check_problem(problem: Pomdp) -> None:
    """``InputError`` for a slip in its declarations."""
    name = type(problem).__name__
    check_declarations(type(problem))
    for count, most in MOST.items():
        value = getattr(problem, count)
        if count == "observations" and problem.is_continuous():
            continue
        if not hasattr(value, "__index__") or not 1 <= value <= most:
            raise InputError(
                f"{name}.{count}={value} is not allowed: set how many there are, from 1 to {most:,}"
            )
    if problem.defines("first_states") != problem.defines("transitions"):
        raise InputError(f"{name} needs both first_states and transitions, or neither")
    if problem.is_continuous() and problem.defines("transitions"):
        raise InputError(f"{name} lists its transitions, so it must set observations")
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
