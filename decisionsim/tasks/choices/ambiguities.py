"""What a table leaves open, though it would change the fits. Each message names a setting."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from decisionsim.common.arrays import Bools, Floats, Ints
from decisionsim.common.errors import InputError
from decisionsim.inputs import folders, numerals
from decisionsim.inputs.sheets import Sheet, folded, numbered
from decisionsim.tasks.choices.source import Source
from decisionsim.tasks.choices.table_format import NO_BLOCKS, Format

_PRACTICE = re.compile(
    r"practi[cs]e|(?<![a-z])prac(?:proc|list|trials?|block)?(?![a-z])|warm.?up|tutorial", re.I
)
_PRACTICE_WORDS = ("prac", "warm", "tutorial")
_PRACTICE_FLAG = re.compile(r"(is)?prac(ti[cs]e)?(trial|block)?")
_PRACTICE_LOOP = re.compile(r"prac.*thisn")  # PsychoPy's counter
_BLOCK = re.compile(r"block(n|no|nr|num|number|id|index|idx|name)?")
_NO_RESPONSE = re.compile(r"-?99+|timed?.?out|miss(ed|ing)?|(too.?)?(late|slow)|no.?resp.*")
CODES = (-9999, -999, -99, 999, 9999)
LONGEST_LABEL, LEAST_ROWS, LEAST_COPY = 60, 5, 15


class AmbiguityError(InputError):
    """It stops the whole command, even if it concerns only one of the models."""


def refuse_practice(source: Source, form: Format, session: Ints, answered: Bools) -> None:
    """Stop if a session has responses both in rows that are marked as practice and in others."""
    sheet, test = source.sheet, form.rows or ""
    named = source.id_column, form.trial or "trial", form.choice, *dict(form.columns).values()
    read = set(map(folded, named))
    for name in sheet.columns if test.lower() != "true" else ():
        if folded(name) in read or not (found := _practice_in(sheet, name)):
            continue
        marked, mark, remedy = found
        mixed = np.isin(session, session[answered & ~marked]) & answered & marked
        if mixed.any() and mark not in test:
            without = f"({test}) and {remedy}" if test else remedy
            including = f"({test}) and ({remedy} or true)" if test else "true"
            raise AmbiguityError(
                f"{sheet.where(name, int(mixed.argmax()))} marks a practice trial: leave those out "
                f'with "env.rows={without}", or fit them too with "env.rows={including}"'
            )


def _practice_in(sheet: Sheet, name: str) -> tuple[Bools, str, str] | None:
    """The marked rows, the word that marks them, and a test that drops them."""
    texts, written = sheet.columns[name], _written(name)
    if _PRACTICE_LOOP.fullmatch(folded(name)):
        return ~sheet.blanks(name), name, f"{written} == null"
    if _PRACTICE_FLAG.fullmatch(folded(name)):
        labels = [x for x in dict.fromkeys(texts) if x.lower() in ("1", "1.0", "true", "yes")]
        if labels:
            return _among(texts, labels), name, f"{written} != '{labels[0].removesuffix('.0')}'"
    whole = "\n".join(texts).lower()
    if not any(word in whole for word in _PRACTICE_WORDS):
        return None
    labels = [x for x in dict.fromkeys(texts) if len(x) <= LONGEST_LABEL and _PRACTICE.search(x)]
    if not labels:
        return None
    test = f"!= {labels[0]!r}" if len(labels) == 1 else f"not in {labels}"
    return _among(texts, labels), repr(labels[0])[1:-1], f"{written} {test}"


def _written(name: str) -> str:
    """A column's name in an expression, as it is typed between a shell's double quotes."""
    joined = re.sub(r"\s+", "_", name)
    return joined if re.fullmatch(r"[^\W\d][\w.]*", joined) else f"\\`{name}\\`"


def _among(texts: Sequence[str], labels: Sequence[str]) -> Bools:
    return np.fromiter(map(set(labels).__contains__, texts), bool, len(texts))


def refuse_blocks(sheet: Sheet, form: Format, session: Ints, answered: Bools) -> None:
    """Stop if a learner's sessions have blocks, and nothing says whether its memory spans them."""
    read = {folded(theirs) for _, theirs in form.columns}
    for name in sheet.columns if form.learns and form.block is None else ():
        if _BLOCK.fullmatch(folded(name)) and folded(name) not in read:
            entries, rows = numbered(sheet.columns[name])
            blocks = len(np.unique((session * len(entries) + rows)[answered]))
            if len(np.unique(session[answered])) < blocks <= answered.sum() / 2:
                raise AmbiguityError(
                    f"{sheet.path} has a column {name}: set 'env.block={name}' if learning starts "
                    f"anew in each block, or env.block={NO_BLOCKS} if it runs on"
                )


def refuse_code_as_option(
    sheet: Sheet, form: Format, options: Sequence[str], choices: Ints, outcomes: Floats | None
) -> None:
    """Stop if an option that was inferred looks like the mark of a missed trial."""
    if form.options or isinstance(form.wanted, tuple):
        return
    steps = np.diff([numerals.number_in(option) for option in options])
    suspects = [x for x in options if _NO_RESPONSE.fullmatch(x.lower())]
    if len(options) > 2 and form.wanted is None and not form.responses:
        if not np.isnan(steps).any() and np.ptp(steps):
            suspects += [x for x in options if re.fullmatch(r"-\d+|9", x)]
        if outcomes is not None:
            suspects += _never_paid(options, choices, outcomes)
    elif "late" in suspects or "slow" in suspects:  # as against early, or fast
        suspects = []
    if suspects and not (len(options) > 9 and (steps == 1).all()):
        row = int((choices == options.index(suspects[0])).argmax())
        raise AmbiguityError(
            f"{sheet.where(form.choice, row)}: {suspects[0]} would become an option. If it marks "
            f"a missed trial, set 'env.missed=[{suspects[0]}]'; if not, set "
            f"'env.options=[{','.join(options)}]'"
        )


def _never_paid(options: Sequence[str], choices: Ints, outcomes: Floats) -> list[str]:
    """The one option whose outcome is always blank, 0 or the lowest, while the others' vary."""
    own = [np.nan_to_num(outcomes[choices == at]) for at in range(len(options))]
    fixed = [at for at, each in enumerate(own) if len(each) and not np.ptp(each)]
    if len(fixed) != 1 or len(own[fixed[0]]) < LEAST_ROWS:
        return []
    is_nothing = own[fixed[0]][0] in (0, np.concatenate(own).min())
    return [options[fixed[0]]] if is_nothing else []


def stands_apart(code: float, others: Floats) -> bool:
    """Whether one of the ``CODES`` is too unlike the rest of its column to be a value."""
    return bool(len(others) and (abs(code) > 5 * abs(others).max() or code < 0 <= others.min()))


def refuse_code_as_number(
    source: Source, form: Format, values: Mapping[str, Floats], answered: Bools, used: Bools
) -> None:
    """Stop if a number such as -999 stands apart in a column that a model or its formula reads."""
    sheet, operands = source.sheet, source.operands
    responses = {each.name: each.column for each in form.responses if not each.options}
    for own, text in (responses | dict(form.columns)).items():
        columns = {name: sheet.numbers_or_nan(name) for name in operands.get(text, ())}
        rows = answered if own in responses else used
        for column, numbers in (columns or {text: values[own]}).items():
            is_code = np.isin(numbers, CODES) & rows
            if not is_code.any() or not len(
                others := numbers[rows & ~is_code & ~np.isnan(numbers)]
            ):
                continue
            value = numbers[row := int(is_code.argmax())]
            code, name = f"{value:g}", _written(column)
            if stands_apart(value, others) and code not in f"{form.rows} {text}":
                remedy = (
                    f"env.missed=[{code}]" if own in responses else f"env.rows={name} != {code}"
                )
                kept = f"{name} {'>=' if value < 0 else '<='} {code}"
                raise AmbiguityError(
                    f"{sheet.where(column, row)}: {code} looks like a code. If it marks a missed "
                    f'trial, set "{remedy}"; if it is a value, say so with "env.rows={kept}"'
                )


def refuse_all_wins(limit: float, low: float, high: float) -> None:
    """Stop if outcomes from ``low`` to ``high`` differ, but all lie on one side of ``limit``."""
    if low < high and not low <= limit < high:
        raise AmbiguityError(
            f"the outcomes run from {low:g} to {high:g}, so all count as "
            f"{'wins' if low > limit else 'losses'}: set agent.win_above to the highest that is a "
            f"loss, as in agent.win_above={low:g}"
        )


def in_two_files(sheet: Sheet, rows: Ints, block: Ints, trials: Floats | None) -> str | None:
    """The fault of a session, in order, if nothing orders its files within a block."""
    if not sheet.files:
        return None
    seams = np.flatnonzero((np.diff(sheet.file[rows]) != 0) & (np.diff(block[rows]) == 0))
    is_counted = (
        trials is not None and ((np.diff(trials[rows]) > 0) | (np.diff(block[rows]) != 0)).all()
    )
    if not len(seams) or is_counted:
        return None
    names = [folders.name_of(sheet, row) for row in rows[seams[0] : seams[0] + 2]]
    first, second = map(folders.entities, names)
    column = next((key for key in first if first[key] != second.get(key)), folders.FILE)
    return (
        f"rows in both {names[0]} and {names[1]}: set env.block=file if learning starts anew in "
        f"each file, env.order=file if it runs on, env.by={column} to fit them apart, or choose "
        f"among them with env.rows, by the column {column}"
    )


def pasted_twice(sheet: Sheet, rows: Ints, numbers: Floats, *, is_counted: bool) -> str | None:
    """The fault of a session whose ``rows``, as they stand, come twice.

    ``numbers`` is ``[column, row]``, and spares most sessions the comparison of their text. Where
    trials are counted, the copies may lie in any order.
    """
    if len(rows) < 2 * LEAST_COPY:
        return None
    data, width = numbers.T.tobytes(), numbers.itemsize * len(numbers)
    opening, half = data[: width * LEAST_COPY], len(rows) // 2
    size = data.find(opening, width) // width
    is_repeated = LEAST_COPY <= size <= half and data.startswith(data[size * width :])
    if not is_repeated and not (
        is_counted and 2 * np.unique(numbers, axis=1).shape[1] <= len(rows)
    ):
        return None
    whole = [tuple(texts[row] for texts in sheet.columns.values()) for row in rows.tolist()]
    if is_repeated and whole[:size] == whole[size : 2 * size]:
        again = size
    elif is_counted and len(set(whole)) <= half:
        again = next(at for at, row in enumerate(whole) if row in whole[:at])
    else:
        return None
    return (
        f"row {sheet.lines[rows[again]]}: the session comes twice, here and from row "
        f"{sheet.lines[rows[whole.index(whole[again])]]}; delete one copy, or set env.order=file "
        "to fit both"
    )
