"""``decisionsim.posterior``: the draws of a group fit, in ArviZ's form."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from decisionsim.common.errors import InputError
from decisionsim.results.group_fits import TASK, group_cells
from decisionsim.results.loading import open_results, rows_where
from decisionsim.results.reader import Folders, Plans


def posterior(out: Folders, *, filter: Mapping[str, Any] | None = None, plan: Plans = None) -> Any:
    """The draws of a fit with ``task.pool=group``, as an ``xarray.DataTree`` for ArviZ.

    ``effects`` has the rows of that table, as in ``effect="alpha: intercept"``. Each parameter is a
    variable in its own units, by ``participant`` and by any ``condition``. If the sweep has several
    group fits, ``filter`` picks one, as in ``{"agent": "q_learning"}``.
    """
    from arviz_base import from_dict

    results = open_results(out, plan)
    if not len(cells := group_cells(results)):
        raise InputError(f"{out} holds no posterior: fit with task.pool=group")
    whole = results.with_inputs
    cells = np.intersect1d(cells, rows_where(whole, filter or {}))
    if len(cells) != 1:
        keys = f"; they differ in {', '.join(whole.cells.varying(cells))}" if len(cells) else ""
        raise InputError(f"filter= must leave one group fit, but leaves {len(cells)}{keys}")
    found = [x for _, chunk in whole.stream(TASK, cells, ["draws"]) for x in chunk["draws"]]
    if not found or not found[0].as_py():
        raise InputError("this group fit has no draws: it has not finished, or has no parameters")
    stored = dict(np.load(io.BytesIO(found[0].as_py())))
    axes = ["participant", "condition"] if any(stored["condition"]) else ["participant"]
    coords = {name: list(dict.fromkeys(stored[name].tolist())) for name in ("effect", *axes)}
    places = [list(map(coords[name].index, stored[name].tolist())) for name in axes]
    shape = *stored["effects"].shape[:2], *(len(coords[name]) for name in axes)
    variables, dims = {"effects": stored["effects"]}, {"effects": ["effect"]}
    for at, name in enumerate(stored["parameter"].tolist()):
        variables[name], dims[name] = np.full(shape, np.nan), axes
        variables[name][:, :, *places] = stored["values"][..., at]
    return from_dict({"posterior": variables}, coords=coords, dims=dims)
