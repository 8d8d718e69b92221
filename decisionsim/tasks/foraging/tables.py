"""Reading tables: digs, the order of planets, the benchmark's decays, and given folds."""

import math
import re
from collections.abc import Collection
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from decisionsim.common.arrays import Floats, Ints
from decisionsim.common.errors import InputError
from decisionsim.contract.task import Input
from decisionsim.inputs.sheets import Sheet, natural_order
from decisionsim.inputs.tables import read_sheet
from decisionsim.tasks.foraging.params import MAX_PLANETS, MAX_STAY, TYPES, Columns

TIMES = " times"
"""Added to a participant's id, it names their decision times, which fitting does not read."""
Visit = tuple[int, int, int, list[float]]
"""A planet's number, block, type and rewards."""


def open_sheet(path: Path, required: Collection[str], advice: str = "") -> Sheet:
    """A table that must have these columns. ``advice`` ends the refusal."""
    sheet = read_sheet(path, required, f"the columns {', '.join(required)}{advice}")
    for name in required:
        sheet.find(name, advice)
    return sheet


def _galaxies(sheet: Sheet, column: str) -> Ints:
    """Planets' types, written as numbers or by name."""
    codes = {name: str(code) for code, name in enumerate(TYPES)}
    coded = [codes.get(text.lower(), text) for text in sheet.texts(column)]
    return replace(sheet, columns={sheet.find(column): coded}).wholes(column, 0, len(TYPES) - 1)


def amounts(sheet: Sheet, column: str, *, blanks: bool = False) -> Floats:
    """A column of numbers from 0."""
    values = sheet.numbers(column, blanks=blanks)
    sheet.refuse(column, values < 0, "is negative")
    return values + 0.0


def by_stay(
    sheet: Sheet, column: str, values: list[Any], stays: list[list[int]], where: str
) -> list[Any]:
    """For each stay, the value in which all its rows must agree."""
    for first, *others in stays:
        for row in others:
            if values[row] != values[first]:
                place = sheet.where(column, row)
                raise InputError(f"{place}: it differs from row {sheet.lines[first]}, {where}")
    return [values[rows[0]] for rows in stays]


def visits_input(planets: list[Visit]) -> Input:
    """A participant's planets, in the form of ``Visits``."""
    keys = ("true_planet", "block", "galaxy", "rewards")
    return Input(dict(zip(keys, map(list, zip(*planets, strict=True)), strict=True)))


def read_digs(path: Path, columns: Columns) -> dict[str, Input]:
    """Each participant's visits and decision times, from a table with a row per dig."""
    required = [name for key, name in columns.flat.items() if key != "rt_ms" or name != "rt_ms"]
    sheet = open_sheet(path, required, " (other names go in env.columns)")
    rows_of = _digs_by_planet(sheet, columns)
    blocks = sheet.wholes(columns.block, 0, MAX_PLANETS).tolist()
    galaxies = _galaxies(sheet, columns.galaxy).tolist()
    rewards = amounts(sheet, columns.reward).tolist()
    times: list[float | None] = [None] * len(sheet)
    if columns.rt_ms in sheet:
        measured = amounts(sheet, columns.rt_ms, blanks=True).tolist()
        times = [None if math.isnan(time) else time for time in measured]

    parts = {}
    for name, planets in rows_of.items():
        stays, where = list(planets.values()), "on the same planet"
        visits = list(
            zip(
                planets,
                by_stay(sheet, columns.block, blocks, stays, where),
                by_stay(sheet, columns.galaxy, galaxies, stays, where),
                ([rewards[row] for row in rows] for rows in stays),
                strict=True,
            )
        )
        for (before, its_block, *_), (number, block, *_) in pairwise(visits):
            if block < its_block:
                raise InputError(
                    f"{sheet.where(columns.block, planets[number][0])}: planet {number} is in an "
                    f"earlier block than planet {before}"
                )
            if block == its_block and number != before + 1:
                raise InputError(
                    f"{sheet.where(columns.true_planet, planets[number][0])}: planet {before + 1} "
                    f"of participant {name} is missing"
                )
        parts[name] = visits_input(visits)
        parts[name + TIMES] = Input([[times[row] for row in rows] for rows in stays])
    return parts


def _digs_by_planet(sheet: Sheet, columns: Columns) -> dict[str, dict[int, list[int]]]:
    """The rows of each participant's digs on each planet, all in order."""
    who = sheet.ids(columns.sub_num)
    planets = sheet.wholes(columns.true_planet, 0, MAX_PLANETS)
    stays = sheet.wholes(columns.stay_num, 0, MAX_STAY)
    rows_of: dict[str, dict[int, list[int]]] = {n: {} for n in sorted(set(who), key=natural_order)}
    order = np.lexsort((stays, planets))
    for row, planet, stay in np.c_[order, planets[order], stays[order]].tolist():
        rows = rows_of[who[row]].setdefault(planet, [])
        if stay < len(rows):
            raise InputError(
                f"{sheet.where(columns.stay_num, row)}: this dig is in row "
                f"{sheet.lines[rows[stay]]} too"
            )
        if stay > len(rows):
            raise InputError(
                f"{sheet.where(columns.stay_num, row)}: dig {len(rows)} of participant {who[row]} "
                f"on planet {planet} is missing; digs count from 0, without gaps"
            )
        rows.append(row)
    return rows_of


def _by_planet(sheet: Sheet) -> Ints:
    """The rows, in the order of planets 0, 1, 2 and so on."""
    planets = sheet.numbers("true_planet")
    rows = np.argsort(planets, kind="stable")
    for expected, row in enumerate(rows.tolist()):
        if planets[row] != expected:
            raise InputError(
                f"{sheet.where('true_planet', row)}: expected planet {expected}, each once from 0"
            )
    return rows


def read_order(path: Path) -> dict[str, Input]:
    """Each planet's type."""
    sheet = open_sheet(path, ["true_planet", "galaxy"])
    return {"order": Input(_galaxies(sheet, "galaxy")[_by_planet(sheet)].tolist())}


def read_benchmark_decays(path: Path) -> dict[str, Input]:
    """For each planet, the decays with which the benchmark extends a stay."""
    sheet = open_sheet(path, ["true_planet", "d0"])
    count = sum(bool(re.fullmatch(r"d\d+", name.lower())) for name in sheet.columns)
    columns = {f"d{n}": amounts(sheet, f"d{n}") for n in range(count)}
    for name, decays in columns.items():
        sheet.refuse(name, decays >= 1, "is no decay: a decay must be below 1")
    table = np.column_stack(list(columns.values()))[_by_planet(sheet)]
    return {"benchmark_decays": Input(table.tolist())}


def read_folds(path: Path, id_column: str, planet_column: str) -> dict[str, Input]:
    """For each participant, ``[planet, fold]`` pairs: the fold in which the planet is held out.

    A row has no fold if that is blank, or if its ``dataset`` is train and not test.
    """
    sheet = read_sheet(path, [id_column, planet_column, "fold", "fold_num"])
    fold = "fold_num" if "fold_num" in sheet and "fold" not in sheet else "fold"
    held_out = ~sheet.blanks(fold)
    roles = np.char.lower(sheet.texts("dataset")) if "dataset" in sheet else np.array([""])
    if np.isin(roles, ("test", "train")).any():
        unknown = held_out & ~np.isin(roles, ("test", "train"))
        sheet.refuse("dataset", unknown, "is neither test nor train")
        held_out &= roles == "test"
    if not held_out.any():
        raise InputError(f"{path} gives no planet a fold")
    sheet = sheet.only(held_out)
    planets, numbers = (
        sheet.wholes(name, 0, MAX_PLANETS).tolist() for name in (planet_column, fold)
    )
    folds: dict[str, dict[int, int]] = {}
    for row, name in enumerate(sheet.ids(id_column)):
        if folds.setdefault(name, {}).setdefault(planets[row], numbers[row]) != numbers[row]:
            raise InputError(f"{sheet.where(fold, row)}: this planet has another fold above")
    return {name: Input(sorted(map(list, own.items()))) for name, own in folds.items()}
