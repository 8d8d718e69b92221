"""Predictive checks: do the fitted models, left to choose for themselves, behave as people did?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from decisionsim.common.arrays import Floats
from decisionsim.fitting.sessions import Session
from decisionsim.reporting import Estimate, Figure, Finding, Note, Table, plots
from decisionsim.stats.inference import compare_samples
from decisionsim.studies.choices.data import FitSetting, listed
from decisionsim.tasks.choices.behaviour import measures

PEOPLE = "participants"
MEASURES = {
    "p_first": "Choices of the first option",
    "mean_outcome": "Outcome",
    "p_repeat": "Repeats",
    "p_repeat_after_high": "Repeats after a high outcome",
    "p_repeat_after_low": "Repeats after a low outcome",
}
BINS = 12
NOTABLE = 0.05
"""A miss is put in words if it exceeds this part of the measure's range, and is significant."""


def _sums(found: dict[str, Floats], width: int) -> Floats:
    """``[measure, bin, 2]``: a measure's sum over sessions and a bin's trials, and its count."""
    values = np.array([found[name] for name in MEASURES])
    both = np.stack([np.nansum(values, axis=1), np.isfinite(values).sum(axis=1)], axis=-1)
    return np.add.reduceat(both, np.arange(0, values.shape[2], width), axis=1)


def _binned(setting: FitSetting, cells: pd.DataFrame) -> tuple[pd.DataFrame, float]:
    """Sums and counts, by model, participant, measure and bin; and the outcomes' range."""
    sweep, parts, outcomes = setting.sweep, {}, []
    sessions = {cell: Session.of(sweep.input(cell, "session")) for cell in cells.index}
    width = -(-int(np.median(list(map(len, sessions.values())))) // BINS)
    trials = sweep.frame(["replicate", "choice", "outcome"], "trials", cells.index.to_numpy())
    for cell, rows in trials.groupby("cell"):
        real = sessions[cell]
        theirs = np.full(len(real), np.nan) if real.outcomes is None else real.outcomes
        chosen = pd.Index(real.options).get_indexer(rows["choice"])
        sides = [
            _sums(
                measures(choices.reshape(-1, len(real)), got.reshape(-1, len(real)), real.starts),
                width,
            )
            for choices, got in ((real.choices, theirs), (chosen, rows["outcome"].to_numpy(float)))
        ]
        parts[tuple(cells.loc[cell, ["model", "participant"]])] = np.concatenate(sides, axis=2)
        outcomes += [theirs.min(), theirs.max()]
    sizes = [each.shape[1] for each in parts.values()]
    binned = pd.DataFrame(
        np.concatenate([each.reshape(-1, 4) for each in parts.values()]),
        columns=["real", "real_n", "simulated", "simulated_n"],
    )
    binned[["model", "participant"]] = np.repeat(list(parts), np.multiply(sizes, len(MEASURES)), 0)
    binned["measure"] = np.concatenate([np.repeat(list(MEASURES), size) for size in sizes])
    bins = np.concatenate([np.tile(np.arange(size), len(MEASURES)) for size in sizes])
    binned["trial"] = bins * width + (width + 1) / 2
    return binned, float(pd.Series(outcomes).max() - pd.Series(outcomes).min())


def _means(sums: pd.DataFrame) -> pd.DataFrame:
    means = {side: sums[side] / sums[f"{side}_n"] for side in ("real", "simulated")}
    return sums.assign(**means)


def predictions(setting: FitSetting) -> Iterator[Finding]:
    """Simulated beside real behaviour, over trials and in all."""
    cells = setting.rows("fit_check", ["borrowed"])
    if not cells.empty:
        cells = cells.drop_duplicates("cell").set_index("cell")
        cells = cells[[bool(setting.sweep.input(x, "session")["options"]) for x in cells.index]]
    if cells.empty:
        return
    binned, outcome_range = _binned(setting, cells)
    names = list(cells["model"].unique())
    whole = _means(binned.groupby(["model", "measure", "participant"], sort=False).sum()).dropna()
    rows = []
    for (model, measure), part in whole.groupby(["model", "measure"], sort=False):
        reach = outcome_range if measure == "mean_outcome" else 1.0
        gap = Estimate.mean(part["simulated"] - part["real"]).within(-reach, reach)
        rows.append((model, measure, part["real"].mean(), part["simulated"].mean(), *gap))
        p = compare_samples(part["simulated"], part["real"], paired=True).p if len(part) > 1 else 1
        if p < 0.05 / len(MEASURES) and abs(gap.value) > NOTABLE * reach:
            yield Note(
                f"{setting.title(str(model))}: its simulations miss the participants in "
                f'"{MEASURES[measure].lower()}", with {rows[-1][3]:.3g} against {rows[-1][2]:.3g}.'
            )

    course = _means(binned)
    people = course.dropna(subset="real").drop_duplicates(["participant", "measure", "trial"])
    course = pd.concat([people.assign(model=PEOPLE, simulated=people["real"]), course])
    course = course.dropna(subset="simulated")
    shown = [name for name in MEASURES if (course["measure"] == name).any()]
    figure, axes = plots.panels(len(shown), size=(3.0, 2.4))
    curves = []
    for axis, measure in zip(axes, shown, strict=True):
        within = (-np.inf, np.inf) if measure == "mean_outcome" else (0.0, 1.0)
        own = course[course["measure"] == measure]
        curves.append(
            curve := plots.estimates(own, ["measure", "model", "trial"], "simulated", within=within)
        )
        plots.lines(
            axis, curve[curve["model"] != PEOPLE], "trial", "model", names, quantity="agent"
        )
        real = curve[curve["model"] == PEOPLE]
        errors = np.nan_to_num([real["mean"] - real["low"], real["high"] - real["mean"]]).clip(0)
        axis.errorbar(
            real["trial"], real["mean"], errors, fmt="o", color="black", lw=0.8, label=PEOPLE
        )
        unit = "" if measure == "mean_outcome" else " (share)"
        axis.set(xlabel="Trial", ylabel=MEASURES[measure] + unit)
    plots.legend(figure, "Choices made by")
    caption = (
        f"Each model chooses for itself, on each participant's trials, {setting.simulated_at}. "
        "Means and 95 % intervals are across participants."
    )
    if borrowing := list(cells.loc[cells["borrowed"].astype(bool), "model"].unique()):
        caption += (
            f" Where a model has no outcome method ({listed(borrowing)}), its choice gets an "
            "outcome that the participant got from that option at about that time. "
            "The same holds in a recovery."
        )
    title = setting.title("Predictive checks")
    yield Figure(setting.name("checks"), title, caption, figure, pd.concat(curves))
    yield Table(
        setting.name("predictions"),
        setting.title("Simulated behaviour against real"),
        "The difference is simulated minus real, with its 95 % interval across participants.",
        pd.DataFrame(
            rows, columns=["model", "measure", "real", "simulated", "difference", "low", "high"]
        ),
    )
