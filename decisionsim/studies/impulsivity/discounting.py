"""Temporal discounting (Figs. 2 and S1)."""

from collections.abc import Iterator

from decisionsim.reporting import Claim, Estimate, Figure, Finding
from decisionsim.studies.impulsivity.data import (
    REWARD,
    Data,
    condition_bars,
    d_margin,
    difference_maps,
    effect,
)

GAMMA = 0.6
PAPER = {"env.beta": 1, "env.r1": None, "env.r2": None, "env.delays": None, "env.n_trials": 100}
SAMPLED = PAPER | {"task.exact": False}
CONDITIONS = {
    "certain": SAMPLED | {"agent.delta": 0.55, "env.delta": 0.99},
    "uncertain": SAMPLED | {"agent.delta": 0.99, "env.delta": 0.55},
}
PUBLISHED_D = [
    ("certain", "mean_reward", "NI earns more", -3.66),
    ("certain", "p_delayed", "NI waits more often", -5.76),
    ("uncertain", "mean_reward", "I earns more", 6.06),
    ("uncertain", "p_delayed", "NI waits more often", -27.91),
]


def conditions(data: Data) -> Iterator[Finding]:
    outputs = {"mean_reward": REWARD, "p_delayed": "Share of trials on which it waits"}
    yield from condition_bars(data, "discounting", "Fig. 2C", GAMMA, CONDITIONS, outputs)
    for condition, output, text, d in PUBLISHED_D:
        ours = effect(data.compare(CONDITIONS[condition], GAMMA, output))
        margin = d_margin(d, 10, paired=False)
        yield Claim(
            f"Discounting, {condition}: {text} (pooled d)", ours, d, margin, 1 if d > 0 else -1
        )
    pair = data.pair(CONDITIONS["certain"], GAMMA, "p_delayed")
    text = "Discounting, certain: NI waits on about 30 % of trials"
    ours = data.mean(pair[1], "p_delayed") if pair else Estimate()
    yield Claim(text, ours, 0.3, 0.03, 0, resolution=0.05)


def differences(data: Data) -> Iterator[Finding]:
    table = data.differences(PAPER, ["agent.delta", "env.delta"])
    labels = {"env.delta": "World's delta", "agent.delta": "Agent's delta"}
    if figure := difference_maps(table, ["agent.gamma"], labels, 2):
        caption = "Figs. 2D and S1. Red: I earns more. The colour scale is logarithmic."
        yield Figure(
            "discounting_differences", "Discounting: where impulsivity pays", caption, figure, table
        )

    exact = data.differences(PAPER | {"task.exact": True}, list(labels)).query(
        "`agent.gamma` == @GAMMA"
    )
    overrates, wins = exact["agent.delta"] > exact["env.delta"], exact["difference"] > 0
    whole = len(exact) == 121
    text = "Discounting: NI always wins in worlds no less certain than believed (share of cells)"
    yield Claim(
        text, Estimate.exact((~wins[~overrates]).mean()) if whole else Estimate(), 1, direction=0
    )
    text = "Discounting: I mostly wins in worlds less certain than believed (share of cells)"
    yield Claim(text, Estimate.exact(wins[overrates].mean()) if whole else Estimate(), null=0.5)
    corner = exact.loc[(exact["agent.delta"] == 0.55) & (exact["env.delta"] == 0.5), "difference"]
    text = "Discounting: I is not behind at believed delta 0.55 and true delta 0.5 (reward)"
    yield Claim(text, Estimate.exact(corner.iloc[0]) if len(corner) else Estimate())
