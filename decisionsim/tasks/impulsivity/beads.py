"""The beads task, sampled or exact.

The agent draws while that is worth at least as much as both guesses, and then names the colour
seen more often, by a coin if they are level. With ``env.last_tie=error``, being level at the last
bead counts as a wrong guess. By symmetry the true urn can be taken to be blue.
"""

import math
from typing import Any

import numpy as np

from decisionsim.common.arrays import Bools, Floats, Numbers
from decisionsim.contract.task import Cell, Rows
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, kernel
from decisionsim.tasks.impulsivity.induction import BeadsGame, induct

_induct = helper(induct)


@kernel
def solve(game: BeadsGame) -> tuple[Floats, Bools]:
    """``values[n, b, action]``, and ``draws[n, b]``: whether the agent draws there."""
    size = game.max_draws + 1
    values, draws = np.zeros((size, size, 3)), np.zeros((size, size), np.bool_)
    _induct(game, values, draws, np.empty(2 * size))
    return values, draws


@helper
def _chance_correct(game: BeadsGame, seen: int, blue: int) -> float:
    if 2 * blue != seen:
        return 1.0 if 2 * blue > seen else 0.0
    return 0.0 if game.last_tie_is_error and seen == game.max_draws else 0.5


@kernel
def _expect(game: BeadsGame) -> tuple[float, float, float, float, float]:
    """The mean reward, its SD, the draws, the accuracy and the agent's value of the start.

    It pushes the states' probabilities forward.
    """
    values, draws = solve(game)  # here, since handing arrays to Python costs more than solving
    mass = np.zeros(game.max_draws + 2)
    mass[0], mean, squares, drawn, right = 1.0, 0.0, 0.0, 0.0, 0.0
    for seen in range(game.max_draws + 1):
        win, lose = game.r_correct - seen * game.c_draw, game.r_error - seen * game.c_draw
        for blue in range(seen, -1, -1):
            here, mass[blue] = mass[blue], 0.0
            if draws[seen, blue]:
                mass[blue + 1] += here * game.q_env
                mass[blue] = here * (1 - game.q_env)
            else:
                correct = _chance_correct(game, seen, blue)
                mean += here * (correct * win + (1 - correct) * lose)
                squares += here * (correct * win**2 + (1 - correct) * lose**2)
                drawn, right = drawn + here * seen, right + here * correct
    start = max(values[0, 0, 0], values[0, 0, 1], values[0, 0, 2])
    return mean, math.sqrt(max(squares - mean**2, 0.0)), drawn, min(right, 1.0), start


@helper
def _hits(rng: random.Rng, tries: int, chance: float) -> int:
    """A uniform for each try. The stream is a local, so that the loop is vectorised."""
    stream, hits, below = rng[0], 0, np.uint64(chance * 2.0**32)
    for _ in range(tries):
        stream = random.advance(stream)
        hits += 1 if random.halves(random.mix(stream))[0] < below else 0
    rng[0] = stream
    return hits


@kernel
def _simulate(
    game: BeadsGame, draws: Bools, trials: int, key: int, first: int, count: int
) -> Floats:
    """Per replicate, the mean number of draws and the accuracy.

    All trials draw their nth bead together; ``going[b]`` counts those that have seen b blue ones.
    """
    means, rng = np.empty((2, count)), np.empty(1, np.uint64)
    going = np.zeros(game.max_draws + 2, np.int64)
    for index in range(count):
        random.seed(rng, key, first + index)
        going[0] = left = trials
        seen = drawn = right = 0
        while left:
            for blue in range(seen, -1, -1):
                here, going[blue] = going[blue], 0
                if here and draws[seen, blue]:
                    more = _hits(rng, here, game.q_env)
                    going[blue + 1] += more
                    going[blue] = here - more
                elif here:
                    correct = _chance_correct(game, seen, blue)
                    if correct == 0.5:
                        right += _hits(rng, here, correct)
                    elif correct:
                        right += here
                    left, drawn = left - here, drawn + here * seen
            seen += 1
        means[0, index], means[1, index] = drawn / trials, right / trials
    return means


def _trace(sequence: str, values: Floats, draws: Bools) -> dict[str, Numbers | Bools]:
    seen = np.arange(len(sequence) + 1)
    blue = np.cumsum([0, *(bead in "Bb" for bead in sequence)])
    along = np.where(np.isinf(values[seen, blue]), np.nan, values[seen, blue]).T
    named = dict(zip(("q_blue", "q_other", "q_draw"), along, strict=True))
    return {"draws": seen, **named, "stops": ~draws[seen, blue]}


def rows(cell: Cell, replicates: range) -> Rows:
    """The task's outputs for some replicates of a cell."""
    agent, env = cell.agent, cell.env
    game = BeadsGame(
        agent.gamma,
        agent.q,
        env.q,
        env.c_draw,
        env.r_correct,
        env.r_error,
        env.max_draws,
        last_draw_value=-math.inf if agent.last_draw_value is None else agent.last_draw_value,
        last_tie_is_error=env.last_tie == "error",
    )
    columns: dict[str, Any]
    if cell.task.exact:
        names = ("mean_reward", "sd_reward", "mean_draws", "accuracy", "u0")
        columns = {name: [x] for name, x in zip(names, _expect(game), strict=True)}
    else:
        draws = solve(game)[1]
        drawn, right = _simulate(
            game, draws, env.n_trials, cell.agent_stream(), replicates.start, len(replicates)
        )
        reward = right * env.r_correct + (1 - right) * env.r_error - drawn * env.c_draw
        columns = {"mean_reward": reward, "mean_draws": drawn, "accuracy": right}
    if cell.task.sequence:
        trace = _trace(cell.task.sequence, *solve(game))
        columns |= {f"trace.{name}": [column] * len(replicates) for name, column in trace.items()}
    return columns
