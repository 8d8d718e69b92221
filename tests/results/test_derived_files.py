"""What aggregate and report write, what they leave alone, and what leaves with a report."""

import importlib
import shutil
from pathlib import Path

import pandas as pd
import pytest
from made_up import make_up, own_noise
from support import ROOT, cli

import decisionsim
from decisionsim.reporting.privacy import without_paths
from decisionsim.results import output_files
from decisionsim.store.folder import Folder

RELEASED = Path(__file__).with_name("release_0_1")


def fill(rows):
    return rows.assign(value=own_noise(rows))


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize(
    ("verb", "file"),
    [
        ("aggregate", "out/results/summary.csv"),
        ("aggregate", "out/results/loss.parquet"),
        ("aggregate --to mine", "mine/replicates.parquet"),
        ("report", "out/report/index.html"),
        ("report --to mine", "mine/index.html"),
    ],
)
def test_a_users_file_is_never_replaced(verb, file):
    make_up("replicates=2", fill)
    Path(file).parent.mkdir()
    Path(file).write_text("a year's work")
    assert f"{file} is not as" in cli(f"{verb} out", code=2)
    assert contents(Path(file).parent) == {Path(file).name: b"a year's work"}


def test_a_file_that_the_user_has_edited_is_theirs():
    make_up("replicates=2", fill)
    decisionsim.aggregate("out")
    cli("aggregate out --by agent")
    with Path("out/results/summary.csv").open("a") as file:
        file.write("my note\n")
    before = contents("out/results")
    assert "summary.csv is not as" in cli("aggregate out", code=2)
    assert contents("out/results") == before


def test_a_report_goes_round_others_files_and_removes_its_own_old_ones():
    make_up("agent=a,b replicates=2", fill)
    Path("site").mkdir()
    Path("site/lab_summary.csv").write_text("mine")
    cli("aggregate out --to site")
    cli("report out --to site")
    assert 'href="lab_summary_.csv"' in Path("site/index.html").read_text()
    assert Path("site/lab_value.png").exists()
    make_up("replicates=2", fill, "other")
    assert "files of aggregate in site show other rows" in cli("report other --to site")
    assert not Path("site/lab_value.png").exists() and Path("site/summary.csv").exists()
    assert Path("site/lab_summary.csv").read_text() == "mine"


def test_the_files_of_release_0_1_are_replaced():
    shutil.copytree(ROOT / "tests/formats/format_1", "out")
    for folder in ("results", "report"):
        shutil.copytree(RELEASED, f"out/{folder}")
    Path("out/report/gridworld_steps.png").write_text("linked, so ours")
    shutil.copy(RELEASED / "replicates.parquet", "out/results/my_copy.parquet")
    assert "Removed replicates.parquet" in cli("aggregate out --summary-only")
    assert "failed" in pd.read_csv("out/results/summary.csv")
    assert Path("out/results/my_copy.parquet").exists()
    make_up("replicates=2", fill, "other")
    cli("report other --to out/report")
    assert "lab: all outputs" in Path("out/report/index.html").read_text()
    assert not Path("out/report/gridworld_steps.png").exists()
    assert Path("out/report/summary.csv").exists()

    shutil.copytree(RELEASED, "edited")
    Path("edited/summary.csv").write_text((RELEASED / "summary.csv").read_text() + "my note\n")
    assert "summary.csv is not as" in cli("aggregate out --to edited", code=2)


def test_derived_files_never_disagree():
    Path("map.txt").write_text("before")
    make_up("env.map=map.txt replicates=2", fill)
    cli("aggregate out")
    cli("report out")
    assert "other rows" not in cli("aggregate out --summary-only --by agent")
    assert Path("out/results/replicates.parquet").exists()
    Path("map.txt").write_text("after")
    make_up("env.map=map.txt replicates=2", fill)
    assert "files of report in out/report show other rows" in cli("aggregate out --summary-only")
    assert [path.name for path in Path("out/results").glob("*.parquet")] == ["summary.parquet"]


def test_an_interrupted_aggregate_leaves_the_old_set_whole(monkeypatch):
    make_up("replicates=2", fill)
    cli("aggregate out")
    before = contents("out/results")
    make_up("replicates=5", fill)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(output_files, "write_summary", interrupt)
    cli("aggregate out", code=130)
    assert contents("out/results") == before


def test_no_path_or_secret_leaves_with_the_report(tmp_path):
    notes = f"""env.note="'{tmp_path}/a/x.txt','{tmp_path}/b/x.txt'" """
    rows = make_up(f"{notes} replicates=3", lambda rows: fill(rows)[1:], tmp_path / "out")
    folder = Folder("out")
    (plan,) = folder.plans()
    plan.command += ["backend=slurm", "backend.setup=['export TOKEN=hunter2']"]  # as 0.1 stored it
    plan.notes[f"In {tmp_path}/digs.csv:"] = ["nobody was excluded"]
    folder.add_plan(plan)
    trace = 'File "/home/kim/my models/task.py", line 3'
    cells = [f"{rows['cell_id'].iloc[0]:016x}"]
    folder.add_record(
        "failures", [{"message": f"no {tmp_path}/x", "traceback": trace, "cells": cells}]
    )
    page = decisionsim.report(tmp_path / "out")
    assert "task.py" in page.read_text() and "participants" not in page.read_text()
    for name, data in contents(page.parent).items():
        for private in (str(tmp_path.parent), str(ROOT), "hunter2", "my models"):
            assert private.encode() not in data, (name, private)
    assert pd.read_csv("out/report/lab_summary.csv")["env.note"].nunique() == 2


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ("env.data=/home/kim/digs.csv,/b/c.csv", "env.data=.../digs.csv,.../c.csv"),
        ("No such file: '/Users/Kim Lee/a.txt'", "No such file: '.../a.txt'"),
        *(
            (text, text)
            for text in ("data/raw/a.csv ../b/c", "1/2/3 (a+b)/c/d", "https://a.org/b/c")
        ),
    ],
)
def test_only_absolute_paths_are_shortened(text, public):
    assert without_paths(text) == public


def test_the_report_says_when_a_folder_holds_participants_data(monkeypatch):
    monkeypatch.setattr(importlib.import_module("decisionsim.sweep"), "carry_out", lambda *_: None)
    cli("sweep -m task=foraging env=participants env.data=example agent=mvt out=out")
    make_up("replicates=2", fill)
    assert "holds participants&#39; data" in decisionsim.report("out", plan="latest").read_text()
