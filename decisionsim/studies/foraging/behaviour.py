"""The task as the participants met it (Fig. 2), and the model-free analyses (Fig. 3)."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from decisionsim.reporting import Claim, Estimate, Figure, Finding, Table, plots
from decisionsim.stats.inference import compare_samples
from decisionsim.studies.foraging import paper
from decisionsim.studies.foraging.data import OVERHARVEST, PLANET_TYPE, ForagingCells, gap
from decisionsim.studies.recovery import percent_grid
from decisionsim.tasks.foraging.params import TYPES

SLOWING = "decision time, switch minus no switch"
AFTER_SWITCH = "overharvest, switch minus no switch"
EARLY_SWITCH = f"{AFTER_SWITCH}, poor and neutral, blocks 1 to 3"
PUBLISHED_T = {
    "PRT, rich minus neutral": (19.77, "Results"),
    "PRT, neutral minus poor": (12.57, "Results"),
    "overharvest, overall": (3.88, "Results"),
    "overharvest, early minus late": (3.27, "Results"),
    "overharvest, poor": (6.92, "Results, on Fig. 3A"),
    "overharvest, neutral": (9.00, "Results, on Fig. 3A"),
    "overharvest, rich": (1.38, "Results, on Fig. 3A"),
    AFTER_SWITCH: (1.86, "Results"),
    f"{AFTER_SWITCH}, poor and neutral": (4.67, "Results, on Fig. 3C"),
    SLOWING: (2.65, "Results, on Fig. 3B"),
    EARLY_SWITCH: (4.90, "the authors' notebook"),
    f"{AFTER_SWITCH}, poor and neutral, blocks 4 and 5": (-0.19, "the authors' notebook"),
}
LAST_DIGIT = 0.01


def after_switch(planets: pd.DataFrame, among: pd.Series) -> pd.Series:
    """Per participant: overharvest after a switch of type, minus that after none."""
    return gap(planets, "overharvest", among & planets["switch"], among & ~planets["switch"])


def early_switch(planets: pd.DataFrame) -> pd.Series:
    """``after_switch`` on the poor and neutral planets of the first three blocks."""
    return after_switch(planets, (planets["galaxy"] < 2) & (planets["block"] <= 3))


def contrasts(planets: pd.DataFrame) -> dict[str, pd.Series]:
    """Each of the authors' tests, as a value per participant."""
    kind, switch, block = planets["galaxy"], planets["switch"], planets["block"]
    values = [
        gap(planets, "prt", kind == 2, kind == 1),
        gap(planets, "prt", kind == 1, kind == 0),
        gap(planets, "overharvest", kind >= 0),
        gap(planets, "overharvest", block <= 2, block >= 4),
        *(gap(planets, "overharvest", kind == galaxy) for galaxy in range(3)),
        after_switch(planets, kind >= 0),
        after_switch(planets, kind < 2),
        gap(planets, "rt2_z", switch, ~switch),
        early_switch(planets),
        after_switch(planets, (kind < 2) & (block >= 4)),
    ]
    return dict(zip(PUBLISHED_T, values, strict=True))


def t_tests(found: Mapping[str, pd.Series], **labels: str) -> pd.DataFrame:
    """A row for each contrast, tested against 0. ``labels`` become the first columns."""
    rows = []
    for name, values in found.items():
        if len(values) > 1:
            test = compare_samples(values, np.zeros(len(values)), paired=True)
            numbers = test.difference, test.low, test.high, test.d_paired, test.t, test.p
            rows.append((name, test.n, *numbers))
    frame = pd.DataFrame(rows, columns=["test", "n", "mean", "low", "high", "d", "t", "p"])
    return pd.concat([pd.DataFrame(labels, frame.index), frame], axis=1)


def task(data: ForagingCells) -> Iterator[Finding]:
    """Fig. 2B and C: the decays and the moves between types of planet."""
    decays: dict[str, list[float]] = {name: [] for name in TYPES}
    moves = np.zeros((len(TYPES), len(TYPES)))
    for cell in data.scored.index:
        visits = data.sweep.input(cell, "visits")
        np.add.at(moves, (visits["galaxy"][:-1], visits["galaxy"][1:]), 1)
        for galaxy, rewards in zip(visits["galaxy"], visits["rewards"], strict=True):
            if len(rewards) > 1 and rewards[0] > 0:
                decays[TYPES[galaxy]].append(rewards[1] / rewards[0])
    if not moves.any():
        return
    figure, (left, right) = plots.panels(2, size=(3.6, 2.6))
    edges, table = np.linspace(-0.0125, 1.0125, 42), []
    for name, colour in plots.colours(PLANET_TYPE, TYPES).items():
        if decays[name]:
            share = 100 * np.histogram(decays[name], edges)[0] / len(decays[name])
            left.stairs(share, edges, fill=True, color=colour, alpha=0.7, label=name)
            table.append(pd.DataFrame({"type": name, "decay": edges[1:] - 0.0125, "share": share}))
    left.set(xlabel="Decay (second reward over first)", ylabel="Planets of the type (%)")
    plots.legend(figure, PLANET_TYPE)
    counts = pd.DataFrame(moves, list(TYPES), list(TYPES))
    percent_grid(right, 100 * counts.div(counts.sum(axis=1), axis=0), "Moves (%)")
    right.set(xlabel="Next planet", ylabel="Planet left")
    caption = (
        "Fig. 2B and C, counted on the planets that the participants met. Moves include those "
        "between blocks."
    )
    numbers = pd.concat(table) if table else None
    yield Figure("foraging_task", "The planets", caption, figure, numbers)


def _strip(axis: Axes, groups: dict[str, pd.Series]) -> None:
    jitter = np.random.default_rng(0)
    for at, values in enumerate(groups.values()):
        places = at - 0.1 + jitter.uniform(-0.16, 0.16, len(values))
        axis.plot(places, values, ".", color=plots.GREY, alpha=0.5, mew=0, ms=5)
        mean = Estimate.mean(values)
        reach = np.nan_to_num(mean.high - mean.value)
        axis.errorbar(at + 0.22, mean.value, reach, fmt="o", color="black", ms=2.5, capsize=2)
    axis.set_xticks(range(len(groups)), list(groups))
    axis.axhline(0, color="black", lw=0.6)


def _figure(planets: pd.DataFrame) -> Figure:
    switch, kind, block = planets["switch"], planets["galaxy"], planets["block"]
    arrivals = {"no switch": ~switch, "switch": switch}
    panels = [
        (PLANET_TYPE, "overharvest", {name: kind == g for g, name in enumerate(TYPES)}),
        ("Arrival on any planet", "rt2_z", arrivals),
        (
            "Arrival on a poor or neutral planet",
            "overharvest",
            {name: chosen & (kind < 2) for name, chosen in arrivals.items()},
        ),
        ("Block", "overharvest", {str(b): block == b for b in sorted(set(block))}),
    ]
    shown = [
        (across, column, {name: gap(planets, column, chosen) for name, chosen in groups.items()})
        for across, column, groups in panels
    ]
    shown = [each for each in shown if any(map(len, each[2].values()))]
    figure, axes = plots.panels(len(shown), 2 if len(shown) == 4 else 3, size=(3.6, 2.6))
    for axis, (across, column, groups) in zip(axes, shown, strict=True):
        _strip(axis, groups)
        label = OVERHARVEST if column == "overharvest" else "Decision time (z of its logarithm)"
        axis.set(xlabel=across, ylabel=label)
    table = pd.concat(
        values.rename("value").reset_index().assign(measure=column, by=across, group=name)
        for across, column, groups in shown
        for name, values in groups.items()
    )
    caption = (
        "Fig. 3, and the change over blocks. A grey dot is a participant, and black is the mean "
        "with its 95 % interval. A switch is a planet of another type than the last. The tests "
        "below compare the groups within participants."
    )
    return Figure("foraging_behaviour", "How participants forage", caption, figure, table)


def model_free(data: ForagingCells) -> Iterator[Finding]:
    """Fig. 3, and the participants' t-tests."""
    planets = data.people
    if planets.empty:
        return
    yield _figure(planets)
    tests = t_tests(contrasts(planets))
    uncut = t_tests(contrasts(planets[~planets["block_end"]])).set_index("test")["t"]
    tests["t_without_block_ends"] = tests["test"].map(uncut)
    caption = (
        "Two-sided t-tests. PRT is the number of digs on a planet, and d is Cohen's. The last "
        "column leaves out the stays that a block's end cut short."
    )
    yield Table("foraging_tests", "Model-free tests", caption, tests)
    if paper.are_the_participants(data.sweep, paper.as_published(data.scored)):
        yield from _claims(tests, paper.without_decays(data.sweep, data.scored))


def _claims(tests: pd.DataFrame, without_decays: str) -> Iterator[Claim]:
    """The same people and the same test must give the same t, to its last printed digit."""
    for name, t in tests.set_index("test")["t"].items():
        published, source = PUBLISHED_T[str(name)]
        finding = "t, not significant" if abs(published) < paper.CRITICAL_T else "t"
        yield Claim(
            f"Participants: {name} ({finding})",
            Estimate.exact(t),
            published,
            tolerance=LAST_DIGIT,
            source=source,
            lacks=without_decays if str(name).startswith("overharvest") else "",
        )
