import os
from pathlib import Path

import numpy as np
from timing import cells, command

from decisionsim.fitting.sobol import sobol_points
from decisionsim.tasks.foraging.squared_error import SquaredError

MODELS = ("adaptive", "mvt_learn", "td")
FIT = f"sweep -m task=foraging_fit agent={','.join(MODELS)}"
REFERENCE_RACE = ((1, 8000), (3, 2000), (10, 400), (50, 60), (200, 10), (1000, 1))
"""Simulations in all, and the candidates that go on after them."""


def reference(scorer):
    """The best of 32,000 Sobol points on the model's scales."""
    thetas = scorer.agent.thetas(scorer.agent.values(sobol_points(len(scorer.agent.free), 32_000)))
    losses, done = np.zeros(len(thetas)), 0
    for simulations, kept in REFERENCE_RACE:
        losses += scorer.totals(thetas, range(done, simulations)).losses[:, 0]
        best = np.argsort(losses)[:kept]
        thetas, losses, done = thetas[best], losses[best], simulations
    return thetas


def convergence(model, data):
    """Mean losses on fresh simulations of ten participants: the default fit's, the reference's."""
    everyone = cells(f"task=foraging_fit agent={model} env.data={data}")
    losses = []
    for at in np.random.default_rng(0).choice(len(everyone), 10, replace=False):
        scorer = SquaredError(everyone[at])
        found = scorer.converged()
        ours = scorer.agent.thetas({name: x[[found.best]] for name, x in found.tried.items()})
        both = (scorer.totals(each, range(2000), fresh=True) for each in (ours, reference(scorer)))
        losses.append([totals.losses[0, 0] / 2000 for totals in both])
    return np.mean(losses, axis=0)


def figures():
    command(f"{FIT} env.data=example task.candidates=2 out=warm")
    data = Path(os.environ.get("DECISIONSIM_REFERENCE_DATA", ""), "foraging", "digs.csv")
    what, scale = "116 participants", 1
    if not data.exists():
        what, scale, data = "116 participants, scaled up from the 12 simulated", 116 / 12, "example"
    converged, published = (
        command(f"{FIT} env.data={data} task.search={search} out={search}")
        for search in ("converged", "published")
    )
    yield (
        f"{what}, 3 models",
        f"{scale * converged.cpu:.0f} s, {converged.largest:.0f} MB a worker",
        f"target: {scale * published.cpu:.0f} s (task.search=published), 500 MB",
    )
    for model in MODELS:
        ours, theirs = convergence(model, data)
        yield (
            f"{model}: mean loss of ten participants",
            f"{ours:.3f}",
            f"target: within 2 % of {theirs:.3f} (32,000 candidates)",
        )
