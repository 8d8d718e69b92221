"""Finish a folder's latest plan, exactly as it was frozen. Failed replicates are tried again.

Without backend keys it goes back to the cluster that it last used, if that is at hand.

decisionsim resume runs/paper
decisionsim resume runs/paper --all timeout=10m backend=slurm backend.partition=short
"""

import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from decisionsim.backends import last_used
from decisionsim.backends.settings import BACKENDS, backend_from
from decisionsim.common import cli
from decisionsim.common.errors import InputError, RunError
from decisionsim.grid.axis_sources import AxisSources, is_backend
from decisionsim.grid.composer import Composer
from decisionsim.grid.grids import Request
from decisionsim.grid.settings import check_seconds, timeout_seconds
from decisionsim.store.folder import Folder
from decisionsim.store.merging import copy_plans
from decisionsim.store.plan import Plan
from decisionsim.store.superseding import superseded
from decisionsim.sweep import carry_out

_OWN_KEYS = "timeout=", "check=", "old_rows="


def resume(
    folder: str | Path,
    overrides: str | Sequence[str] = (),
    *,
    all: bool = False,
    to: str | Path | None = None,
    config_dir: str | Path | Sequence[str | Path] = (),
) -> Path:
    """Do what ``decisionsim resume`` does.

    ``overrides`` may set ``backend`` keys, ``timeout``, ``check`` and ``old_rows=keep``.
    With ``to``, the plans are computed anew in that folder.
    Raises ``RunError`` if replicates failed or a plan had to stop, once all plans have been tried.
    """
    words = shlex.split(overrides) if isinstance(overrides, str) else list(overrides)
    places = [config_dir] if isinstance(config_dir, str | Path) else config_dir
    config_dirs = [str(place) for place in places]
    own = dict(word.split("=", 1) for word in words if word.startswith(_OWN_KEYS))
    words = [word for word in words if not word.startswith(_OWN_KEYS)]
    if own.get("old_rows", "keep") != "keep":
        raise InputError(
            "resume takes only old_rows=keep: to recompute, repeat the sweep's command"
        )
    limits = {
        key: seconds(None if own[key] == "null" else own[key])
        for key, seconds in (("timeout", timeout_seconds), ("check", check_seconds))
        if key in own
    }
    backend = backend_from(backend_values(words, config_dirs))
    rerun = [*words, *(f"--config-dir={place}" for place in config_dirs)]
    opened = Folder.open(folder)
    if not words and (used := last_used.at_hand(opened)):
        rerun = used.words
        backend = backend_from(used.values or _values_of(rerun, config_dirs))
        print(
            f"Going back to {used.cluster}, with {shlex.join(rerun) or 'the same settings'}. "
            "To compute on this machine, add backend=local."
        )
    if to:
        opened, source = Folder(to), opened
        copy_plans(opened, source)
    plans = opened.plans()
    if not plans:
        raise InputError(f"{opened.path} holds no plan: repeat the sweep's command")
    errors = []
    for plan in plans if all else plans[-1:]:
        stale = superseded(plan, plans)
        if all and stale[plan.cells["asked"] > 0].all():
            continue
        current = plan.without(stale)
        current.timeout = limits.get("timeout", plan.timeout)
        current.check, current.keeps_old_rows = limits.get("check", plan.check), "old_rows" in own
        try:
            if plan.provenance.get("redacted"):
                _require_complete(opened, plan)
                continue
            carry_out(opened, current, backend, rerun)
        except RunError as error:  # one plan's trouble should not hold up the others
            errors.append(str(error))
    if errors:
        raise RunError("\nerror: ".join(errors))
    return opened.path


def _require_complete(folder: Folder, plan: Plan) -> None:
    """For a plan that ``publish`` has changed, whose cells would now give other numbers."""
    from decisionsim.results.catalog import Catalog

    totals = Catalog([folder.path], plan.id, inputs_too=True).totals
    if totals["done"] < totals["planned"]:
        raise RunError(
            f"plan {plan.id} cannot be resumed, as private details were removed from it when it "
            "was published: give its command with paths and values of your own"
        )
    print(f"{folder.path}: nothing was missing.")


def _values_of(rerun: list[str], config_dirs: list[str]) -> dict[str, Any]:
    """Of a Slurm submission's arguments. An experiment file may have chosen the back end."""
    flag = "--config-dir="
    places = [word.removeprefix(flag) for word in rerun if word.startswith(flag)]
    words = [word for word in rerun if not word.startswith(flag)]
    if not any(word.startswith("backend=") for word in words):
        words.insert(0, "backend=slurm")
    return backend_values(words, [*config_dirs, *filter(os.path.isdir, places)])


def backend_values(overrides: list[str], config_dirs: list[str]) -> dict[str, Any]:
    """The back end's name and parameters, from overrides that may set nothing else."""
    composer = Composer(config_dirs)
    typed = AxisSources(composer, typed=True)
    for override in overrides:
        typed.add_override(override)
    for key in typed.axes:
        if not is_backend(key):
            raise InputError(
                f"resume takes only backend keys, timeout and check: to change {key}, "
                "run a new sweep"
            )
    given = typed.take_settings()
    name = str(given.pop("backend", "local"))
    if name in BACKENDS and not composer.is_users("backend", name):  # no config tree is needed
        return {"name": name} | {key.removeprefix("backend."): x for key, x in given.items()}
    return Request(overrides, composer).backend_values


@cli.command
def main(arguments: list[str]) -> int:
    """Run the command, and return its exit code."""
    parser = cli.Parser("resume", __doc__)
    parser.add_argument("folder")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="backend, timeout, check")
    parser.add_argument("--all", action="store_true", help="every plan, not only the latest")
    parser.add_argument("--to", metavar="DIR", help="compute them anew, in this folder")
    parser.add_config_dir()
    options = parser.parse_intermixed_args(arguments)
    resume(
        options.folder,
        options.overrides,
        all=options.all,
        to=options.to,
        config_dir=options.config_dir,
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
