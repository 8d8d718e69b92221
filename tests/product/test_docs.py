"""Every page's commands, run in order in an empty folder, and its links."""

import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from manual import BLOCK, blocks, run
from support import ROOT

import decisionsim
from decisionsim.__main__ import VERBS
from decisionsim.grid.settings import Settings

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def name(page):
    return f"tutorial-{page.stem}" if page.parent.name == "tutorials" else page.stem


def case(page):
    uses_cluster = any(re.search("backend=(ray|slurm)", code) for _, _, code in blocks(page))
    marks = [pytest.mark.cluster] if uses_cluster else []
    if page.stem == "foraging":  # it fits and recovers three models
        marks.append(pytest.mark.full)
    return pytest.param(page, id=name(page), marks=marks)


@pytest.mark.long
@pytest.mark.parametrize("page", [case(page) for page in PAGES if blocks(page)])
def test_the_commands(page):
    if lacking := run(page):
        pytest.skip(f"all passed but the blocks that need {' and '.join(sorted(lacking))}")


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_links(page):
    text = BLOCK.sub("", page.read_text())
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings]
    assert page.name == "README.md" or f"({page.relative_to(ROOT)})" in PAGES[0].read_text()


@pytest.mark.long
def test_the_site_builds_whole_and_needs_no_network():
    subprocess.run([sys.executable, ROOT / "docs/site/build.py", "site"], check=True)
    pages = {path.resolve(): path.read_text() for path in Path("site").rglob("*.html")}
    ids = {path: set(re.findall(r' id="([^"]+)"', text)) for path, text in pages.items()}
    for path, text in pages.items():
        for tag, link in re.findall(r'<(\w+)[^<>]* (?:href|src)="([^"]+)"', text):
            host, file, anchor = urlsplit(link)[1], unquote(urlsplit(link)[2]), urlsplit(link)[4]
            target = (path.parent / file).resolve() if file else path
            assert tag == "a" if host else target.exists(), (path, link)
            assert host or not anchor or unquote(anchor) in ids[target], (path, link)
    assert not any("url(http" in path.read_text() for path in Path("site").rglob("*.css"))

    reference = Path("site/docs/reference").resolve()
    assert {f"decisionsim.{x}" for x in decisionsim.__all__} <= ids[reference / "python.html"]
    assert set(VERBS) <= ids[reference / "commands.html"]
    assert all(f">{key}<" in pages[reference / "keys.html"] for key in Settings.fields())
    for task in (ROOT / "conf/task").glob("*.yaml"):
        assert reference / f"tasks/{task.stem}.html" in pages
    assert "agent.box.beta_1" in pages[reference / "tasks/fit.html"]
    assert "posterior" in Path("site/searchindex.js").read_text()
