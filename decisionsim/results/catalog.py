"""The current cells of one or more folders, across their plans, and how complete they are."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from decisionsim.common.arrays import Ints
from decisionsim.common.cli import counted
from decisionsim.common.errors import InputError
from decisionsim.contract.code.frozen import Code
from decisionsim.contract.task import CONTENT
from decisionsim.engine import targets
from decisionsim.engine.check_sample import users_cells, users_code
from decisionsim.engine.duplicates import disagreements
from decisionsim.stats.moments import run_starts
from decisionsim.store.coverage import Coverage, Index, distinct
from decisionsim.store.discovered import Discovered, in_words
from decisionsim.store.edited_files import edited_files
from decisionsim.store.failures import Standing, standing
from decisionsim.store.folder import Folder, all_spans
from decisionsim.store.history import without_repeats
from decisionsim.store.plan import GROUPS, Plan, cell_name
from decisionsim.store.rows import Stock
from decisionsim.store.superseding import Currency


class Catalog:
    """The current cells of some folders. Cell ``ids[i]`` is row ``row[i]`` of ``plans[plan[i]]``.

    With ``inputs_too``, cells that ran only as another's input are included.
    """

    def __init__(
        self,
        paths: Sequence[str | Path],
        plan: str | Sequence[str] | None = None,
        *,
        inputs_too: bool = False,
        verify: bool = False,
    ) -> None:
        self.folders = [Folder.open(path) for path in paths]
        self.shards = [shard for folder in self.folders for shard in folder.shards(verify=verify)]
        stored = without_repeats([each for folder in self.folders for each in folder.plans()])
        if not stored:
            raise InputError(f"{paths[0]} holds no plan: repeat the sweep's command")
        _adopt_later_names(stored)
        names = [plan] if isinstance(plan, str) else plan or []
        picked = [_pick(name, stored) for each in names for name in each.split(",")]
        currency = Currency([each for each in stored if each.id in picked or not picked])
        # Folders that were merged may each have been given the same plan: it is shown once.
        most_current = sorted(
            enumerate(currency.labelled), key=lambda x: -currency.stale[x[0]].sum()
        )
        shown = sorted({each.id: at for at, each in most_current}.values())
        self.plans = [currency.labelled[at] for at in shown]
        self.stale = [currency.stale[at] for at in shown]

        count = targets.to_run if inputs_too else targets.asked
        self._failed = [each for folder in self.folders for each in folder.failures()]
        self.wanted = [count(each, self.shards, self._failed) for each in self.plans]
        every = np.concatenate([each.cells["id"] for each in self.plans])
        wanted, stale = np.concatenate(self.wanted), np.concatenate(self.stale)
        current = np.flatnonzero((wanted > 0) & ~stale)
        latest: Ints = current
        self.counts: Ints = wanted[current]
        if len(self.plans) > 1:
            latest, self.counts = _once_each(every, current, self.counts)
        self.ids = every[latest]
        starts = np.cumsum([0] + [len(each.cells) for each in self.plans])
        self.plan = np.searchsorted(starts, latest, side="right") - 1
        self.row = latest - starts[self.plan]
        self.superseded = 0
        if stale.any():
            replaced = distinct(every[stale & (wanted > 0)])
            self.superseded = int((self.index.find(replaced) < 0).sum())

    @cached_property
    def index(self) -> Index:
        """Finds a cell's position in ``ids`` from its id."""
        return Index(self.ids)

    @cached_property
    def span_cells(self) -> Ints:
        """For each span of each shard, the position of its cell in ``ids``, or -1."""
        return self.index.find(all_spans(self.shards)["cell"])

    @cached_property
    def coverage(self) -> Coverage:
        """Which replicates of each cell are stored, and which are missing."""
        return Coverage(self.ids, self.counts, all_spans(self.shards), self.span_cells)

    def stock(self, cells: Ints, is_read: list[bool]) -> Stock:
        """What ``store.rows.stream`` must know of ``cells``, in the shards that are read."""
        position = np.full(len(self.ids) + 1, -1, np.intc)
        position[cells] = np.arange(len(cells))
        span_cells, sizes = position[self.span_cells], [len(each.spans) for each in self.shards]
        span_cells[~np.array(is_read, bool).repeat(sizes)] = -1
        return Stock(span_cells, int(self.coverage.done[cells].sum()), self.coverage.has_duplicates)

    @cached_property
    def failures(self) -> list[Standing]:
        """The replicates that have failed and are still missing, by position in ``ids``."""
        return standing(self._failed, self.ids, self.coverage)

    @cached_property
    def failed(self) -> Ints:
        """Per cell, the number of replicates that have failed and are still missing."""
        failed = np.zeros(len(self.ids), np.int64)
        for cell, start, stop, _ in self.failures:
            failed[cell] += stop - start
        return failed

    @property
    def searches(self) -> list[Plan]:
        """The plans of the searches that no later work has superseded, oldest first."""
        pairs = zip(self.plans, self.stale, strict=True)
        return [plan for plan, stale in pairs if plan.search and not stale.any()]

    @property
    def _unplanned(self) -> int:
        """The replicates that the latest search has yet to propose."""
        return sum(plan.search.replicates_left for plan in self.searches[-1:] if plan.search)

    @property
    def totals(self) -> dict[str, int]:
        """How many replicates are planned, done and failed."""
        return {
            "planned": int(self.counts.sum()) + self._unplanned,
            "done": int(self.coverage.done.sum()),
            "failed": int(self.failed.sum()),
        }

    @property
    def completeness(self) -> str:
        """A sentence on how far the sweep has got, and on what is left out or mixed."""
        planned, done, failed = self.totals.values()
        if done == planned:
            text = f"Complete: {counted(done, 'replicate')} in {counted(len(self.ids), 'cell')}"
        else:
            share = 1000 * done // planned / 10
            text = f"Unfinished: {done:,} of {counted(planned, 'replicate')} ({share:g} %)"
            text += f", {failed:,} failed" if failed else ""
        if self.superseded:
            text += f"; {counted(self.superseded, 'cell')} of older code or input "
            text += "is left out" if self.superseded == 1 else "are left out"
        if self.mixed_libraries:
            text += f"; rows come from different versions of {self.mixed_libraries}"
        return " ".join([f"{text}.", *self.doubts])

    @cached_property
    def _users_code(self) -> dict[str, tuple[Code, Plan]]:
        """By key, the users' code of the current cells, with the last plan that has it."""
        found: dict[str, tuple[Code, Plan]] = {}
        for plan, stale in zip(self.plans, self.stale, strict=True):
            for group in GROUPS if any(code.is_users for code in plan.code.values()) else ():
                parts = plan.cells[group][~stale]
                codes = (
                    plan.code[x.code] for x in plan.parts.blocks_at(parts[parts >= 0]) if x.code
                )
                found |= {code.key: (code, plan) for code in codes if code.is_users}
        return found

    @cached_property
    def doubts(self) -> list[str]:
        """Sentences on why the rows may not be those of the user's present model."""
        lines, edited = [], dict[str, None]()
        for key, (code, plan) in self._users_code.items():
            verdict = self._discovered.verdict(code)
            if verdict.state == "differ":
                lines.append(f"{verdict.message}. Repeat the sweep's command.")
            elif verdict.state == "kept":
                lines.append(
                    f"Rows of {code.title} that do not come out again were kept by choice."
                )
            script = plan.provenance.get("scripts", {}).get(key)
            edited |= dict.fromkeys(edited_files(code, self._discovered, script))
        lines += [f"{self._disagreement[0]}."] if self._disagreement else []
        if edited:
            names = " and ".join([*edited][:3]) + (" and more" if len(edited) > 3 else "")
            verb = "has" if len(edited) == 1 else "have"
            lines.append(f"{names} {verb} changed since: repeat the sweep's command.")
        return list(dict.fromkeys(lines))

    @cached_property
    def _disagreement(self) -> tuple[str, bool] | None:
        """A sentence on two rows of one replicate that differ, and whether that is a fault."""
        if not self._users_code or not self.coverage.has_duplicates:
            return None
        known, cells = self._discovered, np.zeros(len(self.ids), bool)
        for at, plan in enumerate(self.plans):
            cells[self.plan == at] = users_cells(plan)[self.row[self.plan == at]]
        users = np.flatnonzero(cells)
        for at, replicate, outputs, is_other_cpu in disagreements(self.shards, self.ids[users]):
            cell = users[at]
            code = users_code(self.plans[self.plan[cell]], self.row[cell]).values()
            outputs = outputs.difference(*(known.unrepeatable.get(x.key, ()) for x in code))
            if outputs and all(known.verdict(each).state != "kept" for each in code):
                is_sure = not is_other_cpu and all(x.key in known.unrepeatable for x in code)
                return (
                    f"Replicate {replicate} of cell {cell_name(self.ids[cell])} is stored twice, "
                    f"with different values of {min(outputs)}: repeat the sweep's command in each "
                    "folder, so that rows that are out of date are found"
                ), is_sure
        return None

    @property
    def is_refuted(self) -> bool:
        """Whether a check has found current rows to differ, and the user has not yet decided."""
        return any(
            self._discovered.verdict(x).state == "differ" for x, _ in self._users_code.values()
        )

    @property
    def unrepeatable(self) -> dict[str, list[str]]:
        """By code, the outputs that differ whenever a replicate is computed."""
        known = self._discovered.unrepeatable
        return {x.title: sorted(known[k]) for k, (x, _) in self._users_code.items() if known.get(k)}

    @property
    def shared_files(self) -> dict[str, list[str]]:
        """By code, files in the working folder that several replicates write."""
        known = self._discovered.shared
        return {x.title: sorted(known[k]) for k, (x, _) in self._users_code.items() if k in known}

    def check_consistent(self) -> None:
        """Refuse rows that share their cells' ids, yet were computed from different inputs."""
        in_use = (self.plans[at] for at in np.flatnonzero(np.bincount(self.plan)))
        if conflict := self._discovered.conflict(
            code for plan in in_use for code in plan.code.values()
        ):
            raise InputError(conflict)
        if self._disagreement and self._disagreement[1]:
            raise InputError(self._disagreement[0])

    @property
    def outside_files(self) -> list[str]:
        """The labels of the files that users' code reads from outside the folder."""
        known, labels = self._discovered, set[str]()
        for plan in self.plans:
            for code in plan.code.values():
                labels.update(code.reads, known.inputs(code))
            names = {
                x for each in plan.input_sets for k, x in each.items() if k.startswith(CONTENT)
            }
            labels.update(plan.inputs[name][0] for name in names)
        return sorted(map(in_words, labels))

    @cached_property
    def _discovered(self) -> Discovered:
        return Discovered(
            record for folder in self.folders for record in folder.discovered_records()
        )

    @cached_property
    def libraries(self) -> dict[str, list[str]]:
        """The versions of each library with which the current rows were computed."""
        versions: dict[str, set[str]] = {}
        for shard in self.shards:
            stated = [origin["libraries"] for origin in shard.origins if "libraries" in origin]
            if stated and (self.index.find(shard.spans["cell"]) >= 0).any():
                for name, version in (pair for each in stated for pair in each.items()):
                    versions.setdefault(name, set()).add(version)
        return {name: sorted(each) for name, each in sorted(versions.items())}

    @cached_property
    def mixed_libraries(self) -> str:
        """The libraries of which the rows used several versions, in words, or ''."""
        origins = (origin for shard in self.shards for origin in shard.origins)
        stated = {pair for origin in origins for pair in origin.get("libraries", {}).items()}
        if len(stated) == len(dict(stated)):
            return ""
        mixed = {name: each for name, each in self.libraries.items() if len(each) > 1}
        return ", ".join(f"{name} ({' and '.join(each)})" for name, each in mixed.items())

    def values(self, cell: int) -> dict[str, Any]:
        """One cell's parameters, by config key."""
        return dict(self.plans[self.plan[cell]].values(self.row[cell]))


def _once_each(every: Ints, current: Ints, wanted: Ints) -> tuple[Ints, Ints]:
    """Of each cell, in the order of first planning: its latest entry, and the most wanted of it."""
    order = np.argsort(every[current])
    starts = run_starts(every[current[order]])
    first = np.argsort(np.minimum.reduceat(order, starts))
    latest, most = (np.maximum.reduceat(x[order], starts)[first] for x in (current, wanted))
    return latest, most


def _adopt_later_names(plans: list[Plan]) -> None:
    """Format 1 called a user's task after its function or class, and not its config option."""
    names: dict[str, set[str]] = {}
    for plan in plans:
        for name in plan.tasks:
            if plan.code[name].basis:
                names.setdefault(plan.code[name].target, set()).add(name)
    for plan in plans:
        for old in [name for name in plan.tasks if not plan.code[name].basis]:
            later = names.get(plan.code[old].target, set())
            if len(later) == 1 and (new := min(later)) not in plan.tasks:
                plan.tasks[new], plan.code[new] = plan.tasks.pop(old), plan.code.pop(old)
                plan.parts.blocks = [
                    block._replace(name=new, code=new) if block.code == old else block
                    for block in plan.parts.blocks
                ]


def _pick(wanted: str, plans: list[Plan]) -> str:
    ids = list(dict.fromkeys(plan.id for plan in plans))
    matches = [plans[-1].id] if wanted == "latest" else [x for x in ids if x.startswith(wanted)]
    if len(matches) != 1:
        known = ", ".join(ids)
        raise InputError(f"--plan {wanted} does not name one plan: use latest, or one of {known}")
    return matches[0]
