"""The data of the report's explorer, which ``explorer.js`` filters, sorts and draws with Plotly."""

import base64
import gzip
import hashlib
import math
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from decisionsim.common.arrays import Floats, Ints
from decisionsim.contract.values import show
from decisionsim.reporting.privacy import without_paths
from decisionsim.results.cell_parameters import firsts, ranks
from decisionsim.results.searches import search_lines, settings_of
from decisionsim.results.summary import Tally
from decisionsim.store.plan import Plan

FEWEST_AXES, FEWEST_GROUPS = 3, 60
"""With fewer of both, the figures and the summary's table show everything."""
MOST_GROUPS, MOST_MEANS = 20_000, 200_000
MOST_OUTPUTS = 20
EXTREMES = 100
"""Thinning keeps so many groups from each end of each output."""
MOST_STUDIES = 8


def explored(title: str, tally: Tally, rows: Ints, plan: Plan) -> dict[str, Any] | None:
    """The groups of a task's cells ``rows``, whose latest plan is ``plan``; unless they are few."""
    catalog, grouping = tally.results.catalog, tally.grouping(rows=rows)
    search = plan.search if plan in catalog.searches else None
    if not (search or len(grouping.by) >= FEWEST_AXES or len(grouping) > FEWEST_GROUPS):
        return None
    objective = search.objective if search else ""
    names = [name for name, each in tally.moments.items() if each.n[rows].any()]
    names.sort(key=lambda name: name != objective)
    if not (names and grouping.by):
        return None
    numbers = np.full((len(names[:MOST_OUTPUTS]), 4, len(grouping)), np.nan)
    for piece in tally.pieces(grouping, names[:MOST_OUTPUTS]):
        output = np.array([names.index(name) for name in piece.outputs])[piece.output]
        for at, key in enumerate(("mean", "low", "high", "n")):
            numbers[output, at, piece.group] = piece.numbers[key]
    kept, notes = _thinned(numbers[:, 0]), []
    if len(kept) < len(grouping):
        notes.append(
            f"Only {len(kept):,} of the {len(grouping):,} settings are here: the {EXTREMES} lowest "
            f"and highest in each output, and a random sample. The summary's CSV file has them all."
        )
    if names[MOST_OUTPUTS:]:
        notes.append(f"Only the first {MOST_OUTPUTS} of {len(names)} outputs are here.")
    if grouping.averaged_over:
        notes.append(f"Each setting is averaged over {', '.join(grouping.averaged_over)}.")
    return {
        "title": without_paths(title),
        "notes": notes,
        "axes": [_axis(key, values.take(kept)) for key, values in grouping.keys.items()],
        "outputs": [
            {"name": name}
            | {k: _listed(x[kept]) for k, x in zip(("mean", "low", "high", "n"), own, strict=True)}
            for name, own in zip(names, numbers, strict=False)
        ],
        "failed": grouping.failed[kept].tolist(),
        "lowest": bool(search and objective in names and search.direction == "minimise"),
        "search": search and _progress(plan, [*search_lines(plan, catalog.shards)]),
    }


def _thinned(means: Floats) -> Ints:
    """The groups to show, from their means as ``[output, group]``."""
    most, count = min(MOST_GROUPS, MOST_MEANS // len(means)), means.shape[1]
    priority = np.random.default_rng(0).random((count,))
    for values in means if count > most else ():
        order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
        priority[order[:EXTREMES]] = priority[order[-EXTREMES:]] = -1
    return np.sort(np.argsort(priority)[:most])


def _listed(values: Floats) -> list[float | None]:
    return [float(f"{x:.10g}") if math.isfinite(x) else None for x in values.tolist()]


def _axis(key: str, values: pa.Array) -> dict[str, Any]:
    """Its distinct values in order, as they are typed; and each group's place among them."""
    codes = ranks(values)
    return {
        "name": key,
        "levels": list(map(show, values.take(firsts(codes)).to_pylist())),
        "codes": codes.tolist(),
        "isNumber": pa.types.is_integer(values.type) or pa.types.is_floating(values.type),
    }


def _progress(plan: Plan, lines: list[str]) -> dict[str, Any]:
    """Each study's values of the objective, candidate by candidate."""
    assert plan.search
    studies: dict[int, dict[str, Any]] = {}
    for candidate in plan.search.candidates:
        if candidate.is_told and candidate.study < MOST_STUDIES:
            if candidate.study not in studies:
                words = (f"{key}={show(x)}" for key, x in settings_of(plan, candidate)[0].items())
                studies[candidate.study] = {"name": without_paths(" ".join(words)), "values": []}
            studies[candidate.study]["values"].append(candidate.value)
    if len(plan.search.studies) > MOST_STUDIES:
        lines.append(f"The figure shows the first {MOST_STUDIES} searches.")
    return {
        "objective": without_paths(plan.search.objective),
        "lowest": plan.search.direction == "minimise",
        "lines": list(map(without_paths, lines)),
        "studies": list(studies.values()),
    }


def scripts() -> dict[str, str]:
    """Our script, its hash for the page's security policy, and Plotly compressed as text."""
    from plotly.offline import get_plotlyjs

    ours = Path(__file__).with_name("explorer.js").read_text(encoding="utf-8")
    return {
        "ours": ours,
        "hash": base64.b64encode(hashlib.sha256(ours.encode()).digest()).decode(),
        "plotly": base64.b64encode(gzip.compress(get_plotlyjs().encode(), 4, mtime=0)).decode(),
    }
