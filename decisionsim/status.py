"""Show a sweep's progress, its failures, and whether anything is still working on it."""

import json
import sys
import time
from collections import Counter
from typing import Any

from decisionsim.backends.slurm.queue import live_arrays
from decisionsim.common import cli
from decisionsim.common.errors import RunError
from decisionsim.results.catalog import Catalog
from decisionsim.results.overview import failure_groups, plan_rows
from decisionsim.store import activity
from decisionsim.store.folder import Folder

SHOWN_FAILURES = 5
POLL_SECONDS = 1.0, 30.0


def _state(catalog: Catalog) -> dict[str, Any]:
    folder = catalog.folders[0]
    submissions = list(folder.records("jobs"))
    jobs: Counter[str] = Counter()
    queue_error = None
    try:
        jobs = sum(live_arrays(submissions).values(), jobs)
    except RunError as error:
        queue_error = str(error)
    drivers = activity.drivers(folder)
    return {
        "running": bool(jobs or drivers),
        "jobs": dict(jobs),
        "drivers": drivers,
        "queue_error": queue_error,
        "rerun": [str(word) for word in submissions[-1]["rerun"]] if submissions else [],
    }


def _wait(path: str) -> None:
    """Until nothing works on the folder. Slurm is asked ever less often."""
    folder, (pause, longest) = Folder.open(path), POLL_SECONDS
    while True:
        try:
            queued = bool(live_arrays(list(folder.records("jobs"))))
        except RunError as error:  # a busy controller is no reason to stop waiting
            queued = "not on PATH" not in str(error)
        if not (queued or activity.drivers(folder)):
            return
        time.sleep(pause)
        pause = min(1.2 * pause, longest)


def _print(catalog: Catalog, state: dict[str, Any]) -> None:
    path = catalog.folders[0].path
    print(f"{path}: {catalog.completeness}")
    plans = plan_rows(catalog)
    cli.print_table(
        ["plan", "given (UTC)", "cells", "done", "planned", "overrides"],
        [
            [
                p["id"],
                p["given"],
                *(f"{p[k]:,}" for k in ("cells", "done", "planned")),
                p["overrides"],
            ]
            for p in plans
        ],
    )
    groups = failure_groups(catalog)
    for group in groups[:SHOWN_FAILURES]:
        print(f"\n{group['cells']:,} failed: {group['message']}")
        print(f"For example cell {group['cell_id']}: {group['parameters']}\n{group['traceback']}")
    if len(groups) > SHOWN_FAILURES:
        print(f"There are {len(groups) - SHOWN_FAILURES} further kinds of failure: see --json.")
    if state["jobs"]:
        print("Slurm tasks:", ", ".join(f"{n} {name}" for name, n in state["jobs"].items()))
    elif state["drivers"]:
        print("Running on", ", ".join(sorted(set(state["drivers"]))))
    elif catalog.coverage.missing.any():
        if state["queue_error"]:
            print(f"Work remains, and the queue cannot be seen: {state['queue_error']}.")
        else:
            print("Nothing is running, but work remains.")
        older = any(p["done"] < p["planned"] for p in plans[:-1])
        print("To finish it:", cli.hint("resume", path, *["--all"] * older, *state["rerun"]))


@cli.command
def main(arguments: list[str]) -> int:
    parser = cli.Parser("status", __doc__)
    parser.add_argument("folder")
    parser.add_argument("--plan", help="only this plan: its id, or latest")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--wait", action="store_true", help="until nothing runs; 1 if unfinished")
    options = parser.parse_args(arguments)
    if options.wait:
        _wait(options.folder)
    catalog = Catalog([options.folder], options.plan, inputs_too=True)
    state = _state(catalog)
    if options.json:
        damaged = sorted(path.name for path in catalog.folders[0].damaged)
        details = {"plans": plan_rows(catalog), "failures": failure_groups(catalog)}
        counts = {"cells": len(catalog.ids), "superseded": catalog.superseded}
        print(json.dumps(catalog.totals | counts | state | details | {"damaged": damaged}))
    else:
        _print(catalog, state)
    return int(options.wait and catalog.coverage.missing.any())


if __name__ == "__main__":
    sys.exit(main())
