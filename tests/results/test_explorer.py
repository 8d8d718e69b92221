"""The report's explorer: its data, and a person's use of it in a real browser."""

import json
import re
import shutil
from pathlib import Path

import pytest
from search_support import SEARCH, write_model
from support import cli, rows, write

import decisionsim
from decisionsim.reporting import explorer

HOSTILE = "<b>x</script><img src=a onerror=alert(1)>&amp;"
MODEL = """
from math import log10

def loss(alpha: float = 0, beta: float = 1, depth: int = 1, rule: str = "a", lapse: float = 0):
    fit = (alpha - 0.3) ** 2 + (log10(beta) + 1) ** 2 / 3.7 + abs(depth - 7) / 21
    return {"error": fit + (rule == "greedy") / 5.3 + lapse, "<i>speed": alpha * depth}
"""
KEYS = ["task.alpha", "task.beta", "task.depth", "task.rule", "task.lapse"]


def five_parameters(alphas):
    write({"model.py": MODEL})
    axes = [alphas, [0.001, 0.01, 0.1, 1, 10], range(1, 11), [HOSTILE, "greedy"], [0, 0.11]]
    keys = dict(zip(KEYS, axes, strict=True)) | {"task": "model.loss", "backend.workers": 1}
    decisionsim.run(keys, out="out", replicates=1, check="none")
    return rows("out")


def data():
    page = Path("out/report/index.html").read_text()
    found = re.search(r'id="explore-data">(.*?)</script>', page)
    return found and json.loads(found[1])


@pytest.fixture
def opened():
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser).new_page(offline=True)
        page.set_default_timeout(90_000)
        troubles = []
        page.on("request", lambda x: x.url.startswith(("data:", "file:")) or troubles.append(x.url))
        page.on("console", lambda x: x.type != "error" or troubles.append(x.text))
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("dialog", lambda dialog: troubles.append(dialog))

        def open_alone():
            cli("report out --formats png")
            shutil.copy("out/report/index.html", "alone.html")
            page.goto(Path("alone.html").absolute().as_uri())
            page.wait_for_selector("#explore-body[aria-busy=false]")
            return page

        yield open_alone
        assert not troubles


def assert_best(page, frame, total=None):
    best = frame.loc[frame.error.idxmin()]
    among = f"{len(frame):,}" + (f" of {total:,}" if total else "")
    page.wait_for_selector(f"#explore-best:has-text('lowest error of {among} settings')")
    setting = " ".join(f"{key}={best[key]}" for key in KEYS)
    assert page.inner_text("#explore-best").endswith(f"at {setting}")
    page.wait_for_selector("#explore-body[aria-busy=false]")


@pytest.mark.long
def test_finding_the_best_of_ten_thousand_cells(opened):
    frame, page = five_parameters([x / 50 for x in range(50)]), opened()
    page.select_option("#explore-end", "lowest")
    assert_best(page, frame)
    assert "task.alpha=0.3 task.beta=0.1 task.depth=7" in page.inner_text("#explore-best")
    assert page.locator("#explore-maps .heatmaplayer image").count() == 10
    tiles = page.evaluate("document.querySelectorAll('#explore-maps > div')[4].data[0].z")
    assert tiles[6][2] == 1 > max(tiles[5] + tiles[7])  # depth 7 by beta 0.1

    labels = page.locator("#explore-lines .y-axis").first.locator(".tick text")
    assert labels.count() == 101 and labels.nth(50).text_content().startswith("0.49")
    heights = [labels.nth(at).bounding_box()["y"] for at in (0, 50, 100)]
    assert heights[1] == pytest.approx((heights[0] + heights[2]) / 2, abs=2)

    # Users' text is text, in the table and in both kinds of plot.
    assert page.locator("#explore-rows td").nth(3).inner_text() == HOSTILE
    assert page.locator("#explore-body b, #explore-body img, #explore-body i").count() == 0
    assert "<b>x</script><i…" in page.text_content("#explore-lines")
    assert "<b>x</s…" in page.text_content("#explore-maps")

    page.get_by_label("Filter task.depth").fill("<4")
    page.get_by_label("Filter task.rule").fill("GREE")
    page.get_by_label("Filter task.alpha").fill("0.5..0.7")
    kept = frame.query(
        "`task.depth` < 4 and `task.rule` == 'greedy' and 0.5 <= `task.alpha` <= 0.7"
    )
    assert_best(page, kept, 10_000)
    for _ in range(2):
        page.get_by_role("button", name="<i>speed").click()
    assert float(page.locator("#explore-rows td").nth(6).inner_text()) == pytest.approx(2.1)

    # Dragging over the top of an axis keeps its highest value.
    axis = page.locator("#explore-lines .axis-brush .background").nth(1)
    axis.scroll_into_view_if_needed()
    box = axis.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 0.18 * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] - 9, steps=3)
    page.mouse.up()
    assert_best(page, kept[kept["task.beta"] == 10], 10_000)
    page.click("#explore-reset")
    assert_best(page, frame)


@pytest.mark.long
def test_the_progress_of_a_search(opened):
    write_model()
    cli(f"{SEARCH} task.shift=0,0.2 backend.workers=1 out=out")
    page, candidates = opened(), decisionsim.candidates("out").to_pandas()
    traces = page.evaluate("document.getElementById('explore-progress').data.map(x => x.y)")
    values = candidates.objective[candidates["task.shift"] == 0.2]
    assert traces[2:] == [list(values), list(values.cummin())]
    assert "fresh replicates" in page.inner_text("#explore-outcome")
    assert page.input_value("#explore-end") == "lowest"
    page.set_viewport_size({"width": 420, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 420")


def test_thinning_keeps_the_extremes_and_says_so(monkeypatch):
    frame = five_parameters([0.1, 0.3])
    monkeypatch.setattr(explorer, "MOST_GROUPS", 50)
    monkeypatch.setattr(explorer, "EXTREMES", 5)
    cli("report out --formats png")
    (found,) = data()
    means, errors = sorted(found["outputs"][0]["mean"]), sorted(frame.error)
    assert len(means) == 50 and "Only 50 of the 400 settings" in found["notes"][0]
    assert means[:5] + means[-5:] == pytest.approx(errors[:5] + errors[-5:])


def test_a_small_sweep_has_no_script():
    write({"model.py": MODEL})
    cli("sweep -m task=model.loss task.depth=1,2 replicates=1 backend.workers=1 out=out")
    cli("report out --formats png")
    assert "<script" not in Path("out/report/index.html").read_text()
