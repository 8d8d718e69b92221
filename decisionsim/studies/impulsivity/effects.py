"""Cohen's d as the authors define it, and the claims that are made of it.

They prescribe the paired d for agents that meet identical trials, and the pooled d otherwise
(Methods, Eqs. 10 and 11).
"""

import math
from collections.abc import Iterable
from typing import Any

from decisionsim.reporting import Claim, Estimate
from decisionsim.stats.inference import Comparison, power, required_n
from decisionsim.stats.intervals import Z_95


def d_margin(d: float, n: int, *, paired: bool) -> float:
    """Half the width of the large-sample 95 % interval of d, from ``n`` replicates an agent.

    The paired d is a statistic of the differences alone, so its margin holds however strongly the
    shared trials correlate the two agents.
    """
    return Z_95 * math.sqrt(1 / n + d * d / (2 * n) if paired else 2 / n + d * d / (4 * n))


def d_of(test: Comparison) -> float:
    """Cohen's d of a test: paired if the test is, and else pooled."""
    return test.d_paired if test.paired else test.d_pooled


def effect(test: Comparison | None) -> Estimate:
    """Cohen's d of a test, with its interval."""
    if test is None:
        return Estimate()
    d = d_of(test)
    reach = d_margin(d, test.n, paired=test.paired)
    return Estimate(d, d - reach, d + reach, test.n)


def weakest(estimates: Iterable[Estimate], direction: int) -> Estimate:
    """The estimate that speaks least for a claim which is made of all of them."""
    found = list(estimates)
    if any(math.isnan(each.low) for each in found):
        return Estimate()
    least = min(found, key=lambda each: min(direction * each.low, direction * each.high))
    return Estimate(least.value, least.low, least.high, min(each.n or 0 for each in found))


def sampled_claim(text: str, ours: Estimate, replicates: int, **published: Any) -> Claim:
    """A claim that is judged only once the study's number of ``replicates`` is there."""
    found = ours.n or 0
    lacks = f"it has {found:,} of {replicates:,} replicates" if found < replicates else ""
    return Claim(text, ours, lacks=lacks, **published)


def exact_claim(text: str, value: float, cells: tuple[int, int], **published: Any) -> Claim:
    """A claim about a grid of exact cells. ``cells`` counts those found and those needed."""
    found, needed = cells
    if found < needed:
        lacks = f"it has {found:,} of {needed:,} exact comparisons"
        return Claim(text, Estimate(), lacks=lacks, **published)
    return Claim(text, Estimate.exact(float(value)), **published)


def row_of(test: Comparison, published_n: int) -> dict[str, object]:
    """A test, the power of the paper's design at our d, and the replicates for a power of 0.8."""
    names, d = {"first": "I", "second": "NI"}, d_of(test)
    return {names.get(key, key): value for key, value in test._asdict().items()} | {
        f"power_at_{published_n}": power(d, published_n, paired=test.paired),
        "n_for_power": required_n(d, paired=test.paired),
    }
