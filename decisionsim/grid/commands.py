"""From the text of ``--command`` to a task, and to the code that a plan keeps of it."""

import keyword
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import TypeGuard

from decisionsim.common.contents import text_digest
from decisionsim.common.errors import InputError
from decisionsim.contract.code.freezing import Collected
from decisionsim.contract.code.frozen import COMMAND
from decisionsim.contract.code.input_watch import the_watch
from decisionsim.contract.code.program_files import is_script
from decisionsim.contract.command import SUPPLIED, CommandTask, command_task, placeholders
from decisionsim.contract.input_axis import InputAxis
from decisionsim.contract.task import RESERVED
from decisionsim.grid.settings import Repeats, Settings

_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", re.DOTALL)
_SHELLS = "sh", "bash", "dash", "zsh", "ksh"
_THROUGH_A_SHELL = """put such steps in a script, or write sh -c '... "$1"' sh {NAME}"""


def task_of(
    command: str | Sequence[str | Path], results: str | None, source: type[InputAxis]
) -> type[CommandTask]:
    """The task of a command line, or of its words. Refuses one that could not work."""
    words = _split(command) if isinstance(command, str) else list(map(str, command))
    if not words:
        raise InputError("--command is empty: give a program, as in 'Rscript sim.R {rate}'")
    if re.match(r"\w+=", words[0]):
        raise InputError(f"--command cannot begin with {words[0]}: put env before it")
    for at, word in enumerate(words):
        is_line = at > 1 and re.fullmatch(r"-[a-z]*c", words[at - 1])
        for name in (each.partition(":")[0] for each in placeholders(word)):
            if is_line and PurePath(words[at - 2]).name in _SHELLS and name not in SUPPLIED[:2]:
                raise InputError(f"a shell would run the value of {{{name}}}: {_THROUGH_A_SHELL}")
            if name not in SUPPLIED and not name.startswith("task.") and _is_taken(name):
                raise InputError(
                    f"{{{name}}} is a key of the sweep itself: write {{task.{name}}} in the "
                    f"command, and task.{name}= for its values"
                )
    if results is not None:
        path = PurePath(results)
        if path.suffix.lower() not in (".json", ".csv") or path.is_absolute() or ".." in path.parts:
            raise InputError(
                f"--results {results} is not allowed: name a .json or .csv file in the "
                "replicate's own folder, such as row.json"
            )
    return command_task(_name_of(words), words, results, source)


def _split(line: str) -> list[str]:
    line = line.replace("\\\n", "")
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise InputError(f"cannot read --command: {str(error).lower()}") from None
    if mark := re.search(r"[|&;<>`$]", _QUOTED.sub("", line)):
        raise InputError(f"--command has {mark[0]}, but no shell reads it: {_THROUGH_A_SHELL}")
    return list(map(os.path.expanduser, words))


def _is_taken(name: str) -> bool:
    ours = [*Settings.fields(), *Repeats.fields(), *RESERVED]
    ours += "backend", "experiment", "hydra", "grids", "overrides", "zip"
    return name.partition(".")[0] in {key.partition(".")[0] for key in ours}


def _name_of(words: list[str]) -> str:
    """That of its script or module or, if it has none, of its program."""
    for before, word in zip(["", *words], words, strict=False):
        if is_script(word) and not placeholders(word):
            return _identifier(PurePath(word).stem)
        if before == "-m" and PurePath(words[0]).name.startswith("python"):
            return _identifier(word)
    program = next((x for x in words if x != "env" and "=" not in x), words[0])
    return _identifier(PurePath(program).stem)


def _identifier(text: str) -> str:
    name = re.sub(r"\W+", "_", text, flags=re.ASCII).strip("_") or "program"
    return f"program_{name}" if name[0].isdigit() or keyword.iskeyword(name) else name


def is_command(task: object) -> TypeGuard[type[CommandTask]]:
    """Whether a value of the key ``task`` stands for a command."""
    return isinstance(task, type) and issubclass(task, CommandTask)


def require_program(task: object) -> None:
    """Refuse a command that this machine cannot start."""
    if not is_command(task):
        return
    program = task.words[0]
    if not (placeholders(program) or shutil.which(program)):
        remedy = "it is not on PATH" if "/" not in program else "there is no such file"
        if os.path.isfile(program):
            is_runnable = os.access(program, os.X_OK)
            remedy = f"write ./{program}" if is_runnable else "name its interpreter, or chmod +x it"
        raise InputError(f"--command cannot start {program}: {remedy}")


def flags_of(task: type[CommandTask]) -> list[str]:
    """The options that give this task on the command line."""
    results = [f"--results={task.results}"] if task.results else []
    words = (x if re.fullmatch(r"[\w{}=./-]+", x) else shlex.quote(x) for x in task.words)
    return [f"--command={' '.join(words)}", *results]


def code_of(task: type[CommandTask]) -> tuple[str, Collected, str]:
    """The arguments of ``Loader.keep``: a module that makes the task again, and its digest.

    Programs on PATH are left to the workers, whose PATH may be another.
    """
    source = (
        "from decisionsim import SweepCell\nfrom decisionsim.contract.command import command_task\n"
        f"{task.name} = command_task({task.name!r}, {task.words!r}, {task.results!r}, SweepCell)\n"
    )
    reads = the_watch().program_inputs([x for x in task.words if not placeholders(x)])
    frozen = Collected({f"{COMMAND}.py": source}, {}, None, [], reads)
    return f"{COMMAND}.{task.name}", frozen, text_digest(repr([task.words, task.results]))
