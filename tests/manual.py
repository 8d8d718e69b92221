"""Run a page of the manual. As a script, this redraws the figures of the pages that it is given.

    python tests/manual.py docs/tutorials/*.md

A comment above a block may say "not run: REASON", "needs slurm", "needs Rscript", "save as FILE" or
"fails". A block whose first line is a comment with a file name is saved under that name. The lines
of one marked "printed" must be among those that the block before it printed. A comment above a
picture may say "drawn from FILE", where FILE is a figure or an element of a report: PAGE#ID.
"""

import contextlib
import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from support import ROOT, has_test_slurm

from decisionsim.common.cache import cache_folder

BLOCK = re.compile(r"^(?:<!-- ([^\n]*) -->\n)?```(\w+)\n(.*?)^```$", re.M | re.S)
FIGURE = re.compile(r"^<!-- drawn from (\S+) -->\n!\[[^\]]*\]\((\S+)\)", re.M)
RUNNERS = {"sh": ["bash", "-ec"], "python": [sys.executable, "-c"], "r": ["Rscript", "-e"]}


def has_r():
    probe = ["Rscript", "-e", "library(arrow)"]
    return shutil.which("Rscript") and not subprocess.run(probe, capture_output=True).returncode


def blocks(page):
    found = BLOCK.findall(page.read_text())
    checked = [block for block in found if block[1] != "text" or block[0] == "printed"]
    return [block for block in checked if not block[0].startswith("not run: ")]


def run(page):
    """Run the blocks in order in the working folder. Returns what was lacking for any of them."""
    for name in ("analysis", "launch", "slurm"):
        Path(name).symlink_to(ROOT / name)
    env = {k: v for k, v in os.environ.items() if k not in ("DECISIONSIM_CONFIG_DIR", "OUT")}
    env |= {
        "HOME": os.getcwd(),
        "XDG_CONFIG_HOME": "",
        "DECISIONSIM_CACHE_DIR": str(cache_folder()),
        "PATH": f"{Path(sys.executable).parent}:{env['PATH']}",
        "PYTHON": sys.executable,
    }
    lacking, printed = set(), None
    for note, language, code in blocks(page):
        if name := re.match(r"save as (\S+)", note) or re.match(r"# (\S+\.\w+)\n", code):
            Path(name[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(name[1]).write_text(code)
        elif note == "printed":
            lines = [line.split() for line in code.splitlines() if line]
            assert printed is None or all(x in printed for x in lines), f"{code}\n{printed}"
        elif lack := lacks(note, language):
            lacking.add(lack)
            printed = None
        else:
            command = [*RUNNERS[language], code + "pwd" * (language == "sh")]
            done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=900)
            printed = [line.split() for line in done.stdout.splitlines()]
            assert done.returncode == (note == "fails"), f"{code}\n{done.stdout}\n{done.stderr}"
            assert "warning" not in done.stderr.lower(), f"{code}\n{done.stderr}"
            if language == "sh" and note != "fails":
                os.chdir(done.stdout.splitlines()[-1])
    for source, _ in FIGURE.findall(page.read_text()):
        assert lacking or Path(source.partition("#")[0]).exists(), source
    return lacking


def lacks(note, language):
    if note == "needs slurm" and not has_test_slurm():
        return "a test Slurm"
    if note == "needs Rscript" and not shutil.which("Rscript"):
        return "R"
    return "R with arrow" if language == "r" and not has_r() else None


def picture(source):
    """A figure at 150 dots an inch, or a screenshot of a report's element."""
    file, _, element = source.partition("#")
    if not element:
        return Image.open(file).reduce(2)
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(Path(file).absolute().as_uri())
        page.wait_for_selector("#explore-body[aria-busy=false]")
        return Image.open(io.BytesIO(page.locator(f"#{element}").screenshot()))


def redraw(page):
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        if lacking := run(page):
            sys.exit(f"{page.name} needs {' and '.join(lacking)}")
        for source, target in FIGURE.findall(page.read_text()):
            picture(source).convert("RGB").quantize(256).save(page.parent / target, optimize=True)


if __name__ == "__main__":
    for path in sys.argv[1:]:
        redraw(Path(path).absolute())
