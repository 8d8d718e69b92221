"""Finding out what went wrong: debug, logs, and each cell's time and memory."""

import re
from pathlib import Path

import pandas as pd
import pytest
from support import FAULTY, cli, status

import decisionsim
from decisionsim.engine import writer

MANY = f"sweep {FAULTY} task=many"
MODEL = """\
from typing import NamedTuple


class Result(NamedTuple):
    value: float


def simulate(rng, rate: float = 0.5) -> Result:
    draw = rng.random()
    if draw < rate:
        raise ValueError("too small")
    return Result(draw)
"""


@pytest.fixture
def first_failed():
    """Sweeps a user's own function, and gives the first replicate that failed in it."""
    Path("conf/task").mkdir(parents=True)
    Path("conf/task/mine.yaml").write_text("_target_: mine.simulate")
    Path("mine.py").write_text(MODEL)
    cli("sweep -m --config-dir conf task=mine task.rate=0,0.5 out=out", code=1)
    (group,) = status("out")["failures"]
    assert 'mine.py", line 11, in simulate\n    raise ValueError' in group["traceback"]
    return group["cell_id"], group["ranges"][group["cell_id"]][0][0]


def test_debug_runs_the_first_failure_or_any_replicate_here(first_failed):
    cell, number = first_failed
    files = sorted(Path("out").rglob("*"))
    printed = cli("debug out", code=1)
    assert f"Running replicate {number} of cell {cell} (task.rate=0.5)" in printed
    assert 'mine.py", line 11, in simulate' in printed and "debug.py" not in printed
    with pytest.raises(ValueError, match="too small"):
        decisionsim.debug("out", cell[:6])
    with pytest.warns(UserWarning, match="Unfinished"):
        stored = decisionsim.load("out", filter={"task.rate": 0.0})["value"].to_pylist()
    assert decisionsim.debug("out", "task.rate=0", 7) == {"value": stored[7]}
    assert f"value = {stored[0]}" in cli("debug out task.rate=0.0")
    assert "use 0 to 9" in cli("debug out task.rate=0 10", code=2)
    assert "matches 2 cells" in cli("debug out seed=0", code=2)
    assert sorted(Path("out").rglob("*")) == files


@pytest.mark.long
def test_debug_stops_at_an_error_and_at_a_breakpoint_added_since(first_failed):
    def at_the_prompt(options):
        Path("keys").write_text("p 'draw is', draw < 0.5\ncontinue\n")
        with open("keys") as keys:
            return cli(f"debug out {options}", code=1, stdin=keys)

    assert "('draw is', True)" in at_the_prompt("--pdb")
    Path("mine.py").write_text(MODEL.replace("    if draw", "    breakpoint()\n    if draw"))
    assert "('draw is', True)" in at_the_prompt("")
    Path("mine.py").write_text(MODEL.replace("draw < rate", "False"))
    assert "with your edits" in cli("debug out")
    assert "too small" in cli("debug out --frozen", code=1)
    Path("mine.py").unlink()
    assert "too small" in cli("debug out", code=1)


def test_debug_prefers_the_cause_and_gives_a_cell_the_rows_that_it_reads():
    cli(f"{MANY} task.reads=5,2 task.how=raise task.at=[3] out=out", code=1)
    assert "Running replicate 3 of" in cli("debug out", code=1)
    assert "lacks" in cli("debug out task.reads=5", code=2)
    draws = [decisionsim.generator(0, number).normal() for number in range(5)]
    assert decisionsim.debug("out", "task.reads=2", 4) == {"value": draws[4] + sum(draws[:2])}


def test_all_that_a_replicate_prints_is_kept_with_its_cell_and_number():
    printed = cli(f"{MANY} task.site=range(40) task.how=print replicates=5 out=out")
    assert "decisionsim logs out" in printed and "python" not in printed
    table = decisionsim.logs("out")
    assert table.select(["parameters", "replicate", "replicates", "text"]).to_pylist() == [
        {
            "parameters": f"task.site={site}",
            "replicate": n,
            "replicates": 1,
            "text": f"python {n}\nc {n}\nINFO:mine:logged {n}\nshell {n}\n",
        }
        for site in range(40)
        for n in range(5)
    ]
    assert len(list(Path("out/logs").rglob("*"))) < 10
    shown = cli("logs out task.site=7 3")
    assert re.fullmatch(
        r"--- replicate 3 of cell \w{16} \(task.site=7\)\npython 3\n(.*\n){3}", shown
    )
    cli(f"{MANY} task.site=40 task.how=print replicates=1 out=out")
    table = decisionsim.logs("out")
    decisionsim.pack("out")
    assert len(list(Path("out/logs/printed").iterdir())) == 1
    decisionsim.merge("out", "copy")
    assert len(table) == 201 and decisionsim.logs("copy").equals(table)


def test_a_function_that_seldom_prints_has_exact_numbers():
    cli(f"sweep {FAULTY} task=single task.how=print replicates=300 out=out")
    rows = decisionsim.load("out").to_pandas()
    expected = rows["replicate"][rows["value"] < 0.05].tolist()
    assert expected and decisionsim.logs("out")["replicate"].to_pylist() == expected


def test_output_is_cut_to_the_stated_sizes(monkeypatch):
    monkeypatch.setattr(writer, "CELL_TEXT", 50_000)
    cli(f"{MANY} task.how=flood replicates=20 backend.workers=1 out=out")
    first, _, notice = decisionsim.logs("out")["text"].to_pylist()
    assert re.fullmatch(r"first x+\n\[... output was cut here ...\]\nx+ last\n", first)
    assert len(first) < 20_100 and "not kept" in notice


def test_the_last_words_of_a_worker_are_kept():
    cli(f"{MANY} task.how=abort task.at=[1] replicates=2 backend.workers=1 out=out", code=1)
    assert decisionsim.logs("out").select(["replicate", "text"]).to_pylist() == [
        {"replicate": 1, "text": "giving up\n"}
    ]


def test_each_cell_has_its_own_seconds_and_peak_memory():
    grid = f"{MANY} task.site=range(4) task.how=heavy task.sites=[1] backend.workers=1 out=out"
    dry = cli(f"{grid} replicates=1 dry_run=true")
    cli(f"{grid} replicates=1")
    cli(f"{grid} replicates=2")
    cells = decisionsim.status("out", slowest=10)["slowest"]
    heavy, *light = sorted(cells, key=lambda cell: cell["parameters"] != "task.site=1")
    assert heavy["seconds"] >= 0.6 and heavy["replicates"] == 2 and len(light) == 3
    assert [cell["seconds"] for cell in cells] == sorted(
        (c["seconds"] for c in cells), reverse=True
    )
    for cell in light:  # the heavy cell fills 320 MB
        assert heavy["peak_megabytes"] - cell["peak_megabytes"] == pytest.approx(320, abs=40)
    peak = int(re.search(r"peak memory in those cells was (\d+) MB", dry)[1])
    assert -20 < peak - heavy["peak_megabytes"] < 120  # a dry run always loads numba
    assert "task.site=1" in cli("status out --slowest")
    decisionsim.pack("out")
    packed = decisionsim.status("out", slowest=10)["slowest"]
    pd.testing.assert_frame_equal(pd.DataFrame(packed), pd.DataFrame(cells))
