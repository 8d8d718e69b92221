"""Reading a table of patches or digs for ``env=patches``, and checking it against the design."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from decisionsim.common.errors import InputError
from decisionsim.contract.params import show
from decisionsim.contract.task import Cell, Input, Reader
from decisionsim.fitting.workflow import selected
from decisionsim.inputs import numerals
from decisionsim.inputs.sheets import Sheet, natural_order
from decisionsim.tasks.foraging import depletion, tables
from decisionsim.tasks.foraging.course import Visits
from decisionsim.tasks.foraging.design import PatchColumns, Patches
from decisionsim.tasks.foraging.params import MAX_PLANETS, MAX_STAY

ROWS = " rows"
"""Added to a participant's id, it names the file's rows for each patch, which messages quote."""
IN_PATCH = "in the same patch"
ADVICE = (
    " (other names go in env.columns; for a row per patch, set env.columns.digs or "
    "env.columns.seconds)"
)


def _label(text: str) -> str:
    """An entry as it is compared, so that 1.0 is 1."""
    number = numerals.number_in(text)
    return text if np.isnan(number) else f"{number:.12g}"


def _labels(sheet: Sheet, column: str | None) -> list[str]:
    if column is None:
        return [""] * len(sheet)
    texts = sheet.texts(column)
    sheet.refuse(column, np.isin(texts, ("", "NA", "NaN", "nan")), "is missing")
    return list(map({text: _label(text) for text in set(texts)}.__getitem__, texts))


def read_patches(path: Path, columns: PatchColumns) -> dict[str, Input]:
    """Each participant's patches as in the file, with ``digs``, ``seconds`` or ``rewards``."""
    stay = columns.digs or columns.seconds
    factors = [name for name in (columns.condition, *(columns.factors or ())) if name]
    named = [columns.participant, columns.type, columns.block, *factors]
    named += [stay] if stay else [columns.patch, columns.reward]
    sheet = tables.open_sheet(path, [name for name in named if name], ADVICE)
    types, levels = _labels(sheet, columns.type), {name: _labels(sheet, name) for name in factors}
    blocks = list(
        zip(_labels(sheet, columns.block), _labels(sheet, columns.condition), strict=True)
    )
    if columns.digs:
        key, values = "digs", sheet.wholes(columns.digs, 1, MAX_STAY).tolist()
    else:
        key = "seconds" if stay else "rewards"
        values = tables.amounts(sheet, stay or columns.reward).tolist()
    numbers = list(range(len(sheet))) if stay else sheet.numbers(columns.patch).tolist()

    rows_of: dict[str, list[int]] = {}
    for row, name in enumerate(sheet.ids(columns.participant)):
        rows_of.setdefault(name, []).append(row)
    parts = {}
    for name in sorted(rows_of, key=natural_order):
        block_of: list[int] = []
        stays: list[list[int]] = []
        for block, (_, in_block) in enumerate(groupby(rows_of[name], blocks.__getitem__), 1):
            own = [list(rows) for _, rows in groupby(in_block, numbers.__getitem__)]
            for before, rows in pairwise(own):
                if numbers[rows[0]] < numbers[before[0]]:
                    raise InputError(
                        f"{sheet.where(columns.patch, rows[0])}: it is lower than in the row "
                        "before; put the rows in the order of time, and name env.columns.block "
                        "if each block counts anew"
                    )
            block_of, stays = block_of + [block] * len(own), stays + own
        if len(stays) > MAX_PLANETS:
            raise InputError(f"participant {name} of {path} has over {MAX_PLANETS:,} patches")
        parts[name] = Input(
            {
                "true_planet": list(range(len(stays))),
                "block": block_of,
                "type": tables.by_stay(sheet, str(columns.type), types, stays, IN_PATCH),
                "levels": {
                    n: tables.by_stay(sheet, n, x, stays, IN_PATCH) for n, x in levels.items()
                },
                key: [values[rows[0]] if stay else [values[r] for r in rows] for rows in stays],
            }
        )
        parts[name + ROWS] = Input([[sheet.lines[row] for row in rows] for rows in stays])
    return parts


def _indices(entries: tuple[str, ...] | None, labels: list[str]) -> list[int]:
    """Each label's place among the entries, or -1. Without entries, all are the first."""
    places = {_label(entry): at for at, entry in enumerate(entries or ())}
    return [places.get(label, -1) if entries else 0 for label in labels]


def _condition_labels(env: Patches, table: Mapping[str, Any]) -> list[str]:
    labels: list[str] = table["levels"].get(env.columns.condition, [""] * len(table["block"]))
    return labels


def _stays(env: Patches, table: Mapping[str, Any]) -> list[int]:
    if "seconds" in table:
        return [max(int(min(time / env.dig_time, 1e9) + 0.5), 1) for time in table["seconds"]]
    return list(table["digs"] if "digs" in table else map(len, table["rewards"]))


def visits(env: Patches, table: Mapping[str, Any]) -> Visits:
    """What the design makes of a participant's part of the file.

    Where that has no rewards, they are the expected ones; random ones are drawn, not replayed.
    """
    galaxies, labels = _indices(env.types, table["type"]), _condition_labels(env, table)
    conditions, travel = _indices(env.conditions, labels), env.each("travel_time", "conditions")
    rewards = table.get("rewards") or [
        depletion.schedule(*env.patch_types[galaxy][:3], np.arange(stay)).tolist()
        for galaxy, stay in zip(galaxies, _stays(env, table), strict=True)
    ]
    names = env.condition_names
    return {
        "true_planet": table["true_planet"],
        "block": table["block"],
        "galaxy": galaxies,
        "rewards": rewards,
        "replay": "rewards" in table or not (env.depletion == "sampled" or env.first_reward_sd),
        "travel_time": [travel[condition] for condition in conditions],
        "condition": [names[condition] for condition in conditions] if names else labels,
    }


def _check(env: Patches, name: str, table: Mapping[str, Any], rows: list[list[int]]) -> None:
    def refuse(row: int, problem: str) -> NoReturn:
        raise InputError(f"{env.data}, row {row} (participant {name}): {problem}")

    if env.columns.type and not env.types:
        found = show(sorted(set(table["type"]), key=natural_order)[:12])
        raise InputError(f"env.types needs a value: list the types of patch, such as {found}")
    for key, labels in (("types", table["type"]), ("conditions", _condition_labels(env, table))):
        if -1 in (indices := _indices(env.flat[key], labels)):
            at = indices.index(-1)
            refuse(rows[at][0], f"{labels[at]} is not among env.{key}={show(env.flat[key])}")
    stays = _stays(env, table)
    if max(stays) > env.longest_stay:
        problem = f"a stay of {max(stays):,} digs is above env.longest_stay={env.longest_stay}"
        refuse(rows[stays.index(max(stays))][0], f"{problem}: raise that, or check env.dig_time")
    if "rewards" not in table:
        return
    kinds = [env.patch_types[galaxy] for galaxy in _indices(env.types, table["type"])]
    digs, lines = depletion.Digs.of(table["rewards"], kinds), np.concatenate(rows)
    if (odd := depletion.odd_first_rewards(digs, env.first_reward_sd)).any():
        at = int(odd.argmax())
        refuse(
            lines[at],
            f"a first reward of {digs.reward[at]:g} contradicts env.first_reward="
            f"{show(env.first_reward)} with env.first_reward_sd={env.first_reward_sd:g}",
        )
    if (odd := depletion.contradictions(digs)).any():
        at = int(odd.argmax())
        refuse(
            lines[at],
            f"a reward of {digs.reward[at]:g} after {digs.previous[at]:g} contradicts "
            f"env.depletion={env.depletion} with env.rate={show(env.rate)}; "
            f"{odd.sum()} of their {len(odd)} digs do",
        )


def _everyone(env: Patches, read: Reader) -> dict[str, Input]:
    if env.data is None:
        raise InputError("env.data needs a value: use a table with a row per patch or per dig")
    parts = read.file(read_patches, env.data, env.columns)
    everyone = {name: part for name, part in parts.items() if name + ROWS in parts}
    for name, part in everyone.items():
        _check(env, name, part.value, parts[name + ROWS].value)
    return everyone


def chosen(env: Patches, read: Reader) -> list[str]:
    """Those of the data's participants that ``env.participant`` asks for."""
    names = list(read.once(_everyone, env.but(participant=None), read))
    return selected("env.participant", env.participant, names, env.data)


def cells(cell: Cell, read: Reader) -> Iterator[Cell]:
    """A cell for each chosen participant, with their patches."""
    everyone = read.once(_everyone, cell.env.but(participant=None), read)
    for name in chosen(cell.env, read):
        yield replace(cell, env=cell.env.but(participant=name), inputs={"visits": everyone[name]})
