"""The fits: which model wins, what the models predict (Fig. 4), and what can be recovered."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from decisionsim.fitting.comparison import wins
from decisionsim.reporting import Estimate, Figure, Finding, Note, Table, plots
from decisionsim.results.narrow_ranges import MAY_DECIDE, narrow_ranges
from decisionsim.studies import recovery
from decisionsim.studies.foraging.behaviour import EARLY_SWITCH, contrasts, t_tests
from decisionsim.studies.foraging.data import (
    OVERHARVEST,
    PEOPLE,
    SETTINGS_IN_WORDS,
    ForagingCells,
    by_setting,
    main_settings,
    model_name,
)
from decisionsim.tasks.foraging.params import TYPES

PLANETS = {"overharvest, overall": "all", **{f"overharvest, {name}": name for name in TYPES}}
MEASURES = {
    "mean": "Cross-validation score (digs squared)",
    "behind": "Score minus the leader's",
    "best": "Participants best predicted (%)",
}


def scores(fits: pd.DataFrame, model: str = "model") -> tuple[pd.DataFrame, pd.DataFrame]:
    """By participant and model: the score, and the share of the win, which ties divide."""
    cv = fits.pivot_table(index="who", columns=model, values="cv").dropna()
    return cv, pd.DataFrame(wins(cv.to_numpy(float)), cv.index, cv.columns)


def comparison(data: ForagingCells) -> Iterator[Finding]:
    """Fig. 4C: the models' cross-validation scores."""
    fits = data.fits("foraging_fit")
    if fits.empty:
        return
    if narrow := narrow_ranges(data.sweep, fits.index.to_numpy()):
        yield Note(" ".join([MAY_DECIDE, *narrow] if fits["model"].nunique() > 1 else narrow))
    rows = []
    for setting, _, part in by_setting(fits):
        cv, won = scores(part)
        for model in cv:
            score, best = Estimate.mean(cv[model]), Estimate.share(won[model]).times(100)
            behind = Estimate.mean(cv[model] - cv[cv.mean().idxmin()])
            rows.append((setting, model, len(cv), *score.within(0, np.inf), *best, *behind))
    columns = ["setting", "model", "n", "mean", "low", "high"]
    columns += [f"{name}{end}" for name in ("best", "behind") for end in ("", "_low", "_high")]
    extras = fits.groupby(["setting", "model"])[["loss", "at_edge", "share_scored"]].mean()
    table = pd.DataFrame(rows, columns=columns).join(extras, on=["setting", "model"])
    if table.empty:  # no participant has a fit of every model yet
        return
    many = table["setting"].nunique() > 1
    size = (5.5, 1.8) if many else (2.6, 2.3)
    figure, axes = plots.panels(3, 1 if many else 3, size=size, sharex=True)
    for axis, (name, label) in zip(axes, MEASURES.items(), strict=True):
        ends = ("mean", "low", "high") if name == "mean" else (name, f"{name}_low", f"{name}_high")
        drawn = table[["model", *ends]].set_axis(["model", "mean", "low", "high"], axis=1)
        drawn["setting"] = table["setting"].str.replace(", ", ",\n")
        plots.bars(axis, drawn, "setting", "model", quantity="agent")
        axis.set_ylabel(label)
        if not many:
            axis.set_xticks([])
    axes[-1].set_ylim(0, 100)
    plots.legend(figure, "Model")
    is_papers_task = (fits["env"] == "participants").any()
    caption = (
        "Lower scores are better. The leader has the lowest mean, and differences from it are "
        "paired by participant. Bars show 95 % intervals across all the participants."
    )
    caption += "" if many else f" Setting: {table['setting'].iloc[0]}."
    caption = f"Fig. 4C. {caption} {SETTINGS_IN_WORDS}" if is_papers_task else caption
    yield Figure("foraging_comparison", "Model comparison", caption, figure, table)
    caption = (
        "mean is the score, and best the per cent of participants for whom a model wins. behind is "
        "its score minus the leader's, paired by participant. at_edge is the share of fits with a "
        "parameter at an end of its range."
    )
    yield Table("foraging_scores", "Cross-validation scores", caption, table)


def recovered(data: ForagingCells) -> Iterator[Finding]:
    """Parameter recovery and model recovery, in each setting."""
    names = {"task.generator": "generator", "who": "participant", "task.dataset": "dataset"}
    for setting, ending, cells in by_setting(data.fits("foraging_recovery")):
        section = recovery.RecoverySection(f"foraging_{{}}_{ending}", setting, model_name)
        fits = cells[["model", "cv", *names]].rename(columns=names)
        found = data.sweep.frame(["name", "value", "true"], "parameters", cells.index.to_numpy())
        found = found.rename(columns={"value": "estimate"}).join(fits, on="cell")
        yield from recovery.parameters(section, found)
        yield from recovery.models(section, fits, ["cv"], "cross-validation")


def predictions(data: ForagingCells) -> Iterator[Finding]:
    """Fig. 4A and B: the fitted models' overharvest beside the participants'."""
    cells = data.cells("foraging_check")
    if cells.empty:
        cells = data.cells("foraging").query("agent != 'mvt' and not beliefs")
    if cells.empty:
        return
    found = {
        key: contrasts(data.planets(part)) for key, part in cells.groupby(["setting", "model"])
    }
    tests = pd.concat(
        t_tests(each, setting=setting, model=model) for (setting, model), each in found.items()
    )
    observed = contrasts(data.people) if len(data.people) else {}
    settings = [setting for setting, _, _ in by_setting(cells)]
    people = [t_tests(observed, setting=setting, model=PEOPLE) for setting in settings]
    both = pd.concat([*(people if observed else ()), tests])
    if both.empty:
        return
    order = [PEOPLE] * bool(observed) + list(tests["model"].unique())

    table = both.assign(planets=both["test"].map(PLANETS)).dropna(subset="planets")
    figure, axes = plots.panels(len(settings), 2, size=(3.6, 2.4), sharey=True)
    for number, (axis, setting) in enumerate(zip(axes, settings, strict=True)):
        own = table[table["setting"] == setting]
        plots.bars(axis, own, "planets", "model", order, quantity="agent")
        axis.set(
            title=setting.capitalize(), xlabel="Planets", ylabel="" if number % 2 else OVERHARVEST
        )
    plots.legend(figure, " ")
    caption = (
        "Fig. 4A and B. Each model is simulated at each participant's parameters. Bars show 95 % "
        "intervals across participants."
    )
    yield Figure("foraging_predictions", "Predictive check", caption, figure, table)

    main = main_settings(cells)
    if len(table := both[(both["test"] == EARLY_SWITCH) & both["setting"].isin(main)]):
        yield _switches(table, order)
    if observed:
        name = "overharvest, overall"
        own = {model: each[name] for (setting, model), each in found.items() if setting == main[-1]}
        yield _individuals(own, observed[name], main[-1])
    caption = "The participants' tests, on each participant's mean over simulated sessions."
    yield Table("foraging_model_tests", "Model-free tests of the models", caption, tests)


def _switches(table: pd.DataFrame, order: list[str]) -> Figure:
    figure, (axis,) = plots.panels(size=(4, 2.6))
    drawn = table.assign(setting=table["setting"].str.replace(", ", ",\n"))
    plots.bars(axis, drawn, "setting", "model", order, quantity="agent")
    axis.set_ylabel("Overharvest, switch minus no switch (digs)")
    plots.legend(figure, " ")
    caption = (
        "On poor and neutral planets of the first three blocks, as in the authors' supplementary "
        "analysis. Bars show 95 % intervals across participants."
    )
    return Figure("foraging_switches", "Overharvest after a switch", caption, figure, table)


def _individuals(simulated: dict[str, pd.Series], observed: pd.Series, setting: str) -> Figure:
    table = pd.DataFrame(simulated).rename_axis("who").assign(observed=observed)
    models = list(simulated)[:9]
    figure, axes = plots.panels(len(models), size=(2.6, 2.6), sharex=True, sharey=True)
    for number, (axis, model) in enumerate(zip(axes, models, strict=True)):
        colour = plots.colour("agent", model)
        plots.against_truth(axis, table["observed"], table[model], model_name(model), colour)
        axis.set_xlabel("Participant's overharvest (digs)")
        axis.set_ylabel("" if number % 3 else "Model's overharvest (digs)")
    caption = f"A dot is a participant, and the line marks equality. Setting: {setting}."
    title = "Predictive check by participant"
    return Figure("foraging_individuals", title, caption, figure, table.reset_index())
