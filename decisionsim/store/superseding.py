"""Which stored cells later work has replaced, and how to tell apart those that nothing orders.

A *source* is a model's code or an input file. A plan supersedes the cells of the plans that it
follows if they used the same source in another state. Where no plan follows the other, as after a
merge, both states are kept, and their cells get a ``_version`` that names the state.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Bools, Ints
from decisionsim.common.contents import text_digest
from decisionsim.store.coverage import distinct
from decisionsim.store.parts import Part, Parts
from decisionsim.store.plan import GROUPS, Plan

VERSION_KEY = "_version"
State = frozenset[str]
"""A version of some code, or the digests of all that a file held."""


class _Source(NamedTuple):
    name: str
    detail: str  # what else must agree: how a file was read, or which definition of a module
    state: State


class _Model(NamedTuple):
    """The parts of a plan that share their code."""

    group: str
    shown: Hashable  # the name that results show
    source: _Source
    parts: Ints


class _Sources:
    """Those of one plan."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.files = [_file(key, digests, plan) for key, digests in plan.files.items()]
        self.models = list(_models(plan))
        self.every = list(dict.fromkeys([*self.files, *(each.source for each in self.models)]))
        self._by_key = {key: each for each in self.every for key in self._keys(each, plan)}

    @staticmethod
    def _keys(source: _Source, plan: Plan) -> list[Hashable]:
        """Two are the same if they lie at the same place, or have one name and lie alike to their
        sweep folders. So a project can be moved, and two files called map.txt stay two."""
        name, detail, _ = source
        if name not in plan.homes:
            return [("named", name, detail), ("unplaced", name, detail)]
        absolute, relative = plan.homes[name]
        return [("named", name, detail), (absolute, detail), (name, relative, detail)]

    def match(self, source: _Source, other: "_Sources") -> _Source | None:
        """Our counterpart of a source of ``other``."""
        named, *placed = self._keys(source, other.plan)
        keys = [*placed, ("unplaced", *source[:2])] if source.name in other.plan.homes else [named]
        return next((self._by_key[key] for key in keys if key in self._by_key), None)


def _file(key: str, digests: list[str], plan: Plan) -> _Source:
    label = plan.file_label(key)
    return _Source(label, key.removeprefix(label), frozenset(digests))


def _models(plan: Plan) -> Iterator[_Model]:
    """An agent or environment with no code of its own is named within its task."""
    blocks, order = plan.parts.blocks, plan.parts.order
    for group in GROUPS:
        used, first = np.unique(plan.cells[group], return_index=True)
        used, tasks = used[used >= 0], plan.cells["task"][first[used >= 0]]
        pairs = order[used].astype(int) * len(blocks) + order[tasks]
        for pair in distinct(pairs).tolist():
            block, task = (blocks[at] for at in divmod(pair, len(blocks)))
            code = plan.code[block.code or task.code]
            detail = code.target.rpartition(".")[2] if block.code else f"{group}={block.name}"
            state = code.version if block.code else str(block.version)
            source = _Source(code.target, detail, frozenset([state]))
            shown = (group, block.name) if block.code else source[:2]
            yield _Model(group, shown, source, used[pairs == pair])


class Currency:
    """For each of ``plans``, which cells are ``stale``; and ``labelled``, a copy to show."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        self.labelled = list(plans)
        self.stale = [np.zeros(len(plan.cells), bool) for plan in plans]
        if len(plans) == 1:
            return
        self._after = _followers(plans)
        self._sources = [_Sources(plan) for plan in plans]
        self._latest = [
            {source: self._latest_states(at, source) for source in each.every}
            for at, each in enumerate(self._sources)
        ]
        self.stale = [self._replaced(at) for at in range(len(plans))]
        self._label_sources()
        self._settle_lookalikes()
        for plan, stale in zip(plans, self.stale, strict=True):
            _spread_to_readers(plan, stale)

    def _latest_states(self, at: int, source: _Source) -> list[State]:
        """In the last plans that have the source, of this one and those that follow it."""
        matches = {k: self._sources[k].match(source, self._sources[at]) for k in self._after[at]}
        states = {at: source.state} | {k: each.state for k, each in matches.items() if each}
        last = [state for k, state in states.items() if not self._after[k] & states.keys()]
        return sorted(last, key=lambda state: state != source.state)

    def _replaced(self, at: int) -> Bools:
        own, latest = self._sources[at], self._latest[at]
        plan = own.plan
        gone = frozenset().union(*(each.state for each in own.files))
        gone = gone.difference(*(state for each in own.files for state in latest[each]))
        old_part = np.zeros(len(plan.parts) + 1, bool)
        for model in own.models:
            old_part[model.parts] = model.source.state not in latest[model.source]
        old_input = np.array([not gone.isdisjoint(each.values()) for each in plan.input_sets])
        stale: Bools = old_input[plan.cells["inputs"]]
        for group in GROUPS:
            stale |= old_part[plan.cells[group]]
        _spread_to_readers(plan, stale)
        return stale

    def _label_sources(self) -> None:
        tags = [self._tags(at) for at in range(len(self._sources))]
        states: dict[Hashable, set[str]] = {}
        for shown, tag, _ in (entry for own in tags for entry in own):
            states.setdefault(shown, set()).add(tag)
        for at, own in enumerate(tags):
            for shown, tag, parts in own:
                if len(states[shown]) > 1:
                    self._label(at, parts or self._parts_naming(at, tag.rpartition("#")[0]), tag)

    def _tags(self, at: int) -> list[tuple[Hashable, str, list[int]]]:
        """Of each source in use: the name that results show, its state in words, and its parts."""
        own, current = self._sources[at], self.labelled[at].cells[~self.stale[at]]
        parts: dict[tuple[Hashable, _Source], list[int]] = {}
        for model in own.models:
            if indices := model.parts[np.isin(model.parts, current[model.group])].tolist():
                parts.setdefault((model.shown, model.source), []).extend(indices)
        tags = [
            (shown, f"{source.name}#{min(source.state).rpartition('+')[2][:6]}", indices)
            for (shown, source), indices in parts.items()
        ]
        for source in own.files if len(current) else ():
            content = text_digest(repr(sorted(self._latest[at][source][0])))
            tags.append((source[:2], f"{source.name}#{content[:6]}", []))
        return tags

    def _parts_naming(self, at: int, label: str) -> list[int]:
        """If no parameter names the file, the plan's tasks."""
        plan = self.labelled[at]
        naming = [k for k, part in enumerate(plan.parts) if label in part.values.values()]
        return naming or np.unique(plan.cells["task"]).tolist()

    def _label(self, at: int, parts: Iterable[int], tag: str) -> None:
        plan = self.labelled[at] = copy(self.labelled[at])
        chosen = set(parts)
        plan.parts = Parts(_tagged(x, tag) if k in chosen else x for k, x in enumerate(plan.parts))

    def _settle_lookalikes(self) -> None:
        """Cells that differ though all their columns agree, for a reason that no source shows."""
        asked = [
            (p.cells["asked"] > 0) & ~x for p, x in zip(self.labelled, self.stale, strict=True)
        ]
        neutral = {name: x for plan in self.labelled for name, x in plan.neutral.items()}
        looks = [_looks(p, neutral)[own] for p, own in zip(self.labelled, asked, strict=True)]
        ids = [plan.cells["id"][own] for plan, own in zip(self.labelled, asked, strict=True)]
        every_look, every_id = np.concatenate(looks), np.concatenate(ids)
        order = np.lexsort((every_id, every_look))
        differs = (np.diff(every_look[order]) == 0) & (np.diff(every_id[order]) != 0)
        twins = every_look[order][1:][differs]
        involved = [at for at, own in enumerate(looks) if np.isin(own, twins).any()]

        def lookalikes(at: int, other: int) -> Ints:
            rivals = looks[other][~self.stale[other][asked[other]]]
            found = np.isin(looks[at], rivals) & ~np.isin(ids[at], ids[other])
            return np.flatnonzero(asked[at])[found]

        for at in involved:
            for later in self._after[at].intersection(involved):
                self.stale[at][lookalikes(at, later)] = True
        for at in involved:
            if any(not self.stale[at][lookalikes(at, other)].all() for other in involved):
                plan = self.labelled[at]
                self._label(at, np.unique(plan.cells["task"]).tolist(), f"plan {plan.id}")


def _tagged(part: Part, tag: str) -> Part:
    joined = " ".join(filter(None, (part.values.get(VERSION_KEY), tag)))
    return part._replace(values=part.values | {VERSION_KEY: joined})


def _followers(plans: Sequence[Plan]) -> list[set[int]]:
    """For each plan, those that were given after it in a folder that held it."""
    after: list[set[int]] = [set() for _ in plans]
    follows = [set(plan.follows or ()) for plan in plans]
    for at in reversed(range(len(plans))):  # they come oldest first
        for later in range(at + 1, len(plans)):
            if later not in after[at] and plans[at].created in follows[later]:
                after[at] |= {later} | after[later]
    return after


def _looks(plan: Plan, neutral: Mapping[str, Mapping[str, object]]) -> Ints:
    """A hash of each cell's columns. A ``neutral`` value counts as none, as in an older plan."""
    parts, order, rows = np.zeros(len(plan.parts) + 1, np.int64), plan.parts.order, plan.parts.rows
    for at, block in enumerate(plan.parts.blocks):
        hashes, skipped = np.array([hash(block.name)]), neutral.get(block.name, {})
        for key, column in block.columns.items():
            none = repr(skipped[key]) if key in skipped else None
            texts = map(repr, column)
            hashes = hashes + np.array([0 if x == none else hash(key + "=" + x) for x in texts])
        own = np.flatnonzero(order == at)
        parts[own] = hashes[rows[own] % len(hashes)]
    looks: Ints = plan.cells["seed"].copy()
    for group in GROUPS:
        looks = looks * 1_000_003 + parts[plan.cells[group]]
    return looks


def _spread_to_readers(plan: Plan, stale: Bools) -> None:
    if stale.any():
        for index, needs in sorted(plan.needs.items()):  # a cell comes after those it reads
            stale[index] |= any(stale[need[0]] for need in needs)


def superseded(plan: Plan, plans: Sequence[Plan]) -> Bools:
    """Which cells of ``plan``, one of ``plans``, a later one has replaced."""
    return Currency(plans).stale[plans.index(plan)]
