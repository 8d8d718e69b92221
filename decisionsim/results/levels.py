"""Cells' parameters as ranks, for grouping."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from decisionsim.common.arrays import Ints
from decisionsim.contract.params import show
from decisionsim.results.sweep import Results
from decisionsim.store.parts import renumbered

_TAKEN = {
    *("output", "step", "n", "mean", "sem", "low", "high", "across", "replicates", "failed"),
    *("uneven", "first", "second", "difference", "paired", "t", "df", "p", "parameter", "order"),
    *("against", "row"),
}


def column_of(key: str) -> str:
    """A key's column beside statistics, one of which may have the bare name of an app's key."""
    return f"task.{key}" if key in _TAKEN else key


def key_type(results: Results, key: str) -> pa.DataType:
    """Of a key in a summary, where a list is text."""
    kind = results.cells.schema.field(key).type
    return pa.string() if pa.types.is_nested(kind) else kind


def key_values(results: Results, rows: Ints, key: str) -> pa.Array:
    """A parameter of some cells, in its ``key_type``."""
    values = results.cells.take(key, rows)
    if values.type == key_type(results, key):
        return values
    return pa.array([None if x is None else show(x) for x in values.to_pylist()], pa.string())


def ranks(values: pa.Array) -> Ints:
    """Each value's place among the distinct ones, from 0. Null comes last."""
    coded = pc.dictionary_encode(values, null_encoding="encode")
    rank = pc.rank(coded.dictionary, tiebreaker="dense").to_numpy().astype(np.intc) - 1
    return np.asarray(rank[coded.indices.to_numpy()])


def combined(levels: Iterable[Ints], size: int) -> Ints:
    """For each of ``size`` rows, the rank of its combination of levels."""
    numbers: Ints = np.zeros(size, int)
    for level in levels:
        numbers = numbers * (level.max(initial=0) + 1) + level
        if (count := int(numbers.max(initial=0)) + 1) <= 8 * size:  # then no sorting is needed
            numbers = renumbered(numbers, count)[1].astype(int)
        else:
            numbers = np.unique(numbers, return_inverse=True)[1]
    return numbers


def firsts(numbers: Ints) -> Ints:
    """The first row that has each of these ranks."""
    first = np.full(numbers.max(initial=-1) + 1, len(numbers))
    np.minimum.at(first, numbers, np.arange(len(numbers)))
    return first
