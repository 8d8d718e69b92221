import random
from pathlib import Path

import pytest
import yaml
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf
from support import ROOT, TOY, cell_of, cli, plan, planned

import decisionsim
from decisionsim import InputError, Params, param
from decisionsim.contract.task import Cell
from decisionsim.grid.axes import flatten
from decisionsim.grid.composer import Composer
from decisionsim.tasks.gridworld.task import Gridworld


def column(overrides, key, composer=None):
    return [cell.get(key) for cell in planned(overrides, composer)]


def experiment(text):
    Path("conf/experiment").mkdir(parents=True, exist_ok=True)
    Path("conf/experiment/mine.yaml").write_text(f"# @package _global_\n{text}")
    return Composer(["conf"])


def test_cells_equal_hydras_own_composition():
    axes = ["agent", "env", "env.spawn", "env.predator.chase", "env.max_steps"]
    cells = planned(
        "agent=planner,hybrid,direct env=aquatic,terrestrial env.spawn=range(3) "
        "env.predator.chase=0.5,1 env.max_steps=20,30"
    )
    assert len(cells) == 72
    with initialize_config_dir(str(ROOT / "conf"), version_base=None):
        for cell in random.Random(0).sample(cells, 6):
            tree = OmegaConf.to_container(compose("config", [f"{k}={cell[k]}" for k in axes]))
            expected = flatten({group: tree[group] for group in ("agent", "env")})
            found = {k: v for k, v in cell.items() if k.startswith(("agent", "env"))}
            unset = {  # a parameter with a default may be in no file
                f"{group}.{key}": field.default
                for group, kinds in (("agent", Gridworld.agents), ("env", Gridworld.envs))
                for kind in kinds
                if kind.name == cell[group]
                for key, field in kind.fields().items()
            }
            assert unset | {k.removesuffix(".name"): v for k, v in expected.items()} == found


def test_ranges_are_clean_and_equal_values_are_one_cell():
    assert column("env.entropy=range(0,1,0.1)", "env.entropy") == [n / 10 for n in range(10)]
    assert column("env.entropy=range(0,0.4,0.1)", "env.entropy") == [0, 0.1, 0.2, 0.3]
    assert column("task=toy agent.drift=1,1.0,1,0,-0.0", "agent.drift") == [1, 0]
    assert plan("agent.simulations=1e3").id == plan("agent.simulations=1000").id


def test_an_axis_applies_to_the_cells_that_have_its_key():
    assert column("task=foraging agent=td,adaptive agent.gamma_coef=0,1", "agent") == [
        "td",
        "adaptive",
        "adaptive",
    ]


def test_glob_and_task_defaults():
    assert column("agent=glob(h*)", "agent") == ["habit", "hybrid"]
    assert column("task=beads,discounting agent=glob(*)", "agent") == ["bead_counter", "discounter"]
    with pytest.raises(InputError, match="agent=habit does not work with task=beads"):
        plan("task=beads agent=glob(ha*)")
    assert [(c["agent"], c["env"]) for c in planned("task=beads,food")] == [
        ("bead_counter", "urn"),
        ("eater", "gradient"),
    ]


def test_interpolation_follows_the_axes_and_does_clean_arithmetic():
    cells = planned("task=beads agent.q=0.55,0.6 +gap=0,0.05 env.q=${add:${agent.q},${gap}}")
    assert [(c["agent.q"], c["env.q"]) for c in cells] == [
        (0.55, 0.55),
        (0.55, 0.6),
        (0.6, 0.6),
        (0.6, 0.65),
    ]
    assert column("env.map=1,2 env.spawn=${.map}", "env.spawn") == [1, 2]


def test_an_experiment_is_a_union_whose_values_the_command_line_replaces():
    composer = experiment(
        "hydra: {sweeper: {params: {env.map: '0,1'}}}\n"
        "grids:\n- {agent: direct, replicates: 7}\n- {agent.simulations: '10,20', replicates: 3}"
    )
    assert column("+experiment=mine", "replicates", composer) == [7, 7, 3, 3, 3, 3]
    assert column("+experiment=mine env.map=5 replicates=2", "replicates", composer) == [2, 2, 2]
    assert column("+experiment=mine agent=direct", "agent", composer) == ["direct"] * 2


@pytest.mark.parametrize(
    "text",
    [
        "grids:\n- env.map: 0,1",
        "# My sweep\n# @package _global_\ndefaults:\n- override /agent: direct\n"
        "grids:\n- env.map: 0,1",
    ],
)
def test_an_experiment_needs_no_header(text):
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/mine.yaml").write_text(text)
    assert column("+experiment=mine", "env.map", Composer(["conf"])) == [0, 1]


def test_two_experiments_are_both_swept():
    assert len(planned("+experiment=burk_2c,burk_4a")) == 8


def test_zipped_axes_move_together_and_are_overridden_together():
    cells = planned("+experiment=burk_2c agent.gamma=0.6 agent.delta=0.1,0.2 env.delta=0.3,0.4")
    assert [(c["agent.delta"], c["env.delta"]) for c in cells] == [(0.1, 0.3), (0.2, 0.4)]


def test_a_users_file_wins_over_a_packaged_one():
    Path("conf/agent").mkdir(parents=True)
    Path("conf/agent/direct.yaml").write_text("name: direct\npath: NNNNNNNNNNNNNN")
    assert column("agent=direct env=aquatic", "agent.path", Composer(["conf"])) == ["N" * 14]


def test_a_deterministic_cell_runs_once():
    assert column("task=beads task.exact=true,false replicates=9", "replicates") == [1, 9]


EXPERIMENTS = sorted(path.stem for path in (ROOT / "conf/experiment").glob("*.yaml"))


@pytest.mark.long
@pytest.mark.parametrize(
    "name",
    [  # a quick form includes the whole study's file
        pytest.param(name, marks=[pytest.mark.full] if f"{name}_quick" in EXPERIMENTS else [])
        for name in EXPERIMENTS
    ],
)
def test_every_experiment_plans(name):
    extra = " env.data=example" * (name.startswith("harhen") and "single_patch" not in name)
    assert len(plan(f"+experiment={name}{extra}").cells) > 1


def test_the_papers_grids_have_their_sizes():
    for name, planner in (("mugan_aquatic", 50_000), ("mugan_terrestrial", 150_000)):
        cells = planned(f"+experiment={name}")
        assert sum(c["replicates"] for c in cells if c.get("agent") == "planner") == planner


@pytest.mark.parametrize(
    "text",
    [
        "agent,env.spawn,agent.simulations\nplanner,1,10\ndirect,2,\n",
        "\ufeffMy cells\n\nAgent;Env.Spawn;Agent.Simulations\r\n"
        "planner;1,0;10\r\n;;\r\nDirect;2;\r\n",
    ],
)
def test_a_table_of_cells(text):
    Path("cells.csv").write_text(text)
    cells = planned("cells=cells.csv")
    assert [(c["agent"], c["env.spawn"], c.get("agent.simulations")) for c in cells] == [
        ("planner", 1, 10),
        ("direct", 2, None),
    ]


def test_a_bad_entry_in_a_table_of_cells_is_located():
    Path("cells.csv").write_text("env.entropy\n0.5\n7\n")
    with pytest.raises(InputError, match=r"cells.csv, row 3, column env.entropy.*at most 1"):
        plan("cells=cells.csv")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (
            "agent.simulatons=10",
            "no cell has the key agent.simulatons: did you mean agent.simulations",
        ),
        ("entropy=0.5", "did you mean env.entropy"),
        ("+replicate=5", "did you mean replicates"),
        (
            "agent=direct agent.simulations=10",
            "agent.simulations is not a parameter of agent=direct",
        ),
        ("agent=planer", "did you mean planner"),
        ("task=gridwrld", "did you mean gridworld"),
        ("+experiment=mugan_aquatc", "did you mean mugan_aquatic"),
        ("agent=td", "agent=td does not work with task=gridworld: use planner or "),
        ("agent.simulations=many", "agent.simulations=many is not allowed: use a whole number"),
        ("agent.simulations=2.5", "agent.simulations=2.5 is not allowed"),
        ("agent.simulations=true", "agent.simulations=true is not allowed"),
        ("agent.rollout=gaol", "use random or goal"),
        (
            "env.entropy=0.5,1.5",
            "env.entropy=1.5 is not allowed: use a number, at least 0 and at most 1",
        ),
        ("env.entropy=nan", "env.entropy=nan is not allowed"),
        ("env.size=1000", "at most 64"),
        ("replicates=0", "replicates=0 is not allowed"),
        ("env.map=range(0)", "has no values"),
        ("env.map=range(10000000)", "at most 2,000,000 cells"),
        ("env.map=range(2000) env.spawn=range(2000)", "4,000,000 cells"),
        ("env.predator_start=[7,0]", "use a free cell"),
        ("env.size=5", "leaves the predator nowhere to start"),
        ("agent=direct env=aquatic agent.path=NNE", "must reach the goal"),
        ("agent=optimal", "needs both animals always in sight"),
        ("task=bandit agent.cap=150", "agent.cap=150 needs too much memory"),
        ("+experiment=burk_2c env.delta=0.5", "env.delta is zipped with agent.delta"),
        ("seed=${now:%H}", "cannot depend on the time"),
        ("seed=${nothing}", "cannot be resolved"),
        ("out=a,b", "out cannot be swept"),
        ("hydra/launcher=submitit_slurm", "backend=slurm"),
        ("backend=slurm backend.time=4:00:00", "with a unit"),
        ("backend=slurm backend.time=90", "with a unit"),
        ("backend.partition=short", "add backend=slurm"),
        ("env.entropy=interval(0,1)", "add design=sobol"),
        ("precision.output=survivd precision.width=0.1", "did you mean survived"),
        ("agent.simulations", "write key=value"),
    ],
)
def test_bad_input_is_refused_in_one_line_before_any_work(overrides, message):
    with pytest.raises(InputError) as refusal:
        decisionsim.run(overrides.split(), "out")
    assert message in str(refusal.value)
    assert "\n" not in str(refusal.value)
    assert not Path("out").exists()


def test_bad_input_exits_with_2():
    Path("walled.txt").write_text(".G.\n###\n.S.\n")
    printed = cli("sweep env.layout=walled.txt", code=2)
    assert (
        printed
        == "error: env.layout=walled.txt: the goal (1, 2) cannot be reached from the start (1, 0)\n"
    )
    assert "add -m" in cli("sweep env.map=1,2", code=2)


def test_cfg_help_and_list():
    assert yaml.safe_load(cli("sweep agent.simulations=7 --cfg job"))["agent"]["simulations"] == 7
    assert "--multirun" in cli("sweep --help")
    assert "mugan_terrestrial" in cli("list")
    assert "agent.simulations" in cli("list gridworld")


def test_the_dry_run_estimates_and_writes_nothing():
    printed = cli(
        f"sweep {TOY} task.seconds=0.02 env.site=0,1,2 replicates=60000 dry_run=true out=out"
    )
    assert "3 cells, 180,000 replicates" in printed
    assert 1.0 <= float(printed.split(" core-hours")[0].split()[-1]) < 30  # sleeping alone takes 1
    assert "MB of disk" in printed
    assert not Path("out").exists()


def test_streams_leave_out_what_they_should():
    base = cell_of("task=toy")
    assert cell_of("task=toy agent.drift=1").world_stream() == base.world_stream()
    assert cell_of("task=toy agent.drift=1").agent_stream() != base.agent_stream()
    assert cell_of("task=toy task.seconds=1").agent_stream() == base.agent_stream()
    assert cell_of("task=toy seed=1").world_stream() != base.world_stream()


def test_a_parameter_added_later_changes_no_stream_at_its_neutral_value():
    class Before(Params):
        name = "world"
        size: int = 3

    class After(Before):
        name = "world"
        wind: float = param("new", default=0.0, neutral=0.0)

    streams = [
        Cell(None, None, env, 0).world_stream() for env in (Before(), After(), After(wind=1.0))
    ]
    assert streams[0] == streams[1] != streams[2]
