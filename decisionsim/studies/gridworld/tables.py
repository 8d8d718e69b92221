"""``decisionsim.load_maps`` and ``load_paths``: stored maps as arrays, and paths as x and y."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from decisionsim.common.arrays import Floats, Ints
from decisionsim.common.errors import InputError
from decisionsim.results.loading import load, open_results, rows_where
from decisionsim.results.reader import Folders, Results
from decisionsim.tasks.gridworld.arrays import Map, as_array
from decisionsim.tasks.gridworld.maps import MOVES, GridMap

PATH_COLUMNS = ("prey_path", "predator_path", "predator_x", "predator_y")
_ACTION = np.full(256, len(MOVES))
_ACTION[list(MOVES.encode())] = range(len(MOVES))


def _maps_by_cell(results: Results, rows: Ints) -> dict[str, tuple[str, ...]]:
    cells = results.cells.table.take(pa.array(rows, pa.int64()))
    has_map = pc.is_in(cells["task"], pa.array(["gridworld", "terrain"]))
    if "task.image" in cells.column_names:
        has_map = pc.and_(has_map, cells["task.image"].is_null())
    found = zip(rows, cells["cell_id"].to_pylist(), has_map.to_pylist(), strict=True)
    return {name: tuple(results.input(row, "map")) for row, name, is_map in found if is_map}


def load_maps(
    out: Folders, *, filter: Mapping[str, Any] | Any = None, plan: str | None = None
) -> dict[str, Map]:
    """The map of each gridworld or terrain cell, by ``cell_id``. ``filter`` is on parameters."""
    results = open_results(out, plan)
    rows = rows_where(results, {} if filter is None else filter)
    drawn = _maps_by_cell(results, rows)
    arrays = {text: as_array(GridMap(text)) for text in set(drawn.values())}
    return {name: arrays[text] for name, text in drawn.items()}


def load_paths(
    out: Folders,
    *,
    columns: Sequence[str] = (),
    filter: Mapping[str, Any] | Any = None,
    plan: str | None = None,
) -> pa.Table:
    """A row for each animal's place after each turn: ``animal``, ``turn``, ``x`` and ``y``.

    Turn 0 is the start, and the first step of a predator's sprint ends half a turn early. Each
    row has its episode's ``cell_id``, ``replicate`` and ``columns``. ``filter`` is as in ``load``.
    A replicate that is a run of episodes, as a habit's is, stores no paths.
    """
    results = Results(out, plan)
    if "gridworld" not in results.tasks:
        raise InputError(f"this sweep has no paths: its task is {' and '.join(results.tasks)}")
    kept = list(dict.fromkeys(["cell_id", "replicate", *columns]))
    episodes = load(
        out, columns=list(dict.fromkeys([*kept, *PATH_COLUMNS])), filter=filter, plan=plan
    )
    episodes = episodes.filter(episodes["prey_path"].is_valid())
    drawn = _maps_by_cell(results, rows_where(results, {}))
    on_map: dict[tuple[str, ...], list[int]] = {}
    for number, name in enumerate(episodes["cell_id"].to_pylist()):
        on_map.setdefault(drawn[name], []).append(number)

    parts = [_places(np.zeros(0, int), "prey", np.zeros(0), np.zeros(0, int), 1)]
    for text, numbers in on_map.items():
        parts += _walked(GridMap(text), episodes.take(numbers), np.array(numbers))
    order = [("episode", "ascending"), ("animal", "descending"), ("turn", "ascending")]
    places = pa.concat_tables(parts).sort_by(order)
    table = episodes.select(kept).take(places["episode"])
    for name in ("animal", "turn", "x", "y"):
        table = table.append_column(name, places[name])
    return table


def _places(episode: Ints, animal: str, turn: Floats, cell: Ints, width: int) -> pa.Table:
    y, x = np.divmod(cell, width)
    names = pa.repeat(animal, len(cell))
    return pa.table({"episode": episode, "animal": names, "turn": turn, "x": x, "y": y})


def _walked(grid: GridMap, episodes: pa.Table, numbers: Ints) -> list[pa.Table]:
    """Both animals' places in episodes on one map, which are walked side by side."""
    cells = range(len(grid.text))
    leads_to = np.array([[*(grid.step(cell, a) for a in range(4)), cell] for cell in cells])
    spawns = episodes["predator_y"].to_numpy() * grid.width + episodes["predator_x"].to_numpy()
    tables = []
    for animal, first, per_turn in (("prey", grid.start, 1), ("predator", spawns, 2)):
        letters = np.array(episodes[f"{animal}_path"].to_pylist(), "S")
        letters = letters.view(np.uint8).reshape(len(numbers), -1)
        visited = np.empty((len(numbers), letters.shape[1] + 1), int)
        visited[:, 0] = first
        for step, actions in enumerate(_ACTION[letters].T):
            visited[:, step + 1] = leads_to[visited[:, step], actions]
        shown = np.column_stack([np.ones(len(numbers), bool), letters != 0])
        if per_turn == 2:
            shown[:, 1::2] = _ACTION[letters[:, 1::2]] < len(MOVES)
        episode, steps = np.nonzero(shown)
        tables.append(
            _places(numbers[episode], animal, steps / per_turn, visited[shown], grid.width)
        )
    return tables
