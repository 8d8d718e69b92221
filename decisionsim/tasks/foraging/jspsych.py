"""Reading a folder of raw jsPsych logs, and applying the exclusion rules.

Only the row types named here are looked at. Others hold personal answers, and nothing from them
is kept or quoted, not even in an error message.
"""

import re
import statistics
from dataclasses import dataclass, field
from pathlib import Path

from decisionsim.common.errors import InputError
from decisionsim.contract.task import Input
from decisionsim.inputs.raw_rows import SEPARATORS, split_line
from decisionsim.inputs.sheets import Sheet, folded, natural_order
from decisionsim.inputs.text import read_text
from decisionsim.tasks.foraging.params import Exclusions
from decisionsim.tasks.foraging.tables import TIMES, visits_input

SIDE_FILES = ("planet_order.csv", "benchmark_decays.csv")
EXCLUDED = " excluded"
"""The name of the part that lists who was left out, and why."""
CATCH_KEY = 90
_LOG = re.compile(r"([^.].*)\.csv(\.gz|\.bz2|\.zst)?", re.IGNORECASE)
_READ = {
    "land": (),
    "harvest": ("reward_received",),
    "decision": ("rt", "block_num"),
    "catch": ("key_press",),
    "quiz_prac": (),
    "demo": (),
}
_COLUMNS = ("trial_type", "reward_received", "rt", "block_num", "key_press")


@dataclass
class Stay:
    """The digs on one planet, with the time of the decision after each."""

    block: int = 0
    rewards: list[float] = field(default_factory=list)
    times: list[float | None] = field(default_factory=list)


@dataclass
class RawLog:
    """What is read of one participant's log."""

    stays: list[Stay] = field(default_factory=list)
    catches: int = 0
    quiz_attempts: int = 0
    finished: bool = False

    @property
    def mean_prt(self) -> float:
        """Digs per planet."""
        return statistics.fmean([len(stay.rewards) for stay in self.stays] or [0])


def _trusted_entries(path: Path) -> Sheet:
    """Fields are unquoted and spill into later columns, so each line is split on its own."""
    lines = read_text(path).split("\n")
    known = {folded(name): name for name in _COLUMNS}
    headers = (
        (number, mark, [known.get(folded(name), "") for name in split_line(line, mark)])
        for number, line in enumerate(lines[:50], 1)
        for mark in SEPARATORS
    )
    top, mark, header = next((h for h in headers if "trial_type" in h[2]), (0, "", []))
    if not header:
        raise InputError(f"{path} is not a jsPsych log: it has no column trial_type")
    sheet = Sheet(path, {name: [] for name in _COLUMNS}, [], mark)
    for number, line in enumerate(lines[top:], top + 1):
        row = dict(zip(header, split_line(line, mark), strict=False))
        if (kind := row.get("trial_type", "").strip().lower()) in _READ:
            sheet.lines.append(number)
            sheet.columns["trial_type"].append(kind)
            for name in _COLUMNS[1:]:
                sheet.columns[name].append(row.get(name, "").strip() if name in _READ[kind] else "")
    return sheet


def read_log(path: Path) -> RawLog:
    """One participant's stays, and what decides whether they are excluded."""
    sheet, log = _trusted_entries(path), RawLog()
    kinds = sheet.columns["trial_type"]
    log.finished, log.quiz_attempts = "demo" in kinds, kinds.count("quiz_prac")
    for row, kind in enumerate(kinds):
        if kind == "land":
            log.stays.append(Stay(log.stays[-1].block if log.stays else 1))
        elif kind == "catch" and not sheet.is_blank("key_press", row):
            log.catches += sheet.number("key_press", row) == CATCH_KEY
        elif kind in ("harvest", "decision"):
            if not log.finished and row == len(kinds) - 1:
                break  # the last line of an unfinished log may be cut off
            if not log.stays or (kind == "decision" and not log.stays[-1].rewards):
                raise InputError(f"{sheet.where('trial_type', row)}: a {kind} comes too early")
            stay = log.stays[-1]
            if kind == "harvest":
                if (reward := float(sheet.number("reward_received", row))) < 0:
                    raise InputError(f"{sheet.where('reward_received', row)}: it is negative")
                stay.rewards.append(reward)
                stay.times.append(None)
            else:  # after a timeout the decision is repeated, and the last one counts
                stay.block = int(sheet.number("block_num", row))
                stay.times[-1] = (
                    None if sheet.is_blank("rt", row) else float(sheet.number("rt", row))
                )
    log.stays = [stay for stay in log.stays if stay.rewards]
    return log


def _reasons(log: RawLog, rules: Exclusions, highest_prt: float) -> list[str]:
    if not log.finished:
        return ["unfinished"]
    checks = {
        f"passed {log.catches} attention checks": log.catches < rules.min_catches,
        f"needed {log.quiz_attempts} attempts at the quiz": log.quiz_attempts
        > rules.max_quiz_attempts,
        f"mean PRT {log.mean_prt:.2f} is too low": not log.stays or log.mean_prt < rules.min_prt,
        f"mean PRT {log.mean_prt:.2f} is above {highest_prt:.2f}": log.mean_prt > highest_prt,
    }
    return [reason for reason, applies in checks.items() if applies]


def read_logs(
    folder: Path, rules: Exclusions, order: tuple[int, ...], per_block: int
) -> dict[str, Input]:
    """The same parts as ``read_digs``, named after the files, and the list of exclusions."""
    paths: dict[str, Path] = {}
    for path in folder.iterdir():
        named = None if path.name.lower() in SIDE_FILES else _LOG.fullmatch(path.name)
        if named and paths.setdefault(named[1], path) != path:
            raise InputError(f"{path} and {paths[named[1]].name} are logs of one participant")
    logs = {name: read_log(paths[name]) for name in sorted(paths, key=natural_order)}
    if not logs:
        raise InputError(f"env.data={folder} holds no .csv file")
    means = [log.mean_prt for log in logs.values() if log.finished]
    highest = (
        statistics.mean(means) + rules.max_prt_sd * statistics.stdev(means)
        if means[1:]
        else float("inf")
    )
    parts, excluded = {}, []
    for name, log in logs.items():
        if reasons := _reasons(log, rules, highest):
            excluded.append(f"{name}: {'; '.join(reasons)}")
            continue
        planets, blocks = [], [stay.block for stay in log.stays]
        for index, stay in enumerate(log.stays):
            position = index - blocks.index(stay.block)
            number = per_block * (stay.block - 1) + position
            if position >= per_block or not 0 <= number < len(order):
                raise InputError(
                    f"{folder / name}.csv: planet {position + 1} of block {stay.block} is beyond "
                    "env.planets_per_block or env.order"
                )
            planets.append((number, stay.block, order[number], stay.rewards))
        parts[name], parts[name + TIMES] = (
            visits_input(planets),
            Input([s.times for s in log.stays]),
        )
    if not parts:
        raise InputError(f"every log in {folder} is excluded: {'. '.join(excluded[:5])}")
    return parts | {EXCLUDED: Input(excluded)}
