"""How cells are grouped, and each group's mean and 95 % interval.

A group's unit is the outermost sampling axis that varies in it. Each unit counts once, as the mean
of its cells' means. Without such an axis each cell counts once, and the unit is the replicate.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from decisionsim.common.arrays import Bools, Floats, Ints
from decisionsim.contract.task import Output
from decisionsim.results.cell_parameters import column_of, combined, firsts, frame_of, ranks
from decisionsim.results.reader import Results, slices
from decisionsim.stats import intervals
from decisionsim.stats.moments import AnyMoments, Moments, WeightedMoments, floats, run_starts
from decisionsim.stats.pooling import AcrossTrials, Layout, across_units
from decisionsim.store.coverage import distinct

if TYPE_CHECKING:
    import pandas as pd

REPLICATES = "replicates"
MOST_TRIALS = 10_000_000  # held at once, over all outputs; more take further passes
STATISTICS = pa.schema(
    {"output": pa.string(), "n": pa.int64()}
    | dict.fromkeys(("mean", "sem", "low", "high"), pa.float64())
    | {"across": pa.string(), "replicates": pa.int64(), "failed": pa.int64(), "uneven": pa.bool_()}
)


def _laid_out(
    group: Ints, unit: Ints, counts: Ints, seeds: Ints | None, others: list[Ints]
) -> tuple[Ints, Layout]:
    """The cells' order, and their layout. ``seeds`` and ``others`` are levels of what varies."""
    if seeds is None:
        setting: Ints = np.arange(len(group), dtype=np.intc)
        seed: Ints = np.zeros(len(group), np.intc)
    else:
        setting, seed = combined(others, len(group)), combined([group, seeds], len(group))
        seed = seed - np.searchsorted(group[firsts(seed)], group)  # from 0 in each group
    order = np.lexsort((setting, unit, group))
    group, seed = group[order], seed[order]
    starts = run_starts(group)
    longest = np.maximum.reduceat(counts[order], starts)[group]
    trials = (np.maximum.reduceat(seed, starts)[group] + 1) * longest
    return order, Layout(group, unit[order], setting[order], seed * longest, trials)


class Grouping:
    """A task's cells, sorted into groups. ``by`` defaults to what varies, but for sampling axes.

    ``rows`` are the cells in the order of ``layout``. ``failed``, ``is_empty``, each column of
    ``keys`` and ``unit``, which indexes ``units``, have an entry per group.
    """

    def __init__(self, results: Results, task: str, rows: Ints, by: Sequence[str] | None) -> None:
        self._results, self.task = results, task
        varying = results.cells.varying(rows)
        sampling = [key for key in results.sampling_axes(task) if key in varying]
        self.by = [key for key in varying if key not in sampling] if by is None else list(by)
        self.averaged_over = [key for key in varying if key not in self.by]
        levels = {
            k: ranks(results.cells.key_values(k, rows)) for k in (*self.by, *self.averaged_over)
        }
        group = combined((levels[key] for key in self.by), len(rows))
        first = firsts(group)
        self.keys = {column_of(key): results.cells.key_values(key, rows[first]) for key in self.by}

        self.units = [REPLICATES, *reversed(sampling)]
        self.unit, unit = np.zeros(len(first), np.intc), np.full(len(rows), -1, np.intc)
        for number, key in enumerate(reversed(sampling), 1):  # the outermost has the last word
            level = levels[key]
            varies = np.bincount(group, level != level[first][group]) > 0
            self.unit[varies], unit = number, np.where(varies[group], level, unit)

        others = [levels[key] for key in varying if key != "seed"]
        seeds = levels["seed"] if "seed" in self.averaged_over else None
        order, self.layout = _laid_out(group, unit, results.catalog.counts[rows], seeds, others)
        self.rows = rows[order]
        self._levels = {key: levels[key][order] for key in self.averaged_over}

        self.failed = np.bincount(group, results.catalog.failed[rows]).astype(int)
        self.is_empty = np.bincount(group, results.catalog.coverage.done[rows]) == 0
        self._uneven: dict[bytes, Bools] = {}

    def __len__(self) -> int:
        return len(self.unit)

    @cached_property
    def labels(self) -> "pd.DataFrame":
        """``keys`` as a frame."""
        return frame_of(self.keys, range(len(self)))

    def uneven(self, filled: Bools) -> Bools:
        """Which groups lack a setting that another one averages over, among the cells ``filled``.

        Two groups are held to the axes that both have.
        """
        if not self.averaged_over or len(self) < 2:
            return np.zeros(len(self), bool)
        if (known := np.packbits(filled).tobytes()) in self._uneven:
            return self._uneven[known]
        kinds, kind = self._kinds
        group, uneven = self.layout.group[filled], np.zeros(len(self), bool)
        for ours, theirs in np.ndindex(len(kinds), len(kinds)):
            shared = [key for key in kinds[ours] if key in kinds[theirs]]
            setting = combined((self._levels[key][filled] for key in shared), len(group))
            wanted = distinct(setting[kind[group] == theirs])
            pairs = distinct((group * len(filled) + setting)[np.isin(setting, wanted)])
            covered = np.bincount(pairs // len(filled), minlength=len(self))
            uneven |= (kind == ours) & (covered < len(wanted))
        self._uneven[known] = uneven
        return uneven

    @cached_property
    def _kinds(self) -> tuple[list[list[str]], Ints]:
        """The distinct lists of averaged axes that groups have, and each group's."""
        first, has = run_starts(self.layout.group), {}
        for key in self.averaged_over:
            # Two agents' own fixed values of a parameter are part of what these agents are.
            level = self._levels[key]
            is_fixed = (level == level[first][self.layout.group]).all()
            if not (is_fixed and key.partition(".")[0] in self.by):
                has[key] = np.logical_or.reduceat(self._results.cells.have(key, self.rows), first)
        kind = combined(has.values(), len(self))
        return [[key for key in has if has[key][at]] for at in firsts(kind)], kind


class ValueChunk(NamedTuple):
    """A chunk of numbers: for each, its cell, its replicate and its value in each column."""

    cell: Ints
    replicate: Ints
    columns: Mapping[str, Floats]

    def weights(self, output: Output) -> Floats | float:
        """Each value's weight in the mean of ``output``."""
        return self.columns[output.weight] if output.weight else 1.0

    def present(self, name: str, output: Output) -> tuple[Ints, Ints, Floats, Floats | float]:
        """The cell, replicate, value and weight of the rows that count towards a mean."""
        values, weights = self.columns[name], self.weights(output)
        at = np.flatnonzero(~np.isnan(values) & (weights > 0))
        weights = weights if isinstance(weights, float) else weights[at]
        return self.cell[at], self.replicate[at], values[at], weights


def columns_for(outputs: Mapping[str, Output]) -> list[str]:
    """The stored columns that the outputs' means need."""
    weights = (output.weight for output in outputs.values() if output.weight)
    return list(dict.fromkeys([*outputs, *weights]))


def rows_of(cell: Ints, chunk: pa.Table, outputs: Mapping[str, Output]) -> ValueChunk:
    """The outputs' values and weights in a chunk of stored rows."""
    columns = {name: floats(chunk[name]) for name in columns_for(outputs)}
    return ValueChunk(cell, chunk["replicate"].to_numpy(), columns)


def empty_moments(output: Output, cells: int) -> AnyMoments:
    """Running moments for ``cells`` cells, weighted if ``output`` is."""
    return WeightedMoments(cells) if output.weight else Moments(cells)


def add_to(moments: AnyMoments, rows: ValueChunk, name: str, output: Output) -> None:
    """Add a chunk's values of the output ``name`` to its running moments."""
    if isinstance(moments, WeightedMoments):
        moments.add(rows.cell, rows.columns[name], rows.columns[output.weight])
    else:
        moments.add(rows.cell, rows.columns[name])


class Estimates:
    """One output's mean and error in each group. ``cells`` counts the cells that have a value."""

    def __init__(self, output: Output, layout: Layout, moments: AnyMoments, groups: int) -> None:
        self.output, self.filled = output, np.flatnonzero(moments.n > 0)
        layout, moments = layout.take(self.filled), moments.take(self.filled)
        group = layout.group
        self.cells = np.bincount(group, minlength=groups)
        self.replicates = np.bincount(group, moments.n, groups).astype(int)
        sampled = np.bincount(group, layout.unit >= 0, groups) > 0
        units = across_units(layout, moments.mean, groups)
        self.mean = np.where(self.cells > 0, units.mean, np.nan)
        self.n = np.where(sampled, units.n, self.replicates).astype(int)
        squares = np.where(sampled, units.squares, np.bincount(group, moments.squares, groups))
        self.sem, self._df = intervals.standard_error(self.n, squares), self.n - 1.0
        self.pools: Bools = ~sampled & (self.cells > 1)  # these await ``take_from``
        self._unseen = np.zeros(groups)
        self._binary = output.is_share & ~sampled
        self._binary &= np.bincount(group, ~moments.binary, groups) == 0

    def take_from(self, trials: AcrossTrials) -> None:
        """Take the errors of the groups that pool several cells from a pass over their trials."""
        at = trials.groups
        self.n[at], self.sem[at], self._df[at] = trials.n, trials.sem, trials.df
        self._unseen[at] = trials.unseen

    def columns(self) -> dict[str, Floats | Ints]:
        """The summary's numeric columns, with Student's or Wilson's interval."""
        low, high = np.full((2, len(self.mean)), np.nan)
        if (known := ~np.isnan(self.sem)).any():  # exact cells have none, and need no scipy
            low, high = intervals.student(self.mean, self.sem, self._df)
        if (binary := self._binary & known).any():
            size, at = self.n.astype(float), binary & self.pools & (self.sem > 0)
            # As many independent zeros and ones as would give Student's width (Korn and Graubard).
            reach = intervals.critical_t(self._df[at]) * np.sqrt(self.sem**2 + self._unseen)[at]
            size[at] = self.mean[at] * (1 - self.mean[at]) * (intervals.Z_95 / reach) ** 2
            low[binary], high[binary] = intervals.wilson(self.mean[binary], size[binary])
        low, high = np.clip([low, high], *self.output.limits)
        numbers = {"n": self.n, "mean": self.mean, "sem": self.sem, "low": low, "high": high}
        return numbers | {"replicates": self.replicates}


def estimate_groups(
    outputs: Mapping[str, Output],
    moments: Mapping[str, AnyMoments],
    layout: Layout,
    groups: int,
    read: Callable[[Ints], Iterator[ValueChunk]],
) -> dict[str, Estimates]:
    """Each output's estimates. ``read(cells)`` streams the rows of some places in the layout.

    It is called only for groups that pool the replicates of several cells.
    """
    found = {name: Estimates(outputs[name], layout, moments[name], groups) for name in outputs}
    cost = np.zeros(groups, int)
    cost[layout.group] = layout.trials
    cost *= np.sum([each.pools for each in found.values()], axis=0, dtype=int)
    for start, stop in slices(cost, MOST_TRIALS) if cost.any() else ():
        places, trials = {}, {}
        for name, each in found.items():
            group = layout.group[each.filled]
            cells = each.filled[each.pools[group] & (start <= group) & (group < stop)]
            if len(cells):
                places[name] = np.full(len(layout.group), -1)
                places[name][cells] = np.arange(len(cells))
                trials[name] = AcrossTrials(layout.take(cells), moments[name].take(cells))
        wanted = np.flatnonzero(np.any([place >= 0 for place in places.values()], axis=0))
        for rows in read(wanted):
            for name, place in places.items():
                cell = place[rows.cell]
                columns = {**rows.columns, name: np.where(cell >= 0, rows.columns[name], np.nan)}
                trials[name].add(
                    *ValueChunk(cell, rows.replicate, columns).present(name, outputs[name])
                )
        for name, each_trials in trials.items():
            found[name].take_from(each_trials)
    return found


class SummaryPiece:
    """Some rows of a summary, one per group and output, sorted by group.

    ``found`` has each output's columns, of which one is ``group``.
    ``output`` indexes ``outputs``. ``numbers`` has the other columns, with ``step`` in a series.
    """

    def __init__(self, grouping: Grouping, found: Mapping[str, Mapping[str, NDArray[Any]]]) -> None:
        self.grouping, self.outputs = grouping, list(found)
        parts, none = list(found.values()), np.empty(0, int)
        group = np.concatenate([none, *(part["group"] for part in parts)])
        order = np.argsort(group, kind="stable")
        self.group: Ints = group[order]
        sizes = [len(part["group"]) for part in parts]
        self.output: Ints = np.arange(len(parts)).repeat(sizes)[order]
        self.numbers = {
            name: np.concatenate([part[name] for part in parts])[order]
            for name in (parts[0] if parts else ())
            if name != "group"
        }
        self.numbers["failed"] = grouping.failed[self.group]

    def table(self, schema: pa.Schema) -> pa.Table:
        """The rows in Arrow, with the columns of ``schema``, whose text may be in dictionaries."""
        grouping, group = self.grouping, self.group
        first, last = (group[0], group[-1]) if len(group) else (0, -1)
        labels = {name: column[first : last + 1] for name, column in grouping.keys.items()}
        coded = {"task": (pa.array([grouping.task]), np.zeros(len(group), int))}
        coded |= {name: (column, group - first) for name, column in labels.items()}
        coded["output"] = pa.array(self.outputs, pa.string()), self.output
        coded["across"] = pa.array(grouping.units), grouping.unit[group]
        arrays = []
        for field in schema:
            if field.name in coded:
                values, at = coded[field.name]
                arrays.append(values.cast(field.type).take(at))
            elif field.name in self.numbers:
                arrays.append(pa.array(self.numbers[field.name], field.type, from_pandas=True))
            else:
                arrays.append(pa.nulls(len(group), field.type))
        return pa.Table.from_arrays(arrays, schema=schema)

    def frame(self) -> "pd.DataFrame":
        """The rows in pandas: the grouping's ``labels``, ``step`` in a series, and STATISTICS."""
        steps = [pa.field("step", pa.int64())] if "step" in self.numbers else []
        statistics = self.table(pa.schema([*steps, *STATISTICS])).to_pandas()
        labels = self.grouping.labels.take(self.group).reset_index(drop=True)
        return labels.join(statistics)
