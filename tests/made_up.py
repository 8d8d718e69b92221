"""Sweep folders whose plans are real and whose rows are made up, which needs no workers."""

import importlib
import shlex
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
from support import ROOT, cli

from decisionsim.store import shards
from decisionsim.store.plan import cell_name

LAB = ROOT / "tests" / "lab"


def make_up(overrides, fill, out="out", *, failing=None, lab=LAB):
    """Plan a sweep of the lab task, and store ``fill(rows)``; return what was stored.

    ``rows`` has a row per planned replicate, with its parameters. ``fill`` adds outputs, and may
    drop rows. What it drops has failed in the cells where ``failing(rows)`` holds.
    """
    stored = []

    def carry_out(folder, plan, *_, **__):
        cells = pd.DataFrame([dict(plan.values(at)) for at in range(len(plan.cells))])
        cells["cell_id"] = plan.cells["id"]
        rows = cells.loc[cells.index.repeat(plan.cells["asked"])]
        rows = rows.assign(replicate=rows.groupby(level=0).cumcount()).reset_index(drop=True)
        stored.append(filled := fill(rows))
        schema = shards.schema_of(plan.outputs("lab"))
        for part in (filled[1::2], filled[::2]) if len(filled) < 1000 else (filled,):
            if len(part):
                columns = [
                    pa.array(part[each.name], each.type, from_pandas=True)
                    if each.name in part
                    else pa.nulls(len(part), each.type)
                    for each in schema
                ]
                shards.write(folder.shard_folder, "lab", pa.table(columns, schema=schema), [])
        if failing:
            names = list(map(cell_name, rows.loc[failing(rows), "cell_id"].unique()))
            folder.add_record("failures", [{"message": "broke", "traceback": "", "cells": names}])

    with mock.patch.object(importlib.import_module("decisionsim.sweep"), "carry_out", carry_out):
        cli(f"sweep -m -cd {shlex.quote(str(lab / 'conf'))} task=lab {overrides} out={out}")
    return stored[0]


def trial_noise(rows, seed=0):
    """Standard normal draws that all agents share in one world, seed and replicate."""
    world = ["env.level", "env.site", "env.spawn", "seed", "replicate"]
    trial = rows.groupby(world).ngroup().to_numpy()
    return np.random.default_rng(seed).normal(size=trial.max() + 1)[trial]


def own_noise(rows, seed=1):
    return np.random.default_rng(seed).normal(size=len(rows))
