"""Temporal discounting (Figs. 2 and S1)."""

import math
from collections.abc import Iterator

from decisionsim.reporting import Claim, Figure, Finding, Table
from decisionsim.studies.impulsivity import figures
from decisionsim.studies.impulsivity.data import ImpulsivityData
from decisionsim.studies.impulsivity.effects import d_margin, effect, exact_claim, sampled_claim

GAMMA, MILDER = 0.6, (0.7, 0.8, 0.9)
PUBLISHED_N, REPLICATES = 10, 2000
DELTAS = (0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.99)
PAPER = {"env.beta": 1, "env.r1": None, "env.r2": None, "env.delays": None, "env.n_trials": 100}
SAMPLED = PAPER | {"task.exact": False}
WORLDS = {
    "certain": SAMPLED | {"agent.delta": 0.55, "env.delta": 0.99},
    "uncertain": SAMPLED | {"agent.delta": 0.99, "env.delta": 0.55},
}
PUBLISHED = [  # world, output, statement, d, t
    ("certain", "mean_reward", "NI earns more", -3.66, -20.92),
    ("certain", "p_delayed", "NI waits more often", -5.76, -21.10),
    ("uncertain", "mean_reward", "I earns more", 6.06, 12.84),
    ("uncertain", "p_delayed", "NI waits more often", -27.91, -52.25),
]
KEYS = ["agent.delta", "env.delta"]


def conditions(data: ImpulsivityData) -> Iterator[Finding]:
    """Both agents in the certain and the uncertain world (Fig. 2C), with tests and claims."""
    outputs = ["mean_reward", "p_delayed"]
    if bars := figures.condition_bars(data, GAMMA, {"": WORLDS}, outputs):
        caption = (
            "Fig. 2C. In the certain world an offer lasts a step with chance 0.99 and the agents "
            "believe 0.55. In the uncertain world it is the reverse. The impulsive agent's "
            f"discount factor is {GAMMA}. {figures.INTERVALS}"
        )
        title = "Discounting: certain and uncertain worlds"
        yield Figure("discounting_conditions", title, caption, *bars)
        tests = figures.condition_tests(data, GAMMA, {"": WORLDS}, outputs, PUBLISHED_N)
        caption = "Paired t-tests, since both agents meet the same offers."
        title = "Discounting: I against NI"
        yield Table("discounting_tests", title, caption, tests.drop(columns="variant"))

    # A paired t is d times the root of n. The published pairs are not, so each is scored.
    root, source = math.sqrt(PUBLISHED_N), "Results, on Fig. 2C"
    for world, output, text, d, t in PUBLISHED:
        ours = effect(data.compare(WORLDS[world], GAMMA, output))
        for name, value, scale in (("paired d", d, 1), (f"t of {PUBLISHED_N} replicates", t, root)):
            yield sampled_claim(
                f"Discounting, {world}: {text} ({name})",
                ours.times(scale),
                REPLICATES,
                published=value,
                margin=scale * d_margin(value / scale, PUBLISHED_N, paired=True),
                source=source,
            )
    yield sampled_claim(
        "Discounting, certain: NI waits on about 30 % of trials (share)",
        data.mean(data.pair(WORLDS["certain"], GAMMA, "p_delayed")[1], "p_delayed"),
        REPLICATES,
        published=0.3,
        direction=0,
        tolerance=0.05,  # what rounds to 30 %
        source=source,
    )


def maps(data: ImpulsivityData) -> Iterator[Finding]:
    """Heat maps of the impulsive agent's lead (Figs. 2D and S1)."""
    table = data.differences(PAPER, KEYS)
    worlds = {tuple(setting[key] for key in KEYS) for setting in WORLDS.values()}
    boxed = table.set_index(KEYS).index.isin(worlds) & (table["agent.gamma"] == GAMMA)
    marked = table.assign(boxed=boxed)
    axes = "env.delta", "agent.delta"
    if figure := figures.difference_maps(marked, ["agent.gamma"], *axes, 2, compress=True):
        caption = (
            f"Figs. 2D and S1. {figures.MAP_COLOURS} The colour scale is linear near 0 and "
            "logarithmic beyond. Boxes mark the worlds of Fig. 2C."
        )
        title = "Discounting: where impulsivity pays"
        yield Figure("discounting_differences", title, caption, figure, table)


def map_claims(data: ImpulsivityData) -> Iterator[Claim]:
    """The claims about those heat maps, from exact cells."""
    table = data.differences(PAPER | {"task.exact": True}, KEYS)
    table = table[table[KEYS].isin(DELTAS).all(axis=1)]
    grid = table[table["agent.gamma"] == GAMMA]
    believed, true, gap = grid["agent.delta"], grid["env.delta"], grid["difference"]
    cells, source = (len(grid), len(DELTAS) ** 2), "Results, on Fig. 2D"
    for text, wins in (
        ("NI mostly wins in worlds more certain than believed", gap[believed < true] < 0),
        ("I mostly wins in worlds less certain than believed", gap[believed > true] > 0),
        ("NI wins where both chances exceed 0.8", gap[(believed > 0.8) & (true > 0.8)] < 0),
    ):
        text = f"Discounting: {text} (share of cells)"
        yield exact_claim(text, wins.mean(), cells, null=0.5, source=source)
    text = "Discounting: I is not behind when it believes 0.55 and the truth is 0.5 (reward)"
    yield exact_claim(text, gap[(believed == 0.55) & (true == 0.5)].mean(), cells, source=source)

    graded = table[table["agent.gamma"].isin([GAMMA, *MILDER])]
    sizes = graded["difference"].abs().groupby(graded["agent.gamma"]).mean()
    yield exact_claim(
        "Discounting: the mean gap shrinks at each step of I's discount to 0.9 (least change)",
        sizes.diff().max(),
        (len(graded), (1 + len(MILDER)) * len(DELTAS) ** 2),
        direction=-1,
        source="Results, on S1 Fig.",
    )
