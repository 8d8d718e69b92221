"""Data frames that were given in Python, and that replicates read as they run.

They lie in the sweep folder, so they are there for ``resume`` and go when the folder goes. A frame
that a task has parsed is not kept: the plan holds the columns that are used.
"""

import shutil
from pathlib import Path

from decisionsim.common.atomic import publishing
from decisionsim.contract.task import CONTENT
from decisionsim.inputs import frames
from decisionsim.store.plan import Plan

KIND = "frames"


def unparsed_files(plan: Plan) -> set[str]:
    """The labels of the files that the plan knows only by name and digest."""
    pairs = (pair for inputs in plan.input_sets for pair in inputs.items())
    return {plan.inputs[digest][0] for name, digest in pairs if name.startswith(CONTENT)}


def keep(folder: Path, plan: Plan) -> None:
    """Copy the plan's frames into ``folder`` as needed, and delete their temporary files."""
    temporary = {k: Path(x) for k, x in plan.places.items() if frames.is_temporary(Path(x))}
    needed = unparsed_files(plan) if temporary else set()
    for label, path in temporary.items():
        if label in needed or plan.search:  # whose further candidates parse it again
            with publishing(folder / KIND / path.name) as draft:
                shutil.copyfile(path, draft)
        del plan.places[label]
        path.unlink()
    locate(folder, plan)


def locate(folder: Path, plan: Plan) -> None:
    """Point the plan to the frames in ``folder``, wherever that lies now."""
    for label in map(plan.file_label, plan.files):
        if (name := frames.NAME.search(label)) and (path := folder / KIND / name[0]).exists():
            plan.places[label] = str(path.absolute())
