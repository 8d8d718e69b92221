"""Fitting a model that has no likelihood, by the error of its simulations."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np

from decisionsim.common.arrays import Floats, Ints, Records
from decisionsim.fitting import noisy
from decisionsim.fitting.ranges import SearchSpace
from decisionsim.fitting.sobol import sobol_points
from decisionsim.fitting.workflow import FitResult

EDGE = 0.02
"""A fit is at the edge within this share of its range from an end. Noise keeps it from the end."""
AUDIT = 10
"""A forager that never leaves, once in 300 sessions, can have twice the loss of one beside it."""


class Totals(NamedTuple):
    """Sums over the simulations of each candidate."""

    losses: Floats  # [candidate, 1 + fold]: the mean error; then the summed error outside each fold
    errors: Floats  # [candidate, fold]: the summed error inside it
    scored: Floats  # [candidate, fold]: its observations that the simulation reached


class SimulatedSearch(Protocol):
    """The task's parameters that the fit reads."""

    search: str
    candidates: int
    simulations: int
    cv_simulations: int
    surface: bool
    parameter_columns: tuple[str, ...]  # those that are outputs under their own names too


class Outcome(NamedTuple):
    """Of a search."""

    tried: Mapping[str, Floats]  # each fitted parameter, at every candidate
    best: int  # among those
    loss: float
    positions: Mapping[str, float]  # of the best, from 0 to 1 along each free parameter
    by_fold: Records  # the thetas of each fold's winner
    surface: Floats | None  # the loss of all that were tried, with task.surface


class SimulatedError:
    """An objective whose subclass simulates. ``folds`` gives each observation's fold, from 0.

    ``shift`` moves the Sobol points by an offset for each parameter, wrapping round the box.
    """

    def __init__(
        self, agent: SearchSpace, task: SimulatedSearch, folds: list[int], shift: Floats
    ) -> None:
        self.agent, self.task, self.shift = agent, task, shift
        self.folds, self.observations = max(folds) + 1, len(folds)

    def add(
        self,
        totals: Totals,
        thetas: Records,
        simulations: range,
        order: Ints,
        *,
        fresh: bool = False,
        in_step: bool = False,
        drop: bool = False,
    ) -> None:
        """Add some simulations of the candidates ``thetas[order]``, in that order, to ``totals``.

        ``fresh`` simulations are independent of those that a search saw. With ``in_step``, all
        candidates meet the same random numbers. With ``drop``, one may be given up as soon as each
        of its losses is above that of a candidate before it.
        """
        raise NotImplementedError

    def totals(
        self, thetas: Records, simulations: range, *, fresh: bool = False, in_step: bool = False
    ) -> Totals:
        """Of some simulations of every candidate."""
        count = len(thetas)
        totals = Totals(np.zeros((count, 1 + self.folds)), *np.zeros((2, count, self.folds)))
        self.add(totals, thetas, simulations, np.arange(count), fresh=fresh, in_step=in_step)
        return totals

    def published(self) -> Outcome:
        """The best of the Sobol points, spread evenly over the ranges.

        Simulations do not depend on the fold, so one pass gives the fit and every fold's choice.
        Errors only add up, so a candidate is dropped once its running totals have lost all of
        these. Each simulation has its own stream, so dropping changes no winner.
        """
        task, ranges = self.task, self.agent.ranges
        points = (sobol_points(len(ranges), task.candidates) + self.shift) % 1
        unit = dict(zip(ranges, points.T, strict=True))
        tried = {key: low + unit[key] * (high - low) for key, (low, high) in ranges.items()}
        thetas = self.agent.thetas(tried)
        # One simulation of everything finds the promising candidates, which then set a tight bar.
        totals = self.totals(thetas, range(1))
        order = np.argsort(totals.losses[:, 0], kind="stable")
        self.add(totals, thetas, range(1, task.simulations), order, drop=not task.surface)
        best, *chosen = totals.losses.argmin(axis=0).tolist()
        losses = totals.losses[:, 0] / task.simulations
        positions = {key: unit[key][best] for key in self.agent.free}
        surface = losses if task.surface else None
        return Outcome(tried, best, losses[best], positions, thetas[chosen], surface)

    def converged(self) -> Outcome:
        """The search of ``noisy``."""
        agent, task = self.agent, self.task

        def errors(positions: Floats, simulations: range) -> noisy.Errors:
            totals = self.totals(agent.thetas(agent.values(positions)), simulations, in_step=True)
            return noisy.Errors(totals.errors, totals.scored)

        def losses(positions: Floats, count: int) -> Floats:
            thetas = agent.thetas(agent.values(positions))
            return self.totals(thetas, range(count), fresh=True).losses[:, 0] / count

        starts = noisy.starting_points(agent, task.candidates, self.shift[: len(agent.free)])
        share = task.candidates / noisy.USUAL_CANDIDATES
        found = noisy.minimise(errors, starts, self.folds, task.simulations, share, AUDIT)
        # The winner's own simulations flatter it, so its loss is measured again.
        (loss,) = losses(found.best[None], 4 * task.simulations)
        return Outcome(
            agent.values(found.tried),
            found.place,
            loss,
            dict(zip(agent.free, found.best, strict=True)),
            agent.thetas(agent.values(found.by_fold)),
            losses(found.tried, task.simulations) if task.surface else None,
        )

    def fit(self) -> FitResult:
        """Search, and score each fold's winner on fresh simulations."""
        names, tests = list(self.agent.ranges), self.task.cv_simulations
        found = self.published() if self.task.search == "published" else self.converged()
        if not np.isfinite(found.loss):
            raise ValueError("a simulation reached none of the participant's data: it has no loss")

        # The fit's winner comes last, to measure how much of the participant's data it reaches.
        best = {name: found.tried[name][[found.best]] for name in names}
        tested = np.concatenate([found.by_fold, self.agent.thetas(best)], dtype=found.by_fold.dtype)
        test = self.totals(tested, range(tests), fresh=True)
        columns = [name for name in names if name in self.task.parameter_columns]
        outputs = {
            "cv": noisy.cross_validated(noisy.Errors(test.errors, test.scored), tests),
            "loss": found.loss,
            "share_scored": test.scored[-1].sum() / tests / self.observations,
            "candidate": found.best + 1,
            **{name: best[name][0] for name in columns},
        }
        if found.surface is not None:
            points = np.column_stack([found.tried[name] for name in names]).tolist()
            outputs |= {
                "surface.candidate": np.arange(len(points)) + 1,
                "surface.loss": found.surface,
                "surface.point": [",".join(map(repr, point)) for point in points],
                **{f"surface.{name}": found.tried[name] for name in columns},
            }
        positions = (found.positions.get(name, 0.5) for name in names)
        at_edge = [bool(min(position, 1 - position) < EDGE) for position in positions]
        return FitResult(names, [best[name][0] for name in names], at_edge, outputs)
