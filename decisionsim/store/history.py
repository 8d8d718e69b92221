"""A folder's plans, and which of them were given after which.

Clocks decide nothing: each plan lists the plans that the folder held when it was given.
"""

import contextlib
import json
import os
import time
from pathlib import Path

from decisionsim.common.atomic import publish, reading
from decisionsim.common.contents import text_digest
from decisionsim.common.errors import RunError
from decisionsim.contract.code.frozen import WORKING_FOLDER
from decisionsim.store import stored_frames
from decisionsim.store.plan import Plan, followed_by


class DamagedPlan(RunError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} is damaged, so it is not known which results are current. Copy it again, "
            f"repeat its command, or withdraw it: decisionsim drop {path.parents[1]} {id_of(path)}"
        )


def id_of(path: Path) -> str:
    """A stored plan's id, from its file's name."""
    return path.stem.rpartition("-")[2]


def _stamp_of(path: Path) -> int:
    return int(stamp) if (stamp := path.name[:19]).isdigit() else 0


def _places_file(folder: Path, plan: Plan) -> Path:
    """Only ``logs/`` may hold absolute paths."""
    return folder / "logs" / "places" / f"{plan.id}.json"


def add(folder: Path, plan: Plan, earlier: list[Path]) -> None:
    """Store ``plan`` as the latest, in place of any earlier copy of it."""
    follows = set(map(_stamp_of, earlier))
    for path in earlier:
        with contextlib.suppress(FileNotFoundError, ValueError), reading(path):
            follows.update(followed_by(path) or ())
    plan.follows = sorted(follows)
    plan.created = max(time.time_ns(), max(follows, default=0) + 1)
    stored_frames.keep(folder, plan)
    base = os.path.realpath(folder)
    plan.homes = {
        name: [text_digest(x)[:8] for x in (real, os.path.relpath(real, base))]
        for name, place in plan.source_places().items()
        for real in [os.path.realpath(place)]
    }
    write_places(folder, plan)
    write(folder, plan)
    for path in earlier:
        if id_of(path) == plan.id:
            path.unlink(missing_ok=True)


def path_of(folder: Path, plan: Plan) -> Path:
    """Where a plan is stored."""
    return folder / "plans" / f"{plan.created}-{plan.id}.zip"


def write(folder: Path, plan: Plan) -> None:
    """Store a plan as it is."""
    publish(path_of(folder, plan), plan.to_bytes())


def grow(folder: Path, plan: Plan) -> None:
    """Store a search's further candidates. The plan keeps its place, unless it has lost that."""
    if path_of(folder, plan).exists():
        write(folder, plan)


def write_places(folder: Path, plan: Plan) -> None:
    """Store where the plan's code and files lie, if it has any."""
    has_own = any(code.is_users for code in plan.code.values())
    if has_own or plan.search or plan.places.keys() - {WORKING_FOLDER}:
        publish(_places_file(folder, plan), json.dumps(plan.all_places()).encode())


def read(folder: Path, paths: list[Path], *, skip_damaged: bool = False) -> list[Plan]:
    """The plans in these files, oldest first. Raises ``DamagedPlan`` unless told to skip."""
    plans: list[Plan] = []
    unordered: list[int] = []  # format 1 knew only the order of their names
    for path in paths:
        try:
            with reading(path):
                plan = Plan.read(path)
        except ValueError:
            if skip_damaged:
                continue
            raise DamagedPlan(path) from None
        if plan.follows is None:
            plan.follows = list(unordered)
            unordered.append(plan.created)
        with contextlib.suppress(OSError, ValueError):  # logs may have been left behind
            plan.set_places(json.loads(_places_file(folder, plan).read_text()))
        stored_frames.locate(folder, plan)
        plans.append(plan)
    return without_repeats(plans)


def without_repeats(plans: list[Plan]) -> list[Plan]:
    """Oldest first, without the earlier copies of a plan that was given again."""
    by_progress = sorted(plans, key=lambda x: -x.search.replicates_left if x.search else 0)
    distinct = {(plan.created, plan.id): plan for plan in by_progress}
    repeated = {(stamp, plan.id) for plan in plans for stamp in plan.follows or ()}
    return [distinct[key] for key in sorted(distinct.keys() - repeated)]
