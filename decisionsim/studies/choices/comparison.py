"""Which model fits best."""

from collections.abc import Iterator

import pandas as pd

from decisionsim.fitting.comparison import random_effects, wins
from decisionsim.reporting import Estimate, Figure, Finding, Note, Table, plots
from decisionsim.results.narrow_ranges import MAY_DECIDE, narrow_ranges
from decisionsim.studies.choices.data import FitSetting, criterion, listed

SCORES = ("nll", "aic", "bic", "ibic", "loo", "cv")
DECISIVE, MOST_K = 0.95, 0.7


def models(setting: FitSetting) -> Iterator[Finding]:
    """The models' summed scores, and their comparison as random effects."""
    fits = setting.rows("fit", [*SCORES, "free", "trials", "pareto_k"])
    names = list(fits["model"].unique())
    if len(names) < 2:
        return
    column, words = criterion(fits)
    numbers = fits.astype(dict.fromkeys(SCORES, float)).groupby(["participant", "model"])
    wide = numbers[list(SCORES)].sum(min_count=1).unstack()
    trials = numbers["trials"].sum().unstack()  # a condition's fit may have failed for one model
    complete = wide[
        trials.notna().all(axis=1) & ((trials.nunique(axis=1) == 1) | (column != "loo"))
    ]
    if complete.empty:
        yield Note("No participant has a fit of every model, so the models are not compared.")
        return
    scores = complete[column][names].to_numpy()
    best, effects = wins(scores), random_effects(-scores / 2)
    table = pd.DataFrame({"model": names, "free": fits.groupby("model")["free"].max()[names].array})
    for score in SCORES:
        if len(present := complete[score][names].dropna()):
            table[score] = present.sum().to_numpy()
    table[f"best_by_{column}"] = best.sum(axis=0)
    if len(held_out := complete["cv"][names].dropna()):
        table["best_by_cv"] = wins(held_out.to_numpy()).sum(axis=0)
    table["frequency"], table["protected_exceedance"] = effects.frequency, effects.protected

    top, count = int(effects.protected.argmax()), len(complete)
    verdict = "is the most frequent model"
    if effects.protected[top] < DECISIVE:
        verdict = "leads, but the data do not settle which model is the most frequent"
    text = (
        f"{names[top]} {verdict}: its protected exceedance probability is "
        f"{effects.protected[top]:.2f}, and by {words} it fits {best[:, top].sum():g} of {count:,} "
        "participants best."
    )
    if column == "loo":
        first, second = scores.sum(axis=0).argsort()[:2]
        gaps = scores[:, second] - scores[:, first]
        text += (
            f" {names[first]} predicts people who were left out best: its summed LOO is "
            f"{gaps.sum():.1f} below that of {names[second]}, with a standard error of "
            f"{gaps.std(ddof=1) * count**0.5:.1f}."
        )
    if doubtful := list(fits.loc[fits["pareto_k"] > MOST_K, "participant"].unique()):
        text += (
            f" Participants {listed(doubtful)} sway the group too much for their LOO to be "
            f"reliable (Pareto k above {MOST_K}): see whether ibic and cv agree."
        )
    if count < len(wide):
        text += f" {len(wide) - count:,} more lack a fit of some model, and are left out."
    if narrow := narrow_ranges(setting.sweep, setting.cells.index.to_numpy()):
        text += f" {MAY_DECIDE} {' '.join(narrow)}"
    yield Note(setting.title("Comparison") + f": {text}")
    caption = (
        f"Scores are sums over {count:,} participants, and lower is better. Models that tie share "
        f"a participant. The last two columns are from a random-effects comparison of {words}: the "
        "expected share of the population, and the probability of being the most frequent model. "
        "That allows for all being equally frequent, which has probability "
        f"{effects.omnibus_risk:.2g}."
    )
    yield Table(setting.name("comparison"), setting.title("Model comparison"), caption, table)

    figure, (counts, margins, protected) = plots.panels(3, size=(2.8, 2.7))
    behind = [Estimate.mean(scores[:, at] - scores[:, top]) for at in range(len(names))]
    for axis, values, label in (
        (counts, map(Estimate.exact, best.sum(axis=0)), f"Participants fitted best by {words}"),
        (margins, behind, f"{words} above {names[top][:24]}"),
        (protected, map(Estimate.exact, effects.protected), "Protected exceedance probability"),
    ):
        shown = (
            pd.DataFrame(map(tuple, values))
            .set_axis(["mean", "low", "high"], axis=1)
            .assign(model=names)
        )
        plots.bars(axis, shown, "model", quantity="agent")
        axis.set(xlabel="Model", ylabel=label)
    counts.locator_params(axis="y", integer=True)
    protected.set_ylim(0, 1)
    caption = "Panel b has means and 95 % intervals across participants."
    yield Figure(setting.name("best"), setting.title("The best model"), caption, figure, table)
