"""Fitting in the test's own process, and plain references for the models of choices."""

import math
from functools import cache

import numpy as np
import pandas as pd

from decisionsim.contract.task import Cell, Reader
from decisionsim.tasks.choices.params import ChoiceTable
from decisionsim.tasks.choices.task import Fit


def prepared(model, frame, task=Fit, **values):
    """The cells of a table, and the reader. Keys are written like ``agent__fix__k``."""
    if isinstance(frame, pd.DataFrame):
        frame.to_csv("choices.csv", index=False)
        frame = "choices.csv"
    flat = {key.replace("__", "."): x for key, x in values.items()} | {"env.data": frame}
    kinds = zip(("task", "agent", "env"), (task, *task.kinds(model, ChoiceTable)), strict=True)
    parts = [
        kind.build({k.partition(".")[2]: x for k, x in flat.items() if k.startswith(f"{group}.")})
        for group, kind in kinds
    ]
    cell = Cell(*parts, 0)
    read = Reader(lambda _: [cell])
    return list(cell.task.prepare(cell, read)), read


def results(model, frame, task=Fit, **values):
    """A row per cell, by participant. One that fails has its message as ``error``."""
    cells, read = prepared(model, frame, task, **values)

    @cache
    def run(task, agent, env, inputs, count):
        cell = Cell(task, agent, env, 0, dict(inputs))
        needed = [
            run(each.task, each.agent, each.env, tuple(each.inputs.items()), need.replicates)
            for need in task.needs(cell, read)
            for each in need.cell.task.prepare(need.cell, read)
        ]
        rows = task.run(cell, range(count), needed)
        assert set(rows) <= set(task.outputs)
        return {name: rows.get(name, [None] * count) for name in task.outputs}

    rows = []
    for cell in cells:
        try:
            found = run(cell.task, cell.agent, cell.env, tuple(cell.inputs.items()), 1)
            row = {name: column[0] for name, column in found.items()}
            estimates = row.get("parameters.name", ()), row.get("parameters.estimate", ())
            row |= dict(zip(*estimates, strict=True))
        except ValueError as error:
            row = {"error": str(error)}
        rows.append({"error": None, **row, **cell.env.flat})
    return pd.DataFrame(rows).set_index("participant")


def learners(alphas, betas, trials, chances=(0.75, 0.25), seed=0):
    """Q-learners on a bandit whose chances turn round every 25 trials."""
    rng, rows = np.random.default_rng(seed), []
    for person, (alpha, beta) in enumerate(zip(alphas, betas, strict=True), 1):
        values = np.zeros(len(chances))
        for trial in range(trials):
            weights = np.exp(beta * values)
            choice = int((weights.cumsum() < rng.random() * weights.sum()).sum())
            outcome = int(rng.random() < chances[(choice + trial // 25) % len(chances)])
            values[choice] += alpha * (outcome - values[choice])
            rows.append((person, trial + 1, choice + 1, outcome))
    return pd.DataFrame(rows, columns=["subjID", "trial", "choice", "outcome"])


def q_learning_nll(rows, gain, loss, beta, options=2):
    """Parameters may be arrays of one shape. Choices count from 1."""
    values, total = np.zeros((options, *np.shape(beta))), 0.0
    for choice, outcome in zip(rows["choice"] - 1, rows["outcome"], strict=True):
        total = total + np.logaddexp.reduce(beta * values) - beta * values[choice]
        surprise = outcome - values[choice]
        values[choice] += np.where(surprise > 0, gain, loss) * surprise
    return total


def coin_nll(heads, tails):
    return -sum(n * math.log(n / (heads + tails)) for n in (heads, tails) if n)
