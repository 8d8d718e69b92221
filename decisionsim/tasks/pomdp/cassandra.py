"""Cassandra's text format for POMDPs, which pomdp-solve and SARSOP read.

A later entry replaces an earlier one, ``*`` stands for every item, and what is not given is 0.
"""

import itertools
import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from decisionsim.common.arrays import Floats, Ints, Records
from decisionsim.common.errors import InputError, suggest
from decisionsim.solvers.tables import OUTCOME

MAX_OUTCOMES, MAX_PAIRS = 5_000_000, 2_000_000
TOLERANCE = 1e-3
"""Chances that sum to 1 within this are rescaled, since files round them."""
_ITEMS = "states", "actions", "observations"
_KEYS = "discount", "values", "start", *_ITEMS, "T", "O", "R"
_AXES = {
    "T": ("actions", "states", "states"),
    "O": ("actions", "states", "observations"),
    "R": ("actions", "states", "states", "observations"),
}
_WORD = re.compile(r"[:*]|[^\s:*]+")

Place = list[int | None]
"""The items that an entry names, with ``None`` for ``*``."""


class Contents(NamedTuple):
    """What a file says."""

    discount: float
    names: dict[str, list[str]]  # of the states, the actions and the observations
    start: Floats
    outcomes: Records  # OUTCOME


def parse(text: str) -> Contents:
    """Read a file's text. An ``InputError`` names the line that is wrong."""
    words, lines = list[str](), list[int]()
    for number, line in enumerate(text.split("\n"), 1):
        found = _WORD.findall(line.partition("#")[0])
        words += found
        lines += [number] * len(found)
    cuts = [
        at
        for at, word in enumerate(words[:-1])
        if word in _KEYS
        and (words[at + 1] == ":" or (word == "start" and words[at + 1] in ("include", "exclude")))
        and (at == 0 or words[at - 1] != ":")
    ]
    if not cuts or cuts[0]:
        raise InputError(
            "it does not begin as a POMDP file does, with a line such as discount: 0.9"
        )
    reading = _Reading()
    for first, stop in itertools.pairwise([*cuts, len(words)]):
        try:
            reading.take(words[first], words[first + 1 : stop])
        except InputError as error:
            raise InputError(f"line {lines[first]}: {error}") from None
    return reading.contents()


def _numbers(words: list[str], count: int) -> Floats:
    try:
        numbers = np.array(words, float)
    except ValueError as error:
        raise InputError(f"{str(error).rpartition(': ')[2]} is no number") from None
    if len(numbers) != count or not np.isfinite(numbers).all():
        raise InputError(f"this entry needs {count:,} finite numbers, and has {len(numbers):,}")
    return numbers


def _rescaled(chances: Floats, what: str) -> Floats:
    if (chances < 0).any() or abs(chances.sum() - 1) > TOLERANCE:
        raise InputError(f"{what} must be 0 or more and sum to 1, and sum to {chances.sum():.6g}")
    return np.asarray(chances / chances.sum())


class _Reading:
    def __init__(self) -> None:
        self.discount: float | None = None
        self.sign, self.entries = 1.0, 0
        self.numbers: dict[str, dict[str, int]] = {}
        self.start: Floats | None = None
        self.rows = {key: defaultdict[tuple[int, int], dict[int, float]](dict) for key in "TO"}
        self.rewards: list[tuple[Place, Floats]] = []

    def count(self, kind: str) -> int:
        if kind not in self.numbers:
            raise InputError(f"a line {kind}: must come first")
        return len(self.numbers[kind])

    def item(self, kind: str, word: str) -> int | None:
        count, known = self.count(kind), self.numbers[kind]
        if word in known or word == "*":
            return known.get(word)
        if word.isdecimal() and int(word) < count:
            return int(word)
        raise InputError(
            f"{word} is none of the {count:,} {kind}: {suggest(word, list(known)[:50])}"
        )

    def each(self, kind: str, item: int | None) -> range:
        return range(self.count(kind)) if item is None else range(item, item + 1)

    def first_belief(self) -> Floats:
        count = self.count("states")
        return np.full(count, 1 / count) if self.start is None else self.start

    def take(self, key: str, words: list[str]) -> None:
        if key in _AXES:
            self.take_entry(key, words)
        elif key == "start":
            self.take_start(words[0], words[1 if words[0] == ":" else 2 :])
        elif key == "discount":
            self.discount = float(_numbers(words[1:], 1)[0])
        elif key == "values":
            if words[1:] not in (["reward"], ["cost"]):
                raise InputError("values must be reward or cost")
            self.sign = 1.0 if words[1] == "reward" else -1.0
        else:
            names = words[1:]
            if len(names) == 1 and names[0].isdecimal():
                names = list(map(str, range(min(int(names[0]), MAX_PAIRS + 1))))
            if key in self.numbers or not 0 < len(set(names)) == len(names) <= MAX_PAIRS:
                raise InputError(
                    f"give the {key} once, as a count to {MAX_PAIRS:,} or distinct names"
                )
            self.numbers[key] = {name: number for number, name in enumerate(names)}

    def take_start(self, how: str, words: list[str]) -> None:
        count = self.count("states")
        if words == ["uniform"]:
            self.start = None
        elif how == ":" and len(words) == count and not words[0][0].isalpha() and words != ["0"]:
            self.start = _rescaled(_numbers(words, count), "the chances of the start")
        else:
            if how == ":" and len(words) > 1 and not words[0][0].isalpha():
                _numbers(words, count)
            named = np.zeros(count)
            for word in words:
                named[self.each("states", self.item("states", word))] = 1
            chosen = 1 - named if how == "exclude" else named
            self.start = _rescaled(chosen / max(chosen.sum(), 1), "the chances of the start")

    def take_entry(self, key: str, words: list[str]) -> None:
        axes, place = _AXES[key], Place()
        if self.count("states") * self.count("actions") > MAX_PAIRS:
            raise InputError(f"states times actions may be at most {MAX_PAIRS:,}")
        while len(words) > 1 and words[0] == ":" and len(place) < len(axes):
            place.append(self.item(axes[len(place)], words[1]))
            words = words[2:]
        shape = [self.count(kind) for kind in axes[len(place) :]]
        if not place or len(shape) > 2:
            raise InputError(f"{key} must name an action" + " and a state" * (key == "R"))
        if key == "R":
            self.rewards.append((place, _numbers(words, int(np.prod(shape))).reshape(shape)))
            return
        states = self.each("states", place[1] if len(place) > 1 else None)
        if not shape:
            chance = float(_numbers(words, 1)[0])
            rows = [dict.fromkeys(self.each(axes[2], place[2]), chance)] * len(states)
            if place[2] is None and not chance:
                rows = [{}] * len(states)
        elif words == ["identity"] and shape == [len(states)] * 2:
            rows = [{state: 1.0} for state in states]
        else:
            if words == ["uniform"]:
                table = np.full((1, shape[-1]), 1 / shape[-1])
            elif words == ["reset"] and key == "T":
                table = self.first_belief()[None]
            else:
                table = _numbers(words, int(np.prod(shape))).reshape(-1, shape[-1])
            rows = [{int(at): row[at] for at in row.nonzero()[0]} for row in table]
            rows *= len(states) // len(rows)
        for action in self.each("actions", place[0]):
            for state, row in zip(states, rows, strict=True):
                known = self.rows[key][action, state]
                self.entries -= len(known)
                if shape or place[2] is None:
                    known.clear()
                known.update(row)
                self.entries += len(known)
                if self.entries > MAX_OUTCOMES:
                    raise InputError(f"T and O may have at most {MAX_OUTCOMES:,} entries")

    def sparse(self, key: str) -> tuple[Ints, Ints, Floats]:
        """Each row's length, and all columns and chances, by state and then by action."""
        pairs = list(
            itertools.product(self.numbers["states"].items(), self.numbers["actions"].items())
        )
        rows = [self.rows[key][action, state] for (_, state), (_, action) in pairs]
        chances = np.array([chance for row in rows for chance in row.values()], float)
        columns = np.array([column for row in rows for column in row], np.int64)
        owners = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
        sums = np.bincount(owners, chances, len(rows))
        for at in [*np.flatnonzero(abs(sums - 1) > TOLERANCE), *owners[chances < 0]][:1]:
            (state, _), (action, _) = pairs[at]
            _rescaled(chances[owners == at], f"the chances of {key}: {action} : {state}")
        kept = chances > 0
        lengths = np.bincount(owners[kept], minlength=len(rows))
        return lengths, columns[kept], (chances / sums[owners])[kept]

    def contents(self) -> Contents:
        for missing in (key for key in _ITEMS if key not in self.numbers):
            raise InputError(f"it has no line {missing}:")
        if self.discount is None or not 0 <= self.discount <= 1:
            raise InputError("it needs a line discount: with a number from 0 to 1")
        actions = self.count("actions")
        (moves, after, chance), (sights, shown, likelihood) = self.sparse("T"), self.sparse("O")
        pair = np.repeat(np.arange(len(moves)), moves)
        row = after * actions + pair % actions
        if (total := sights[row].sum()) > MAX_OUTCOMES:
            raise InputError(f"it has {total:,} outcomes, and may have at most {MAX_OUTCOMES:,}")
        move = np.repeat(np.arange(len(row)), sights[row])
        sight = np.arange(total) + (sights.cumsum()[row] - sights[row].cumsum())[move]
        outcomes = np.zeros(total, OUTCOME)
        outcomes["state"], outcomes["action"] = np.divmod(pair[move], actions)
        outcomes["after"], outcomes["observation"] = after[move], shown[sight]
        outcomes["chance"] = chance[move] * likelihood[sight]
        self.add_rewards(outcomes)
        names = {kind: list(known) for kind, known in self.numbers.items()}
        return Contents(self.discount, names, self.first_belief(), outcomes)

    def add_rewards(self, outcomes: Records) -> None:
        fields = "action", "state", "after", "observation"
        first = np.searchsorted(outcomes["state"], np.arange(self.count("states") + 1))
        for place, values in self.rewards:
            own = outcomes if place[1] is None else outcomes[first[place[1]] : first[place[1] + 1]]
            is_meant = np.ones(len(own), bool)
            for field, item in zip(fields, place, strict=False):
                if item is not None:
                    is_meant &= own[field] == item
            at = tuple(own[field][is_meant] for field in fields[len(place) :])
            own["reward"][is_meant] = self.sign * values[at]
