import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import cuts
import pandas as pd
import pytest
from PIL import Image
from support import ROOT, TOY, cli

import decisionsim
from decisionsim.reporting.findings import REJECTED, UPHELD


def launch(script, *arguments, **variables):
    env = os.environ | {"PYTHON": sys.executable, "OUT": "out"} | variables
    done = subprocess.run(
        [ROOT / "launch" / script, *arguments], env=env, capture_output=True, text=True
    )
    assert done.returncode == 0 and "warning" not in done.stderr.lower(), done.stdout + done.stderr


def assert_figures(*names):
    for name in names:
        for kind in ("png", "pdf", "csv"):
            assert Path(f"out/report/{name}.{kind}").stat().st_size > 60, name


def verdicts():
    (path,) = Path("out/report").glob("scorecard_*.csv")
    return pd.read_csv(path).set_index("claim")["verdict"]


@pytest.mark.full
def test_the_predator_prey_study():
    launch("predator_prey.sh", "env.spawn=0", "replicates=2", QUICK="1")
    assert_figures(
        *(
            "aquatic_survival",
            "aquatic_paths",
            "clutter_survival",
            "clutter_habit",
            "clutter_paths",
            "clutter_variety",
        ),
        *(
            "terrain_complexity",
            "terrain_centrality",
            "terrain_habitats",
            "hybrid",
            "short_sight",
            "as_written",
            "baselines",
        ),
    )
    cuts.check("out", most_axes=1)


@pytest.mark.long
def test_less_of_a_study_never_earns_a_better_verdict():
    """These two experiments are whole, and they reject some of the paper's claims."""
    for experiment in ("burk_2c", "burk_4a"):
        cli(f"sweep -m +experiment={experiment} backend.workers=1 out=out")
    whole, smaller = cuts.check("out", most_axes=1)
    assert whole["verdict"].isin(REJECTED).any() and whole["verdict"].isin(UPHELD).any()
    assert all(not card["verdict"].equals(whole["verdict"]) for card in [*smaller.values()][:2])

    cli("sweep -m +experiment=burk_4a replicates=12 backend.workers=1 out=small")
    cli("report small --formats svg --dpi 50")
    (card,) = Path("small/report").glob("scorecard_*.csv")
    assert not cuts.gains(whole, pd.read_csv(card).set_index("claim"))


@pytest.mark.full
def test_cuts_of_the_impulsivity_study():
    for experiment in ("burk_2c", "burk_2d", "burk_4a_ties"):
        cli(f"sweep -m +experiment={experiment} out=out")
    cli("sweep -m +experiment=burk_5d_short agent.solver=tabular replicates=12 out=out")
    cuts.check("out", most_axes=2)


@pytest.mark.full
def test_the_food_study():
    launch("food.sh")
    assert_figures(
        "food_courses",
        "food_histograms",
        "food_worlds",
        "food_gap_agent_alpha_1",
        "food_gap_env_grid_size",
    )
    assert_figures("food_time_to_learn", "food_learning_rate", "food_extensions")
    assert list(verdicts()) == ["same sign", "same sign", "also no effect"]
    cuts.check("out", most_axes=1)


@pytest.mark.full
def test_the_foraging_study():
    launch("foraging.sh", "example", "task.candidates=16", "task.simulations=2", "replicates=3")
    assert_figures(
        "foraging_beliefs",
        "foraging_single_patch",
        "foraging_behaviour",
        "foraging_parameters",
        "foraging_individuals",
    )
    cuts.check("out", most_axes=1)


ONE_OF_EACH_STUDY = [
    "agent=planner,direct agent.simulations=3 env.size=11,13 env.spawn_exclusion=1",
    "task=foraging agent=mvt,td",
    "task=food,beads,discounting task.exact=true",
]
FURTHER = [
    "agent=direct",
    "agent=habit agent.library.simulations=5 env=aquatic",
    "agent=planner env=aquatic agent.simulations=3 env.visual_range=null,2",
    "agent=hybrid agent.simulations=3 agent.library.simulations=30 env.map=0,1",
    "task=terrain env.entropy=0",
    "task=foraging_check agent=td env.data=example env.participant=simulated_td_0 "
    "task.candidates=4",
    "task=bandit agent.cap=2 env.n_trials=9 env.p=0,0.5",
]


@pytest.mark.long
@pytest.mark.parametrize(
    "grid", [*ONE_OF_EACH_STUDY, *(pytest.param(grid, marks=pytest.mark.full) for grid in FURTHER)]
)
def test_any_small_sweep_makes_a_report(grid):
    cli(f"sweep -m {grid} replicates=2 out=out")
    assert "warning" not in cli("report out").lower()


@pytest.mark.long
def test_a_sweep_with_no_rows_yet_makes_a_report():
    cli(
        "sweep -m agent=planner,habit env.map=0,1 backend=slurm out=out",
        code=1,
        env={"PATH": os.devnull},
    )
    for verb in ("aggregate", "report"):
        printed = cli(f"{verb} out")
        assert "Unfinished: 0 of 40" in printed and "warning" not in printed.lower()


@pytest.mark.long
def test_the_page_in_a_browser():
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    cli(
        f"sweep {TOY} agent.drift=range(0,1,0.1) agent.noise=range(1,9) "
        "env.trouble=none,raise env.at=3 replicates=5 out=out",
        code=1,
    )
    cli("report out")
    assert_figures("toy_value")
    shutil.copy("out/report/index.html", "alone.html")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser).new_page(
            viewport={"width": 420, "height": 800}
        )
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(Path("alone.html").absolute().as_uri())
        assert "Unfinished" in page.inner_text("#completeness")
        page.click("summary:has-text('the toy broke')")
        assert "ZeroDivisionError" in page.inner_text("details pre")
        widths = page.eval_on_selector_all(
            "img", "images => images.map(image => image.naturalWidth)"
        )
        assert len(widths) == 2 and min(widths) > 500
        assert page.evaluate("document.documentElement.scrollWidth") <= 420
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        for link in page.eval_on_selector_all(
            "figcaption a", "links => links.map(a => a.getAttribute('href'))"
        ):
            assert Path("out/report", link).exists()


def test_the_reports_command_reproduces_the_sweep():
    import html
    import re

    cli("sweep -m task=beads 'env.q=range(0.6,0.9,0.1)' seed=3 backend.workers=1 out=first")
    cli("report first")
    command = html.unescape(
        re.search(
            r'class="command">python -m decisionsim\.(.*?)<',
            Path("first/report/index.html").read_text(),
        )[1]
    )
    Path("elsewhere").mkdir()
    cli(shlex.join(shlex.split(command)), cwd="elsewhere")
    assert decisionsim.load("elsewhere/first").equals(decisionsim.load("first"))


@pytest.mark.long
def test_replay_animates_what_was_stored():
    cli(
        "sweep -m agent=planner,hybrid agent.simulations=50 agent.episodes=2 "
        "agent.library.simulations=300 env.entropy=0.3 env.visual_range=4 "
        "env.max_steps=30 replicates=2 out=out"
    )
    row = decisionsim.load("out", filter={"agent": "planner", "replicate": 1}).to_pylist()[0]
    cli(f"replay out {row['cell_id'][:8]} 1 --to planner.gif")
    assert Image.open("planner.gif").n_frames == row["steps"] + 1
    assert "matches 0 cells" in cli("replay out agent=direct 0", code=2)
    assert "replicate 5 is not stored" in cli("replay out agent=hybrid 5", code=2)
    cli(
        "sweep agent=habit env=aquatic env.predator_start=[0,0] env.visual_range=null "
        "agent.library.simulations=200 out=habit"
    )
    cli("replay habit agent=habit 3 --episode 7")
    assert Image.open(next(Path("habit/replays").iterdir())).n_frames > 1


@pytest.mark.long
def test_the_worked_examples():
    cli("sweep -m env.entropy=0.2,0.5 env.map=range(4) agent.simulations=5,200 out=out")
    expected = {
        "survival_by_clutter": "env.entropy",
        "compare_budgets": "d_paired",
        "escape_routes": "north_first",
        "simulate_participants": "12 cells",
    }
    in_the_manual = {"simulate_choices", "simulate_jspsych"}  # which its pages run
    assert {path.stem for path in (ROOT / "analysis").glob("*.py")} == {*expected, *in_the_manual}
    for name, word in expected.items():
        arguments = {
            "survival_by_clutter": ["out", "plot.png"],
            "simulate_participants": ["digs.csv"],
        }.get(name, ["out"])
        done = subprocess.run(
            [sys.executable, ROOT / "analysis" / f"{name}.py", *arguments],
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0 and word in done.stdout, done.stderr
    assert (
        Path("digs.csv").read_text()
        == (ROOT / "decisionsim/tasks/foraging/simulated_digs.csv").read_text()
    )
