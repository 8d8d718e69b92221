"""The novelty bandit (Fig. 5). Results depend on the solver, so each names its own."""

import math
from collections.abc import Iterator

import matplotlib.figure
import pandas as pd

from decisionsim.common.errors import InputError
from decisionsim.reporting import Claim, Estimate, Figure, Finding, Table, labels, plots
from decisionsim.stats.anova import anova_of
from decisionsim.stats.inference import Comparison
from decisionsim.studies.impulsivity.data import PATIENT, REWARD, Data, d_margin, effect, row_of
from decisionsim.tasks.impulsivity.params import DEFAULT_CAP

GAMMA, BELIEF, TRIALS = 0.65, 0.08, 250_000
PAPER = {
    "env.arm_probs": "[0.8,0.5,0.3]",
    "agent.spline.mean_bases": 6,
    "agent.spline.count_bases": 3,
}
RATE = "Chance of a replacement per trial"
OUTPUTS = {
    "mean_reward": REWARD,
    "pct_max": "Reward (% of the best arm's)",
    "p_novel": "New arm chosen at once (share)",
}


def _settings(data: Data) -> Iterator[tuple[str, int, dict[str, object]]]:
    for solver, cap in DEFAULT_CAP.items():
        setting = PAPER | {"agent.solver": solver, "agent.cap": cap}
        for trials in sorted(data.cells(setting)["env.n_trials"].unique(), reverse=True):
            yield solver, trials, setting | {"env.n_trials": trials}


def _curves(
    data: Data, cells: pd.DataFrame, keys: list[str], outputs: list[str]
) -> tuple[matplotlib.figure.Figure, pd.DataFrame]:
    table = data.sweep.summary([*keys, "env.p"], outputs, cells=cells.index, task=data.task)
    table["series"] = labels(table, keys)
    figure, axes = plots.panels(len(outputs))
    for axis, output in zip(axes, outputs, strict=True):
        plots.lines(axis, table[table["output"] == output], "env.p", "series")
        axis.set(xlabel=RATE, ylabel=OUTPUTS[output])
    plots.legend(figure)
    return figure, table


def replacement_rate(data: Data) -> Iterator[Finding]:
    tests, analyses = [], []
    for solver, trials, setting in _settings(data):
        setting |= {"agent.p": BELIEF}
        cells, named = data.cells(setting), {"solver": solver, "trials": trials}
        cells = cells[cells["agent.gamma"].isin([GAMMA, PATIENT])]
        if cells["env.p"].nunique() > 1:
            title = f"Bandit: {solver} solver, {trials:,} trials"
            caption = "Fig. 5C and D. Means with 95 % intervals across replicates."
            yield Figure(
                f"bandit_{solver}_{trials}",
                title,
                caption,
                *_curves(data, cells, ["agent.gamma"], list(OUTPUTS)),
            )
        for rate in sorted(cells["env.p"].unique()):
            if test := data.compare(setting | {"env.p": rate}, GAMMA, "mean_reward"):
                tests.append(named | {"env.p": rate} | row_of(test))
        for output in ("mean_reward", "p_novel"):
            rows = data.sweep.frame(["env.p", "agent.gamma", output], cells=cells.index.to_numpy())
            try:
                analyses.append(
                    anova_of(rows, output, "env.p", "agent.gamma").assign(output=output, **named)
                )
            except InputError:
                continue  # not a balanced grid
        if trials == TRIALS:
            yield from _claims(data, solver, setting)
    if tests:
        yield Table(
            "bandit_tests", "Bandit: I against NI in reward", "Paired t-tests.", pd.DataFrame(tests)
        )
    if analyses:
        caption = "Fixed effects with interaction, treating replicates as independent."
        yield Table("bandit_anova", "Bandit: two-way ANOVA", caption, pd.concat(analyses))


def _claims(data: Data, solver: str, setting: dict[str, object]) -> Iterator[Claim]:
    def compared(rate: float, output: str = "mean_reward") -> Comparison | None:
        return data.compare(setting | {"env.p": rate}, GAMMA, output)

    def gap(test: Comparison | None) -> Estimate:
        """Of a reward per trial or of a share, which both lie between 0 and 1."""
        return Estimate(test.difference, test.low, test.high).within(-1, 1) if test else Estimate()

    def patient(output: str) -> Estimate:
        """NI at the highest replacement rate, minus NI at the lowest, in per cent of the latter."""
        high, low = (data.pair(setting | {"env.p": rate}, GAMMA, output) for rate in (0.2, 0.02))
        return (
            Estimate.difference(high[1], low[1]).times(100 / low[1].mean()).within(-100, math.inf)
            if high and low
            else Estimate()
        )

    start = f"Bandit ({solver}):"
    for rate, text, d in ((0.04, "NI earns more", -1.94), (0.2, "I earns more", 6.75)):
        ours, margin = effect(compared(rate), paired=True), d_margin(d, 50, paired=True)
        yield Claim(
            f"{start} {text} at rate {rate} (paired d)", ours, d, margin, 1 if d > 0 else -1
        )
    yield Claim(
        f"{start} both earn the same at rate 0.08 (reward)",
        gap(compared(0.08)),
        0,
        direction=0,
        resolution=0.002,
    )
    yield Claim(f"{start} I is ahead by rate 0.14 (reward)", gap(compared(0.14)))
    yield Claim(
        f"{start} NI earns less at rate 0.2 than at 0.02 (%)", patient("mean_reward"), direction=-1
    )
    yield Claim(
        f"{start} I tries new arms less often than NI at rate 0.02 (share)",
        gap(compared(0.02, "p_novel")),
        direction=-1,
    )
    yield Claim(
        f"{start} NI tries new arms less often at rate 0.2 than at 0.02 (%)",
        patient("p_novel"),
        -20,
        5,
        -1,
    )
    pairs = [
        data.pair(setting | {"agent.p": belief, "env.p": 0.2}, GAMMA, "mean_reward")
        for belief in (0.16, 0.04)
    ]
    ours = Estimate.mean(pairs[0][1] - pairs[1][1]) if pairs[0] and pairs[1] else Estimate()
    yield Claim(
        f"{start} at rate 0.2, NI earns less believing in 0.16 than in 0.04 (reward)",
        ours,
        direction=-1,
    )


def variations(data: Data) -> Iterator[Finding]:
    for solver, trials, setting in _settings(data):
        cells = data.cells(setting)
        if cells["env.p"].nunique() < 2:
            continue
        name, outputs = f"bandit_{solver}_{trials}_by", ["pct_max", "p_novel"]
        if (part := cells[cells["agent.p"] == BELIEF])["agent.gamma"].nunique() > 2:
            curves = _curves(data, part, ["agent.gamma"], outputs)
            title = f"Bandit: degrees of impulsivity, {solver} solver"
            yield Figure(f"{name}_agent.gamma", title, "Fig. 5E.", *curves)
        if (part := cells[cells["agent.gamma"].isin([GAMMA, PATIENT])])["agent.p"].nunique() > 1:
            curves = _curves(data, part, ["agent.gamma", "agent.p"], outputs)
            title = f"Bandit: believed rates, {solver} solver"
            yield Figure(f"{name}_agent.p", title, "Fig. 5F.", *curves)
