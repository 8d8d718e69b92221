"""Choosing between planners by how they do in the same trial episodes."""

from collections.abc import Sequence

import numpy as np

from decisionsim.tasks.pomdp import episodes

MOST_EPISODES, MOST_SIMULATED = 64, 100_000_000
CLEAR, LIKELY = 3, 1
"""Standard errors: behind by the first a planner drops out, and by the second it loses a tie."""


def winner(setups: Sequence[episodes.Setup]) -> int:
    """The place of the first planner that no other is likely to beat. Rounds double in size."""
    returns, simulated, played = {at: np.zeros(0) for at in range(len(setups))}, 0.0, 0

    def is_behind(at: int, errors: float) -> bool:
        gaps = [other - returns[at] for other in returns.values()]
        return any(gap.mean() > errors * gap.std(ddof=1) / np.sqrt(played) for gap in gaps)

    while len(returns) > 1 and played < MOST_EPISODES and simulated < MOST_SIMULATED:
        replicates = range(played, played := max(2 * played, 8))
        for at in returns:
            rows = episodes.rows(setups[at], episodes.Traces(), replicates)
            returns[at] = np.append(returns[at], rows["discounted_return"])
            simulated += sum(rows["simulated_steps"]) / len(returns)
        returns = {at: each for at, each in returns.items() if not is_behind(at, CLEAR)}
    return next(at for at in returns if not is_behind(at, LIKELY))
