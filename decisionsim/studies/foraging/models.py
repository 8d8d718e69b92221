"""The fits: which model wins, what the models predict, and their parameters (Figs. 4 and 5)."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from decisionsim.reporting import Claim, Estimate, Figure, Finding, Table, plots
from decisionsim.studies.foraging.behaviour import contrasts, effect_claim, t_tests
from decisionsim.studies.foraging.data import BY_PERSON, OVERHARVEST, Data, gap
from decisionsim.tasks.foraging.params import TYPES

PUBLISHED_CV = {"adaptive": 16.55, "mvt_learn": 32.31, "td": 22.47}
PUBLISHED_T = {"adaptive": 8.87, "mvt_learn": -7.26, "td": 1.30}
# A fitted parameter, its threshold, the share above it, and its Kendall correlation.
PUBLISHED_SHARES = {"alpha": (0.8, 76, 7.8, 0.17), "gamma_coef": (0, 93, 4.6, 0.15)}
CORRELATED_WITH = {
    "alpha": ("decision time, switch minus no switch", "Decision time, switch minus none (z)"),
    "gamma_coef": (
        "overharvest, switch minus no switch, poor and neutral",
        "Overharvest, switch minus none (digs)",
    ),
}


def comparison(data: Data) -> Iterator[Finding]:
    fits = data.cells("foraging_fit")
    if fits.empty:
        return
    scores = {
        visits: part.pivot_table(index="who", columns="model", values="cv").dropna()
        for visits, part in fits.groupby("visits")
    }
    rows = [
        (
            visits,
            model,
            len(cv),
            *Estimate.mean(cv[model]),
            *Estimate.share(cv.idxmin(axis=1) == model).times(100),
        )
        for visits, cv in scores.items()
        for model in cv
    ]
    columns = ["visits", "model", "n", "mean", "low", "high", "best", "best_low", "best_high"]
    extras = fits.groupby(["visits", "model"])[["at_edge", "share_scored"]].mean()
    table = pd.DataFrame(rows, columns=columns).join(extras, on=["visits", "model"])
    figure, axes = plots.panels(2)
    plots.bars(axes[0], table, "visits", "model")
    plots.bars(
        axes[1],
        table.assign(mean=table["best"], low=table["best_low"], high=table["best_high"]),
        "visits",
        "model",
    )
    axes[0].set(xlabel="env.visits", ylabel="Cross-validation score (digs squared)")
    axes[1].set(xlabel="env.visits", ylabel="Participants best predicted (%)")
    plots.legend(figure)
    caption = "Fig. 4C; lower scores are better. Under clock, only planets reached are scored."
    yield Figure("foraging_comparison", "Model comparison", caption, figure, table)
    caption = "mean is the score, best the per cent of wins, and at_edge a share of the fits."
    yield Table("foraging_scores", "Cross-validation scores", caption, table)

    for visits, cv in scores.items():
        for rival in ("mvt_learn", "td") if set(PUBLISHED_CV) == set(cv) else ():
            # Only differences of means were published; their margin is taken to be like ours.
            ours = Estimate.mean(cv[rival] - cv["adaptive"])
            published = round(PUBLISHED_CV[rival] - PUBLISHED_CV["adaptive"], 2)
            text = f"Fits ({visits}): adaptive predicts better than {rival} (CV score)"
            yield Claim(text, ours, published)
        if set(PUBLISHED_CV) == set(cv):
            ours = Estimate.share(cv.idxmin(axis=1) == "adaptive").times(100)
            yield Claim(
                f"Fits ({visits}): adaptive is best for most participants (%)", ours, 64, 9, null=50
            )


def predictions(data: Data) -> Iterator[Finding]:
    cells = data.cells("foraging_check")
    if cells.empty:
        cells = data.cells("foraging").query("agent != 'mvt'")
    if cells.empty:
        return
    names = {"all": "overharvest", **{name: f"overharvest_{name}" for name in TYPES}}
    means = cells.groupby(BY_PERSON)[list(names.values())].mean().reset_index()
    observed, kind = pd.DataFrame(), data.people.get("galaxy")
    if kind is not None:
        masks = [kind >= 0, *(kind == galaxy for galaxy in range(3))]
        observed = pd.DataFrame(
            {
                c: gap(data.people, "overharvest", m)
                for c, m in zip(names.values(), masks, strict=True)
            }
        )
    settings = list(means.groupby("visits"))
    order = [*means["model"].unique(), "participants"]
    figure, axes = plots.panels(len(settings), size=(4.2, 2.9), sharey=True)
    tables = []
    for axis, (visits, part) in zip(axes, settings, strict=True):
        part = pd.concat([part, observed.assign(model="participants")])
        tables.append(
            pd.concat(
                plots.estimates(part, ["model"], c).assign(planets=n, visits=visits)
                for n, c in names.items()
            )
        )
        plots.bars(axis, tables[-1], "planets", "model", order)
        axis.set(title=f"env.visits={visits}", xlabel="Planets", ylabel=OVERHARVEST)
    plots.legend(figure)
    caption = "Fig. 4A and B: each model, simulated at each participant's parameters."
    yield Figure("foraging_predictions", "Predictive check", caption, figure, pd.concat(tables))

    if len(observed):
        yield _individuals(
            means[means["visits"] == settings[-1][0]].join(
                observed["overharvest"].rename("observed"), on="who"
            )
        )
    tests = []
    for (visits, model), part in cells.groupby(["visits", "model"]):
        tests.append(
            t_tests(data.planets(part).join(part["who"], on="cell"), visits=visits, model=model)
        )
    caption = "The participants' tests, on each participant's mean over simulated sessions."
    yield Table("foraging_model_tests", "Model-free tests of the models", caption, pd.concat(tests))
    for (visits, model), part in means.groupby(["visits", "model"]):
        if model in PUBLISHED_T:
            yield effect_claim(
                f"Simulated {model} ({visits}): overharvest",
                part["overharvest"],
                PUBLISHED_T[model],
            )


def _individuals(means: Any) -> Figure:
    models = list(means.groupby("model"))[:9]
    figure, axes = plots.panels(len(models), size=(2.9, 2.8), sharex=True, sharey=True)
    for number, (axis, (model, part)) in enumerate(zip(axes, models, strict=True)):
        plots.against_truth(axis, part["observed"], part["overharvest"], model, number)
        axis.set(
            xlabel="Participant's overharvest (digs)",
            ylabel="" if number % 3 else "Model's overharvest (digs)",
        )
    caption = f"A dot is a participant, with env.visits={means['visits'].iloc[0]}."
    return Figure("foraging_individuals", "Predictive check by participant", caption, figure, means)


def _kendall(x: Any, y: Any) -> Estimate:
    """With the interval of Fieller, Hartley and Pearson (1957)."""
    if len(x) < 6 or min(x.nunique(), y.nunique()) < 2:
        return Estimate()
    tau, reach = stats.kendalltau(x, y).statistic, 1.96 * np.sqrt(0.437 / (len(x) - 4))
    return Estimate(
        tau, *np.tanh(np.arctanh(np.clip(tau, -0.999, 0.999)) + np.array([-reach, reach]))
    )


def parameters(data: Data) -> Iterator[Finding]:
    fits = data.cells("foraging_fit").query("model == 'adaptive'")
    if fits.empty:
        return
    found = contrasts(data.people) if len(data.people) else {}
    figure, axes = plots.panels(4 if found else 2, 2, size=(3.6, 2.6))
    claims, tables = [], []
    for number, (visits, part) in enumerate(fits.groupby("visits")):
        part, colour = part.groupby("who")[list(PUBLISHED_SHARES)].mean(), plots.COLOURS[number]
        for column, (name, (level, share, margin, tau)) in enumerate(PUBLISHED_SHARES.items()):
            edges = np.histogram_bin_edges(fits[name], 20)
            axes[column].hist(
                part[name], edges, histtype="step", color=colour, lw=1.4, label=visits
            )
            axes[column].axvline(level, color="black", ls=":", lw=1)
            axes[column].set(xlabel=name, ylabel="Participants")
            ours = Estimate.share(part[name] > level).times(100)
            claims.append(
                Claim(
                    f"Fits ({visits}): most have {name} above {level} (%)",
                    ours,
                    share,
                    margin,
                    null=50,
                )
            )
            if found:
                test, label = CORRELATED_WITH[name]
                part[test] = found[test]
                both = part[[name, test]].dropna()
                axes[2 + column].plot(
                    both[name], both[test], plots.MARKERS[number], color=colour, ms=3, alpha=0.6
                )
                axes[2 + column].set(xlabel=name, ylabel=label)
                text = f"Fits ({visits}): {name} rises with {test} (Kendall's τ)"
                claims.append(Claim(text, _kendall(both[name], both[test]), tau, 0.12))
        tables.append(part.reset_index().assign(visits=visits))
    plots.legend(figure, "env.visits")
    caption = "Fig. 5, for the adaptive model. Dotted lines are the paper's thresholds."
    yield Figure("foraging_parameters", "Fitted parameters", caption, figure, pd.concat(tables))
    yield from claims
