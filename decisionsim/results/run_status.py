"""A sweep's plans, failures and slow cells in words, for ``status`` and the report."""

import re
import shlex
import time
from typing import Any

import numpy as np

from decisionsim.contract.params import show
from decisionsim.results.catalog import Catalog
from decisionsim.store import shards
from decisionsim.store.activity import Activity
from decisionsim.store.coverage import Coverage
from decisionsim.store.failures import Standing
from decisionsim.store.folder import all_spans
from decisionsim.store.labels import Labels, numbered
from decisionsim.store.plan import cell_name

_NUMBER = re.compile(r"\b0x[0-9a-f]+|-?\b\d[\d.]*(e[-+]?\d+)?")


def _quoted(word: str) -> str:
    """For a shell. Hydra's own quotes read better inside double ones, where that is safe."""
    return f'"{word}"' if "'" in word and not set(word) & set('"$`\\!') else shlex.quote(word)


def plan_rows(catalog: Catalog) -> list[dict[str, Any]]:
    """For each plan: its id, date, size, progress and command."""
    spans, rows = all_spans(catalog.shards), []
    for plan, wanted, stale in zip(catalog.plans, catalog.wanted, catalog.stale, strict=True):
        counts = np.where(stale, 0, wanted)
        alone = len(catalog.plans) == 1
        coverage = catalog.coverage if alone else Coverage(plan.cells["id"], counts, spans)
        search = None if stale.any() else plan.search
        rows.append(
            {
                "id": plan.id,
                "given": time.strftime("%Y-%m-%d %H:%M", time.gmtime(plan.created / 1e9)),
                "cells": int(np.count_nonzero(counts)),
                "done": int(coverage.done.sum()),
                "planned": int(counts.sum()) + (search.replicates_left if search else 0),
                "overrides": " ".join(map(_quoted, plan.command)),
                "release": plan.release,
                "git": plan.provenance.get("git"),
            }
        )
    return rows


def failure_groups(catalog: Catalog) -> list[dict[str, Any]]:
    """Failed replicates by message, whatever numbers it quotes, each group with an example.

    Causes come before their consequences, and then the largest groups.
    """
    groups: dict[str, list[Standing]] = {}
    for each in catalog.failures:
        groups.setdefault(_NUMBER.sub("", each.failure.message), []).append(each)
    described = [_describe(catalog, group) for group in groups.values()]
    return sorted(
        described, key=lambda x: (x["cause"] == "untried", -x["replicates"], not x["traceback"])
    )


def _describe(catalog: Catalog, group: list[Standing]) -> dict[str, Any]:
    example = next((each for each in group if each.failure.traceback), group[0])
    ranges: dict[int, list[tuple[int, int]]] = {}
    for cell, start, stop, _ in group:
        ranges.setdefault(cell, []).append((start, stop))
    values = catalog.values(example.cell).items()
    return {
        **example.failure._asdict(),
        "cells": len(ranges),
        "replicates": sum(each.stop - each.start for each in group),
        "ranges": {cell_name(catalog.ids[cell]): each for cell, each in ranges.items()},
        "cell_id": cell_name(catalog.ids[example.cell]),
        "numbers": numbered(ranges[example.cell]),
        "parameters": " ".join(f"{key}={show(value)}" for key, value in values),
    }


class CellNames:
    """Describes a catalog's cells by their id and the values that vary within their plan."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._labels = catalog, [Labels(plan) for plan in catalog.plans]

    def of(self, cell_id: int) -> dict[str, str]:
        """One cell's ``cell_id`` and ``parameters``, as text."""
        catalog = self._catalog
        cell = catalog.index.find(np.array([cell_id], np.uint64))[0]
        values = self._labels[catalog.plan[cell]].values(catalog.row[cell]) if cell >= 0 else ""
        return {"cell_id": cell_name(cell_id), "parameters": values}


def busy_rows(catalog: Catalog, activities: list[Activity]) -> list[dict[str, Any]]:
    """The long calls that drivers report, the longest first."""
    names = CellNames(catalog)
    rows = [
        call._asdict() | names.of(call.cell_id) | {"host": each.host}
        for each in activities
        for call in each.busy
    ]
    return sorted(rows, key=lambda row: -row["seconds"])


def slowest_cells(catalog: Catalog, count: int) -> list[dict[str, Any]]:
    """The ``count`` cells whose stored replicates took longest in all."""
    if count < 1:
        return []
    usage, names = shards.usage_of(catalog.shards), CellNames(catalog)
    usage = usage[catalog.index.find(usage["cell"]) >= 0]
    slowest = usage[np.argsort(-usage["seconds"], kind="stable")[:count]]
    return [
        names.of(cell) | {"replicates": replicates, "seconds": seconds, "peak_megabytes": peak}
        for cell, replicates, seconds, peak in slowest.tolist()
    ]
