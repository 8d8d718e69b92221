"""The bandit's two-way ANOVAs, which treat all replicates as independent, as the authors do."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import special

from decisionsim.common.arrays import Floats
from decisionsim.reporting import Claim, Estimate, Finding, Table
from decisionsim.stats import anova, intervals
from decisionsim.studies.impulsivity.bandit import (
    GAMMA,
    LONG,
    PUBLISHED_N,
    RATES,
    REPLICATES,
    SHORT,
    SOLVERS,
    SOURCES,
    by_rate,
    design,
)
from decisionsim.studies.impulsivity.data import PATIENT, ImpulsivityData
from decisionsim.studies.impulsivity.effects import sampled_claim

RATE, DISCOUNT = "rate", "discount"
DF = {RATE: len(RATES) - 1, DISCOUNT: 1, "interaction": len(RATES) - 1}
PUBLISHED: dict[tuple[int, str], dict[str, tuple[float, ...]]] = {  # F, in the order of DF
    (LONG, "mean_reward"): {"reward": (2176.12, 91.01, 65.16)},
    (LONG, "p_novel"): {"new arms tried": (2298.43, 316014.59, 1170.38)},
    # The p printed beside 1.11, 0.2919, is that of F(1, 980), so the labels may be swapped.
    (SHORT, "mean_reward"): {
        "reward in 5,000 trials": (1.11, 45.46, 2.36),
        "reward in 5,000 trials, labels swapped": (45.46, 1.11),
    },
}
ERROR_DF = 2 * len(RATES) * (PUBLISHED_N - 1)
GROUPS = 25  # of the jackknife


def f_margin(f: float, effect: str) -> float:
    """The longer arm of a published F's 95 % interval.

    F is skewed, but its root is nearly normal. The effect's mean square gives the root a variance
    of at most 1 / df, and the error's gives it F / (2 df). Both agents meet the same trials, which
    can double the variance of the rate's means and halve the error's df. It only steadies the other
    two effects.
    """
    f = max(f, 1)
    variance = (2 if effect == RATE else 1) / DF[effect] + f / ERROR_DF
    return (math.sqrt(f) + intervals.Z_95 * math.sqrt(variance)) ** 2 - f


def _table(values: Floats) -> pd.DataFrame:
    """From ``values[replicate, rate, agent]``."""
    n = np.full(values.shape[1:], float(len(values)))
    return anova.independent(n, values.mean(0), values.var(0) * n, RATE, DISCOUNT)


def f_at_published_size(values: Floats) -> Floats:
    """The F of each effect that is expected from the paper's number of replicates.

    A mean square is noise plus a part that grows with the replicates. The noise is the mean square
    over the repeated-measures F, which allows for the shared trials.
    """
    f = _table(values)["F"].to_numpy()[: len(DF)]
    noise = f / anova.repeated(values, RATE, DISCOUNT)["F"].to_numpy()
    return np.asarray(noise + (f - noise) * PUBLISHED_N / len(values))


def _estimates(values: Floats) -> list[Estimate]:
    """With a jackknife's intervals."""
    if len(values) < GROUPS:
        return [Estimate(n=len(values))] * len(DF)
    group, f = np.arange(len(values)) % GROUPS, f_at_published_size(values)
    without = np.array([f_at_published_size(values[group != each]) for each in range(GROUPS)])
    low, high = intervals.student(f, without.std(0) * math.sqrt(GROUPS - 1), GROUPS - 1)
    return [
        Estimate(value, least, most, len(values)).within(0, math.inf)
        for value, least, most in np.column_stack([f, low, high]).tolist()
    ]


def _values(data: ImpulsivityData, solver: str, trials: int, output: str) -> Floats:
    """``[replicate, rate, agent]``, of the replicates that every cell has."""
    impulsive, patient = (
        by_rate(data, design(solver, trials), gamma, output).reindex(columns=RATES).dropna()
        for gamma in (GAMMA, PATIENT)
    )
    return np.stack(impulsive.align(patient, join="inner"), axis=-1).astype(float)


def _claim(text: str, ours: Estimate, f: float, effect: str, trials: int) -> Claim:
    """An F has a direction if it is significant, and claims no effect if it is not."""
    critical = float(special.fdtri(DF[effect], ERROR_DF, 1 - intervals.ALPHA))
    rule = (
        {"null": critical}
        if f > critical
        else {"null": 1, "direction": 0, "tolerance": critical - 1}
    )
    source = "Results, on Fig. 5D" if trials == LONG else SOURCES[SHORT]
    replicates = PUBLISHED_N if trials == LONG else REPLICATES[SHORT]
    return sampled_claim(
        text, ours, replicates, published=f, margin=f_margin(f, effect), source=source, **rule
    )


def analyses(data: ImpulsivityData) -> Iterator[Finding]:
    """The ANOVAs as a table, and a claim for each published F."""
    tables = []
    for solver in SOLVERS:
        for (trials, output), readings in PUBLISHED.items():
            values = _values(data, solver, trials, output)
            if len(first := values[:PUBLISHED_N]) > 1:
                tables.append(_table(first).assign(output=output, solver=solver, trials=trials))
            estimates = _estimates(values)
            for name, published in readings.items():
                for effect, f, ours in zip(DF, published, estimates, strict=False):
                    text = f"Bandit ({solver}): ANOVA of {name}, {effect} (F)"
                    yield _claim(text, ours, f, effect, trials)
    if tables:
        caption = (
            f"Fixed effects with interaction, on the first {PUBLISHED_N} replicates of each cell. "
            "Replicates are treated as independent, as in the paper."
        )
        yield Table("bandit_anova", "Bandit: two-way ANOVA", caption, pd.concat(tables))
