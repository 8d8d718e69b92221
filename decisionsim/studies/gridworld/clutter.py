"""Land: survival by clutter and budget, and habit against planning (Fig. 3)."""

from collections.abc import Iterator

import pandas as pd

from decisionsim.reporting import Claim, Estimate, Figure, Finding, Table, plots
from decisionsim.stats.inference import rank_tests
from decisionsim.studies.gridworld.data import (
    ENTROPY,
    MAP,
    PERCENT,
    POINTS,
    SURVIVAL,
    Data,
    by_clutter,
    mean_gap,
    per_map,
    per_unit,
)

PUBLISHED = {  # survival in per cent at entropy 0.0 to 0.9
    100: (5.7, 8.4, 8.5, 10.8, 21.4, 20.9, 18.5, 12.4, 14.3, 17.9),
    1000: (9.3, 12.4, 13.5, 14.8, 28.5, 30.5, 27.7, 15.9, 14.2, 22.8),
    5000: (9.3, 13.0, 16.2, 18.7, 37.6, 39.5, 32.6, 17.0, 15.7, 23.1),
}
# Mid clutter minus low, and minus high: each a published value with its margin.
SURVIVAL_PEAK = {
    100: ((11.9, 3.0), (5.4, 4.1)),
    1000: ((16.4, 4.0), (11.3, 5.2)),
    5000: ((22.2, 5.0), (17.9, 5.9)),
}
BENEFIT_PEAK = (8.1, 2.3), (9.6, 3.2)
BUDGET_GAIN = {1000: (5.1, 1.3), 5000: (8.4, 1.7)}
LEAD = {"low": (3.0, 1.9), "mid": (27.6, 4.2), "high": (0.75, 3.6)}
Published = tuple[float | None, float]
"""A value, if there is one, and its margin."""
UNKNOWN = (None, 0), (None, 0)


def peak_claims(
    frame: pd.DataFrame,
    column: str | int,
    what: str,
    published: tuple[Published, Published] = UNKNOWN,
    within: tuple[float, float] = POINTS,
) -> Iterator[Claim]:
    groups = by_clutter(frame, column)
    for other, figures in zip(("low", "high"), published, strict=True):
        ours = Estimate.difference(groups["mid"], groups[other]).within(*within)
        yield Claim(f"Land: {what} is higher at mid than at {other} clutter", ours, *figures)


def survival(data: Data) -> Iterator[Finding]:
    if not data.budgets:
        return
    maps, budgets, top = data.maps, data.budgets, data.budgets[-1]
    timeouts = per_unit(data.land("planner"), MAP, "timed_out").reset_index()
    curves = pd.concat(
        plots.estimates(source, ["entropy"], budget, within=PERCENT).assign(
            budget=budget, measure=measure
        )
        for measure, source in (("survived", maps), ("timed_out", timeouts))
        for budget in budgets
    )
    gain = (
        plots.estimates(maps, ["entropy"], "benefit", within=POINTS)
        .assign(measure="benefit")
        .dropna(subset="mean")
    )
    figure, axes = plots.panels(3 if len(gain) else 2)
    for axis, measure, label in zip(
        axes, ("survived", "timed_out"), (SURVIVAL, "Timeouts (%)"), strict=False
    ):
        plots.lines(axis, curves[curves["measure"] == measure], "entropy", "budget", budgets)
        axis.set(xlabel=ENTROPY, ylabel=label)
        axis.set_ylim(bottom=0)
    if top in PUBLISHED:
        style = {"color": "black", "ls": ":", "label": f"{top}, published"}
        axes[0].plot([level / 10 for level in range(10)], PUBLISHED[top], **style)
    if len(gain):
        plots.lines(axes[2], gain, "entropy")
        axes[2].set(xlabel=ENTROPY, ylabel="Planning benefit (points)")
    plots.legend(figure, "Simulations per move")
    caption = (
        "Fig. 3a and b, with timeouts apart from deaths. Means with 95 % intervals across maps."
    )
    yield Figure(
        "clutter_survival", "Survival by clutter", caption, figure, pd.concat([curves, gain])
    )

    measured = {"survival": "planner", "planning benefit": "benefit"}
    tests = pd.concat(
        rank_tests(by_clutter(maps, c)).assign(measure=m) for m, c in measured.items()
    )
    if len(tests):
        caption = "Across maps; pairs are corrected by Bonferroni's method."
        yield Table("clutter_tests", "Tests between levels of clutter", caption, tests)

    whole = maps["entropy"].nunique() == 10 and budgets[0] == 100
    yield Claim(
        f"Land: survival at budget {top} exceeds that at budget {budgets[0]} (points)",
        mean_gap(maps[top] - maps[budgets[0]]) if len(budgets) > 1 else Estimate(),
        *(BUDGET_GAIN.get(top, (None, 0)) if whole else (None, 0)),
    )
    yield from peak_claims(
        maps, top, f"survival at budget {top} (points)", SURVIVAL_PEAK.get(top, UNKNOWN)
    )
    published = BENEFIT_PEAK if budgets == list(PUBLISHED) else UNKNOWN
    yield from peak_claims(maps, "benefit", "planning benefit (points)", published)


def habit_against_planning(data: Data) -> Iterator[Finding]:
    if not data.budgets:
        return
    maps, top = data.maps, data.budgets[-1]
    omniscient = data.land("habit", {"env.predator.omniscient": True})
    maps = maps.join(per_map(omniscient).rename("omniscient"), on=MAP)
    names = {
        "planner": f"planner, {top}",
        "habit": "habit",
        "omniscient": "habit, omniscient predator",
    }
    if maps["habit"].notna().any():
        curves = pd.concat(
            plots.estimates(maps, ["entropy"], column, within=PERCENT).assign(series=name)
            for column, name in names.items()
        ).dropna(subset="mean")
        figure, (axis,) = plots.panels(size=(4.6, 3))
        plots.lines(axis, curves, "entropy", "series")
        axis.set(xlabel=ENTROPY, ylabel=SURVIVAL, ylim=(0, None))
        plots.legend(figure)
        caption = (
            "Fig. 3j. In the authors' code the habit faces an omniscient predator and the planner "
            "does not; here both face the same one unless it says otherwise."
        )
        yield Figure("clutter_habit", "Habit against planning", caption, figure, curves)

    comparable = top == 5000 and (data.land("habit")["library"] == 5000).all()
    lead = by_clutter(maps.assign(lead=maps["planner"] - maps["habit"]), "lead")
    published = LEAD["mid"] if comparable else (None, 0)
    yield Claim(
        "Land: planning beats habit at mid clutter (points)", mean_gap(lead["mid"]), *published
    )
    if maps["omniscient"].notna().any():
        unfair = by_clutter(maps.assign(lead=maps["planner"] - maps["omniscient"]), "lead")["mid"]
        text = "Land: the same, with an omniscient predator for the habit only (points)"
        yield Claim(text, mean_gap(unfair), *published)
    for level in ("low", "high"):
        yield Claim(
            f"Land: habit is about as good at {level} clutter (planner minus habit, points)",
            mean_gap(lead[level]) if comparable else Estimate(),
            *LEAD[level],
            direction=0,
            resolution=5,
        )
