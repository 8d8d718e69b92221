"""The paper's claims about the fits, by its own method and by a search that converges."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from decisionsim.reporting import Claim, Estimate, Finding, Note, Table
from decisionsim.stats import intervals
from decisionsim.studies.foraging import paper
from decisionsim.studies.foraging.behaviour import AFTER_SWITCH, SLOWING, contrasts, early_switch
from decisionsim.studies.foraging.data import OUR_METHOD, PAPERS_METHOD, ForagingCells, by_setting
from decisionsim.studies.foraging.models import scores
from decisionsim.studies.foraging.parameters import curvature

SCORED = {PAPERS_METHOD: "Paper's method", OUR_METHOD: "Converged fits"}
MODELS = ["adaptive", "mvt_learn", "td"]
RELEASED, NOTEBOOK = "the authors' released fits", "the authors' notebook"
TAU_MARGIN = 0.12
SMALLEST_TAU = 0.15
"""That the paper takes for real. A correlation is absent only if it is smaller than this."""
NAMES = {
    "alpha": "α",
    "gamma_base": "γ base",
    "gamma_coef": "γ coef",
    "gamma": "td's γ",
    SLOWING: "slowing after a switch",
    AFTER_SWITCH: "overharvest after a switch",
}
KENDALL = [
    ("alpha", SLOWING, 0.17, "Results, on Fig. 5B"),
    ("gamma_base", SLOWING, -0.036, "Results"),
    ("gamma_coef", SLOWING, -0.10, "Results"),
    ("gamma_coef", AFTER_SWITCH, 0.15, "Results, on Fig. 5D"),
    ("alpha", AFTER_SWITCH, -0.011, "Results"),
    ("gamma_base", AFTER_SWITCH, 0.082, "Results"),
    ("gamma", AFTER_SWITCH, -0.044, NOTEBOOK),
    ("gamma_base", "gamma_coef", 0.20, f"{RELEASED}; the text says positive, but prints −0.33"),
    ("alpha", "gamma_coef", -0.33, RELEASED),
]


def _claim(text: str, ours: Estimate, published: float, margin: float, **rule: Any) -> Claim:
    """The same people give an interval as wide as the published one.

    With two margins of room, ours then fits if our value lies within the published interval.
    """
    rule.setdefault("tolerance", 2 * margin)
    return Claim(text, ours, published, margin, **rule)


def _comparison(fits: pd.DataFrame, without_cv: pd.Index) -> Iterator[Claim]:
    cv, won = scores(fits[~fits["who"].isin(without_cv)], "agent")
    if set(cv) != set(MODELS):
        return
    source = "Fig. 4C, source data of the 110 participants with a score"
    for rival, lead, margin in (("mvt_learn", 16.33, 5.85), ("td", 6.13, 3.21)):
        text = f"adaptive predicts better than {rival} (CV score)"
        yield _claim(text, Estimate.mean(cv[rival] - cv["adaptive"]), lead, margin, source=source)
    share = Estimate.share(won["adaptive"]).times(100)
    text = "adaptive is best for most participants (%)"
    yield _claim(text, share, 64, 8.8, null=50, source="Results")


def _d_margin(d: float, n: int) -> float:
    return float(intervals.critical_t(n - 1) * np.sqrt(1 / n + d * d / (2 * n)))


def _effect(text: str, values: pd.DataFrame, published_t: float, source: str) -> Claim:
    """Cohen's d across the rows, averaged over the columns. The paper gives t."""
    n, published = len(values), published_t / np.sqrt(paper.PARTICIPANTS)
    ours = Estimate()
    if n > 1 and (values.std() > 0).all():
        d = float((values.mean() / values.std()).mean())
        ours = Estimate(d, d - _d_margin(d, n), d + _d_margin(d, n), n)
    margin = round(_d_margin(published, paper.PARTICIPANTS), 2)
    direction = 0 if abs(published_t) < paper.CRITICAL_T else None
    text = f"{text} (Cohen's d)"
    return _claim(text, ours, round(published, 2), margin, direction=direction, source=source)


def _predictions(data: ForagingCells, checks: pd.DataFrame) -> Iterator[Claim]:
    models = dict(list(checks.groupby("agent")))
    for model, does, t in (
        ("adaptive", "overharvests", 8.87),
        ("mvt_learn", "underharvests", -7.26),
        ("td", "harvests optimally", 1.30),
    ):
        if model in models:  # the paper's t is of one session for each participant
            rows = data.sweep.frame(
                ["replicate", "overharvest"], cells=models[model].index.to_numpy()
            )
            sessions = rows.pivot_table("overharvest", "cell", "replicate")
            yield _effect(f"{model} {does}", sessions, t, "Results, on Fig. 4A")
    for rival, published, margin in (("mvt_learn", 2.24, 0.27), ("td", 0.90, 0.35)):
        if {"adaptive", rival} <= set(models):
            ours, theirs = (models[name].set_index("who") for name in ("adaptive", rival))
            poor, neutral, rich = (
                ours[column] - theirs[column]
                for column in ("overharvest_poor", "overharvest_neutral", "overharvest_rich")
            )
            text = f"adaptive exceeds {rival} more on rich planets than on others (digs)"
            found = Estimate.mean(rich - (poor + neutral) / 2)
            yield _claim(text, found, published, margin, source="Fig. 4B, source data")
    for model, t in (("adaptive", 8.63), ("td", 3.11)):
        if model in models:
            values = early_switch(data.planets(models[model])).to_frame()
            yield _effect(f"{model} overharvests more after a switch", values, t, NOTEBOOK)


def _parameters(data: ForagingCells, fits: pd.DataFrame) -> Iterator[Claim]:
    adaptive, td = (fits[fits["agent"] == name].set_index("who") for name in ("adaptive", "td"))
    if adaptive.empty:
        return
    for name, level, share, margin, panel in (
        ("alpha", 0.8, 76, 7.7, "A"),
        ("gamma_coef", 0, 93, 4.8, "C"),
    ):
        text = f"most have {NAMES[name]} above {level} (%)"
        ours = Estimate.share(adaptive[name] > level).times(100)
        yield _claim(text, ours, share, margin, null=50, source=f"Results, on Fig. 5{panel}")
    for name, published, margin, printed in (
        ("gamma_base", 0.134, 0.051, "0.080"),
        ("gamma_coef", 0.0226, 0.0127, "0.021"),
    ):
        text = f"{NAMES[name]} is U-shaped in α (coefficient of α squared)"
        source = f"{RELEASED}; the text prints {printed}, on a scale that it does not give"
        ours = curvature(adaptive["alpha"], adaptive[name])
        yield _claim(text, ours, published, margin, source=source)
    found = contrasts(data.people) if len(data.people) else {}
    values = adaptive[["alpha", "gamma_base", "gamma_coef"]].assign(
        gamma=td["gamma"], **{test: found.get(test, np.nan) for test in (SLOWING, AFTER_SWITCH)}
    )
    for first, second, tau, source in KENDALL:
        ours = Estimate.correlation(values[first], values[second], "kendall")
        claim = partial(_claim, ours=ours, published=tau, margin=TAU_MARGIN, source=source)
        text = f"{NAMES[first]} {{}} {NAMES[second]} (Kendall's τ)"
        if np.isnan(ours.value):
            continue
        if abs(tau) < TAU_MARGIN:
            yield claim(text.format("is unrelated to"), direction=0, tolerance=SMALLEST_TAU)
        else:
            yield claim(text.format("rises with" if tau > 0 else "falls with"))


def _of_setting(cells: pd.DataFrame, setting: str) -> pd.DataFrame:
    """One cell for each participant and model: that of the largest search."""
    cells = cells[cells["setting"] == setting]
    if cells.empty:
        return cells
    cells = cells.sort_values(list(paper.EFFORT), ascending=False, kind="stable")
    return cells.drop_duplicates(["agent", "who"])


def scored(data: ForagingCells) -> Iterator[Finding]:
    """Verdicts on the paper's participants; for any others, only the same quantities."""
    all_fits, all_checks = (
        paper.as_published(data.cells(task)) for task in ("foraging_fit", "foraging_check")
    )
    if all_fits.empty:
        return
    is_papers, rows = paper.are_the_participants(data.sweep, all_fits), []
    signatures = paper.signatures(data.sweep, all_fits)
    without_cv = signatures.index[signatures.isin(paper.WITHOUT_CV) & is_papers]
    for setting, _, _ in by_setting(all_fits):
        fits, checks = _of_setting(all_fits, setting), _of_setting(all_checks, setting)
        design = {"agent": 1, "who": paper.PARTICIPANTS}
        short = paper.smaller_search(fits) or data.sweep.lacks(fits, design)
        fewer = short or data.sweep.lacks(checks, design, paper.EFFORT["task.simulations"])
        for claims, lacks in (
            (_comparison(fits, without_cv), short),
            (_predictions(data, checks), fewer),
            (_parameters(data, fits), short),
        ):
            for claim in claims:
                rows.append((claim.text, setting, *claim.ours, claim.published))
                if is_papers and setting in SCORED:
                    yield replace(claim, text=f"{SCORED[setting]}: {claim.text}", lacks=lacks)
    table = pd.DataFrame(rows, columns=["finding", "setting", "value", "low", "high", "published"])
    table = table.iloc[np.argsort(pd.factorize(table["finding"])[0], kind="stable")]
    if not is_papers:
        yield Note(
            "These are not the paper's 116 participants, so its claims about people get no "
            "verdict. The next table measures the same quantities on these data."
        )
    caption = "Each quantity with its 95 % interval, beside its value in the paper's participants."
    yield Table("foraging_findings", "The paper's findings about the fits", caption, table)
