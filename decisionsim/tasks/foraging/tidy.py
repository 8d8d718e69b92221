"""Reading tables: digs, the order of planets, the benchmark's decays, and given folds."""

import re
from collections.abc import Collection
from itertools import pairwise
from pathlib import Path
from typing import Any

from decisionsim.common.errors import InputError, suggest
from decisionsim.contract.task import Input
from decisionsim.inputs.sheets import Sheet, plain_name, read_sheet
from decisionsim.tasks.foraging.params import MAX_PLANETS, MAX_STAY, TYPES, Columns

TIMES = " times"
"""Added to a participant's id, it names their decision times, which fitting does not read."""


def _open(path: Path, required: Collection[str], advice: str = "") -> Sheet:
    sheet = read_sheet(path, required.__contains__, f"the columns {', '.join(required)}{advice}")
    for name in required:
        if name not in sheet.columns:
            raise InputError(f"{path} has no column {name}{advice}: {suggest(name, sheet.columns)}")
    return sheet


def _whole(sheet: Sheet, column: str, row: int, least: int, most: int) -> int:
    value = sheet.number(column, row)
    if value != int(value) or not least <= value <= most:
        raise InputError(
            f"{sheet.where(column, row)}: {value:g} is not a whole number from {least} to {most}"
        )
    return int(value)


def _galaxy(sheet: Sheet, column: str, row: int) -> int:
    word = sheet.columns[column][row].lower()
    return TYPES.index(word) if word in TYPES else _whole(sheet, column, row, 0, 2)


def _amount(sheet: Sheet, column: str, row: int) -> float:
    value = float(sheet.number(column, row))
    if value < 0:
        raise InputError(f"{sheet.where(column, row)}: {value:g} is negative")
    return value + 0.0


def _participant(sheet: Sheet, column: str, row: int) -> str:
    if not sheet.columns[column][row]:
        raise InputError(f"{sheet.where(column, row)}: the participant's id is missing")
    return re.sub(r"^(\d+)[.,]0+$", r"\1", sheet.columns[column][row])  # 7.0 is 7


def natural_order(name: str) -> list[Any]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", name))]


def visits_input(planets: list[tuple[int, int, int, list[float]]]) -> Input:
    keys = ("true_planet", "block", "galaxy", "rewards")
    return Input(dict(zip(keys, map(list, zip(*planets, strict=True)), strict=True)))


def read_digs(path: Path, mapping: Columns) -> dict[str, Input]:
    """Each participant's visits and decision times, from a table with a row per dig."""
    names = {key: plain_name(name) for key, name in mapping.flat.items()}
    time = names.pop("rt_ms")
    who, block, planet, galaxy, stay, reward = names.values()
    sheet = _open(path, list(names.values()), " (other names go in env.columns)")
    rows: dict[str, dict[int, dict[int, int]]] = {}
    for row in range(len(sheet.lines)):
        planets = rows.setdefault(_participant(sheet, who, row), {})
        by_stay = planets.setdefault(_whole(sheet, planet, row, 0, MAX_PLANETS), {})
        if (other := by_stay.setdefault(_whole(sheet, stay, row, 0, MAX_STAY), row)) != row:
            raise InputError(
                f"{sheet.where(stay, row)}: this dig is in row {sheet.lines[other]} too"
            )

    def one_value(column: str, digs: list[int], read: Any) -> int:
        for row in digs:
            if read(row) != read(digs[0]):
                first = sheet.lines[digs[0]]
                raise InputError(
                    f"{sheet.where(column, row)}: it differs from row {first}, on the same planet"
                )
        return int(read(digs[0]))

    parts = {}
    for name in sorted(rows, key=natural_order):
        visits, times, firsts = [], [], []
        for number, by_stay in sorted(rows[name].items()):
            for expected, (found, row) in enumerate(sorted(by_stay.items())):
                if found != expected:
                    raise InputError(
                        f"{sheet.where(stay, row)}: dig {expected} of participant {name} on planet "
                        f"{number} is missing; digs count from 0, without gaps"
                    )
            digs = [by_stay[index] for index in range(len(by_stay))]
            in_block = one_value(block, digs, lambda row: _whole(sheet, block, row, 0, MAX_PLANETS))
            kind = one_value(galaxy, digs, lambda row: _galaxy(sheet, galaxy, row))
            visits.append((number, in_block, kind, [_amount(sheet, reward, row) for row in digs]))
            has_times = time in sheet.columns
            times.append(
                [
                    _amount(sheet, time, r) if has_times and not sheet.is_blank(time, r) else None
                    for r in digs
                ]
            )
            firsts.append(digs[0])
        for row, (before, after) in zip(firsts[1:], pairwise(visits), strict=True):
            if after[1] < before[1]:
                raise InputError(
                    f"{sheet.where(block, row)}: planet {after[0]} is in an earlier block "
                    f"than planet {before[0]}"
                )
            if after[1] == before[1] and after[0] != before[0] + 1:
                raise InputError(
                    f"{sheet.where(planet, row)}: planet {before[0] + 1} of participant "
                    f"{name} is missing"
                )
        parts[name], parts[name + TIMES] = visits_input(visits), Input(times)
    return parts


def _by_planet(sheet: Sheet) -> list[int]:
    """The rows, in the order of planets 0, 1, 2 and so on."""
    rows = sorted(range(len(sheet.lines)), key=lambda row: sheet.number("true_planet", row))
    for expected, row in enumerate(rows):
        if sheet.number("true_planet", row) != expected:
            raise InputError(
                f"{sheet.where('true_planet', row)}: expected planet {expected}, each once from 0"
            )
    return rows


def read_order(path: Path) -> dict[str, Input]:
    sheet = _open(path, ["true_planet", "galaxy"])
    return {"order": Input([_galaxy(sheet, "galaxy", row) for row in _by_planet(sheet)])}


def read_benchmark_decays(path: Path) -> dict[str, Input]:
    sheet = _open(path, ["true_planet", "d0"])
    count = next(n for n in range(len(sheet.columns) + 1) if f"d{n}" not in sheet.columns)

    def decay(column: str, row: int) -> float:
        if (value := _amount(sheet, column, row)) >= 1:
            raise InputError(f"{sheet.where(column, row)}: a decay must be below 1")
        return value

    table = [[decay(f"d{n}", row) for n in range(count)] for row in _by_planet(sheet)]
    return {"benchmark_decays": Input(table)}


def read_folds(path: Path, mapping: Columns) -> dict[str, Input]:
    """For each participant, ``[planet, fold]`` pairs. Rows without a fold are passed over."""
    who, planet = plain_name(mapping.sub_num), plain_name(mapping.true_planet)
    sheet = _open(path, [who, planet, "fold"])
    folds: dict[str, dict[int, int]] = {}
    for row in range(len(sheet.lines)):
        if not sheet.is_blank("fold", row):
            own, fold = (
                folds.setdefault(_participant(sheet, who, row), {}),
                _whole(sheet, "fold", row, 0, MAX_PLANETS),
            )
            if own.setdefault(_whole(sheet, planet, row, 0, MAX_PLANETS), fold) != fold:
                raise InputError(f"{sheet.where('fold', row)}: this planet has another fold above")
    return {name: Input(sorted(map(list, own.items()))) for name, own in folds.items()}
