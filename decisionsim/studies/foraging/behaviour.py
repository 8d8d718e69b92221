"""Model-free analyses (Fig. 3)."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from decisionsim.reporting import Claim, Estimate, Figure, Finding, Table, plots
from decisionsim.stats.inference import compare_samples
from decisionsim.studies.foraging.data import OVERHARVEST, Data, gap
from decisionsim.tasks.foraging.params import TYPES

PUBLISHED_N = 116
PUBLISHED_T = {
    "PRT, rich minus neutral": 19.77,
    "PRT, neutral minus poor": 12.57,
    "overharvest, overall": 3.88,
    "overharvest, early minus late": 3.27,
    "overharvest, poor": 6.92,
    "overharvest, neutral": 9.00,
    "overharvest, rich": 1.38,
    "overharvest, switch minus no switch": 1.86,
    "overharvest, switch minus no switch, poor and neutral": 4.67,
    "decision time, switch minus no switch": 2.65,
}


def contrasts(planets: pd.DataFrame) -> dict[str, pd.Series]:
    """Each of the paper's tests, as a value per participant."""
    kind, switch, block = planets["galaxy"], planets["switch"], planets["block"]
    values = [
        gap(planets, "prt", kind == 2, kind == 1),
        gap(planets, "prt", kind == 1, kind == 0),
        gap(planets, "overharvest", kind >= 0),
        gap(planets, "overharvest", block <= 2, block >= 4),
        *(gap(planets, "overharvest", kind == galaxy) for galaxy in range(3)),
        gap(planets, "overharvest", switch, ~switch),
        gap(planets, "overharvest", switch & (kind < 2), ~switch & (kind < 2)),
        gap(planets, "rt2_z", switch, ~switch),
    ]
    return dict(zip(PUBLISHED_T, values, strict=True))


def t_tests(planets: pd.DataFrame, **labels: str) -> pd.DataFrame:
    rows = []
    for name, values in contrasts(planets).items():
        if len(values) > 1:
            test = compare_samples(values, np.zeros(len(values)), paired=True)
            rows.append((name, test.n, test.difference, test.low, test.high, test.t, test.p))
    frame = pd.DataFrame(rows, columns=["test", "n", "mean", "low", "high", "t", "p"])
    return pd.concat([pd.DataFrame(labels, frame.index), frame], axis=1)


def effect_claim(text: str, values: pd.Series, published_t: float) -> Claim:
    """The paper gives t, so effects are compared as t over the root of n."""
    spread = values.std()
    ours = Estimate.mean(values).times(1 / spread) if spread > 0 else Estimate()
    published, margin = round(published_t / PUBLISHED_N**0.5, 2), 0.18
    if abs(published_t) < 1.98:
        return Claim(f"{text}: none found (Cohen's d)", ours, published, margin, 0, resolution=0.3)
    return Claim(f"{text} (Cohen's d)", ours, published, margin, 1 if published > 0 else -1)


def _strip(axis: Axes, groups: dict[str, pd.Series], label: str) -> None:
    jitter = np.random.default_rng(0)
    for at, values in enumerate(groups.values()):
        axis.plot(
            at + jitter.uniform(-0.2, 0.2, len(values)),
            values,
            ".",
            color=plots.COLOURS[0],
            alpha=0.35,
        )
        mean = Estimate.mean(values)
        axis.errorbar(
            at + 0.33, mean.value, np.nan_to_num(mean.high - mean.value), fmt="o", color="black"
        )
    axis.set_xticks(range(len(groups)), list(groups))
    axis.axhline(0, color="black", lw=0.6)
    axis.set_ylabel(label)


def model_free(data: Data) -> Iterator[Finding]:
    planets = data.people
    if planets.empty:
        return
    found, switch, kind = contrasts(planets), planets["switch"], planets["galaxy"]
    shown = [
        (OVERHARVEST, {name: found[f"overharvest, {name}"] for name in TYPES}),
        (
            "Decision time (z of log)",
            {"no switch": gap(planets, "rt2_z", ~switch), "switch": gap(planets, "rt2_z", switch)},
        ),
        (
            "Overharvest, switch minus none (digs)",
            {
                n: gap(planets, "overharvest", switch & (kind == g), ~switch & (kind == g))
                for g, n in enumerate(TYPES)
            },
        ),
        (
            OVERHARVEST,
            {
                f"block {b}": gap(planets, "overharvest", planets["block"] == b)
                for b in sorted(set(planets["block"]))
            },
        ),
    ]
    shown = [(label, groups) for label, groups in shown if any(map(len, groups.values()))]
    figure, axes = plots.panels(len(shown), 2, size=(3.8, 2.8))
    for axis, (label, groups) in zip(axes, shown, strict=True):
        _strip(axis, groups, label)
    table = pd.concat(
        values.rename("value").reset_index().assign(measure=label, group=name)
        for label, groups in shown
        for name, values in groups.items()
    )
    caption = "Fig. 3. A dot is a participant; black is the mean with its 95 % interval."
    yield Figure("foraging_behaviour", "How participants forage", caption, figure, table)

    tests = t_tests(planets)
    uncut = t_tests(planets[~planets["block_end"]]).set_index("test")["t"]
    tests = tests.assign(
        published_t=tests["test"].map(PUBLISHED_T), t_without_block_ends=tests["test"].map(uncut)
    )
    caption = "Two-sided t-tests. The last column leaves out stays that a block's end cut short."
    yield Table("foraging_tests", "Model-free tests", caption, tests)
    for name, values in found.items():
        yield effect_claim(f"Participants: {name}", values, PUBLISHED_T[name])
