"""The fits: which model wins, what the models predict, and their parameters (Figs. 4 and 5)."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from decisionsim.fitting.comparison import wins
from decisionsim.reporting import Claim, Estimate, Figure, Finding, Table, plots
from decisionsim.studies.foraging.behaviour import contrasts, effect_claim, t_tests
from decisionsim.studies.foraging.data import BY_PERSON, OVERHARVEST, Data, by_setting, gap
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


def _ticks(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(
        setting=table["setting"].str.replace(", ", "\n").str.removesuffix(" search")
    )


def comparison(data: Data) -> Iterator[Finding]:
    fits = data.fits("foraging_fit")
    if fits.empty:
        return
    rows, claims = [], []
    for setting, _, part in by_setting(fits):
        cv = part.pivot_table(index="who", columns="model", values="cv").dropna()
        won = pd.DataFrame(wins(cv.to_numpy(float)), cv.index, cv.columns)
        best = {model: Estimate.share(won[model]).times(100) for model in cv}
        for model in cv:
            score = Estimate.mean(cv[model]).within(0, np.inf)
            rows.append((setting, model, len(cv), *score, *best[model]))
        if set(PUBLISHED_CV) == set(cv) and part["env"].iloc[0] == "participants":
            for rival in ("mvt_learn", "td"):
                # Only differences of means were published; their margin is taken to be like ours.
                published = round(PUBLISHED_CV[rival] - PUBLISHED_CV["adaptive"], 2)
                text = f"Fits ({setting}): adaptive predicts better than {rival} (CV score)"
                claims.append(Claim(text, Estimate.mean(cv[rival] - cv["adaptive"]), published))
            text = f"Fits ({setting}): adaptive is best for most participants (%)"
            claims.append(Claim(text, best["adaptive"], 64, 9, null=50))

    columns = ["setting", "model", "n", "mean", "low", "high", "best", "best_low", "best_high"]
    extras = fits.groupby(["setting", "model"])[["loss", "at_edge", "share_scored"]].mean()
    table = pd.DataFrame(rows, columns=columns).join(extras, on=["setting", "model"])
    shares = table.assign(mean=table["best"], low=table["best_low"], high=table["best_high"])
    figure, axes = plots.panels(2, size=(3.8, 2.9))
    plots.bars(axes[0], _ticks(table), "setting", "model")
    plots.bars(axes[1], _ticks(shares), "setting", "model")
    axes[0].set_ylabel("Cross-validation score (digs squared)")
    axes[1].set_ylabel("Participants best predicted (%)")
    plots.legend(figure)
    caption = "Fig. 4C; lower scores are better. Under clock, only planets reached are scored."
    yield Figure("foraging_comparison", "Model comparison", caption, figure, table)
    caption = "mean is the score, best the per cent of wins, and at_edge a share of the fits."
    yield Table("foraging_scores", "Cross-validation scores", caption, table)
    yield from claims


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
    settings = list(means.groupby("setting"))
    order = [*means["model"].unique(), "participants"]
    figure, axes = plots.panels(len(settings), size=(4.2, 2.9), sharey=True)
    tables = []
    for axis, (setting, part) in zip(axes, settings, strict=True):
        part = pd.concat([part, observed.assign(model="participants")])
        tables.append(
            pd.concat(
                plots.estimates(part, ["model"], c).assign(planets=n, setting=setting)
                for n, c in names.items()
            )
        )
        plots.bars(axis, tables[-1], "planets", "model", order)
        axis.set(title=f"{setting}", xlabel="Planets", ylabel=OVERHARVEST)
    plots.legend(figure)
    caption = "Fig. 4A and B: each model, simulated at each participant's parameters."
    yield Figure("foraging_predictions", "Predictive check", caption, figure, pd.concat(tables))

    if len(observed):
        # The default setting, if it ran.
        own = max(settings, key=lambda each: ("participant" in each[0], "converged" in each[0]))[1]
        yield _individuals(own.join(observed["overharvest"].rename("observed"), on="who"))
    tests = []
    for (setting, model), part in cells.groupby(["setting", "model"]):
        tests.append(t_tests(data.planets(part), setting=setting, model=model))
    caption = "The participants' tests, on each participant's mean over simulated sessions."
    yield Table("foraging_model_tests", "Model-free tests of the models", caption, pd.concat(tests))
    for (setting, model), part in means.groupby(["setting", "model"]):
        if model in PUBLISHED_T:
            yield effect_claim(
                f"Simulated {model} ({setting}): overharvest",
                part["overharvest"],
                PUBLISHED_T[model],
            )


def _individuals(means: pd.DataFrame) -> Figure:
    models = list(means.groupby("model"))[:9]
    figure, axes = plots.panels(len(models), size=(2.9, 2.8), sharex=True, sharey=True)
    for number, (axis, (model, part)) in enumerate(zip(axes, models, strict=True)):
        plots.against_truth(axis, part["observed"], part["overharvest"], model, number)
        axis.set(
            xlabel="Participant's overharvest (digs)",
            ylabel="" if number % 3 else "Model's overharvest (digs)",
        )
    caption = f"A dot is a participant, under the setting {means['setting'].iloc[0]}."
    return Figure("foraging_individuals", "Predictive check by participant", caption, figure, means)


def parameters(data: Data) -> Iterator[Finding]:
    fits = data.cells("foraging_fit").query("model == 'adaptive'")
    if fits.empty:
        return
    found = contrasts(data.people) if len(data.people) else {}
    figure, axes = plots.panels(4 if found else 2, 2, size=(3.6, 2.6))
    claims, tables = [], []
    for number, (setting, part) in enumerate(fits.groupby("setting")):
        part, colour = part.groupby("who")[list(PUBLISHED_SHARES)].mean(), plots.COLOURS[number]
        for column, (name, (level, share, margin, tau)) in enumerate(PUBLISHED_SHARES.items()):
            edges = np.histogram_bin_edges(fits[name], 20)
            axes[column].hist(
                part[name], edges, histtype="step", color=colour, lw=1.4, label=setting
            )
            axes[column].axvline(level, color="black", ls=":", lw=1)
            axes[column].set(xlabel=name, ylabel="Participants")
            ours = Estimate.share(part[name] > level).times(100)
            claims.append(
                Claim(
                    f"Fits ({setting}): most have {name} above {level} (%)",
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
                text = f"Fits ({setting}): {name} rises with {test} (Kendall's τ)"
                claims.append(
                    Claim(text, Estimate.correlation(both[name], both[test], "kendall"), tau, 0.12)
                )
        tables.append(part.reset_index().assign(setting=setting))
    plots.legend(figure)
    caption = "Fig. 5, for the adaptive model. Dotted lines are the paper's thresholds."
    yield Figure("foraging_parameters", "Fitted parameters", caption, figure, pd.concat(tables))
    yield from claims
