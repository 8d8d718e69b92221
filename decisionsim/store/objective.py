"""A search's objective: a formula of the means of a candidate's outputs, and of its parameters."""

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.arrays import Floats
from decisionsim.common.errors import suggest
from decisionsim.contract.task import Output
from decisionsim.inputs.expressions import UNDECIDED, Expression, exact
from decisionsim.stats import intervals
from decisionsim.stats.moments import floats
from decisionsim.store import rows
from decisionsim.store.coverage import Index
from decisionsim.store.plan import Plan
from decisionsim.store.search import Candidate
from decisionsim.store.shards import Shard, integers

BOX_POINTS = 2_000
"""At which a formula is computed, within the intervals of its outputs."""

_Columns = dict[str, Floats]


class Confirmed(NamedTuple):
    """A winner's value in ``n`` replicates that have one, and played no part in its winning."""

    mean: float
    low: float
    high: float
    n: int


def check_objective(plan: Plan) -> None:
    """Refuse a name that is neither a numeric output nor a key, as soon as outputs are known."""
    objective = Objective(plan)
    assert plan.search
    keys = {key for candidate in plan.search.candidates for key in objective.parameters(candidate)}
    is_unknown = any(x["learns"] and plan.code[k].columns is None for k, x in plan.tasks.items())
    for name in objective.formula.names:
        if name not in objective.outputs and name not in keys and not is_unknown:
            hint = suggest(name, objective.outputs) if objective.outputs else "there is none"
            raise objective.formula.error(f"{name} is not a numeric output: {hint}")
    if not is_unknown and not objective.names:
        raise objective.formula.error("it names no output")


class Objective:
    """That of a plan's search."""

    def __init__(self, plan: Plan) -> None:
        assert plan.search
        self._plan, self._search = plan, plan.search
        self.formula = Expression(plan.search.direction, plan.search.objective)
        self.outputs: dict[str, Output] = {
            name: output
            for task in plan.tasks
            for name, output in plan.outputs(task).items()
            if output.is_number and "." not in name
        }
        self.names = [name for name in self.formula.names if name in self.outputs]

    def parameters(self, candidate: Candidate) -> dict[str, Any]:
        """The values of a candidate's cell, by key."""
        own = {key.lstrip("+"): value for key, value in candidate.values.items()}
        return own | dict(self._plan.values(candidate.cells[0])) if candidate.cells else own

    def values(self, candidates: Sequence[Candidate], found: list[Shard]) -> list[float | None]:
        """``None`` for a candidate that lacks a replicate: the mean of the rest would be biased."""
        values: list[float | None] = []
        for candidate, columns in zip(
            candidates, self._read(candidates, found, is_fresh=False), strict=True
        ):
            value = math.nan
            if columns is not None:
                means = {name: self._mean(name, columns)[0] for name in self.names}
                value = self._at(self.parameters(candidate) | means)
            values.append(value if math.isfinite(value) else None)
        return values

    def confirmed(self, candidate: Candidate, found: list[Shard]) -> Confirmed | None:
        """``None`` if the winner lacks a fresh replicate, or is to have none.

        A formula's interval is its range while each output is within its own interval, which is
        widened for their number as Bonferroni's is.
        """
        if (columns := self._read([candidate], found, is_fresh=True)[0]) is None:
            return None
        means, lows, highs = np.array([self._limits(name, columns) for name in self.names]).T
        points = [means]
        if is_bounded := bool(np.isfinite(highs - lows).all()):
            shares = np.random.default_rng(0).uniform(-0.5, 1.5, (BOX_POINTS, len(means)))
            points += list(lows + shares.clip(0, 1) * (highs - lows))
        fixed = self.parameters(candidate)
        values = [self._at(fixed | dict(zip(self.names, x.tolist(), strict=True))) for x in points]
        low, high = (np.min(values), np.max(values)) if is_bounded else (math.nan, math.nan)
        n = min(self._mean(name, columns)[2] for name in self.names)
        return Confirmed(values[0], float(low), float(high), n)

    def _limits(self, name: str, columns: _Columns) -> tuple[float, float, float]:
        mean, sem, n = self._mean(name, columns)
        values = columns[name][~np.isnan(columns[name])]
        is_binary = self.outputs[name].is_share and np.isin(values, (0, 1)).all()
        if is_binary and len(columns[name]) == 1 and not self.outputs[name].weight:
            low, high = intervals.wilson(mean, n, intervals.ALPHA / len(self.names))
            return mean, float(low), float(high)
        reach = sem * float(intervals.critical_t(n - 1, intervals.ALPHA / len(self.names)))
        least, most = self.outputs[name].limits
        return mean, max(mean - reach, least), min(mean + reach, most)

    def _mean(self, name: str, columns: _Columns) -> tuple[float, float, int]:
        """Over a candidate's cells and replicates; with its error, and the count behind that."""
        values, weight = columns[name], self.outputs[name].weight
        weights = np.nan_to_num(columns[weight] if weight else 1.0) * ~np.isnan(values)
        if not (n := int(weights.any(axis=0).sum())):
            return math.nan, math.nan, 0
        values = np.where(weights > 0, values, 0)
        with np.errstate(invalid="ignore", over="ignore"):
            mean = math.fsum((weights * values).flat) / weights.sum()
            residuals = (weights * (values - mean)).sum(axis=0) / weights.sum()
            variance = (residuals**2).sum() * n / (n - 1) if n > 1 else math.nan
        return float(mean), math.sqrt(variance), n

    def _at(self, values: Mapping[str, Any]) -> float:
        found = self.formula.value(lambda name, _: exact(values.get(name, UNDECIDED)))
        return float(found) if isinstance(found, Decimal | bool) else math.nan

    def _read(
        self, candidates: Sequence[Candidate], found: list[Shard], *, is_fresh: bool
    ) -> list[_Columns | None]:
        """Each candidate's outputs as ``[cell, replicate]``, if it has all its rows."""
        used = np.array(sorted({cell for candidate in candidates for cell in candidate.cells}), int)
        ids, asked = self._plan.cells["id"][used], self._plan.cells["asked"][used]
        weights = [self.outputs[name].weight for name in self.names]
        names = list(dict.fromkeys(filter(None, [*self.names, *weights])))
        starts, index = asked.cumsum() - asked, Index(ids)
        is_stored = np.zeros(asked.sum(), bool)
        read = {name: np.full(asked.sum(), np.nan) for name in names}
        for cell, table in rows.stream(found, ids, asked, names):
            places = starts[cell] + integers(table["replicate"])
            is_stored[places] = True
            for name in set(names).intersection(table.column_names):
                read[name][places] = floats(table[name])

        def of(candidate: Candidate) -> _Columns | None:
            cells = index.find(self._plan.cells["id"][candidate.cells])
            count = self._search.template_of(candidate).replicates
            most = int(asked[cells].max(initial=0))
            numbers = np.arange(count, most) if is_fresh else np.arange(min(count, most))
            # A deterministic cell has one replicate, which stands for all.
            places = starts[cells, None] + np.minimum(numbers, asked[cells, None] - 1)
            if not (places.size and is_stored[places].all()):
                return None
            return {name: values[places] for name, values in read.items()}

        return list(map(of, candidates))
