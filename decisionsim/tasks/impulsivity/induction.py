"""The values of the beads task, by backward induction.

A state is (n, b): n beads seen, b of them blue. With the agent's q:

    pi = P(blue urn) = 1 / (1 + (q / (1 - q))^(n - 2b));  p = P(next blue) = q pi + (1 - q)(1 - pi)
    Q_blue = pi r_correct + (1 - pi) r_error, and Q_other likewise
    Q_draw = -c_draw + gamma (p U(n + 1, b + 1) + (1 - p) U(n + 1, b));  U is the largest Q

At the last bead a guess is forced, and Q_draw is ``last_draw_value``. Where that is above both
guesses, the agent plans as if it could leave with it.
"""

import math
from typing import NamedTuple

from decisionsim.common.arrays import Bools, Floats

BLUE, OTHER, DRAW = range(3)


class BeadsGame(NamedTuple):
    gamma: float
    q_agent: float
    q_env: float
    c_draw: float
    r_correct: float
    r_error: float
    max_draws: int
    last_draw_value: float = -math.inf
    last_tie_is_error: bool = False


def induct(game: BeadsGame, values: Floats, draws: Bools, posterior: Floats) -> None:
    """Fill ``values[n, b, action]`` and ``draws[n, b]``. ``posterior`` has room for each lead."""
    most, q = game.max_draws, game.q_agent
    for lead in range(most + 1):
        odds = ((1 - q) / q) ** lead
        posterior[most + lead], posterior[most - lead] = 1 / (1 + odds), odds / (1 + odds)
    for seen in range(most, -1, -1):
        for blue in range(seen + 1):
            sure, unsure = posterior[most + 2 * blue - seen], posterior[most - 2 * blue + seen]
            here = values[seen, blue]
            here[BLUE] = sure * game.r_correct + unsure * game.r_error
            here[OTHER] = unsure * game.r_correct + sure * game.r_error
            here[DRAW] = game.last_draw_value
            if seen < most:
                up, down = values[seen + 1, blue + 1], values[seen + 1, blue]
                onward = (q * sure + (1 - q) * unsure) * max(up[0], up[1], up[2])
                onward += (q * unsure + (1 - q) * sure) * max(down[0], down[1], down[2])
                here[DRAW] = game.gamma * onward - game.c_draw
            draws[seen, blue] = seen < most and here[DRAW] >= max(here[BLUE], here[OTHER])
