"""A study folder as smaller runs would have left it, and the verdicts that its report then gives.

For folders of any size: python tests/cuts.py FOLDER...
"""

import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

from decisionsim import studies
from decisionsim.engine import targets
from decisionsim.reporting import Note, Sweep, page
from decisionsim.reporting.findings import UPHELD
from decisionsim.reporting.saving import Files
from decisionsim.reporting.study import load_study


class NoFigures(Files):
    def figure(self, finding):
        return Note(finding.name)

    table = figure


def scorecard(sweep):
    cards = [pd.DataFrame(columns=["claim", "verdict", "source"])]
    with tempfile.TemporaryDirectory() as folder:
        files = NoFigures(Path(folder), lambda _: True)
        for module in studies.packaged(sweep):
            section = page.study_section(sweep, files, load_study(module))
            assert not section.problems, section.problems
            if section.card:
                cards.append(pd.read_csv(Path(folder, f"{section.card}.csv")))
    return pd.concat(cards).set_index("claim")


def cuts(sweep, most_axes):
    """Each cut's name, and the replicates that it leaves of each cell.

    A run with fewer replicates or units has the first of them. Levels are dropped at random.
    """
    counts, rng = sweep.catalog.counts, np.random.default_rng(0)
    yield "half the replicates", -(-counts // 2)
    yield "a tenth of the replicates", -(-counts // 10)
    every = np.arange(len(counts))
    cells = sweep.cells.frame(every, sweep.cells.varying(every))
    units = {key for task in sweep.tasks for key in sweep.sampling_axes(task)}
    for key in sorted(cells, key=lambda key: (key not in units, -cells[key].nunique()))[:most_axes]:
        levels = np.sort(cells[key].dropna().unique())
        levels = levels if key in units else rng.permutation(levels)
        kept = cells[key].isna() | cells[key].isin(levels[: -(-len(levels) // 2)])
        yield f"half the values of {key}", counts * kept.to_numpy(bool)
    yield "nine cells in ten", counts * (rng.random(len(counts)) < 0.9)


def cut_down(folder, sweep, counts):
    """The folder as if no more than ``counts`` had been asked for, so that it is complete."""
    asked, index = targets.asked, sweep.catalog.index

    def fewer(plan, *rest):
        return np.minimum(asked(plan, *rest), counts[index.find(plan.cells["id"])])

    with mock.patch.object(targets, "asked", fewer):
        return Sweep(folder)


def gains(whole, smaller):
    """The claims that the smaller run upholds, and the whole does not."""
    upheld = [set(card.index[card["verdict"].isin(UPHELD)]) for card in (whole, smaller)]
    return sorted(upheld[1] - upheld[0])


def check(folder, most_axes=4):
    """Returns the whole folder's scorecard, and each cut's."""
    sweep = Sweep(folder)
    whole = scorecard(sweep)
    assert len(whole) and whole["source"].notna().all(), list(whole.index[whole["source"].isna()])
    smaller = {
        name: scorecard(cut_down(folder, sweep, counts))
        for name, counts in cuts(sweep, most_axes)
        if counts.any()
    }
    better = {name: found for name, card in smaller.items() if (found := gains(whole, card))}
    assert not better, better
    return whole, smaller


if __name__ == "__main__":
    for path in sys.argv[1:]:
        whole, smaller = check(path)
        for name, card in {path: whole, **smaller}.items():
            print(f"{name}: {card['verdict'].value_counts().to_dict()}")
