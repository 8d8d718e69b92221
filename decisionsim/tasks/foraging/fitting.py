"""Fitting a model to one participant, by the search that converges or by the paper's."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from decisionsim.common.arrays import Floats, Ints, Records
from decisionsim.contract.seeding import generator
from decisionsim.contract.task import Cell
from decisionsim.contract.theta import unchanged
from decisionsim.fitting import noisy
from decisionsim.fitting.ranges import Ranged
from decisionsim.fitting.sobol import sobol_points
from decisionsim.kernels.compiling import explained
from decisionsim.tasks.foraging.course import Visits
from decisionsim.tasks.foraging.errors import Totals, evaluator
from decisionsim.tasks.foraging.simulation import course_for

EDGE = 0.02
"""A fit is at the edge when it lies within this share of its range from either end."""
Values = Mapping[str, Floats]
"""Each fitted parameter at some candidates."""


class Scorer:
    """Simulates one model against one participant."""

    def __init__(self, cell: Cell, visits: Visits, folds: list[int]) -> None:
        self.agent: Ranged = cell.agent
        self.key, self.folds = cell.agent_stream(), max(folds) + 1
        self.course = course_for(cell, visits)
        self.course.planets["fold"][self.course.planets["observed"] > 0] = folds
        self._memory = self.agent.example.memory(len(self.course.planets))

    def add(
        self,
        totals: Totals,
        thetas: Records,
        simulations: range,
        *,
        order: Ints | None = None,
        fresh: bool = False,
        in_step: bool = False,
        drop: bool = False,
    ) -> None:
        """``fresh`` simulations are independent of those that a search saw."""
        order = np.arange(len(thetas)) if order is None else order
        key, span = self.key ^ fresh, (simulations.start, simulations.stop)
        evaluate = evaluator(self.agent.model)
        with unchanged(self.agent.example, thetas):
            evaluate(self.course, thetas, self._memory, key, order, span, totals, in_step, drop)

    def totals(
        self, thetas: Records, simulations: range, *, fresh: bool = False, in_step: bool = False
    ) -> Totals:
        totals = Totals.zeros(len(thetas), self.folds)
        self.add(totals, thetas, simulations, fresh=fresh, in_step=in_step)
        return totals


class Effort(Protocol):
    """The task's parameters that a search reads."""

    candidates: int
    simulations: int
    surface: bool


class Outcome(NamedTuple):
    tried: Values
    best: int  # among those
    loss: float
    at_edge: Mapping[str, bool]
    by_fold: Records  # the thetas of each fold's winner
    surface: Floats | None  # the loss of all that were tried, with task.surface


def _at_edge(position: float) -> bool:
    return bool(min(position, 1 - position) < EDGE)


def published(scorer: Scorer, effort: Effort, shift: Floats) -> Outcome:
    """The best of the Sobol points, spread evenly over the ranges.

    Simulations do not depend on the fold, so one pass gives the fit and every fold's choice. Errors
    only add up, so a candidate is dropped once its running totals have lost all of these. Each
    simulation has its own stream, so dropping changes no winner.
    """
    ranges, free = scorer.agent.ranges, scorer.agent.free
    unit = dict(
        zip(ranges, ((sobol_points(len(ranges), effort.candidates) + shift) % 1).T, strict=True)
    )
    tried = {key: low + unit[key] * (high - low) for key, (low, high) in ranges.items()}
    thetas = scorer.agent.thetas(tried)
    # One simulation of everything finds the promising candidates, which then set a tight bar.
    totals = scorer.totals(thetas, range(1))
    order = np.argsort(totals.losses[:, 0], kind="stable")
    scorer.add(totals, thetas, range(1, effort.simulations), order=order, drop=not effort.surface)
    best, *chosen = totals.losses.argmin(axis=0).tolist()
    losses = totals.losses[:, 0] / effort.simulations
    at_edge = {key: _at_edge(unit[key][best]) for key in free}
    surface = losses if effort.surface else None
    return Outcome(tried, best, losses[best], at_edge, thetas[chosen], surface)


def converged(scorer: Scorer, effort: Effort, shift: Floats) -> Outcome:
    agent = scorer.agent

    def objective(positions: Floats, simulations: range) -> noisy.Errors:
        totals = scorer.totals(agent.thetas(agent.values(positions)), simulations, in_step=True)
        return noisy.Errors(totals.errors, totals.scored)

    def losses(positions: Floats, count: int) -> Floats:
        return (
            scorer.totals(agent.thetas(agent.values(positions)), range(count), fresh=True).losses[
                :, 0
            ]
            / count
        )

    starts = noisy.starting_points(agent, effort.candidates, shift[: len(agent.free)])
    share = effort.candidates / noisy.USUAL_CANDIDATES
    found = noisy.minimise(objective, starts, scorer.folds, effort.simulations, share)
    # The winner's own simulations flatter it, so its loss is measured again.
    (loss,) = losses(found.best[None], 4 * effort.simulations)
    return Outcome(
        agent.values(found.tried),
        found.place,
        loss,
        dict(zip(agent.free, map(_at_edge, found.best), strict=True)),
        agent.thetas(agent.values(found.by_fold)),
        losses(found.tried, effort.simulations) if effort.surface else None,
    )


def fit(cell: Cell, visits: Visits, folds: list[int], *, shifted: bool = False) -> dict[str, Any]:
    """One row of outputs. ``folds`` gives each visited planet's fold, from 0.

    ``shifted`` moves the Sobol points by one random offset, wrapping round the box.
    """
    task, scorer, names = cell.task, Scorer(cell, visits, folds), list(cell.agent.ranges)
    shift = generator(scorer.key, 0).random(len(names)) if shifted else np.zeros(len(names))
    with explained(cell.agent.model):
        found = (published if task.search == "published" else converged)(scorer, task, shift)
    if not np.isfinite(found.loss):
        raise ValueError("a simulation shared no planet with the participant, so it has no loss")

    # The fit's winner comes last, to measure how many of the participant's planets it reaches.
    best = {name: found.tried[name][[found.best]] for name in names}
    tested = np.concatenate([found.by_fold, scorer.agent.thetas(best)]).astype(found.by_fold.dtype)
    test = scorer.totals(tested, range(task.cv_simulations), fresh=True)
    at_edge = [found.at_edge.get(name, False) for name in names]
    columns = [name for name in names if name in task.parameter_columns]
    row = {
        "cv": noisy.cross_validated(noisy.Errors(test.errors, test.scored), task.cv_simulations),
        "loss": found.loss,
        "at_edge": any(at_edge),
        "share_scored": test.scored[-1].sum() / task.cv_simulations / len(folds),
        "candidate": found.best + 1,
        "parameters.name": names,
        "parameters.value": [best[name][0] for name in names],
        "parameters.at_edge": at_edge,
        **{name: best[name][0] for name in columns},
    }
    if found.surface is not None:
        points = np.column_stack([found.tried[name] for name in names]).tolist()
        row |= {
            "surface.candidate": np.arange(len(points)) + 1,
            "surface.loss": found.surface,
            "surface.point": [",".join(map(repr, point)) for point in points],
            **{f"surface.{name}": found.tried[name] for name in columns},
        }
    return row
