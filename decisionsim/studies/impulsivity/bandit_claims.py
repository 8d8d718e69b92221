"""What the paper says of the bandit, scored for each solver."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from decisionsim.reporting import Claim, Estimate
from decisionsim.studies.impulsivity.bandit import (
    BELIEF,
    BELIEFS,
    GAMMA,
    GAMMAS,
    LONG,
    PUBLISHED,
    PUBLISHED_N,
    RATES,
    REPLICATES,
    SOLVERS,
    SOURCES,
    by_rate,
    design,
)
from decisionsim.studies.impulsivity.data import PATIENT, ImpulsivityData
from decisionsim.studies.impulsivity.effects import d_margin, effect, sampled_claim, weakest

NO_EFFECT = 2 * d_margin(0, PUBLISHED_N, paired=True)
"""The d that the paper's own test would have found 39 times in 40."""


def percent_change(start: pd.Series, end: pd.Series) -> Estimate:
    """The change of a mean between two independent samples, in per cent of the first."""
    return Estimate.difference(end, start).times(100 / start.mean())


class _Solver:
    """One solver's results over the paper's rates. What is missing is NaN."""

    def __init__(self, data: ImpulsivityData, name: str) -> None:
        self.data, self.name = data, name

    def values(self, output: str, gamma: float, belief: float = BELIEF) -> pd.DataFrame:
        found = by_rate(self.data, design(self.name, LONG, belief), gamma, output)
        return found.reindex(columns=RATES)

    def gaps(self, output: str, gamma: float = GAMMA) -> pd.DataFrame:
        return self.values(output, gamma) - self.values(output, PATIENT)

    def d(self, output: str, rate: float, trials: int = LONG, belief: float = BELIEF) -> Estimate:
        setting = design(self.name, trials, belief) | {"env.p": rate}
        return effect(self.data.compare(setting, GAMMA, output))

    def claim(
        self,
        text: str,
        ours: Estimate,
        source: str,
        replicates: int = PUBLISHED_N,
        **published: object,
    ) -> Claim:
        text = f"Bandit ({self.name}): {text}"
        return sampled_claim(text, ours, replicates, source=source, **published)


def claims(data: ImpulsivityData) -> Iterator[Claim]:
    """All claims about the bandit, once for each solver."""
    for name in SOLVERS:
        for part in (_effect_sizes, _over_rates, _over_discounts, _over_beliefs):
            yield from part(_Solver(data, name))


def _effect_sizes(solver: _Solver) -> Iterator[Claim]:
    for trials, rate, output, text, d in PUBLISHED:
        margin = d_margin(d, PUBLISHED_N, paired=True)
        none = {"direction": 0, "tolerance": NO_EFFECT} if abs(d) < margin else {}
        ours, text = solver.d(output, rate, trials), f"{text} (paired d)"
        source, replicates = SOURCES[trials], REPLICATES[trials]
        yield solver.claim(text, ours, source, replicates, published=d, margin=margin, **none)


def _over_rates(solver: _Solver) -> Iterator[Claim]:
    source = "Results, on Fig. 5D"
    for text, output, rates, direction in (
        ("NI earns more at every rate below 0.06", "mean_reward", RATES[:2], -1),
        ("I earns more at every rate above 0.14", "mean_reward", RATES[7:], 1),
        ("I tries new arms less often at every rate", "p_novel", RATES, -1),
    ):
        gaps = solver.gaps(output)
        ours = weakest((Estimate.mean(gaps[rate]) for rate in rates), direction)
        yield solver.claim(f"{text} (least gap)", ours, source, direction=direction)

    def change(output: str, gamma: float) -> Estimate:
        values = solver.values(output, gamma)
        return percent_change(values[RATES[0]], values[RATES[-1]])

    span = "at rate 0.2 than at 0.02 (%)"
    ours = weakest((change("mean_reward", gamma) for gamma in (GAMMA, PATIENT)), -1)
    yield solver.claim(f"both earn less {span}", ours, source, direction=-1)
    text = f"tries new arms less often {span}"
    yield solver.claim(f"I {text}", change("p_novel", GAMMA), source, direction=-1)
    ours = change("p_novel", PATIENT)
    yield solver.claim(f"NI {text}", ours, source, published=-20, tolerance=5)  # "about 20 %"

    # The sentence names NI, but sets these shares against NI's own, so it can only mean I.
    shares = solver.values("p_novel", GAMMA)
    furthest = max(RATES, key=lambda rate: abs(shares[rate].mean() - 0.475))
    ours = Estimate.mean(shares.dropna()[furthest])
    text = "I tries 45 to 50 % of new arms at every rate (furthest share)"
    yield solver.claim(text, ours, source, published=0.475, direction=0, tolerance=0.025)


def _size(gaps: pd.DataFrame) -> pd.Series:
    """For each replicate, the mean size of a gap over the rates.

    Signs come from the means across replicates, so that noise does not count as size.
    """
    return (gaps * np.sign(gaps.mean())).mean(axis=1, skipna=False)


def _over_discounts(solver: _Solver) -> Iterator[Claim]:
    for output, name in (("mean_reward", "reward"), ("p_novel", "new arms tried")):
        sizes = pd.DataFrame({gamma: _size(solver.gaps(output, gamma)) for gamma in GAMMAS})
        steps = sizes.diff(axis=1)
        ours = weakest((Estimate.mean(steps[gamma]) for gamma in GAMMAS[1:]), -1)
        text = f"the gap in {name} shrinks at each step of I's discount to 0.95 (least change)"
        yield solver.claim(text, ours, "Results, on Fig. 5E", direction=-1)


def _over_beliefs(solver: _Solver) -> Iterator[Claim]:
    source, (low, _, high) = "Results, on Fig. 5F", BELIEFS
    impulsive, patient = (
        _size(solver.values("p_novel", gamma, high) - solver.values("p_novel", gamma, low))
        for gamma in (GAMMA, PATIENT)
    )
    text = "the belief moves NI's choice of new arms more than I's (share)"
    yield solver.claim(text, Estimate.mean(patient - impulsive), source)
    text = "the discount moves that choice more than NI's belief does (share)"
    yield solver.claim(text, Estimate.mean(_size(solver.gaps("p_novel")) - patient), source)

    volatile = {
        belief: solver.values("mean_reward", PATIENT, belief)[RATES[5:]].mean(axis=1, skipna=False)
        for belief in BELIEFS
    }
    ours = weakest((Estimate.mean(volatile[high] - volatile[other]) for other in BELIEFS[:2]), -1)
    text = "at rates above 0.1, NI earns least if it believes in 0.16 (reward)"
    yield solver.claim(text, ours, source, direction=-1)
    for belief in BELIEFS:
        ours = solver.d("mean_reward", belief, belief=belief)
        text = f"both earn the same when they rightly believe in {belief} (paired d)"
        yield solver.claim(text, ours, source, direction=0, tolerance=NO_EFFECT)
