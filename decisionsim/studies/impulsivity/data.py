"""Picking cells, and setting the impulsive agent against the patient one."""

import math
from collections.abc import Iterator, Mapping, Sequence

import matplotlib.figure
import numpy as np
import pandas as pd

from decisionsim.reporting import Estimate, Figure, Finding, Sweep, Table, at_setting, plots
from decisionsim.stats.inference import Comparison, compare_samples, required_n
from decisionsim.stats.intervals import Z_95

PATIENT = 0.99
Setting = Mapping[str, object]
REWARD = "Mean reward per trial"


class Data:
    def __init__(self, sweep: Sweep, task: str) -> None:
        self.sweep, self.task = sweep, task
        self._cells = sweep.means(task).dropna(subset="mean_reward")

    def cells(self, setting: Setting) -> pd.DataFrame:
        return at_setting(self._cells, setting)

    def pair(
        self, setting: Setting, gamma: float, output: str
    ) -> tuple[pd.Series, pd.Series] | None:
        """The replicates of I and of NI, as far as both have them."""
        sides = [self.cells({**setting, "agent.gamma": each}) for each in (gamma, PATIENT)]
        if any(side.empty for side in sides):
            return None
        frames = (
            self.sweep.frame(["seed", "replicate", output], cells=side.index.to_numpy())
            for side in sides
        )
        first, second = (
            frame.dropna().groupby(["seed", "replicate"])[output].first() for frame in frames
        )
        first, second = first.align(second, join="inner")
        return (first, second) if len(first) > 1 else None

    def compare(self, setting: Setting, gamma: float, output: str) -> Comparison | None:
        pair = self.pair(setting, gamma, output)
        return compare_samples(*pair, paired=self.sweep.same_trials(self.task)) if pair else None

    def mean(self, values: pd.Series, output: str) -> Estimate:
        return Estimate.mean(values).within(*self.sweep.outputs(self.task)[output].limits)

    def differences(self, setting: Setting, keys: Sequence[str]) -> pd.DataFrame:
        """I minus NI in mean reward, for each ``agent.gamma`` and combination of ``keys``."""
        cells = (
            self.cells(setting)
            .sort_values("task.exact")
            .drop_duplicates(["agent.gamma", *keys], keep="last")
        )
        cells = cells[["agent.gamma", *keys, "mean_reward"]]
        patient = cells[cells["agent.gamma"] == PATIENT].drop(columns="agent.gamma")
        both = cells[cells["agent.gamma"] < PATIENT].merge(
            patient, on=list(keys), suffixes=("", "_ni")
        )
        return both.assign(difference=both["mean_reward"] - both["mean_reward_ni"])


def d_margin(d: float, n: int, *, paired: bool) -> float:
    """Half the width of the large-sample 95 % interval of Cohen's d."""
    return Z_95 * math.sqrt(1 / n + d * d / (2 * n) if paired else 2 / n + d * d / (4 * n))


def effect(test: Comparison | None, *, paired: bool = False) -> Estimate:
    if test is None:
        return Estimate()
    d = test.d_paired if paired else test.d_pooled
    return Estimate(d, *(d + sign * d_margin(d, test.n, paired=paired) for sign in (-1, 1)))


def row_of(test: Comparison) -> dict[str, object]:
    d = test.d_paired if test.paired else test.d_pooled
    names = {"first": "I", "second": "NI"}
    return {names.get(k, k): v for k, v in test._asdict().items()} | {
        "n_for_power": required_n(d, paired=test.paired)
    }


def condition_bars(
    data: Data,
    name: str,
    source: str,
    gamma: float,
    conditions: Mapping[str, Setting],
    outputs: Mapping[str, str],
) -> Iterator[Finding]:
    """Both agents' outputs in each named condition, and the tests between them."""
    bars, tests = [], []
    for output in outputs:
        for condition, setting in conditions.items():
            if (pair := data.pair(setting, gamma, output)) and (
                test := data.compare(setting, gamma, output)
            ):
                bars += [
                    (output, condition, agent, *data.mean(x, output), x.sem())
                    for agent, x in zip(("I", "NI"), pair, strict=True)
                ]
                tests.append({"output": output, "condition": condition, **row_of(test)})
    if bars:
        table = pd.DataFrame(
            bars, columns=["output", "condition", "agent", "mean", "low", "high", "sem"]
        )
        figure, axes = plots.panels(len(outputs))
        for axis, (output, label) in zip(axes, outputs.items(), strict=True):
            plots.bars(axis, table[table["output"] == output], "condition", "agent")
            axis.set(xlabel="World", ylabel=label)
        plots.legend(figure)
        caption = f"{source}, with I at gamma {gamma}. Means with 95 % intervals across replicates."
        yield Figure(
            f"{name}_conditions",
            f"{name.capitalize()}: certain and uncertain worlds",
            caption,
            figure,
            table,
        )
        caption = "Paired where both agents met the same trials, else Welch's test."
        yield Table(
            f"{name}_tests", f"{name.capitalize()}: I against NI", caption, pd.DataFrame(tests)
        )


def difference_maps(
    table: pd.DataFrame, facets: list[str], axes_labels: Mapping[str, str], columns: int
) -> matplotlib.figure.Figure | None:
    """A heat map of ``difference`` for each combination of ``facets``; ``None`` without a grid."""
    x, y = axes_labels
    parts = [
        (key, part)
        for key, part in table.groupby(facets)
        if min(part[x].nunique(), part[y].nunique()) > 2
    ][:12]
    if not parts:
        return None
    figure, axes = plots.panels(len(parts), columns, size=(3.1, 2.6))
    colours = plots.diverging(
        np.concatenate([part["difference"] for _, part in parts]), compress=True
    )
    for axis, (key, part) in zip(axes, parts, strict=True):
        image = plots.heat_map(axis, part, x, y, "difference", **colours)
        title = ", ".join(
            f"{name.removeprefix('agent.')} {value:g}"
            for name, value in zip(facets, key, strict=True)
        )
        axis.set(title=title, xlabel=axes_labels[x], ylabel=axes_labels[y])
    figure.colorbar(image, ax=axes, label="Reward per trial, I minus NI", format="%g", aspect=30)
    return figure
