"""A ``Pomdp`` as the environment of a fit: the table holds people's steps in that problem."""

import dataclasses
from collections.abc import Mapping
from functools import cache
from typing import Any

from decisionsim.common.errors import InputError
from decisionsim.contract.task import Cell, Input, Reader, digest
from decisionsim.contract.views import View
from decisionsim.fitting.ranges import SearchSpace
from decisionsim.fitting.sessions import FitError, Session, packed, unpacked
from decisionsim.fitting.trial_model import RowModel
from decisionsim.tasks.choices.params import table_for
from decisionsim.tasks.pomdp.beads import BeadsProblem
from decisionsim.tasks.pomdp.file_problem import PomdpFile, read_file
from decisionsim.tasks.pomdp.fitted import FittedOptimal, FittedPlanner, FittedPomcp
from decisionsim.tasks.pomdp.model import Pomdp
from decisionsim.tasks.pomdp.rocksample import RockSample
from decisionsim.tasks.pomdp.tiger import Tiger

PLANNERS = FittedOptimal, FittedPomcp
PROBLEMS = Tiger, BeadsProblem, RockSample, PomdpFile
_TEXT = "problem's file"


@cache
def table_in(problem: type[Pomdp], model: type[RowModel]) -> View:
    """The problem, with the keys of the table that ``model`` reads. Its choices are actions."""
    table = dict(table_for((*getattr(model, "responses", ()), *model.table_columns())).fields())
    for key in sorted(table.keys() & problem.fields().keys()):
        raise InputError(f"env.{key} is a key of a fit's table: rename {problem.__name__}.{key}")
    table["choice"] = dataclasses.replace(table["choice"], default="action")
    return View(problem, {**table, **problem.fields()})


def is_planner(agent: Any) -> bool:
    """Whether a cell's agent is a planner that is fitted."""
    return isinstance(agent, SearchSpace) and issubclass(agent.model, FittedPlanner)


def files_of(cell: Cell) -> Mapping[str, Input]:
    """The input from which ``bound`` takes a problem that is a file."""
    return {_TEXT: cell.inputs[_TEXT]} if _TEXT in cell.inputs else {}


def bound(cell: Cell, read: Reader | None = None) -> Cell:
    """The cell with its planner's methods compiled for its problem. Planning gives ``read``."""
    if not is_planner(cell.agent):
        return cell
    if not isinstance(world := cell.env.original(), Pomdp):
        raise InputError(
            f"agent={cell.agent.name} needs the problem in which people acted: name it as in "
            "env=tiger, or env=my_file.MyProblem"
        )
    from decisionsim.tasks.pomdp.fitted_steps import space_in

    if isinstance(world, PomdpFile):
        cell = cell.reading(**{_TEXT: read.file(read_file, world.path)["text"]}) if read else cell
        world = world.filled(cell.inputs[_TEXT])
    agent = cell.agent if cell.agent.model.world else space_in(cell.agent, world)
    return dataclasses.replace(cell, agent=agent)


def as_episodes(cell: Cell, session: Input, read: Reader) -> Input:
    """A participant's input, as the cell's model takes it."""
    if not is_planner(cell.agent) or "problem" in session.value:
        return session
    world, particles = cell.agent.model.world, cell.agent.flat.get("particles")
    made: Input = read.once(_as_episodes, world, particles, session)
    return made


def _as_episodes(world: Pomdp, particles: int | None, session: Input) -> Input:
    from decisionsim.tasks.pomdp.fitted_steps import check_beliefs, check_episodes

    stored, numbers = dict(session.value), unpacked(session.value).astype(float)
    numbers[-1, :-1] = numbers[-1, :-1] != numbers[-1, 1:]
    numbers[-1, [start - 1 for start in stored["starts"]]] = 1
    stored |= {"columns": FittedPlanner.trial_fields(), **packed(numbers)}
    try:
        check_episodes(world, Session.of(stored))
        if particles:
            check_beliefs(world, particles, Session.of(stored))
    except FitError as error:
        return Input({"problem": str(error)})
    made = Input(stored)
    made.digest = digest(["episodes", session.digest])
    return made
