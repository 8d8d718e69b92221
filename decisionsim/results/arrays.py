"""``decisionsim.load_array``: one output of all replicates, as a labelled array over the axes."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from decisionsim.common.arrays import Ints
from decisionsim.common.errors import InputError, suggest
from decisionsim.results.cell_parameters import combined, firsts, ranks
from decisionsim.results.loading import one_task, open_results, rows_where
from decisionsim.results.reader import Folders, Plans, Results
from decisionsim.results.series import shown_name

if TYPE_CHECKING:
    import xarray

SPARSEST = 10
"""Cells that fill less than one in so many places of their axes' grid are listed instead."""
MOST_VALUES = 500_000_000

_Coordinates = dict[str, tuple[str, Any]]
"""By name, the dimension along which some labels lie, and the labels."""


def load_array(
    out: Folders, output: str, *, filter: Mapping[str, Any] | None = None, plan: Plans = None
) -> "xarray.DataArray":
    """One output as an array over the keys that vary, ``replicate``, and its own dimensions.

    ``output`` is a single value, an array, a series, or ``table.column``. Places for which there
    is no value hold NaN, or ``None`` among text.
    """
    import xarray

    results = open_results(out, plan)
    cells = rows_where(results, filter or {})
    table, column, inner = _columns(results, one_task(results, cells), output)
    chunks = list(results.chunks(table, [column, *inner], cells))
    if not chunks:
        raise InputError(f"no replicate has a value of {output}")
    cell = np.searchsorted(cells, np.concatenate([each[1] for each in chunks]))
    rows = pa.concat_tables(each[2] for each in chunks)
    places, coordinates = _axes(results, cells)
    places = {key: each[cell] for key, each in places.items()}
    for name in ("replicate", *inner):
        own = rows[name].combine_chunks()
        places[name], labels = _levels(own, in_order=name in ("replicate", "step"))
        coordinates[name] = name, labels
    shape = [len(coordinates[name][1]) for name in places]
    if math.prod(shape) > MOST_VALUES:
        raise InputError(f"{output} would have {math.prod(shape):,} values: give a filter")
    at = np.ravel_multi_index(list(places.values()), shape)
    is_filled = np.zeros(math.prod(shape), bool)
    is_filled[at] = True
    if np.count_nonzero(is_filled) < len(at):
        raise InputError(f"{output} has several values at one place: read its table with load")
    values = rows[column].to_numpy()
    if not is_filled.all() and values.dtype != object:
        values = values.astype(float)
    array = np.empty(len(is_filled), values.dtype)  # objects begin as None
    array[at] = values
    if values.dtype == float:
        array[~is_filled] = np.nan
    return xarray.DataArray(array.reshape(shape), coordinates, list(places), name=output)


def _columns(results: Results, task: str, output: str) -> tuple[str | None, str, list[str]]:
    """An output's table, its column, and the columns that give a value's place."""
    outputs = results.outputs(task)
    known = {shown_name(name): name for name in outputs}
    if output not in known:
        raise InputError(f"this sweep has no output {output}: {suggest(output, known)}")
    table, _, column = known[output].rpartition(".")
    if not table:
        return None, column, []
    own = {k.partition(".")[2]: x for k, x in outputs.items() if k.startswith(f"{table}.")}
    steps = [name for name, each in own.items() if each.index]
    if not steps and column != table:
        raise InputError(f"{output} is no array or series: read its table with load")
    return table, column, steps or [name for name in own if name != column]


def _levels(values: pa.Array, *, in_order: bool) -> tuple[Ints, Any]:
    """Each value's place among the distinct ones, and those: sorted, or as they first come."""
    coded = pc.dictionary_encode(values, null_encoding="encode")
    places = ranks(values) if in_order else coded.indices.to_numpy()
    return places, values.take(firsts(places)).to_numpy(zero_copy_only=False)


def _axes(results: Results, cells: Ints) -> tuple[dict[str, Ints], _Coordinates]:
    """By dimension, each cell's place. Keys that move together share the first one's."""
    keys = {key: results.cells.key_values(key, cells) for key in results.cells.varying(cells)}
    places: dict[str, Ints] = {}
    along = {}
    for key, values in keys.items():
        own = ranks(values)
        twins = (
            name
            for name, other in places.items()
            if own.max() == other.max() == combined([own, other], len(own)).max()
        )
        along[key] = next(twins, key)
        places.setdefault(along[key], own)
    if math.prod(int(each.max()) + 1 for each in places.values()) > SPARSEST * len(cells):
        keys["cell_id"] = results.cells.take("cell_id", cells)
        places, along = {"cell_id": np.arange(len(cells))}, dict.fromkeys(keys, "cell_id")
    return places, {
        key: (along[key], x.take(firsts(places[along[key]])).to_numpy(zero_copy_only=False))
        for key, x in keys.items()
    }
