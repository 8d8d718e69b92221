"""Users' own tasks and models, in a folder outside the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, cli, edit, status

import decisionsim
from decisionsim.testing import check_task

SMALL = {
    "gridworld": (
        "agent=planner,habit,hybrid,direct,optimal env.entropy=0 env.size=7 "
        "env.spawn_exclusion=2 agent.simulations=20 agent.library.simulations=20 "
        "agent.episodes=4 agent.reuse_tree=true,false"
    ),
    "pomdp": "agent.simulations=50",
    "choices": "agent=q_learning,wsls task.trials=true env.n_trials=30",
    "fit_group": "agent=wsls env.data=example task.folds=1",
    "fit_power": "agent=wsls task.people=4 env.n_trials=30 task.iterations=2000",
    **dict.fromkeys(("fit", "fit_check"), "agent=wsls env.data=example env.participant=1"),
    "fit_recovery": "agent=q_learning,wsls env.data=example env.participant=1 task.dataset=1",
    "terrain": "env.map=0,1",
    "foraging": "agent=adaptive,mvt,mvt_learn,td agent.n_particles=1,2 task.digs=true",
    "bandit": "agent.solver=tabular,bspline agent.gamma=0.5 env.n_trials=300",
    **dict.fromkeys(("discounting", "beads", "food"), "task.exact=true,false"),
    **dict.fromkeys(
        ("foraging_fit", "foraging_check", "foraging_recovery"),
        "agent=adaptive,td env.data=example env.participant=simulated_td_1 "
        "task.candidates=8 task.simulations=2",
    ),
}


@pytest.mark.long
@pytest.mark.parametrize("task", sorted(path.stem for path in (ROOT / "conf/task").glob("*.yaml")))
def test_every_task_keeps_the_contract(task):
    check_task(f"task={task} {SMALL[task]}")


@pytest.fixture
def mine():
    cli("new qlearning")
    return "sweep -m --config-dir qlearning/conf task=qlearning agent.alpha=0.1,0.4 out=out"


@pytest.mark.long
@pytest.mark.parametrize(
    "option", ["", "--foraging", pytest.param("--choices", marks=pytest.mark.full)]
)
def test_the_starter_passes_its_own_tests(option):
    cli(f"new trial {option}")
    assert len(Path("trial/trial.py").read_text().splitlines()) < 40
    subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd="trial", check=True)


def test_the_contract_test_catches_stray_randomness(mine):
    edit(
        "qlearning/qlearning.py",
        "agent_rng.random",
        "np.random.default_rng(__import__('time').time_ns()).random",
    )
    with pytest.raises(AssertionError, match=r"reward.* changed"):
        check_task("task=qlearning", config_dir="qlearning/conf")


def test_editing_the_source_or_a_module_it_imports_never_returns_old_results(mine):
    Path("qlearning/scale.py").write_text("FACTOR = 1\n")
    edit(
        "qlearning/qlearning.py",
        "Session(total / env.trials",
        "Session(scale.FACTOR * total / env.trials",
    )
    edit("qlearning/qlearning.py", "import numpy as np", "import numpy as np\nimport scale")
    cli(mine)
    first = decisionsim.load("out")["reward"].to_numpy()
    edit("qlearning/qlearning.py", "    pays =", "    # a comment\n    pays =")
    assert "nothing was missing" in cli(mine)
    Path("qlearning/scale.py").write_text("FACTOR = 2\n")
    decisionsim.run("task=qlearning agent.alpha=0.1,0.4", "out", config_dir="qlearning/conf")
    with pytest.warns(UserWarning, match="2 cells of older code"):
        assert list(decisionsim.load("out")["reward"].to_numpy()) == list(2 * first)
    assert "qlearning" not in sys.modules


def test_a_plan_resumes_without_the_users_folder(mine):
    cli(f"{mine} backend=slurm", code=1, env={"PATH": ""})
    shutil.rmtree("qlearning")
    cli("resume out", env={"DECISIONSIM_CACHE_DIR": "fresh"})
    assert status("out")["done"] == 20


@pytest.mark.long
def test_a_numba_function_is_a_task(mine):
    edit(
        "qlearning/qlearning.py",
        "def qlearning(",
        "import numba\n\n@numba.njit\ndef compiled(rng, scale: float = 2.0) -> Session:\n"
        "    return Session(scale * rng.random(), True)\n\ndef qlearning(",
    )
    Path("qlearning/conf/task/compiled.yaml").write_text("_target_: qlearning.compiled")
    check_task("task=compiled task.scale=1,3", config_dir="qlearning/conf")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def qlearning(", "def qlearning((", r"qlearning\.py, line \d+"),
        (
            "import numpy as np",
            "import nothing_of_the_kind",
            "No module named 'nothing_of_the_kind'",
        ),
        ("def qlearning(", "def qlearning(table: set, ", "the argument table of qlearning has"),
        ("def qlearning(", "def learning(", "qlearning defines no qlearning: did you mean"),
        ("    reward: float", "    seed: float", "rename the output seed"),
    ],
)
def test_a_mistake_in_a_task_is_named(mine, old, new, message):
    edit("qlearning/qlearning.py", old, new)
    with pytest.raises(decisionsim.InputError, match=message):
        decisionsim.run("task=qlearning", "out", config_dir="qlearning/conf")


@pytest.mark.full
def test_a_users_foraging_model_is_fitted_and_recovered_beside_ours():
    cli("new satisficer --foraging")
    grid = (
        "sweep -m --config-dir satisficer/conf +experiment=harhen_recovery "
        "agent=satisficer,td env.data=example"
    )
    cli(f"{grid} task.candidates=128 task.simulations=4 replicates=3 out=out")
    own = decisionsim.load(
        "out",
        "parameters",
        filter={"task.generator": "satisficer", "agent": "satisficer", "name": "share"},
    ).to_pandas()
    assert len(own) == 12 and own["true"].corr(own["value"]) > 0.8
    assert "warning" not in cli("report out")
    assert "satisficer" in Path("out/report/foraging_confusion_participant.csv").read_text()

    edit("satisficer/satisficer.py", "- theta.share", "- theta.share / 2")
    assert "computed 12 " in cli(
        f"{grid} task=foraging_fit task.candidates=128 task.simulations=4 out=out"
    )
    # Its fits, its checks, the sessions simulated from it, and three kinds of recovery.
    assert status("out")["superseded"] == 12 * 6
