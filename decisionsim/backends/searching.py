"""Carrying a search on from a stored plan, with that plan's frozen code, beside one driver."""

import os
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, chdir, contextmanager, nullcontext, suppress
from typing import Any

from decisionsim.contract.code.frozen import WORKING_FOLDER, borrowed_imports
from decisionsim.contract.task import Reader
from decisionsim.engine.code_loading import load_model
from decisionsim.grid import search_templates
from decisionsim.grid.builder import PlanBuilder
from decisionsim.grid.code_loader import Loader
from decisionsim.grid.search import Fill, further_plans
from decisionsim.store import history, packing
from decisionsim.store.folder import Folder
from decisionsim.store.objective import Objective, check_objective
from decisionsim.store.plan import Plan
from decisionsim.store.search import Candidate, Template

STORE_SECONDS = 1.0
"""Quick candidates are stored in the plan this seldom. Those that it lacks are proposed again."""
FAN_IN, SMALL_BYTES = 16, 200_000
"""Each batch leaves a shard. So many small ones are joined."""


class Searcher:
    """Gives a driver its next plan. ``plan`` is the latest."""

    def __init__(self, folder: Folder, plan: Plan, store: Callable[[Plan], None] | None = None):
        """``store`` keeps a further copy of the plan."""
        self._folder, self._store_too = folder, store
        self.plan = self._stored = plan
        self._older = set(folder.files("shards", ".arrow"))
        self._due, self._plans = 0.0, self._further(plan)

    def next_plan(self) -> Plan | None:
        """Call it once the latest has been run. ``None`` if the search has ended."""
        self._join_shards(FAN_IN)
        if plan := next(self._plans, None):
            self.plan = plan
            if time.monotonic() > self._due:
                self.store()
        return plan

    def store(self) -> None:
        """Store the latest plan."""
        if self.plan is not self._stored:
            history.grow(self._folder.path, self.plan)
            if self._store_too:
                self._store_too(self.plan)
            self._stored, self._due = self.plan, time.monotonic() + STORE_SECONDS

    def close(self) -> None:
        """Store the plan, and give the caller's modules back."""
        self._plans.close()
        self.store()

    def tidy(self) -> None:
        """Join the files that the batches have left."""
        self._join_shards(2)
        packing.pack_printed(self._folder)

    def _join_shards(self, fewest: int) -> None:
        paths = set(self._folder.files("shards", ".arrow")) - self._older
        if len(paths) >= fewest:
            own = [shard for shard in self._folder.shards() if shard.path in paths]
            with suppress(FileNotFoundError):  # another command has packed the folder
                for originals in packing.join(self._folder, own):
                    for path in originals:
                        path.unlink(missing_ok=True)
                left = set(self._folder.files("shards", ".arrow")) - self._older
                self._older |= {path for path in left if path.stat().st_size > SMALL_BYTES}

    def _measure(self, plan: Plan, candidates: Sequence[Candidate]) -> list[float | None]:
        return Objective(plan).values(candidates, self._folder.shards(verify=True))

    def _further(self, plan: Plan) -> Generator[Plan, None, None]:
        assert plan.search
        check_objective(plan)
        candidates = plan.search.candidates
        is_ended = plan.search.winners is not None
        if is_ended and self._measure(plan, candidates) == [
            candidate.value for candidate in candidates
        ]:
            return
        with _frozen(plan) as (builder, fill):
            yield from further_plans(plan, builder, fill, self._measure)


@contextmanager
def _frozen(plan: Plan) -> Iterator[tuple[PlanBuilder, Fill]]:
    """A new builder, and what adds candidates to it, from the plan's own copies of the code."""
    place = plan.places.get(WORKING_FOLDER, "")

    def at_home() -> Any:
        return chdir(place) if os.path.isdir(place) else nullcontext()

    is_app = any(code.is_app for code in plan.code.values())
    with ExitStack() as stack:
        stack.enter_context(borrowed_imports())
        with at_home():
            if is_app:
                from decisionsim.grid import app_script, app_search

                stack.enter_context(app_script.borrowed_hydra())
            classes = {key: load_model(key, code) for key, code in plan.code.items()}
            loader, reader = Loader([]), Reader()
            for key, kind in classes.items():
                loader.adopt(kind, plan.code[key])
            builder = PlanBuilder(loader, None, reader)
            if is_app:
                app_script.stop_clock()
                ((name, task),) = classes.items()
                fill = app_search.filler(task, builder, plan.inputs, plan.tasks[name]["keys"])
            else:
                fill = search_templates.filler(classes, builder, reader, plan.places)

        def fill_at_home(template: Template, values: Mapping[str, Any], count: int) -> list[int]:
            with at_home():
                return fill(template, values, count)

        yield builder, fill_at_home
