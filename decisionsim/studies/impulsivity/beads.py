"""The beads task (Figs. 3C, 4 and S2)."""

from collections.abc import Iterator

from decisionsim.reporting import Claim, Figure, Finding, labels, plots
from decisionsim.studies.impulsivity.data import (
    REWARD,
    Data,
    condition_bars,
    d_margin,
    difference_maps,
    effect,
)

GAMMA = 0.55
PAPER = {"env.r_correct": 10, "env.max_draws": 20, "env.n_trials": 100}
SAMPLED = PAPER | {"task.exact": False, "agent.q": 0.55, "env.c_draw": 0.1, "env.r_error": -12}
CONDITIONS = {
    "certain (q 0.75)": SAMPLED | {"env.q": 0.75},
    "uncertain (q 0.54)": SAMPLED | {"env.q": 0.54},
}
PUBLISHED_D = [
    ("certain (q 0.75)", "mean_reward", "NI earns more", -2.93),
    ("certain (q 0.75)", "mean_draws", "I draws fewer beads", -14.82),
    ("uncertain (q 0.54)", "mean_reward", "I earns more", 0.59),
    ("uncertain (q 0.54)", "mean_draws", "I draws fewer beads", -19.76),
]
ACTIONS = {"q_blue": "guess blue", "q_other": "guess the other", "q_draw": "draw"}


def traces(data: Data) -> Iterator[Finding]:
    cells = data.cells({}).dropna(subset="task.sequence")[:6]
    if cells.empty:
        return
    columns = ["agent.gamma", "env.q", "task.sequence", "replicate", "draws", *ACTIONS, "stops"]
    table = data.sweep.frame(columns, "trace", cells.index.to_numpy()).query("replicate == 0")
    figure, axes = plots.panels(len(cells), 2, size=(3.8, 2.5), sharey=True)
    titles = labels(cells, ["agent.gamma", "env.q"])
    for axis, title, cell in zip(axes, titles, cells.index, strict=True):
        trace = table[table["cell"] == cell]
        values = trace.rename(columns=ACTIONS).melt("draws", [*ACTIONS.values()], "action", "mean")
        plots.lines(axis, values, "draws", "action")
        for stop in trace.loc[trace["stops"], "draws"][:1]:
            axis.axvline(stop, color="black", ls=":", label="the agent guesses")
        axis.set(
            title=f"{title}\n{cells.at[cell, 'task.sequence'][:30]}",
            xlabel="Beads seen",
            ylabel="Action value",
        )
    plots.legend(figure)
    caption = "Fig. 3C, along given sequences of blue (B) and other (O) beads."
    yield Figure(
        "beads_traces", "Beads: action values", caption, figure, table.drop(columns="cell")
    )


def conditions(data: Data) -> Iterator[Finding]:
    outputs = {"mean_reward": REWARD, "mean_draws": "Beads drawn"}
    yield from condition_bars(data, "beads", "Fig. 4A", GAMMA, CONDITIONS, outputs)
    for condition, output, text, d in PUBLISHED_D:
        ours = effect(data.compare(CONDITIONS[condition], GAMMA, output))
        margin = d_margin(d, 100, paired=False)
        yield Claim(f"Beads, {condition}: {text} (pooled d)", ours, d, margin, 1 if d > 0 else -1)


def differences(data: Data) -> Iterator[Finding]:
    table = data.differences(PAPER, ["env.r_error", "agent.q", "env.q", "env.c_draw"])
    table["q_gap"] = (table["env.q"] - table["agent.q"]).round(9) + 0.0
    names = {"q_gap": "World's q minus the agent's", "env.c_draw": "Cost of a draw"}
    for error, part in table.groupby("env.r_error"):
        if figure := difference_maps(part, ["agent.gamma", "agent.q"], names, 3):
            caption = "Figs. 4B and S2. Red: I earns more. The colour scale is logarithmic."
            title = f"Beads: where impulsivity pays, with {error:g} for an error"
            yield Figure(f"beads_differences_{error:g}", title, caption, figure, part)
