"""The paper's advice on sample sizes: two equal groups, a power of 0.8 and a level of 0.05."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from decisionsim.reporting import Claim, Estimate, Figure, Finding, plots
from decisionsim.stats.inference import power, required_n
from decisionsim.studies.impulsivity import bandit, beads, discounting
from decisionsim.studies.impulsivity.data import ImpulsivityData, Setting
from decisionsim.studies.impulsivity.effects import effect, sampled_claim
from decisionsim.studies.impulsivity.figures import Conditions

SMALL_EFFECTS = [{"agent.delta": delta, "env.delta": 0.65} for delta in discounting.DELTAS[:5]]
SMALL_EFFECT_REPLICATES = 5000
SIZES = np.unique(np.geomspace(2, 500, 60).round().astype(int)).tolist()


def group_size(d: Estimate, direction: int = 0) -> Estimate:
    """The participants that each group needs to show ``d``; negative if it opposes ``direction``.

    The limits are whole numbers, so each is moved out by a half.
    """
    if math.isnan(d.low):
        return Estimate()
    side = math.copysign(1, d.value)
    most, value, least = (
        (required_n(size, paired=False) or math.inf) if size > 0 else math.inf
        for size in sorted(side * each for each in d)
    )
    return Estimate(value, least - 0.5, most + 0.5, d.n).times(side * direction or 1)


def _over(sizes: Sequence[Estimate], *, mean: bool = False) -> Estimate:
    """The largest of several group sizes, or their mean. One of the wrong sign stands for all."""
    if opposed := [size for size in sizes if size.value < 0]:
        return opposed[0]
    limits = np.array([tuple(size) for size in sizes])
    value, low, high = (limits.mean(0) if mean else limits.max(0)).tolist()
    return Estimate(value, low, high, min(size.n or 0 for size in sizes))


def _claim(text: str, ours: Estimate, published: int, replicates: int) -> Claim:
    """The paper's sizes are rough, so one agrees within a half of it, or within one person."""
    return sampled_claim(
        f"{text} (participants per group)",
        ours,
        replicates,
        published=published,
        direction=0,
        tolerance=max(published / 2, 1),
        source="Results, power analyses",
    )


def _curves(
    data: ImpulsivityData, gamma: float, conditions: Conditions, published: Mapping[str, float]
) -> Iterator[Figure]:
    """Power against group size for the difference in reward, with a panel for each world."""
    found = [
        (world, variant, effect(data.compare(setting, gamma, "mean_reward")).value)
        for variant, worlds in conditions.items()
        for world, setting in worlds.items()
    ]
    if not (found := [each for each in found if math.isfinite(each[2])]):
        return
    found += [(world, "published", d) for world, d in published.items()]
    table = pd.DataFrame(
        [(*each, n, power(each[2], n, paired=False)) for each in found for n in SIZES],
        columns=["world", "model", "d", "n", "power"],
    )
    table = table[table["n"] <= max(10, 2 * table.loc[table["power"] < 0.95, "n"].max())]
    figure, axes = plots.panels(len(published), size=(3.3, 2.4), sharey=True)
    for axis, world in zip(axes, published, strict=True):
        for model, curve in table[table["world"] == world].groupby("model", sort=False):
            theirs = model == "published"
            colour = "black" if theirs else plots.colour("model", model)
            axis.plot(curve["n"], curve["power"], ":" if theirs else "-", color=colour, label=model)
        axis.axhline(0.8, color="0.6", lw=0.6, label="power of 0.8")
        plots.log_scale(axis, [n for n in (2, 5, 10, 20, 50, 100, 200) if n <= table["n"].max()])
        axis.set(
            title=f"{world.capitalize()} world", xlabel="Participants per group", ylim=(0, 1.03)
        )
    axes[0].set(ylabel="Power")
    plots.legend(figure)
    caption = (
        "The chance that a two-sided test of two groups at the 5 % level finds the difference in "
        "reward, of whichever sign, at our effect size and at the published one. People vary "
        "more than these agents, so a real experiment needs more."
    )
    yield Figure(f"{data.task}_power", f"{data.task.capitalize()}: power", caption, figure, table)


def in_discounting(data: ImpulsivityData) -> Iterator[Finding]:
    """The power curves and claimed group sizes of the discounting task."""

    def size(setting: Setting, direction: int = 0) -> Estimate:
        test = data.compare(setting, discounting.GAMMA, "mean_reward")
        return group_size(effect(test), direction)

    worlds = discounting.WORLDS
    published = {row[0]: row[3] for row in discounting.PUBLISHED if row[1] == "mean_reward"}
    yield from _curves(data, discounting.GAMMA, {"ours": worlds}, published)
    ours = _over([size(worlds[world], np.sign(d)) for world, d in published.items()])
    text = "Discounting: power for reward in both worlds"
    yield _claim(text, ours, 3, discounting.REPLICATES)
    ours = _over([size({**discounting.SAMPLED, **cell}) for cell in SMALL_EFFECTS], mean=True)
    text = "Discounting: power at a true chance of 0.65, mean over beliefs below 0.75"
    yield _claim(text, ours, 200, SMALL_EFFECT_REPLICATES)


def in_beads(data: ImpulsivityData) -> Iterator[Finding]:
    """The power curves and claimed group sizes of the beads task."""

    def size(setting: Setting, output: str, direction: int) -> Estimate:
        return group_size(effect(data.compare(setting, beads.GAMMA, output)), direction)

    published = {row[0]: row[3] for row in beads.PUBLISHED if row[1] == "mean_reward"}
    yield from _curves(data, beads.GAMMA, beads.CONDITIONS, published)
    for reading, worlds in beads.CONDITIONS.items():
        ours = _over([size(setting, "mean_draws", -1) for setting in worlds.values()])
        yield _claim(f"Beads ({reading}): power for beads drawn", ours, 2, beads.REPLICATES)
        ours = size(worlds["uncertain"], "mean_reward", 1)
        text = f"Beads ({reading}): power for I's lead in reward, negative if NI leads"
        yield _claim(text, ours, 20, beads.REPLICATES)


def in_bandit(data: ImpulsivityData) -> Iterator[Finding]:
    """The power curves and claimed group sizes of the bandit."""
    effects = [row for row in bandit.PUBLISHED if row[0] == bandit.LONG]
    world_at = {rate: world for world, rate in bandit.WORLDS.items()}
    published = {world_at[rate]: d for _, rate, output, _, d in effects if output == "mean_reward"}
    conditions = {name.lower(): worlds for name, worlds in bandit.CONDITIONS.items()}
    yield from _curves(data, bandit.GAMMA, conditions, published)
    for solver in bandit.SOLVERS:
        sizes = []
        for _, rate, output, _, d in effects:
            test = data.compare(bandit.design(solver) | {"env.p": rate}, bandit.GAMMA, output)
            sizes.append(group_size(effect(test), np.sign(d)))
        text = f"Bandit ({solver}): power for the smallest effect of Fig. 5C"
        yield _claim(text, _over(sizes), 7, bandit.REPLICATES[bandit.LONG])
