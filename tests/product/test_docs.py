"""Every page's commands, run in order in an empty folder, and its links."""

import re

import pytest
from manual import BLOCK, blocks, run
from support import ROOT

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
