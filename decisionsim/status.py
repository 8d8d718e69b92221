"""Show a sweep's progress, its failures, and whether anything is still working on it."""

import json
import sys
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from decisionsim.backends.slurm.queue import NoSlurm, live_arrays
from decisionsim.backends.slurm.records import last_lines, rerun_words
from decisionsim.common import cli
from decisionsim.common.durations import backoff
from decisionsim.common.errors import RunError, warn
from decisionsim.engine import shared_files
from decisionsim.engine.progress import duration
from decisionsim.results.catalog import Catalog
from decisionsim.results.run_status import busy_rows, failure_groups, plan_rows, slowest_cells
from decisionsim.store import activity
from decisionsim.store.folder import Folder
from decisionsim.store.labels import numbered

SHOWN = 5
SLOWEST = 10
POLL_SECONDS = 1.0, 30.0


def status(
    folder: str | Path,
    *,
    plan: str | Sequence[str] | None = None,
    wait: bool = False,
    slowest: int = 0,
) -> dict[str, Any]:
    """What ``decisionsim status --json`` prints. Counts are of replicates.

    ``wait`` returns only once nothing works on the folder. ``slowest`` lists that many cells.
    """
    if wait:
        _wait(Folder.open(folder))
    catalog = Catalog([folder], plan, inputs_too=True)
    opened = catalog.folders[0]
    submissions, activities = list(opened.records("jobs")), activity.activities(opened)
    jobs: Counter[str] = Counter()
    queue_error = None
    try:
        jobs = sum(live_arrays(submissions).values(), jobs)
    except RunError as error:
        queue_error = str(error)
    totals = catalog.totals
    is_unexplained = totals["done"] + totals["failed"] < totals["planned"]
    return totals | {
        "completeness": catalog.completeness,
        "cells": len(catalog.ids),
        "superseded": catalog.superseded,
        "refuted": catalog.is_refuted,
        "unrepeatable": catalog.unrepeatable,
        "shared_files": catalog.shared_files,
        "running": bool(jobs or activities),
        "jobs": dict(jobs),
        "drivers": [each.host for each in activities],
        "busy": busy_rows(catalog, activities),
        "cluster": submissions[-1]["cluster"] if submissions else None,
        "queue_error": queue_error,
        "rerun": rerun_words(opened, submissions[-1]) if submissions else [],
        "plans": plan_rows(catalog),
        "failures": failure_groups(catalog),
        "ended_tasks": (
            last_lines(opened, submissions[-1])
            if submissions and is_unexplained and not (jobs or activities or queue_error)
            else []
        ),
        "slowest": slowest_cells(catalog, slowest),
        "damaged": sorted(path.name for path in opened.damaged),
    }


def _wait(folder: Folder) -> None:
    """Until nothing works on the folder. Slurm is asked ever less often."""
    has_warned = False
    for pause in backoff(*POLL_SECONDS):
        try:
            queued = bool(live_arrays(list(folder.records("jobs"))))
        except NoSlurm:
            queued = False
        except RunError as error:  # a busy controller is no reason to stop waiting
            totals = Catalog([folder.path], inputs_too=True).totals
            queued = totals["done"] + totals["failed"] < totals["planned"]
            if queued and not has_warned:
                warn(f"{error}. Waiting until Slurm answers, or the folder is complete")
                has_warned = True
        if not (queued or activity.drivers(folder)):
            return
        time.sleep(pause)


def _print_plans(plans: list[dict[str, Any]]) -> None:
    counts = "cells", "done", "planned"
    cli.print_table(
        ["plan", "given (UTC)", *counts, "overrides"],
        [[p["id"], p["given"], *(f"{p[key]:,}" for key in counts), p["overrides"]] for p in plans],
    )


def _print_failures(path: str, groups: list[dict[str, Any]]) -> None:
    for group in groups[:SHOWN]:
        print(f"\n{group['replicates']:,} failed: {group['message']}")
        where = f"{group['numbers']} of cell {group['cell_id']}: {group['parameters']}"
        if group["cells"] > 1:
            print(f"In {cli.counted(group['cells'], 'cell')}; for example {where}")
        else:
            print(where[0].upper() + where[1:])
        print(group["traceback"])
    if len(groups) > SHOWN:
        print(f"There are {len(groups) - SHOWN:,} further kinds of failure: see --json.")
    if groups:
        print("To run the first failure here:", cli.hint("debug", path, "--pdb"))


def _print_slowest(cells: list[dict[str, Any]]) -> None:
    if not cells:
        print("No cell has been measured yet.")
        return
    rows = [
        [
            cell["cell_id"],
            f"{cell['seconds']:.3g}",
            f"{cell['replicates']:,}",
            f"{cell['seconds'] / cell['replicates']:.3g}",
            f"{cell['peak_megabytes']:,.0f}",
            cell["parameters"],
        ]
        for cell in cells
    ]
    header = ["cell", "seconds", "replicates", "seconds each", "peak MB", "parameters"]
    cli.print_table(header, rows, "Slowest cells")


def _print_activity(path: str, state: dict[str, Any]) -> None:
    if state["jobs"]:
        print("Slurm tasks:", ", ".join(f"{n} {name}" for name, n in state["jobs"].items()))
    elif state["drivers"]:
        print("Running on", ", ".join(sorted(set(state["drivers"]))))
    elif state["done"] < state["planned"]:
        for task in state["ended_tasks"][:1]:
            count = len(state["ended_tasks"])
            print(
                f"{count:,} Slurm tasks ended early. The last lines of {Path(path, task['log'])}:"
            )
            print(*(f"  {line}" for line in task["lines"]), sep="\n")
        if state["queue_error"]:
            print(
                f"Work remains. It was sent to the Slurm cluster {state['cluster']}, whose queue "
                "cannot be seen from here just now."
            )
        else:
            print("Nothing is running, but work remains.")
        older = ["--all"] if any(p["done"] < p["planned"] for p in state["plans"][:-1]) else []
        print("To finish it:", cli.hint("resume", path, *older, *state["rerun"]))
    for call in state["busy"][:SHOWN]:
        which = f"{numbered([(call['start'], call['stop'])])} of cell {call['cell_id']}"
        values = f" ({call['parameters']})" if call["parameters"] else ""
        print(f"  running for {duration(call['seconds'])}: {which}{values}")
    if len(state["busy"]) > SHOWN:
        print(f"  and {len(state['busy']) - SHOWN:,} more: see --json")


@cli.command
def main(arguments: list[str]) -> int:
    """Run the command, and return its exit code."""
    parser = cli.Parser("status", __doc__)
    parser.add_argument("folder")
    parser.add_argument("--plan", action="append", help="only this plan: its id, or latest")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--wait", action="store_true", help="until nothing runs; 1 if unfinished")
    parser.add_argument(
        "--slowest",
        type=int,
        nargs="?",
        const=SLOWEST,
        default=0,
        metavar="N",
        help=f"list the {SLOWEST}, or N, slowest cells with their seconds and peak memory",
    )
    options = parser.parse_args(arguments)
    path = options.folder
    state = status(path, plan=options.plan, wait=options.wait, slowest=options.slowest)
    if options.json:
        print(json.dumps(state))
    else:
        print(f"{Path(path)}: {state['completeness']}")
        _print_plans(state["plans"])
        for code, outputs in state["unrepeatable"].items():
            print(f"Not repeatable, and so not checked: {', '.join(outputs)} of {code}")
        for code, names in state["shared_files"].items():
            print(shared_files.in_words(code, names))
        if options.slowest:
            _print_slowest(state["slowest"])
        _print_failures(path, state["failures"])
        _print_activity(path, state)
    return int(options.wait and (state["done"] < state["planned"] or state["refuted"]))


if __name__ == "__main__":
    sys.exit(main())
