"""The ``discounting``, ``beads`` and ``bandit`` tasks."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from decisionsim.common.errors import InputError
from decisionsim.contract.params import param
from decisionsim.contract.task import Cell, ExactTask, Output, Reader, Rows, Task
from decisionsim.tasks.impulsivity.params import (
    DEFAULT_CAP,
    MAX_CAP,
    Arms,
    BeadCounter,
    Discounter,
    Explorer,
    Offers,
    Urn,
)

MEAN_REWARD = Output("float", "mean reward, undiscounted", "per trial")
SD_REWARD = Output("float", "exact mode: the SD of one trial's reward", optional=True)


class Discounting(ExactTask):
    """Take a small reward now, or wait for a large one that may never come."""

    agents, envs = (Discounter,), (Offers,)
    same_trials = True
    outputs = {
        "mean_reward": MEAN_REWARD,
        "p_delayed": Output("proportion", "trials on which the agent waited"),
        "sd_reward": SD_REWARD,
    }

    def run(self, cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
        from decisionsim.tasks.impulsivity import discounting

        return discounting.rows(cell, replicates)


class Beads(ExactTask):
    """Pay for beads, one at a time, until ready to guess the urn's majority colour."""

    agents, envs = (BeadCounter,), (Urn,)
    outputs = {
        "mean_reward": MEAN_REWARD,
        "mean_draws": Output("float", "mean draws before the guess", "beads"),
        "accuracy": Output("proportion", "correct guesses"),
        "sd_reward": SD_REWARD,
        "u0": Output("float", "exact mode: the agent's value of the start", optional=True),
        "trace.draws": Output("int", "with task.sequence: beads seen", optional=True),
        **{
            f"trace.q_{a}": Output("float", "action value", optional=True)
            for a in ("blue", "other", "draw")
        },
        "trace.stops": Output("bool", "the agent would guess here", optional=True),
    }

    sequence: str | None = param(
        "beads such as BBOB (blue, other) along which to store action values",
        default=None,
        output_switch=True,
    )

    def prepare(self, cell: Cell, read: Reader) -> Iterable[Cell]:
        beads, most = self.sequence, cell.env.max_draws
        if beads and (set(beads.upper()) - set("BO") or len(beads) > most):
            raise InputError(
                f"task.sequence={beads} is not allowed: use up to {most} letters B and O"
            )
        return (cell,)

    def run(self, cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
        from decisionsim.tasks.impulsivity import beads

        return beads.rows(cell, replicates)


class Bandit(Task):
    """Choose among three arms that are now and then replaced by novel ones."""

    agents, envs = (Explorer,), (Arms,)
    same_trials = True
    outputs = {
        "mean_reward": MEAN_REWARD,
        "p_novel": Output("proportion", "new arms chosen at once", optional=True),
        "pct_max": Output("float", "reward as a share of the best arm's", "%", optional=True),
        "u0": Output("float", "the solver's value of three new arms", summary=False),
        "sweeps": Output("int", "sweeps that the solver took", summary=False),
        "residual": Output("float", "the solver's last change", summary=False),
    }

    def prepare(self, cell: Cell, read: Reader) -> Iterable[Cell]:
        return (replace(cell, agent=read.once(_solvable, cell.agent)),)

    def run(self, cell: Cell, replicates: range, needed: Sequence[Rows]) -> Rows:
        from decisionsim.tasks.impulsivity import bandit

        return bandit.rows(cell, replicates)


def _solvable(agent: Explorer) -> Explorer:
    cap = agent.cap or DEFAULT_CAP[agent.solver]
    if cap > MAX_CAP[agent.solver]:
        raise InputError(
            f"agent.cap={cap} needs too much memory with agent.solver={agent.solver}: "
            f"use at most {MAX_CAP[agent.solver]}"
        )
    if agent.solver == "bspline":
        from decisionsim.tasks.impulsivity.basis import fitting_grid

        fitting_grid(agent.spline, cap)
    return agent.but(cap=cap)
