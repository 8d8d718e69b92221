"""A piece of a summary, with a row per group and output, as an Arrow table or a pandas frame."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from decisionsim.common.arrays import Ints
from decisionsim.results.grouping import Grouping

if TYPE_CHECKING:
    import pandas as pd

STATISTICS = pa.schema(
    {"output": pa.string(), "n": pa.int64()}
    | dict.fromkeys(("mean", "sem", "low", "high"), pa.float64())
    | {"across": pa.string(), "replicates": pa.int64(), "failed": pa.int64(), "uneven": pa.bool_()}
)


class Long:
    """Made from each output's columns, of which one is ``group``. Rows are sorted by that.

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
        """With the columns of ``schema``, whose text may be in dictionaries."""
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
        """The columns of the grouping's ``labels``, then ``step`` in a series, then STATISTICS."""
        steps = [pa.field("step", pa.int64())] if "step" in self.numbers else []
        statistics = self.table(pa.schema([*steps, *STATISTICS])).to_pandas()
        labels = self.grouping.labels.take(self.group).reset_index(drop=True)
        return labels.join(statistics)
