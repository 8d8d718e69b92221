"""The parameter's type decides how text is read: on the command line, in YAML and in tables."""

import random
import shlex
from pathlib import Path

import pandas as pd
import pytest
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, plan, planned

from decisionsim import InputError
from decisionsim.contract.values import natural
from decisionsim.grid import axes, keys, syntax
from decisionsim.grid.composer import Composer

CASES = ROOT / "tests" / "inputs" / "cases"
SCORE = f"task=foraging agent=mvt env=participants env.data={CASES}/digs_ids_like_numbers.csv"
IDS = ["1.10", "1_2", "2024_03", "31E07", "010", "1:5", "no", "true", "1e3", "0x1F", "Zoë"]


def column(overrides, key, composer=None):
    return [cell.get(key) for cell in planned(overrides, composer)]


def config(text, name="experiment/mine", encoding="utf-8"):
    path = Path("conf", f"{name}.yaml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding=encoding, newline="")
    return Composer(["conf", ROOT / "tests" / "toy" / "conf"])


def values(text):
    return natural(list(syntax.values_in("key", text, list)))


def test_each_id_that_looks_like_a_number_finds_its_participant():
    digs = pd.read_csv(CASES / "digs_ids_like_numbers.csv", dtype={"sub_num": str})
    totals = digs.groupby("sub_num", sort=False)["reward"].sum().to_dict()
    assert {"1.1", "1.10", "2024_03"} < totals.keys()
    made = plan(f"{SCORE} env.participant={','.join(totals)}")
    for at, (name, total) in enumerate(totals.items()):
        assert dict(made.values(at))["env.participant"] == name
        visits = made.inputs[made.input_sets[made.cells["inputs"][at]]["visits"]]
        assert sum(map(sum, visits["rewards"])) == total


def test_text_stays_as_typed_wherever_it_is_written():
    listed = ",".join(IDS)
    assert column(f"task=toy env.trouble={listed}", "env.trouble") == IDS
    assert column(f"task=toy env.trouble=choice({listed[:-4]})", "env.trouble") == IDS[:-1]
    assert column(f"task=toy +id={listed} env.trouble=${{id}}", "env.trouble") == IDS
    Path("cells.csv").write_text("\n".join(["env.trouble", *IDS]), encoding="utf-8")
    assert column("task=toy cells=cells.csv", "env.trouble") == IDS
    for grids in (
        "".join(f"- env.trouble: {name}\n" for name in IDS),
        f"- env.trouble: {listed}",
        f"- env:\n    trouble: [{', '.join(IDS)}]",
    ):
        composer = config(f"grids:\n{grids}")
        assert column("task=toy +experiment=mine", "env.trouble", composer) == IDS


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("experiment/mine", "env:\n  trouble: 010\n  site: 010"),
        ("experiment/mine", "hydra:\n  sweeper:\n    params: {env.trouble: 010, env.site: 010}"),
        ("experiment/mine", "overrides: {env.trouble: 010, env.site: '10'}"),
        (
            "task/toy",
            "# @package _global_\ntask: {_target_: toy.Toy}\nenv: {trouble: 010, site: 1e1}",
        ),
    ],
)
def test_a_leading_zero_is_no_octal_in_any_config_file(name, text):
    chosen = "+experiment=mine" if "experiment" in name else ""
    (cell,) = planned(f"task=toy {chosen}", config(text, name))
    assert (cell["env.trouble"], cell["env.site"]) == ("010", 10)


@pytest.mark.parametrize("text", ["env:\n  n_trials: 1:5", "grids:\n- env.n_trials: 1:5"])
def test_a_colon_makes_no_number(text):
    with pytest.raises(InputError, match=r"env\.n_trials=1:5 is not allowed: use a whole number"):
        plan("task=beads +experiment=mine", config(text))


def test_yaml_keeps_its_structure_its_anchors_and_its_words():
    composer = config(
        "task: {exact: yes}\ngrids:\n- &first {agent.gamma: [0.5, .6], env.q: 0.7}\n"
        "- {<<: *first, env.q: 0.8}"
    )
    cells = planned("task=beads +experiment=mine", composer)
    assert [(c["task.exact"], c["agent.gamma"], c["env.q"]) for c in cells] == [
        (True, gamma, q) for q in (0.7, 0.8) for gamma in (0.5, 0.6)
    ]
    composer = config("grids:\n- env.trouble: ['a,b', 'c (d)', 'null', '']")
    assert column("task=toy +experiment=mine", "env.trouble", composer) == [
        "a,b",
        "c (d)",
        "null",
        "",
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_an_experiment_as_windows_saves_it(encoding):
    text = "# @package _global_\r\n# Café\r\ngrids:\xa0\r\n\xa0 - env.trouble: é,b\r\n"
    composer = config(text, encoding=encoding)
    assert column("task=toy +experiment=mine", "env.trouble", composer) == ["é", "b"]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
ECHO = "a0: x\nenv: {trouble: '${a30}'}\n" + "".join(
    f"a{n + 1}: ${{a{n}}}${{a{n}}}\n" for n in range(30)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("defaults: [mine]", "experiment/mine includes itself"),
        ("a: &a [*a]", "line 1: it holds itself"),
        ("a: " + "[" * 40 + "]" * 40, "nested over 25 deep"),
        ("a: " + "[" * 5000 + "]" * 5000, "nested over 25 deep|nesting depth"),
        (BOMB, "aliases stand for over 10,000 values"),
        (ECHO, "expands into over 2,000 references"),
        ("seed: 1\nseed: 2", "line 2: seed is set twice"),
        ("grids:\n\t- seed: 1", "line 2: it is not YAML"),
        ("seed: 1\n---\nseed: 2", "expected a single document"),
        ("seed: !!python/name:os.getcwd", "is not allowed"),
        ("- seed: 1", "lines of the form key: value"),
        ("# nothing", "is empty"),
        ("grids:\n- {seed: '1,2', zip: seed}", "zip must be a list of keys"),
        ("grids:\n- seed: []", "seed has no values"),
        ("defaults:\n- override /hydra/launcher: joblib", "Hydra launchers are not used"),
        ("env:\n  trouble: ???", "env.trouble needs a value"),
    ],
    ids=range(16),
)
def test_bad_yaml_is_refused_with_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        plan("task=toy +experiment=mine", config(text))


def test_the_users_own_config_yaml_and_schema_do_no_harm():
    expected = plan("task=toy").id
    ConfigStore.instance().store("config", {"lr": 0.1})
    try:
        composer = config("defaults:\n- db: mysql\nseed: 7\nlr: 0.1", "config")
        assert plan("task=toy", composer).id == expected
    finally:
        del ConfigStore.instance().repo["config.yaml"]
    ours = (ROOT / "conf" / "config.yaml").read_text().replace("replicates: 10", "replicates: 3")
    assert column("task=toy", "replicates", config(ours, "config")) == [3]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sort(range(7,0,-3))", [1, 4, 7]),
        ("sort(range(0,7,3),reverse=true)", [6, 3, 0]),
        ("sort(sweep=range(0.7,0,-0.3))", [0.1, 0.4, 0.7]),
        ("sort(10,9,1e2)", [9, 10, 100]),
        ("sort([10,9])", [[9, 10]]),
        ("shuffle(range(3))", [0, 1, 2]),
        ("tag(x,choice(1,b))", [1, "b"]),
        ("int(choice(1.5,2))", [1, 2]),
        ("str(1.10)", ["1.10"]),
        ("range(start=1,stop=3)", [1, 2]),
        ("~/a b.csv", ["~/a b.csv"]),
    ],
)
def test_hydras_functions(text, expected):
    assert values(text) == expected


@given(st.text("01._e-+aNnul: /", min_size=1, max_size=6).filter(str.strip))
def test_with_no_type_a_word_means_what_it_does_to_hydra(word):
    for text in (word.strip(), f"[{word.strip()}]"):
        expected = OverridesParser.create().parse_override(f"key={text}").value()
        assert repr(values(text)) == repr([expected])


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | st.text("a1.,'\"\\ [é="),
    lambda each: st.lists(each, max_size=3) | st.dictionaries(st.text("ab :", min_size=1), each),
    max_leaves=5,
)


@given(JSON)
def test_a_spelled_value_is_read_back(value):
    assert repr(values(syntax.override_text(value))) == repr([value])


@pytest.mark.parametrize("span", ["tag(log,interval(0.4,10))", "interval(0.4,10.7)"])
def test_no_whole_number_falls_outside_its_interval(span):
    sites = column(f"task=toy env.site={span} design=sobol samples=128", "env.site")
    assert set(sites) == set(range(1, 11))


def test_a_huge_grid_is_refused_before_any_value_is_made(monkeypatch):
    for maker, name in ((axes.LazyValues, "__iter__"), (keys.Keys, "check_all")):
        monkeypatch.setattr(maker, name, lambda *_: pytest.fail("the values were made"))
    with pytest.raises(InputError, match="the sweep has 4,000,000,000,000 cells"):
        plan("task=toy env.site=range(2000000) agent.drift=range(0,2,1e-6)")
    with pytest.raises(InputError, match="the sweep has 3,145,728 cells"):
        plan("task=toy agent.drift=interval(0,1) design=saltelli samples=1048576")


def test_rs_na_is_an_empty_entry():
    cells = planned(f"task=beads cells={CASES}/cells_r_na.csv")
    usual = planned("task=beads")[0]
    assert [(c["agent.gamma"], c["env.q"]) for c in cells] == [
        (0.9, usual["env.q"]),
        (usual["agent.gamma"], 0.6),
    ]


def test_a_table_of_cells_equals_the_command_line():
    Path("sized.py").write_text(
        "from typing import Literal\nfrom decisionsim import Output, Task\n"
        "class Sized(Task):\n    outputs = {'y': Output('int')}\n    N: int = 1\n    n: int = 1\n"
        "    arm: Literal['A', 'a', 'b'] = 'b'\n    on: bool = False\n    x: float | None = 1\n"
        "    pair: tuple[str, ...] = ('z',)\n"
    )
    composer = config("_target_: sized.Sized", "task/sized")
    Path("cells.csv").write_text(
        "task.N;task.n;task.arm;task.on;task.x;task.pair;seed;Notes\n"
        "2,0;3;A;TRUE;0,5;[A,1.10];9007199254740993;first\n;;B;;null;;;"
    )
    first = "task.N=2 task.n=3 task.arm=A task.on=true task.x=.5 task.pair=[A,1.10]"
    assert planned("task=sized cells=cells.csv", composer) == [
        *planned(f"task=sized {first} seed=9007199254740993", composer),
        *planned("task=sized task.x=null", composer),
    ]
    assert planned(f"task=sized {first}", composer)[0]["task.pair"] == ("A", "1.10")


def test_a_column_that_is_no_key_must_be_marked_as_a_note():
    Path("cells.csv").write_text("Env.Site,#batch,Remarks\n3,1,fine")
    assert column("task=toy cells=cells.csv", "env.site") == [3]
    Path("cells.csv").write_text("env.site,drift\n3,1")
    with pytest.raises(InputError, match=r"did you mean agent.drift\? .* head the column #drift"):
        plan("task=toy cells=cells.csv")


def test_where_keeps_the_cells_that_python_would():
    chance = random.Random(0)
    grid = "task=toy env.site=range(-3,4) env.at=range(5) env.trouble=a,b"
    everything = planned(grid)

    def term():
        left, right = chance.sample(["env.site", "env.at", "2", "abs(env.site)"], 2)
        number = f"{left} {chance.choice(['+', '-', '*'])} {right} {chance.choice(['%', '//'])} 3"
        return chance.choice(
            [f"{number} >= 0", f"0 < {left} <= {right}", "env.trouble in ['a']", f"not {left} == 1"]
        )

    for _ in range(25):
        test = f"{term()} {chance.choice(['and', 'or'])} {term()} or env.at == 4"
        expected = [
            cell
            for cell in everything
            if eval(test.replace("env.", "_"), {f"_{k[4:]}": x for k, x in cell.items()})
        ]
        assert planned(f"{grid} {shlex.quote(f'where={test}')}") == expected, test


def test_where_drops_a_cell_before_it_can_be_refused():
    grid = "task=foraging env.block_time=5,100 env.start_time=2,50"
    with pytest.raises(InputError, match="leave room"):
        plan(grid)
    assert len(planned(f"{grid} where=env.start_time<env.block_time")) == 3
    summed = "task=beads agent.q=0.7,0.9 +gap=0.1,0.2 env.q=${add:${agent.q},${gap}}"
    assert column(f"{summed} where=env.q<1", "env.q") == [0.8, 0.9]
    assert column(f"{summed} \"where='agent.q + gap == 0.8'\"", "env.q") == [0.8]


def test_where_spares_the_cells_that_lack_its_key_and_sees_each_participant():
    grid = "task=foraging agent=td,adaptive agent.gamma_coef=0,1"
    assert column(f"{grid} where=agent.gamma_coef>0", "agent.gamma_coef") == [None, 1]
    assert column(f"{grid} \"where=agent != 'td'\"", "agent.gamma_coef") == [0, 1]
    everyone = column(SCORE, "env.participant")
    kept = column(f"{SCORE} \"where=env.participant != '1.10'\"", "env.participant")
    assert kept == [name for name in everyone if name != "1.10"] != everyone


def test_every_where_of_an_experiment_and_a_command_applies():
    composer = config(
        "where: env.site != 0\ngrids:\n- {env.site: range(4), where: env.site < 3}\n- env.site: 7,8"
    )
    assert column("task=toy +experiment=mine", "env.site", composer) == [1, 2, 7, 8]
    assert column("task=toy +experiment=mine where=env.site%2==1", "env.site", composer) == [1, 7]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("where=env.sit > 0", "where names env.sit, which no cell has: did you mean env.site"),
        ("where=agent == walker", "for text, write 'walker'"),
        ("where=env.site = 1", "use keys, numbers"),
        ("where=open('x')", "use keys, numbers"),
        ("where=().__class__", "use keys, numbers"),
        ("where=env.site", "neither true nor false for env.site=0"),
        ("where=env.trouble == 7", "neither true nor false"),
        ("where=1 / env.site > 0", "neither true nor false"),
        ("where=9**9**9**9 > 'a' * 9", "neither true nor false"),
        ("where=env.site > 0", "no cells"),
        ("env.site=tag(lg,interval(1,9))", "only tag is log"),
        ("env.site=range(0,1,0)", "a step other than 0"),
        ("env.site=sort(range(1e9))", "at most 2,000,000 cells"),
        ("env.site=[${seed}]", "use a whole number"),
        ("env.site=1,,2", "cannot read"),
        ("precision={outptu:value}", "did you mean precision.output"),
    ],
)
def test_a_bad_override_is_refused_with_its_cause(override, message):
    with pytest.raises(InputError, match=message):
        plan(f"task=toy {shlex.quote(override)}")
