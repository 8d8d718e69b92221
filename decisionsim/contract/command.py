"""A program in any language as a task.

    Rscript sim.R --rate {rate} --seed {seed}

Each placeholder is a parameter, or something that the sweep supplies. No shell reads the words.
The row is the JSON on the last line of the program's output, or else its results file.
"""

import json
import os
import re
import selectors
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import MISSING
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from decisionsim.common.cache import USERS_PYTHONPATH
from decisionsim.contract.code.input_watch import the_watch
from decisionsim.contract.function import RowByRow
from decisionsim.contract.input_axis import InputAxis, PlaceField
from decisionsim.contract.own_folder import OWN_FOLDER, files_in, folder_maker, temporary_folder
from decisionsim.contract.params import Field
from decisionsim.contract.returned import ColumnLearner
from decisionsim.contract.seeding import seed_of
from decisionsim.contract.task import BARE, Cell
from decisionsim.contract.values import show
from decisionsim.contract.working_copy import working_copy

SUPPLIED = "seed", "replicate", OWN_FOLDER
_NAME = r"[^\W\d]\w*(?:\.\w+)*(?::[^\W\d]\w*)?"
"""After a colon comes a table of an earlier sweep's cell; ``rows`` is that of its replicates."""
_PLACEHOLDER = re.compile(rf"\{{(\{{{_NAME}\}})\}}|(?<!\$)\{{({_NAME})\}}")
"""The first group is a name in doubled braces, which stands for itself in single ones."""
_LIKE_A_ROW = re.compile(rb"\s*(\{|\[(?!\d+\] )|-?[\d.][\d.eE+-]*\s*$)")  # R prints "[1] ..."
_TEXT_OR_WORD = re.compile(rb'"(?:\\.|[^"\\])*"|-?[A-Za-z]+')
_AS_JSON = dict.fromkeys((b"nan", b"-nan", b"na"), b"NaN")
_AS_JSON |= {b"inf": b"Infinity", b"-inf": b"-Infinity"}
_ERROR_BYTES = 20_000


def placeholders(word: str) -> list[str]:
    """The names that a word of a command holds."""
    return [name for _, name in _PLACEHOLDER.findall(word) if name]


class CommandTask(RowByRow):
    """The base of the class that ``command_task`` makes."""

    words: ClassVar[Sequence[str]]
    results: ClassVar[str | None]  # the file, in the replicate's folder, that holds its row
    keys: ClassVar[Mapping[str, str]]  # of the parameters, by placeholder
    supplied: ClassVar[set[str]]
    values: Any

    @classmethod
    def fields(cls) -> Mapping[str, Field]:
        return {key: _PLACE if key in cls.axes else _UNTYPED for key in cls.keys.values()}

    @classmethod
    def assemble(cls, values: Mapping[str, Any]) -> Self:
        made = cls(values=dict(values))
        vars(made)["flat"] = made.values
        return made

    def _row(self, cell: Cell, number: int) -> dict[str, Any]:
        given = {name: self.values[key] for name, key in self.keys.items()}
        given |= {"seed": seed_of(cell.own_stream, number), "replicate": number}
        moves = self.results and not self.takes_folder
        maker = folder_maker.get() if self.takes_folder else temporary_folder if moves else None
        with maker() if maker else nullcontext() as folder, self._tables(cell) as tables:
            words = list(_filled(self.words, given | tables | {OWN_FOLDER: folder}))
            last = _run_in(folder, words, self.results) if folder and moves else _run(words, None)
            if folder and self.results:
                result = _from_file(folder / self.results)
            else:
                result = _from_line(last) if _LIKE_A_ROW.match(last) or not folder else None
            row: dict[str, Any] = self.learner.row(result, files_in(folder) if folder else {})
        return row

    @contextmanager
    def _tables(self, cell: Cell) -> Iterator[dict[str, Path]]:
        """By placeholder, CSV files of the rows that it reads of earlier sweeps."""
        if not self.axes:
            yield {}
            return
        with temporary_folder() as folder:
            paths = {x: folder / f"{x.replace(':', '-')}.csv" for x in self.keys if ":" in x}
            for name, path in paths.items():
                source, table = self.axes[key := self.keys[name]], name.partition(":")[2]
                rows = source.of(cell, key).rows(None if table == "rows" else table)
                rows.to_csv(path, index=False)
            yield paths


_UNTYPED = Field(Any, optional=True, default=MISSING)
_PLACE = PlaceField(Any, optional=False, default=MISSING)


def command_task(
    name: str, words: Sequence[str], results: str | None, source: type[InputAxis]
) -> type[CommandTask]:
    """The task class that runs a command. ``source`` reads the cells of an earlier sweep."""
    names = [each for word in words for each in placeholders(word)]
    own = [each for each in names if each not in SUPPLIED]
    learner = ColumnLearner()
    members = {
        "__doc__": f"The program {name}.",
        "__module__": __name__,
        "name": name,
        "words": words,
        "results": results,
        "keys": {each: _key_of(each) for each in own},
        "axes": {_key_of(each): source for each in own if ":" in each},
        "supplied": set(names) - set(own),
        "takes_folder": OWN_FOLDER in names,
        "learner": learner,
        "outputs": learner.outputs,
    }
    return type("Command", (CommandTask,), members)


def _key_of(placeholder: str) -> str:
    name = placeholder.partition(":")[0]
    return name.removeprefix("task.") if name.startswith("task.") else BARE + name


def _filled(words: Sequence[str], values: Mapping[str, Any]) -> Iterator[str]:
    """A list that is a word by itself gives an argument for each of its items."""
    for word in words:
        if (whole := _PLACEHOLDER.fullmatch(word)) and type(values.get(whole[2])) is tuple:
            yield from map(_text, values[whole[2]])
        else:
            yield _PLACEHOLDER.sub(lambda match: match[1] or _text(values[match[2]]), word)


def _text(value: Any) -> str:
    if isinstance(value, float):  # argparse would take -1e-05 for an option
        return np.format_float_positional(value, trim="0")
    if isinstance(value, Mapping):
        return json.dumps(value)
    return ",".join(map(_text, value)) if isinstance(value, tuple) else show(value)


def _run_in(folder: Path, words: list[str], results: str | None) -> bytes:
    """Run it in a copy of the working folder, and move what it writes there to ``folder``."""
    the_watch().note_program(words)
    with the_watch().paused(), working_copy(Path.cwd()).writing_to(folder, results or "") as copy:
        return _run(words, copy)


def _run(words: list[str], folder: Path | None) -> bytes:
    """The program's last line. All else that it prints is passed on as it comes."""
    if (path := os.environ.pop(USERS_PYTHONPATH, None)) is not None:
        os.environ["PYTHONPATH"] = path  # a worker's own would break another Python
    pipe = subprocess.PIPE
    with subprocess.Popen(words, bufsize=0, stdout=pipe, stderr=pipe, cwd=folder) as process:
        last, errors = _relay(process)
    if code := process.returncode:
        if _LIKE_A_ROW.match(last):
            os.write(1, last)
        ending = f"signal {signal.strsignal(-code)}" if code < 0 else f"exit code {code}"
        cause = _cause(errors.strip() or last)
        raise ChildProcessError(f"{os.path.basename(words[0])} ended with {ending}{cause}")
    return last


def _relay(process: "subprocess.Popen[bytes]") -> tuple[bytes, bytes]:
    """The last line of its output, which is held back if it is a row; and its last errors."""
    line, errors = bytearray(), b""
    end = shown = 0  # in ``line``: of what is visible, and of what was passed on
    with selectors.PollSelector() as pipes:
        for stream, ours in ((process.stdout, 1), (process.stderr, 2)):
            pipes.register(stream or -1, selectors.EVENT_READ, ours)
        while pipes.get_map():
            for pipe, _ in pipes.select():
                if not (data := os.read(pipe.fd, 2**16)):
                    pipes.unregister(pipe.fd)
                elif pipe.data == 2:
                    os.write(2, data)
                    errors = (errors + data)[-_ERROR_BYTES:]
                else:
                    start, length = 0, len(line)
                    line += data
                    if visible := len(data.rstrip()):
                        start = max(line.rfind(x, end, length + visible) for x in b"\n\r") + 1
                        end = length + visible - start
                    until = start if _LIKE_A_ROW.match(line, start) else len(line)
                    if until > shown:
                        os.write(1, line[shown:until])
                    del line[:start]
                    shown = max(shown, until) - start
    return bytes(line), errors


def _cause(text: bytes) -> str:
    """From the last line that speaks of an error, as R and Python put more around it."""
    lines = [x.strip() for x in text.decode(errors="replace").splitlines() if x.strip()][-8:]
    first = max((at for at, x in enumerate(lines) if "error" in x.lower()), default=-1)
    return f": {' '.join(lines[first:])}" if lines else ""


def _from_json(text: bytes) -> Any:
    """C and R print a missing or infinite number in words that JSON lacks."""
    try:
        return json.loads(text)
    except ValueError:
        return json.loads(_TEXT_OR_WORD.sub(lambda x: _AS_JSON.get(x[0].lower(), x[0]), text))


def _from_line(line: bytes) -> Any:
    try:
        return _from_json(line)
    except ValueError:
        said = line.decode(errors="replace").strip()
        raise ValueError(
            'the row must be JSON on the last line of its output, as in {"score": 1.5}, or a file '
            f"that --results names; but it printed {said or 'nothing'}"
        ) from None


def _from_file(path: Path) -> Any:
    """A CSV file of one row gives single values. The file is then not stored as well."""
    if not path.is_file():
        raise FileNotFoundError(f"it wrote no results file {path.name} in its own folder")
    if path.suffix.lower() == ".json":
        result = _from_json(path.read_bytes())
    else:
        import pyarrow as pa
        from pyarrow import csv

        table = csv.read_csv(pa.BufferReader(path.read_bytes()), csv.ReadOptions(use_threads=False))
        rows = table.select([name for name in table.column_names if name]).to_pylist()  # R's names
        result = rows[0] if len(rows) == 1 else {path.stem: rows}
    path.unlink()
    return result
