"""The parameters of the three tasks: an agent with its own belief, and a world that may differ."""

from typing import Literal

from decisionsim.common.errors import InputError
from decisionsim.contract.params import Params, param

MAX_TRIALS = 100_000_000
DEFAULT_CAP = {"tabular": 20, "bspline": 150}
MAX_CAP = {"tabular": 40, "bspline": 1000}
MAX_OFFERS = 10_000


class Discounter(Params):
    """Waits when the discounted, risk-weighted later reward beats the immediate one."""

    gamma: float = param("discount factor per step", min=0, max=1)
    delta: float = param("believed chance that an offer survives a step", min=0, max=1)


class Offers(Params):
    """An immediate reward against a later one that may be lost on the way."""

    delta: float = param("chance that an offer survives a step", min=0, max=1)
    beta: float = param("chance that a later offer pays at all; the agent knows it", min=0, max=1)
    r1: tuple[float, ...] | None = param(
        "immediate rewards; null is 1, 1.5, ..., 51", min=0, max=1e12
    )
    r2: tuple[float, ...] | None = param(
        "later rewards; null is 50, 60, ..., 1050", min=0, max=1e12
    )
    delays: tuple[int, ...] | None = param("delays in steps; null is 1 to 20", min=0, max=10**6)
    n_trials: int = param("trials in one replicate", min=1, max=MAX_TRIALS)

    def __post_init__(self) -> None:
        for key in ("r1", "r2", "delays"):
            if len(getattr(self, key) or ()) > MAX_OFFERS:
                raise InputError(f"env.{key} may hold at most {MAX_OFFERS:,} values")


class BeadCounter(Params):
    """Draws beads while that is worth more than guessing, by backward induction."""

    name = "bead_counter"
    gamma: float = param("discount factor per draw", min=0, max=1)
    q: float = param("believed share of the majority colour", min=0.5, below=1)
    last_draw_value: float | None = param(
        "what drawing is worth in its plans at the last bead; null plans for the forced guess",
        default=None,
        neutral=None,
        min=-1e9,
        max=1e9,
    )


class Urn(Params):
    """Beads of two colours, drawn with replacement."""

    q: float = param("share of the majority colour", min=0, max=1)
    c_draw: float = param("cost of a draw", min=0, max=1e9)
    r_correct: float = param("reward for guessing the majority colour", min=-1e9, max=1e9)
    r_error: float = param("reward for guessing the other colour", min=-1e9, max=1e9)
    max_draws: int = param("draws after which a guess is forced", min=0, max=2000)
    n_trials: int = param("trials in one replicate", min=1, max=MAX_TRIALS)
    last_tie: Literal["coin", "error"] = param(
        "how the guess is scored if the colours are level at the last bead",
        default="coin",
        neutral="coin",
    )

    def __post_init__(self) -> None:
        if self.r_error > self.r_correct:
            raise InputError(
                f"env.r_error={self.r_error} is not allowed: "
                f"use at most env.r_correct={self.r_correct}"
            )


class Spline(Params):
    mean_bases: int = param("cubic B-splines in an arm's mean", default=6, min=4, max=20)
    count_bases: int = param("quadratic B-splines in an arm's log count", default=3, min=3, max=10)
    grid_pulls: tuple[int, ...] = param(
        "counts of pulls that the values are fitted on; the cap is added",
        default=(0, 1, 2, 3, 5, 8, 12, 20, 35, 60, 100, 150),
        min=0,
    )
    grid_shares: int = param(
        "shares of reward that the values are fitted on, per count", default=5, min=2, max=50
    )


class Explorer(Params):
    """Picks the arm of highest value, expecting arms to be replaced."""

    gamma: float = param("discount factor per trial", min=0, max=0.9999)
    p: float = param("believed chance of a replacement per trial", min=0, max=1)
    solver: Literal["tabular", "bspline"] = param(
        "tabular is exact on the capped model; bspline is the paper's method"
    )
    cap: int | None = param(
        "pulls after which an arm stops learning; "
        + "; ".join(f"{k}: null is {DEFAULT_CAP[k]}, at most {x}" for k, x in MAX_CAP.items()),
        min=1,
    )
    spline: Spline


class Arms(Params):
    """Three arms, of which one is now and then replaced by a new one."""

    p: float = param("chance of a replacement per trial", min=0, max=1)
    arm_probs: tuple[float, ...] = param("pay-off chances that a new arm may have", min=0, max=1)
    n_trials: int = param("trials in one replicate", min=1, max=MAX_TRIALS)
