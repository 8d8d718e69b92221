"""Telling a list of events, such as spike times, from a series.

The mean of each replicate's fifth spike says nothing, as only the quick replicates have one.
"""

from weakref import WeakKeyDictionary

import numpy as np
import pyarrow.compute as pc

from decisionsim.results.reader import Results
from decisionsim.stats.moments import floats

_found: WeakKeyDictionary[Results, dict[str, list[str]]] = WeakKeyDictionary()


def event_lists(results: Results, task: str) -> list[str]:
    """The names of those lists of a function or program that hold events."""
    known, outputs = _found.setdefault(results, {}), results.outputs(task)
    if task not in known:
        columns: dict[str, set[str]] = {}
        for table, _, column in (name.partition(".") for name in outputs):
            columns.setdefault(table, set()).add(column)
        known[task] = [
            name
            for name, own in columns.items()
            if own == {"step", name} and outputs[f"{name}.{name}"].type in ("float", "int")
            if results.plan_of(task).tasks[task].get("learns")
            if name.rpartition("_")[2] == "events" or _are_times(results, task, f"{name}.{name}")
        ]
    return known[task]


def _are_times(results: Results, task: str, column: str) -> bool:
    """Whether every list rises at each item, and their lengths differ within some cell."""
    size = len(results.cells.ids)
    shortest, longest = np.full(size, np.inf), np.zeros(size)
    for cell, chunk in results.stream(task, results.cells.of_task(task), [column]):
        lists = chunk[column].combine_chunks()
        values, owner = floats(pc.list_flatten(lists)), pc.list_parent_indices(lists).to_numpy()
        if not (np.diff(values) > 0)[np.diff(owner) == 0].all():
            return False
        lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
        np.minimum.at(shortest, cell, lengths)
        np.maximum.at(longest, cell, lengths)
    return bool((longest > shortest).any() and longest.max() > 1)


def event_notes(results: Results) -> list[str]:
    """A line for each list that summaries leave out."""
    return [
        f"{name} is a list of events, and is not averaged step by step. If it is a series, "
        f'return it as a table: "{name}": [{{"value": ...}}, ...]'
        for task in results.tasks
        for name in event_lists(results, task)
    ]
