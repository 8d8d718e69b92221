"""The report's tests: all pairs of agents, and the analysis of variance."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from decisionsim.common.errors import InputError, suggest
from decisionsim.reporting.findings import Finding, Note, Table
from decisionsim.results.anova import shares_trials, two_way
from decisionsim.results.cell_parameters import group_numbers
from decisionsim.results.comparison import COLUMNS, Comparer, left_out_line
from decisionsim.results.formatting import labels
from decisionsim.results.group_means import REPLICATES, Grouping
from decisionsim.results.reader import Results
from decisionsim.results.summary import Tally, numeric_outputs
from decisionsim.stats.inference import holm

MOST_TESTS = 5_000  # of one output
MOST_PAIRS = 500
MOST_REPLICATES = 5_000_000  # held in memory


def is_agent_key(key: str) -> bool:
    """Whether a config key is ``agent`` or one of its parameters."""
    return key.partition(".")[0] == "agent"


def check_compared(results: Results, outputs: Sequence[str] | None) -> None:
    """Refuse outputs of ``--compare`` that are not numeric."""
    known = {name for task in results.tasks for name in numeric_outputs(results, task)}
    for name in outputs or ():
        if name not in known:
            raise InputError(f"cannot compare agents in {name}: {suggest(name, known)}")


def agents_compared(
    tally: Tally, grouping: Grouping, outputs: Sequence[str] | None, stem: str
) -> Iterator[Finding]:
    """Test all pairs of settings of the agent's axes, in ``outputs`` or else the first one."""
    rows, keys = np.sort(grouping.rows), [key for key in grouping.by if is_agent_key(key)]
    with_values = [name for name, moments in tally.moments.items() if moments.n[rows].any()]
    outputs = with_values[:1] if outputs is None else [x for x in outputs if x in with_values]
    done = tally.results.catalog.coverage.done[rows]
    by_replicate = (grouping.unit == grouping.units.index(REPLICATES)).any()
    if not keys or not outputs or (not grouping.averaged_over and done.max() < 2):
        return
    cells = tally.results.cells.frame(rows, keys)
    agent = group_numbers(cells, keys)
    first = np.sort(np.unique(agent, return_index=True)[1])  # in the order of the grid
    tests, pairs = len(grouping) * (len(first) - 1) // 2, len(first) * (len(first) - 1) // 2
    if tests > MOST_TESTS or pairs > MOST_PAIRS or (by_replicate and done.sum() > MOST_REPLICATES):
        yield Note(
            f"Agents are not compared here: that would take about {tests:,} tests over "
            f"{done.sum():,} replicates. decisionsim.compare tests any pair."
        )
        return

    names = labels(cells.iloc[first], keys)
    sides = [(name, rows[agent == agent[at]]) for name, at in zip(names, first, strict=True)]
    contrast = [key for key in tally.results.cells.table.column_names if is_agent_key(key)]
    tables, left_out = [], []
    for output in outputs:
        comparer = Comparer(tally, rows, output)
        for ours, theirs in combinations(sides, 2):
            frame, lacking = comparer.compare([ours, theirs], contrast)
            if len(frame):
                tables.append(frame.assign(output=output, agent=ours[0], against=theirs[0]))
            left_out += lacking
    if tables:
        table = pd.concat(tables, ignore_index=True)
        names = ["output", "agent", "against"]
        table = table[[*names, *table.columns.drop([*names, *COLUMNS]), *COLUMNS]]
        table.insert(table.columns.get_loc("p") + 1, "p_holm", holm(table["p"]))
        caption = (
            "Each agent minus each other one. Paired where both met the same trials, maps or "
            f"participants, else Welch's test. p_holm is corrected for all {table['p'].count():,} "
            "tests of this table, by Holm's method; the intervals are not. n_for_power gives 80 % "
            "power at the observed effect. report --compare chooses the outputs."
        )
        yield Table(
            f"{stem}_comparison", f"Agents compared in {', '.join(outputs)}", caption, table
        )
    if left_out := list(dict.fromkeys(left_out)):
        more = [f"and {len(left_out) - 10:,} more"] if left_out[10:] else []
        yield Note(f"Not every pair is complete. {left_out_line([*left_out[:10], *more])}")


def analysis_of_variance(tally: Tally, grouping: Grouping, stem: str) -> Iterator[Finding]:
    """A two-way ANOVA of each output, if exactly two axes vary."""
    if len(grouping.by) != 2 or grouping.averaged_over or len(grouping) > MOST_PAIRS:
        return
    axes, tables, left_out = (grouping.by[0], grouping.by[1]), [], 0
    paired = shares_trials(tally, axes)
    if paired and tally.results.catalog.coverage.done[grouping.rows].sum() > MOST_REPLICATES:
        return
    for output in tally.outputs:
        try:
            table, spare = two_way(tally, grouping.rows, output, axes, paired=paired)
        except InputError:
            continue  # not a full grid, or deterministic
        tables.append(table.assign(output=output)[["output", *table]])
        left_out = max(left_out, spare)
    if tables:
        caption = "Fixed effects with interaction, treating replicates as independent."
        if paired:
            caption = (
                "Fixed effects with interaction. Cells met the same trials, so the replicate is a "
                "repeated measure; p has the Greenhouse-Geisser correction."
            )
        if left_out:
            caption += f" Up to {left_out:,} replicates that not every cell has are left out."
        yield Table(f"{stem}_anova", "Two-way ANOVA", caption, pd.concat(tables, ignore_index=True))
