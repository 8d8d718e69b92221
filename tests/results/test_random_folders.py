"""Seeded random folders, on which load, aggregate and compare must equal a naive reference.

The reference reads no folder: it works from a ledger of what each sweep planned and stored.
"""

import shutil
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_up import LAB, make_up
from scipy import special, stats
from support import cli

import decisionsim

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
AXES = {
    "agent": ["a", "b"],
    "agent.alpha": [0.1, 0.5],
    "env.level": [0, 5],
    "env.site": [0, 1, 2],
    "env.spawn": [0, 1],
    "seed": [0, 1],
}
KEYS, SAMPLING = list(AXES), ["env.site", "env.spawn"]
SETTINGS = [key for key in KEYS if key not in SAMPLING]


def draw(*what):
    return special.ndtri((zlib.crc32(repr(what).encode()) + 0.5) / 2**32)


class Ledger:
    """``planned`` has a row per replicate that any sweep asked for, and its values if stored."""

    def __init__(self, seed):
        self.rng, self.planned, self.edits = np.random.default_rng(seed), [], 0
        self.axes = {
            k: v if k == "agent" or self.rng.random() < 0.6 else v[:1] for k, v in AXES.items()
        }
        shutil.copytree(LAB, "lab")
        Path("map.txt").write_text("0")

    def edit(self):
        self.edits += 1
        if self.rng.random() < 0.5:
            Path("map.txt").write_text(str(self.edits))
        else:
            with Path("lab/lab_task.py").open("a") as file:
                file.write(f"\nLab.edits = {self.edits}\n")

    def sweep(self, out):
        rng, words = self.rng, []
        for key, values in self.axes.items():
            chosen = (
                values if rng.random() < 0.6 else rng.permutation(values)[: len(values) - 1 or 1]
            )
            words.append(f"{key}={','.join(map(str, chosen))}")
        holes, level = rng.choice([0, 0.1, 0.5]), rng.choice([0, 5, -1])

        def fill(rows):
            named = list(rows[[*KEYS, "replicate"]].itertuples(index=False, name=None))
            value = np.array([draw(self.edits, *x) + draw(*x[2:]) + x[2] + x[3] for x in named])
            rows = rows.assign(value=value, rare=np.where(value % 1 < 0.5, value, np.nan))
            rows["stored"] = rng.random(len(rows)) >= holes
            self.planned.append(rows.assign(edits=self.edits, broke=rows["env.level"] == level))
            return rows[rows["stored"]]

        grid = f"{' '.join(words)} env.map=map.txt replicates={rng.integers(2, 9)}"
        make_up(grid, fill, out, failing=lambda rows: rows["env.level"] == level, lab=Path("lab"))

    def current(self):
        """Every current replicate once; ``failed`` if it is missing and a sweep broke on it."""
        rows = pd.concat(self.planned).query("edits == @self.edits")
        rows["broke"] = rows.groupby(KEYS)["broke"].transform("any")
        rows = rows.sort_values("stored").drop_duplicates([*KEYS, "replicate"], keep="last")
        rows.loc[~rows["stored"], ["value", "rare"]] = np.nan
        rows["failed"] = rows["broke"] & ~rows["stored"]
        return rows.sort_values([*KEYS, "replicate"], ignore_index=True)


def across_trials(rows, output):
    """n, standard error and degrees of freedom of the mean of cell means, trial by trial."""
    cells, sums, parts = rows.groupby(KEYS).ngroups, 0, []
    for _, setting in rows.groupby(KEYS[:-1]):
        by_seed = setting.groupby("seed")[output]
        n = by_seed.ngroups**2 / (1 / by_seed.size()).sum()
        if n <= 1:
            return rows.groupby(["seed", "replicate"]).ngroups, np.nan, np.nan
        errors = (setting[output] - by_seed.mean().mean()) / by_seed.transform("size") / cells
        errors = errors.set_axis(pd.MultiIndex.from_frame(setting[["seed", "replicate"]]))
        sums = (errors * np.sqrt(n / (n - 1))).add(sums, fill_value=0)
        parts.append(((errors**2).sum() * n / (n - 1), n - 1))
    total = sum(variance for variance, _ in parts)
    df = total**2 / sum(v * w / max(i, j) for v, i in parts for w, j in parts)
    return len(sums), np.sqrt((sums**2).sum()), df


def naive_summary(planned, by, output):
    found = []
    for key, group in planned.groupby(by) if by else [((), planned)]:
        rows, failed = group.dropna(subset=output), group["failed"].sum()
        across = next((axis for axis in SAMPLING if group[axis].nunique() > 1), None)
        means = rows.groupby(KEYS)[output].mean()
        if rows.empty:
            if failed and not group["stored"].any():
                found.append([*key, 0, np.nan, np.nan, 0, failed])
            continue
        if across:
            means = means.groupby(across).mean()
            n, sem, df = len(means), means.sem(), len(means) - 1
        else:
            n, sem, df = across_trials(rows, output)
        high = means.mean() + sem * stats.t.ppf(0.975, df)
        found.append([*key, n, means.mean(), high, len(rows), failed])
    return pd.DataFrame(found, columns=[*by, "n", "mean", "high", "replicates", "failed"])


def naive_comparison(planned, output):
    found, rows = [], planned.dropna(subset=output)
    for _, setting in rows.groupby(SETTINGS[1:]):
        cells = setting.pivot_table(output, SAMPLING, "agent").reindex(columns=["a", "b"]).dropna()
        varying = [axis for axis in SAMPLING if cells.index.get_level_values(axis).nunique() > 1]
        if varying:
            pairs = cells.groupby(varying[0]).mean()
        else:
            shared = setting.merge(cells.reset_index()[SAMPLING])
            pairs = shared.pivot_table(output, "replicate", "agent").dropna()
        if len(pairs) > 1:
            test = stats.ttest_rel(pairs["a"], pairs["b"])
            found.append(
                [len(pairs), pairs["a"].mean(), test.pvalue, test.confidence_interval()[0]]
            )
    return found


def random_folders(ledger):
    """The folders to read: one, two side by side, or their merger."""
    for _ in range(ledger.rng.integers(1, 5)):
        if ledger.rng.random() < 0.25:
            ledger.edit()
        ledger.sweep("first")
    if (way := ledger.rng.integers(3)) == 0:
        return ["first"]
    ledger.sweep("second")
    if way == 1:
        return ["first", "second"]
    cli("merge first second --to both")
    return ["both"]


@pytest.mark.parametrize(
    "seed",
    [*range(8), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(8, 200))],
)
def test_a_random_folder(seed):
    ledger = Ledger(seed)
    folders = random_folders(ledger)
    planned = ledger.current()
    columns = [*KEYS, "replicate", "value", "rare"]
    loaded = decisionsim.load(folders, columns=columns).to_pandas()
    expected = planned.loc[planned["stored"], columns].reset_index(drop=True)
    pd.testing.assert_frame_equal(loaded.sort_values(columns, ignore_index=True), expected)

    default = [key for key in SETTINGS if planned[key].nunique() > 1]
    for by in (None, [], ["agent"], [*SAMPLING, "env.level"]):
        written = decisionsim.aggregate(folders, by, summary_only=by is not None)
        summary = pd.read_parquet(written / "summary.parquet")
        for output in ("value", "rare"):
            expected = naive_summary(planned, default if by is None else by, output)
            found = summary.loc[summary["output"] == output, list(expected)].reset_index(drop=True)
            pd.testing.assert_frame_equal(found, expected, check_dtype=False)
    written = pd.read_parquet(written / "replicates.parquet", columns=columns)
    pd.testing.assert_frame_equal(
        *(x.sort_values(columns, ignore_index=True) for x in (written, loaded))
    )

    for output in ("value", "rare"):
        if expected := naive_comparison(planned, output):
            found = decisionsim.compare(folders, output, {"agent": "a"}, {"agent": "b"}).to_pandas()
            np.testing.assert_allclose(found[["n", "first", "p", "low"]], expected)
        else:
            with pytest.raises(decisionsim.InputError):
                decisionsim.compare(folders, output, {"agent": "a"}, {"agent": "b"})


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(3, 100))]
)
def test_random_folders_that_were_edited_apart(seed):
    """Each folder's latest state stays, and the two are never pooled."""
    ledger, states = Ledger(1000 + seed), []
    for folder in ("first", "second"):
        ledger.edit()
        for _ in range(ledger.rng.integers(1, 4)):
            if ledger.rng.random() < 0.4:
                ledger.edit()
            ledger.sweep(folder)
        states.append(ledger.current())
    cli("merge second first --to both")
    for folders in (["first", "second"], ["both"]):
        rows = decisionsim.load(folders).to_pandas()
        versions = [name for name in rows if name.endswith("._version")]
        summary = decisionsim.summarise(folders, [*versions, "agent"], outputs="value").to_pandas()
        columns = [*KEYS, "replicate", "value"]
        assert len(rows) == sum(planned["stored"].sum() for planned in states)
        for planned in states:
            expected = planned.loc[planned["stored"], columns].reset_index(drop=True)
            (label,) = rows.merge(expected)[versions].drop_duplicates().to_dict("records")
            found = decisionsim.load(folders, columns=columns, filter=label).to_pandas()
            pd.testing.assert_frame_equal(found.sort_values(columns, ignore_index=True), expected)
            expected = naive_summary(planned, ["agent"], "value")
            found = summary.merge(pd.DataFrame([label]))[list(expected)]
            pd.testing.assert_frame_equal(found, expected, check_dtype=False)
            if expected := naive_comparison(planned, "value"):
                sides = (label | {"agent": agent} for agent in "ab")
                found = decisionsim.compare(folders, "value", *sides).to_pandas()
                np.testing.assert_allclose(found[["n", "first", "p", "low"]], expected)
        assert set(versions) <= set(decisionsim.summarise(folders).column_names)

    ledger.edit()  # whatever is given in the merged folder follows both
    ledger.sweep("both")
    assert decisionsim.load("both").num_rows == ledger.current()["stored"].sum()
