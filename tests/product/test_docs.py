"""Every page's commands, run in order in an empty folder.

A comment above a block may say "not run: REASON", "needs slurm", "needs Rscript", "save as FILE" or
"fails". A block whose first line is a comment with a file name is saved under that name. The lines
of one marked "printed" must be among those that the block before it printed.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, has_test_slurm

from decisionsim.common.cache import cache_folder

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(?:<!-- ([^\n]*) -->\n)?```(\w+)\n(.*?)^```$", re.M | re.S)
RUNNERS = {"sh": ["bash", "-ec"], "python": [sys.executable, "-c"], "r": ["Rscript", "-e"]}


def has_r():
    probe = ["Rscript", "-e", "library(arrow)"]
    return shutil.which("Rscript") and not subprocess.run(probe, capture_output=True).returncode


def blocks(page):
    found = BLOCK.findall(page.read_text())
    checked = [block for block in found if block[1] != "text" or block[0] == "printed"]
    return [block for block in checked if not block[0].startswith("not run: ")]


def case(page):
    uses_cluster = any(re.search("backend=(ray|slurm)", code) for _, _, code in blocks(page))
    marks = [pytest.mark.cluster] if uses_cluster else []
    if page.stem == "foraging":  # it fits and recovers three models
        marks.append(pytest.mark.full)
    return pytest.param(page, id=page.stem, marks=marks)


@pytest.mark.long
@pytest.mark.parametrize("page", [case(page) for page in PAGES if blocks(page)])
def test_the_commands(page, tmp_path):
    for name in ("analysis", "launch", "slurm"):
        Path(name).symlink_to(ROOT / name)
    env = {k: v for k, v in os.environ.items() if k not in ("DECISIONSIM_CONFIG_DIR", "OUT")}
    env |= {
        "HOME": str(tmp_path),
        "XDG_CONFIG_HOME": "",
        "DECISIONSIM_CACHE_DIR": str(cache_folder()),
        "PATH": f"{Path(sys.executable).parent}:{env['PATH']}",
        "PYTHON": sys.executable,
    }
    lacking, printed = set(), []
    for note, language, code in blocks(page):
        if name := re.match(r"save as (\S+)", note) or re.match(r"# (\S+\.\w+)\n", code):
            Path(name[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(name[1]).write_text(code)
        elif note == "printed":
            assert all(line.split() in printed for line in code.splitlines() if line), printed
        elif note == "needs slurm" and not has_test_slurm():
            lacking.add("a test Slurm")
        elif note == "needs Rscript" and not shutil.which("Rscript"):
            lacking.add("R")
        elif language == "r" and not has_r():
            lacking.add("R with arrow")
        else:
            command = [*RUNNERS[language], code + "pwd" * (language == "sh")]
            done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=900)
            printed = [line.split() for line in done.stdout.splitlines()]
            assert done.returncode == (note == "fails"), f"{code}\n{done.stdout}\n{done.stderr}"
            assert "warning" not in done.stderr.lower(), f"{code}\n{done.stderr}"
            if language == "sh" and note != "fails":
                os.chdir(done.stdout.splitlines()[-1])
    if lacking:
        pytest.skip(f"all passed but the blocks that need {' and '.join(sorted(lacking))}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_links(page):
    text = BLOCK.sub("", page.read_text())
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings]
    assert page.name == "README.md" or f"docs/{page.name}" in PAGES[0].read_text()
