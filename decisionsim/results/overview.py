"""A sweep's plans and failures in words, for ``status`` and the report."""

import shlex
import time
from typing import Any

import numpy as np

from decisionsim.contract.params import show
from decisionsim.results.catalog import Catalog
from decisionsim.store.coverage import Coverage
from decisionsim.store.folder import all_spans
from decisionsim.store.plan import cell_name


def _quoted(word: str) -> str:
    """For a shell. Hydra's own quotes read better inside double ones, where that is safe."""
    return f'"{word}"' if "'" in word and not set(word) & set('"$`\\!') else shlex.quote(word)


def plan_rows(catalog: Catalog) -> list[dict[str, Any]]:
    spans, rows = all_spans(catalog.shards), []
    for plan, wanted, stale in zip(catalog.plans, catalog.wanted, catalog.stale, strict=True):
        counts = np.where(stale, 0, wanted)
        alone = len(catalog.plans) == 1
        coverage = catalog.coverage if alone else Coverage(plan.cells["id"], counts, spans)
        rows.append(
            {
                "id": plan.id,
                "given": time.strftime("%Y-%m-%d %H:%M", time.gmtime(plan.created / 1e9)),
                "cells": int(np.count_nonzero(counts)),
                "done": int(coverage.done.sum()),
                "planned": int(counts.sum()),
                "overrides": " ".join(map(_quoted, plan.command)),
                "release": plan.release,
            }
        )
    return rows


def failure_groups(catalog: Catalog) -> list[dict[str, Any]]:
    """Failed cells by message, the most frequent first, each with an example."""
    cells: dict[str, list[int]] = {}
    for cell, failure in catalog.failures.items():
        cells.setdefault(failure.message, []).append(cell)
    return [
        {
            "message": message,
            "cells": len(group),
            "cell_id": cell_name(catalog.ids[group[0]]),
            "parameters": " ".join(f"{k}={show(v)}" for k, v in catalog.values(group[0]).items()),
            "traceback": catalog.failures[group[0]].traceback,
        }
        for message, group in sorted(cells.items(), key=lambda item: -len(item[1]))
    ]
