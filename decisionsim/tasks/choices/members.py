"""Who makes up a group, and what is known of each: the inputs of a group fit."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from decisionsim.common.arrays import Ints
from decisionsim.common.errors import InputError, suggest
from decisionsim.contract.task import PEOPLE, Cell, Input, Reader, Task, digest
from decisionsim.fitting.groups.formulas import Effects, design_of, read_effects
from decisionsim.fitting.groups.hierarchy import prior_of
from decisionsim.inputs.people import People, typed_column
from decisionsim.inputs.sheets import Sheet, folded, natural_order, numbered
from decisionsim.tasks.choices import participants, problems
from decisionsim.tasks.choices.ambiguities import CODES, stands_apart
from decisionsim.tasks.choices.source import AND, Source, crossed
from decisionsim.tasks.choices.table import Key

MOST_CONDITIONS = 24
"""Of one person."""
_BETWEEN = re.compile(r"file|.*group|grp|diagnosis|dx|patient|sex|gender|site|cohort")
"""Columns that usually tell people apart, so that two values suggest two people with one id."""
HEADING = "The group's model:"


def _effects(cell: Cell, read: Reader) -> Effects:
    """A formula may be for a parameter that only another of the command's models has."""
    agents = cell.agent, *read.agents(cell.task.name), *read.once(_agents, read)
    names = tuple({name: None for agent in agents for name in agent.ranges})
    effects: Effects = read.once(read_effects, cell.task.effects, names)
    return effects


def _agents(read: Reader) -> list[Any]:
    return [x for task in ("fit", "fit_check", "fit_recovery") for x in read.agents(task)]


def with_conditions(cell: Cell, read: Reader) -> Cell:
    """``cell``, whose ``env.by`` also has each predictor that varies within a person."""
    if cell.task.effects is None:
        return cell
    env = cell.env.but(participant=None, condition=None)
    by = read.once(_conditions, cell.task, cell.agent, env, read)
    return Cell(cell.task, cell.agent, cell.env.but(by=by), cell.seed)


def _conditions(task: Any, agent: Any, env: Any, read: Reader) -> str | None:
    cell = Cell(task, agent, env, 0)
    by: str | None = env.flat["by"]
    effects, table = _effects(cell, read), participants.source_of(cell, read)
    if isinstance(table, InputError):
        return by  # which the participants' cells report
    sheet, given = table.sheet, crossed(table.sheet, by) if by else []
    ids, person = numbered(sheet.ids(table.id_column))
    session = person * len(sheet) + (numbered(sheet.texts(by))[1] if by else 0)
    added = []
    for name in (x for x in effects.variables if x in sheet and x not in effects.of_people):
        rows = np.flatnonzero(~sheet.blanks(name))
        rows = rows[session[rows].argsort(kind="stable")]
        values = np.unique(np.array(typed_column(sheet, name), object)[rows], return_inverse=True)[
            1
        ]
        pairs = np.unique(np.c_[session[rows], values], axis=0)
        sessions, counts = np.unique(pairs[:, 0], return_counts=True)
        most, split = counts.max(initial=0), np.unique(sessions[counts > 1] // len(sheet))
        if most > MOST_CONDITIONS:
            raise effects.error(
                f"{name} takes {most:,} values within one participant, and a condition may have "
                f"{MOST_CONDITIONS}: let the model read it as a column, or bin it with env.by"
            )
        runs = 1 + ((np.diff(values) != 0) | (np.diff(session[rows]) != 0)).sum()
        if most > 1 and runs > len(pairs) and agent.model.defines("learn"):
            raise effects.error(
                f"the values of {name} alternate, and {agent.name} would learn in each apart from "
                f"the others. If that is right, set env.by={AND.join([*given, name])}; otherwise "
                f"let the model read {name} as a column"
            )
        if most > 1 and (2 * len(split) < len(ids) or _BETWEEN.fullmatch(folded(name))):
            raise effects.error(
                f"{name} varies within {len(split):,} of {len(ids):,} participants, such as "
                f"{ids[split[0]]}. If different people share an id, set "
                f"'env.id={name}{AND}{table.id_column}'; if it is a condition, set "
                f"'env.by={AND.join([*given, name])}'; if it is a slip, correct the table"
            )
        added += [name] * int(most > 1)
    if added and any(name in table.operands or name.startswith(PEOPLE) for name in given):
        raise effects.error(f"{added[0]} is to be crossed with env.by, which must then be a column")
    for name in added:
        read.note(HEADING, f"{name} varies within participants, and so is a condition")
        if agent.model.defines("learn"):
            read.note(HEADING, f"{agent.name}'s memory starts anew with each value of {name}")
    return AND.join([*given, *added]) or None


def group_of(cell: Cell, task: Task, read: Reader) -> Cell:
    """A cell of ``task``, with the sessions and the design of all whose fits ``where`` keeps."""
    env = cell.env.but(participant=None, condition=None, covariates=None)
    group: Cell = read.once(_group, cell.task, cell.agent, env, cell.seed, read.keeps, read)
    return Cell(task, group.agent, group.env, group.seed, group.inputs)


def _group(
    task: Any, agent: Any, env: Any, seed: int, keeps: Callable[[Cell], bool], read: Reader
) -> Cell:
    whole = problems.bound(Cell(task, agent, env, seed), read)
    table = participants.table_of(whole, read)
    if isinstance(table, InputError):
        raise table
    own = [x for x in participants.cells(whole, read) if participants.is_sound(x) and keeps(x)]
    keys = [(each.env.flat["participant"], each.env.flat["condition"]) for each in own]
    names, person = numbered([name for name, _ in keys])
    if len(names) < 2:
        raise InputError("task.pool=group needs two or more participants whose rows are sound")
    sessions = [each.inputs["session"] for each in own]
    group = Input({"keys": list(map(list, keys)), "sessions": [each.value for each in sessions]})
    group.digest = digest([each.digest for each in sessions])
    participants.register_group(whole, group, read)
    for name in agent.free:
        prior_of(agent, name)  # which refuses a slip in the model's own
    effects, source = _effects(whole, read), participants.source_of(whole, read)
    assert isinstance(source, Source)
    people = participants.people_of(whole, read)
    rows = {key: table.rows[key] for key in keys}
    values = {x: _predictor(x, effects, source.sheet, rows, people) for x in effects.variables}
    conditions = _unnamed_conditions(env.flat["by"], effects, source.sheet, keys)
    design = design_of(effects, agent.free, person, values, conditions)
    return whole.reading(group=group, design=Input(design))


def _predictor(
    name: str, effects: Effects, sheet: Sheet, rows: Mapping[Key, Ints], people: People | None
) -> list[Any]:
    """Each session's value."""
    values: list[Any] = []
    if people and name in people.sheet:
        column, row_of = people.column(name), people.rows_of({who: None for who, _ in rows})
        values = [column[row_of[who]] for who, _ in rows]
    if name in sheet and name not in effects.of_people:
        column, theirs = typed_column(sheet, name), values
        values = [
            next((column[x] for x in own if column[x] is not None), None) for own in rows.values()
        ]
        for (who, _), value, other in zip(rows, values, theirs, strict=False):
            if other is not None and value != other:
                raise effects.error(
                    f"participant {who}'s {name} is {'missing' if value is None else value} in "
                    f"the trials, but {other} in env.people: write {PEOPLE}{name} for the latter, "
                    "or rename that column"
                )
    elif name in effects.of_people and not people:
        raise effects.error(f"{PEOPLE}{name} needs a table of participants: set env.people")
    elif not values:
        known = [*sheet.columns, *(people.sheet.columns if people else ())]
        raise effects.error(f"no table has the column {name}: {suggest(name, known)}")
    if None in values:
        who = list(rows)[values.index(None)][0]
        raise effects.error(
            f"participant {who} has no {name}: fill it in, or leave them out with where or env.rows"
        )
    others = np.array([x for x in values if not isinstance(x, str) and x not in CODES], float)
    as_is = f"I({name})" if name.isidentifier() else f"I(`{name}`)"
    factors = {factor for own in effects.terms.values() for term in own for factor in term}
    for (who, _), value in zip(rows, values, strict=True):
        if value in CODES and stands_apart(value, others) and as_is not in factors:
            raise effects.error(
                f"participant {who}'s {name} of {value:g} looks like a code for a missing value: "
                f"leave them out with where or env.rows or, if it is a value, write {as_is}"
            )
    return values


def _unnamed_conditions(
    by: str | None, effects: Effects, sheet: Sheet, keys: Sequence[Key]
) -> dict[str, tuple[list[str], list[str]]]:
    """Of the columns of ``env.by`` that no formula names: each session's label, and the levels."""
    named = {sheet.find(name) for name in effects.variables if name in sheet}
    found, parts = {}, crossed(sheet, by) if by else []
    for at, name in enumerate(parts):
        labels = [str(label).split(AND, len(parts) - 1)[at] for _, label in keys]
        if name.removeprefix(PEOPLE) not in effects.of_people and sheet.find(name) not in named:
            found[name] = labels, sorted(set(labels), key=natural_order)
    return found
