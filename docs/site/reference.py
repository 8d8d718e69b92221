"""The site's reference pages, written from the code: what `--help`, `list` and `help()` print."""

import contextlib
import importlib
import inspect
import io
import os
import re
from collections.abc import Iterable, Sequence
from unittest import mock

import decisionsim
from decisionsim import list as listed
from decisionsim.__main__ import VERBS
from decisionsim.backends.settings import BACKENDS
from decisionsim.contract.views import class_of
from decisionsim.grid.composer import Composer
from decisionsim.grid.models import Models
from decisionsim.grid.settings import Repeats, Settings

TOPICS = {
    "Running": "run resume status cancel debug logs InputError RunError",
    "Reading results": "load load_array summarise aggregate report best candidates winners files "
    "load_maps load_paths",
    "Statistics": "compare anova sobol_indices compare_samples power required_n",
    "Folders": "pack merge drop publish",
    "Fitting and planning": "fit posterior plan",
    "Writing a model": "param Params ChoiceModel softmax TrialModel Pomdp ForagingModel",
    "Writing a task": "Task Cell Output Input Need SweepCell generator shared_setup",
}
MODULES = {
    "Testing your code": {"testing": "check_task check_model"},
    "Figures and claims": {
        "reporting": "Sweep Figure Table Note Claim Estimate at_setting entry labels",
        "reporting.plots": "",
    },
    "Inside compiled methods": {
        "tasks.kernels.random": "uniform below",
        "tasks.kernels.distributions": "normal binomial gamma beta",
        "fitting.wiener": "log_density sample",
    },
    "Your own animals": {
        "tasks.gridworld": "Prey Learner Percept Surroundings Map generate_map",
        "tasks.gridworld.geometry": "",
    },
}
"""Names beside the package's own. Where none is given, all that the module defines."""


def plain(text: str) -> str:
    """Markdown that shows ``text`` as it is, but for its code spans."""
    pieces = re.split(r"(``.+?``)", text, flags=re.S)
    pieces[::2] = [re.sub(r"([\\`*_<>\[\]|#])", r"\\\1", piece) for piece in pieces[::2]]
    return "".join(pieces)


def about(kind: type) -> str:
    """Its docstring. Indented paragraphs are equations, which Markdown shows as they are."""
    paragraphs = inspect.cleandoc(kind.__doc__ or "").split("\n\n")
    return "".join(f"{x if x.startswith('    ') else plain(x)}\n\n" for x in paragraphs)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| `{name}` | {' | '.join(map(plain, rest))} |\n" for name, *rest in rows]
    head = f"| {' | '.join(map(str.capitalize, header))} |\n{'|---' * len(header)}|\n"
    return f"{head}{''.join(lines)}\n" if lines else ""


def commands() -> str:
    text = "# Commands\n\nEach prints this with `--help`.\n\n"
    for verb in VERBS:
        with (
            mock.patch.dict(os.environ, COLUMNS="90", NO_COLOR="1"),
            contextlib.redirect_stdout(io.StringIO()) as printed,
            contextlib.suppress(SystemExit),
        ):
            importlib.import_module(f"decisionsim.{verb}").main(["--help"])
        text += f"## {verb}\n\n```text\n{printed.getvalue()}```\n\n"
    return text


def keys(composer: Composer) -> str:
    values = composer.compose({}).values
    text = "# Keys\n\nEvery [sweep](../sweeps.md) takes these, beside [its model's](models.md).\n\n"
    rows = [row for kind in (Repeats, Settings) for row in listed.key_rows(kind, "", values)]
    text += table(listed.KEY_HEADER, rows)
    for name, kind in BACKENDS.items():
        rows = listed.key_rows(kind, "backend.", {})
        text += f"## backend={name}\n\n{about(kind)}{table(listed.KEY_HEADER, rows)}"
    return text


def models(composer: Composer) -> dict[str, str]:
    """A page for each task. A model that several tasks offer alike is shown under the first."""
    known, found, rows, first = Models(composer), {}, [], {}
    for option in composer.options("task"):
        task, text = known.task({"task": option})[0], ""
        for group, kind, values in listed.parts(known, option):
            title = f"{group}={kind.name}"
            body = about(class_of(kind))
            body += table(listed.KEY_HEADER, listed.key_rows(kind, f"{group}.", values))
            if (home := first.setdefault((title, body), option)) != option:
                body = f"As in [task={home}]({home}.md#{title.replace('=', '')}).\n\n"
            text += f"{'#' if group == 'task' else '##'} {title}\n\n{body}"
            if group == "task":
                text += f"## Outputs\n\n{table(listed.OUTPUT_HEADER, listed.output_rows(task))}"
        found[f"tasks/{option}.md"] = text
        rows.append(f"| [`{option}`](tasks/{option}.md) | {about(task).splitlines()[0]} |\n")
    found["models.md"] = (
        "# Tasks and models\n\nEach task's page has its parameters and outputs, and those of its "
        "agents and environments. The first of each is the default.\n\n"
        f"| Task | What it does |\n|---|---|\n{''.join(rows)}\n"
        "## Experiments\n\nRun one as in `decisionsim sweep -m +experiment=burk_2c`.\n\n"
        f"{table(('experiment', 'what it runs'), listed.experiment_rows(composer))}"
        "```{toctree}\n:hidden:\n:glob:\n\ntasks/*\n```\n"
    )
    return found


def entries(module_name: str, names: str) -> str:
    module = importlib.import_module(module_name)
    own = (x for x, value in vars(module).items() if getattr(value, "__module__", 0) == module_name)
    text = f".. currentmodule:: {module_name}\n\n"
    for name in names.split() or [x for x in own if not x.startswith("_")]:
        if inspect.isclass(getattr(module, name)):
            text += f".. autoclass:: {name}\n   :members:\n"
            text += "\n" if name == "Params" else "   :exclude-members: name\n\n"
        else:
            text += f".. autofunction:: {name}\n\n"
    return text


def python() -> str:
    named = " ".join(TOPICS.values()).split()
    others = " ".join(name for name in decisionsim.__all__ if name not in named)
    sections = {title: entries("decisionsim", names) for title, names in TOPICS.items()}
    sections |= {"Other names": entries("decisionsim", others)} if others else {}
    for title, modules in MODULES.items():
        sections[title] = "".join(entries(f"decisionsim.{x}", modules[x]) for x in modules)
    text = "".join(f"{title}\n{'-' * len(title)}\n\n{body}" for title, body in sections.items())
    return f"Python\n======\n\n{text}"


def pages() -> dict[str, str]:
    """Each page's text, by its path in the site."""
    with mock.patch.dict(os.environ, DECISIONSIM_CONFIG_DIR=os.devnull):  # no one's own profiles
        composer = Composer()
        found = {"commands.md": commands(), "keys.md": keys(composer), "python.rst": python()}
        found |= models(composer)
    return {f"docs/reference/{name}": text for name, text in found.items()}
