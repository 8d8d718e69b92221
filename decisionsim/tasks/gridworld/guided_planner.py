"""``agent=pomcp``: POMCP guided by the fully observed game, which is solved once for each map.

With V the value of that game, a simulated turn from s to s' pays r + discount * V(s') - V(s), and
a leaf pays nothing. Along a path these sum to the ordinary return with V at the leaf, less V at the
root, so the best action is the same (Ng, Harada and Russell 1999). But the differences between
particles cancel. Where the predator sees the prey, the turn is one of the solved game, and its
expected pay stands in for the sampled one. What is left to sample is what being hidden changes.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.arrays import Floats
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper
from decisionsim.kernels.lanes import lookup
from decisionsim.solvers.model import GenerativeModel
from decisionsim.tasks.gridworld import induction, planner
from decisionsim.tasks.gridworld.custom_model import theta_of
from decisionsim.tasks.gridworld.model import Game, Particle, state_of
from decisionsim.tasks.gridworld.params import Search
from decisionsim.tasks.gridworld.prey import Imagining, Surroundings
from decisionsim.tasks.gridworld.rules import predator_sees, prey_sees

LEAST_PARTICLES = 1_000
SCATTERED_ONE_IN = 100
"""Few, so that a long silence can show that the predator is elsewhere."""


class Guide(NamedTuple):
    before: Floats  # as in ``induction.Values``
    after: Floats
    is_exact: bool  # whether the imagined predator is the one that the game was solved for


def memory_of(prey: Imagining, search: Search, setting: Surroundings) -> planner.Memory:
    """The planner's memory, with the solved game's values and a larger belief."""
    env, particles = setting.env, max(search.simulations, LEAST_PARTICLES)
    values = induction.best_returns(
        setting.map, env.predator, env.reward, env.discount, env.max_steps
    )
    guide = Guide(*values, prey.imagined_hunter(env) is None and env.has_solved_rules)
    memory = planner.memory_of(search, setting, theta_of(prey, env, guide))
    memory.counts["particles"] = particles
    memory.counts["scattered"] = particles // SCATTERED_ONE_IN
    memory.counts["knows_the_end"] = True
    settings = planner.settings_of(search, env)._replace(particles=particles)
    return memory._replace(planner=planner.workspace(settings))


@helper
def _prior(game: Game, particle: Particle, action: int) -> tuple[float, float]:
    """The solved game's verdict. Of an unseen predator, one particle tells little."""
    world, guide = lookup(game.worlds, particle.map), game.own.guide
    value = guide.after[world.move[action, particle.prey], particle.predator]
    visits = game.prior_visits if prey_sees(world, state_of(particle)) else 1.0
    return min(visits, game.prior_visits), value - guide.before[particle.prey, particle.predator]


@helper
def _leaf(game: Game, particle: Particle, steps_left: int, rng: random.Rng) -> float:
    return 0.0


@cache
def guided(model: GenerativeModel) -> GenerativeModel:
    """``model`` with the shaped rewards, priors and leaves that are described above."""
    plain = model.step

    @helper
    def step(game: Game, before: Particle, action: int, rng: random.Rng) -> Any:
        after, observation, reward, done = plain(game, before, action, rng)
        world, guide, value = lookup(game.worlds, before.map), game.own.guide, np.float64(reward)
        if guide.is_exact and predator_sees(world, after.prey, before.predator):
            value = guide.after[after.prey, before.predator]
        elif not done:
            value += game.rules.discount * guide.before[after.prey, after.predator]
        return after, observation, value - guide.before[before.prey, before.predator], done

    return GenerativeModel(step, model.legal, _prior, leaf=_leaf)
