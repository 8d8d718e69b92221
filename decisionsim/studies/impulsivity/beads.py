"""The beads task (Figs. 4 and S2), under two readings of what happens at the last bead.

The paper says only that a guess is forced there. Public code for the task (``fMDPBeads.m`` in
christinadelta/SocialDeMa) gives drawing the value 0 there, and scores a tie as an error.
"""

import math
from collections.abc import Iterator, Sequence

import pandas as pd

from decisionsim.reporting import Claim, Figure, Finding, Note, Table, plots
from decisionsim.studies.impulsivity import figures
from decisionsim.studies.impulsivity.data import FORCED_GUESS, ImpulsivityData, Setting
from decisionsim.studies.impulsivity.effects import d_margin, effect, exact_claim, sampled_claim

GAMMA, BELIEF, COST, ERROR, TRIALS = 0.55, 0.55, 0.1, -12, 100
PUBLISHED_N, REPLICATES = 100, 2000
PAPER = {"env.r_correct": 10, "env.max_draws": 20, "env.n_trials": TRIALS}
FIG_4A = PAPER | {"agent.q": BELIEF, "env.c_draw": COST, "env.r_error": ERROR}
SHARES = {"certain": 0.75, "uncertain": 0.54}
COIN = "ties by a coin"
READINGS: dict[str, dict[str, object]] = {
    COIN: {"agent.last_draw_value": FORCED_GUESS, "env.last_tie": "coin"},
    "ties as errors": {"agent.last_draw_value": 0, "env.last_tie": "error"},
}
CONDITIONS = {
    reading: {
        world: {**FIG_4A, **rules, "task.exact": False, "env.q": q} for world, q in SHARES.items()
    }
    for reading, rules in READINGS.items()
}
PUBLISHED = [  # world, output, statement, d
    ("certain", "mean_reward", "NI earns more", -2.93),
    ("certain", "mean_draws", "I draws fewer beads", -14.82),
    ("uncertain", "mean_reward", "I earns more", 0.59),
    ("uncertain", "mean_draws", "I draws fewer beads", -19.76),
]
FIG_4B: dict[str, Sequence[float]] = {
    "agent.gamma": (0.55, 0.6, 0.65),
    "agent.q": (0.55, 0.6, 0.65),
    "env.c_draw": [step / 50 for step in range(16)],
    "q_gap": [step / 100 for step in range(-5, 21)],
}
TWO_READINGS = (
    "The beads headline rests on how ties are scored. The paper forces a guess at the last bead, "
    "and does not say what happens if the colours are level there. With 'ties by a coin' the agent "
    "guesses at random. 'Ties as errors' follows public code for this task, which we cannot "
    "confirm that the paper used: drawing is worth 0 at the last bead, and a tie there is an error."
)


def conditions(data: ImpulsivityData) -> Iterator[Finding]:
    """Both agents in the certain and the uncertain world (Fig. 4A), with tests and claims."""
    outputs = ["mean_reward", "mean_draws"]
    titled = {reading.capitalize(): worlds for reading, worlds in CONDITIONS.items()}
    if bars := figures.condition_bars(data, GAMMA, titled, outputs):
        caption = (
            "Fig. 4A. The majority's share is 0.75 in the certain world and 0.54 in the uncertain "
            f"one, and the agents believe {BELIEF}. The impulsive agent's discount factor is "
            f"{GAMMA}. {figures.INTERVALS}"
        )
        yield Note(TWO_READINGS)
        yield Figure("beads_conditions", "Beads: certain and uncertain worlds", caption, *bars)
        tests = figures.condition_tests(data, GAMMA, CONDITIONS, outputs, PUBLISHED_N)
        caption = "Welch's tests, since the agents get independent sequences."
        yield Table("beads_tests", "Beads: I against NI", caption, tests)
    for reading, worlds in CONDITIONS.items():
        for world, output, text, d in PUBLISHED:
            yield sampled_claim(
                f"Beads ({reading}), {world}: {text} (pooled d)",
                effect(data.compare(worlds[world], GAMMA, output)),
                REPLICATES,
                published=d,
                margin=d_margin(d, PUBLISHED_N, paired=False),
                source="Results, on Fig. 4A",
            )


def last_bead(data: ImpulsivityData) -> Iterator[Finding]:
    """The exact effect size under each pair of rules for the last bead."""
    tie, draw = "env.last_tie", "agent.last_draw_value"
    table = data.differences(FIG_4A | {"task.exact": True}, [tie, draw, "env.q"])
    table = table[table["agent.gamma"] == GAMMA]
    if table[tie].nunique() < 2 or table["env.q"].nunique() < 3:
        return
    table["pooled_d"] = table["difference"] / table["sd"] * math.sqrt(TRIALS)
    table[tie] = table[tie].map({"coin": "a coin settles ties", "error": "ties are errors"})
    table[draw] = [
        "plans for a forced guess" if value == FORCED_GUESS else f"last draw worth {value:g}"
        for value in table[draw]
    ]
    figure, axes = plots.panels(2)
    for axis, most, title in zip(axes, (1, 0.58), ("All urns", "Nearly even urns"), strict=True):
        part = table[table["env.q"] <= most].rename(columns={"pooled_d": "mean"})
        plots.lines(axis, part, "env.q", tie, dashes=draw)
        for world, output, _, d in PUBLISHED:
            if output == "mean_reward" and SHARES[world] <= most:
                reach = d_margin(d, PUBLISHED_N, paired=False)
                axis.errorbar(SHARES[world], d, reach, fmt="*k", ms=7, lw=1, label="published")
        axis.axhline(0, color="black", lw=0.6)
        axis.set(title=title, ylabel=f"{figures.GAP}\n(reward, pooled d)")
    plots.legend(figure)
    caption = (
        f"The exact effect size for replicates of {TRIALS} trials, under each pair of rules for "
        "the last bead. Either rule alone changes little, so three of the lines nearly coincide. "
        "Above 0 the impulsive agent earns more. Stars are the published values, "
        "with 95 % intervals."
    )
    yield Figure("beads_last_bead", "Beads: the rules at the last bead", caption, figure, table)


def _differences(data: ImpulsivityData, setting: Setting) -> pd.DataFrame:
    table = data.differences(setting, ["env.r_error", "agent.q", "env.q", "env.c_draw"])
    return table.assign(q_gap=(table["env.q"] - table["agent.q"]).round(9) + 0.0)


def maps(data: ImpulsivityData) -> Iterator[Finding]:
    """Heat maps of the impulsive agent's lead (Figs. 4B and S2)."""
    for reading, rules in READINGS.items():
        for error, table in _differences(data, PAPER | rules).groupby("env.r_error"):
            at = table[["agent.gamma", "agent.q", "env.c_draw", "env.r_error"]]
            boxed = (at == [GAMMA, BELIEF, COST, ERROR]).all(axis=1)
            marked = table.assign(boxed=boxed & table["env.q"].isin(SHARES.values()))
            facets, axes = ["agent.gamma", "agent.q"], ("env.c_draw", "q_gap")
            if figure := figures.difference_maps(marked, facets, *axes, 3, compress=False):
                source = "Fig. 4B, with Fig. 4A's worlds boxed" if error == ERROR else "As Fig. S2"
                yield Figure(
                    f"beads_differences_{error:g}" + ("" if reading == COIN else "_ties"),
                    f"Beads: where impulsivity pays, with {error:g} for an error and {reading}",
                    f"{source}. The belief is the majority share that both agents expect. "
                    + figures.MAP_COLOURS,
                    figure,
                    table,
                )


def map_claims(data: ImpulsivityData) -> Iterator[Claim]:
    """The claims about those heat maps, from exact cells."""
    needed = math.prod(map(len, FIG_4B.values()))
    for reading, rules in READINGS.items():
        table = _differences(data, PAPER | rules | {"task.exact": True})
        table = table[table[list(FIG_4B)].isin(FIG_4B).all(axis=1)]
        for error, figure in ((ERROR, "Fig. 4B"), (-10, "S2 Fig.")):
            grid = table[table["env.r_error"] == error]
            cells, source = (len(grid), needed), f"Results, on {figure}"
            text = f"Beads ({reading}): I wins somewhere at {error} for an error (share of cells)"
            yield exact_claim(text, (grid["difference"] > 1e-9).mean(), cells, source=source)
            if error == ERROR:
                wins = (grid["difference"] < -1e-9).groupby(grid["agent.q"]).mean()
                text = f"Beads ({reading}): NI's share of cells grows with the belief (least step)"
                yield exact_claim(text, wins.diff().min(), cells, source=source)
