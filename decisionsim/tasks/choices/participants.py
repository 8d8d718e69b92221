"""Giving each participant and condition a cell, with the trials that its model reads."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from decisionsim.common.errors import InputError
from decisionsim.contract.task import PEOPLE, Cell, Input, Reader
from decisionsim.fitting.ranges import SearchSpace
from decisionsim.fitting.trial_model import RowModel, TrialModel
from decisionsim.fitting.workflow import selected
from decisionsim.inputs.people import Covariates, People
from decisionsim.tasks.choices import problems, source
from decisionsim.tasks.choices.ambiguities import AmbiguityError, refuse_all_wins
from decisionsim.tasks.choices.ids import ID_NAMES
from decisionsim.tasks.choices.responses import responses_of
from decisionsim.tasks.choices.table import Key, Parsed, sessions_in
from decisionsim.tasks.choices.table_format import Format

EXAMPLE = Path(__file__).with_name("simulated_choices.csv")
REPLAYED = "Simulations replay these columns, which is right if they do not depend on responses:"


def model_of(agent: RowModel | SearchSpace) -> Any:
    """The class of a cell's agent, whether it is simulated or fitted."""
    return agent.model if isinstance(agent, SearchSpace) else type(agent)


def _source(cell: Cell) -> tuple[Path, Format, Path | None]:
    env, model = cell.env.flat, model_of(cell.agent)
    if env["data"] is None:
        raise InputError(
            "env.data needs a value: use a table with a row for each choice, or "
            "env.data=example for simulated participants"
        )
    is_example = env["data"] == Path("example") and not env["data"].exists()
    own = {
        "columns": tuple((name, env[f"columns.{name}"]) for name in model.table_columns()),
        "wanted": tuple(model.options) if isinstance(model.options, list) else model.options,
        "learns": model.defines("learn"),
        "responses": (),
        "episodes": problems.is_planner(cell.agent),
    }
    if issubclass(model, TrialModel):
        responses = responses_of(model, env)
        own |= {"responses": responses, "wanted": None, "choice": responses[0].column}
    form = Format._make((env | own)[key] for key in Format._fields)
    return EXAMPLE if is_example else env["data"], form, env["people"]


def _people(path: Path, id_column: str | None, read: Reader) -> People:
    people = People(path, [*filter(None, [id_column]), *ID_NAMES, "id"])
    read.parsed.add(path)
    return people


def _heading(path: Path) -> str:
    return "The example's participants are simulated:" if path == EXAMPLE else f"{path.name}:"


def _rows(
    path: Path, form: Format, people: Path | None, read: Reader
) -> source.Source | InputError:
    known = read.once(_people, people, form.id, read) if people else None
    try:
        return source.source_of(_files(path, form, people, read), form, known)
    except AmbiguityError:
        raise
    except InputError as error:
        return error


def _files(path: Path, form: Format, people: Path | None, read: Reader) -> Any:
    lead = next(iter(form.response_columns.items()))
    return read.once(source.read_files, path, *lead, form.id, people)


def _read(path: Path, form: Format, people: Path | None, read: Reader) -> Parsed | InputError:
    if isinstance(rows := read.once(_rows, path, form, people, read), InputError):
        return rows
    try:
        table = sessions_in(rows, form)
    except AmbiguityError:
        raise
    except InputError as error:
        return error
    for name, fault in _files(path, form, people, read).faulty.items():
        advice = "if it holds no trials, move it or give env.data a pattern that leaves it out"
        table.sessions[name, None] = Input({"problem": f"{fault}; {advice}", "file": name})
    for line in table.notes:
        read.note(_heading(path), line)
    _register(read, table.sessions, path, form)
    for column, stamps in table.stamps.items():
        _register(read, stamps, path, form.id, form.by, column, *filter(None, [form.rows]))
    return table


def _register(read: Reader, parts: Mapping[Any, Input], path: Path, *how: object) -> None:
    """Say what a file holds now, so that cells which read other parts count as superseded."""
    read.file(lambda *_: {repr(key): each for key, each in parts.items()}, path, *how)


def table_of(cell: Cell, read: Reader) -> Parsed | InputError:
    """All that the cell's table holds, or why the cell's model cannot read it."""
    found: Parsed | InputError = read.once(_read, *_source(problems.bound(cell, read)), read)
    return found


def _selected(cell: Cell, sessions: Mapping[Key, Input]) -> list[Key]:
    participant, condition = cell.env.flat["participant"], cell.env.flat["condition"]
    if (participant, condition) in sessions and participant is not None:
        return [(participant, condition)]
    keys = list(sessions)
    for at, (key, wanted) in enumerate([("participant", participant), ("condition", condition)]):
        if wanted is not None:
            known = list(dict.fromkeys(x for each in keys if (x := each[at]) is not None))
            selected(f"env.{key}", wanted, known, cell.env.flat["data"])
            keys = [each for each in keys if each[at] == wanted]
    return keys


def count(cell: Cell, read: Reader) -> int:
    """How many ``cells`` there are."""
    table = table_of(cell, read)
    return 1 if isinstance(table, InputError) else len(_selected(cell, table.sessions))


def cells(cell: Cell, read: Reader) -> Iterator[Cell]:
    """If only some of the chosen models cannot read the table, each has one cell that fails."""
    cell = problems.bound(cell, read)
    table = table_of(cell, read)
    if isinstance(table, InputError):
        rivals = [x for x in read.chosen(cell.task.name) if "data" in x.env.flat]
        rivals = [x for x in rivals if x.env.flat["data"] == cell.env.flat["data"]]
        if all(isinstance(table_of(each, read), InputError) for each in rivals):
            raise table
        path = _source(cell)[0]
        problem = f"{cell.agent.name}, every participant: {table}".replace(str(path), path.name)
        read.note(f"{path.name}:", f"not fitted: {problem}")
        yield cell.reading(session=Input({"problem": problem}))
        return
    if "win_above" in cell.agent.flat:
        refuse_all_wins(cell.agent.flat["win_above"], *table.outcomes)
    path = _source(cell)[0]
    if cell.env.flat["people"] or cell.env.flat["covariates"]:
        read.once(
            _join_people, *_source(cell), cell.env.flat["data"], cell.env.flat["covariates"], read
        )
    for key in _selected(cell, table.sessions):
        # Covariates only label the results, so they stay out of the cell.
        own = {"participant": key[0], "condition": key[1], "covariates": None}
        session = problems.as_episodes(cell, table.sessions[key], read)
        if problem := session.value.get("problem"):
            read.note(_heading(path), f"not fitted: {problem}")
        stamps = {name: each[key] for name, each in table.stamps.items() if key in each}
        inputs = {**problems.files_of(cell), "session": session, **stamps}
        yield replace(cell, env=type(cell.env)(cell.env.view, cell.env.flat | own), inputs=inputs)


def _join_people(
    path: Path,
    form: Format,
    people: Path | None,
    data: Path,
    covariates: tuple[str, ...] | None,
    read: Reader,
) -> None:
    if people is None:
        raise InputError("env.covariates names columns of a table of participants: set env.people")
    known: People = read.once(_people, people, form.id, read)
    sessions = read.once(_read, path, form, people, read).sessions
    rows = known.rows_of({key[0]: None for key, x in sessions.items() if "file" not in x.value})
    joined = read.people.setdefault(data, Covariates(known, {}, []))
    if joined.people is not known and joined.people.sheet.path != people:
        raise InputError(f"env.people cannot be swept: give {data.name} one table of participants")
    joined.rows.update(rows)
    for name in covariates or ():
        joined.keep(name.removeprefix(PEOPLE))


def is_sound(cell: Cell) -> bool:
    """Whether the participant's rows have no fault."""
    return "problem" not in cell.inputs["session"].value


def source_of(cell: Cell, read: Reader) -> source.Source | InputError:
    """The rows from which the cell's sessions are cut."""
    found: source.Source | InputError = read.once(_rows, *_source(cell), read)
    return found


def people_of(cell: Cell, read: Reader) -> People | None:
    """The table of ``env.people``."""
    _, form, people = _source(cell)
    return read.once(_people, people, form.id, read) if people else None


def register_group(cell: Cell, group: Input, read: Reader) -> None:
    """A group fit of the same table supersedes one that had other members."""
    _register(read, {None: group}, *_source(cell)[:2], "groups")
