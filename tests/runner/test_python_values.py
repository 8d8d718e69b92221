"""Parameters that are lists, dicts, dataclasses, enums or untyped, and requests from Python."""

import json
import re
import shlex
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pytest
from omegaconf import DictConfig
from support import ROOT, plan, planned

from decisionsim import InputError, Params, param
from decisionsim.grid.composer import Composer
from decisionsim.grid.grids import Request
from decisionsim.grid.planning import make_plan
from decisionsim.inputs import frames

RICH = """
from dataclasses import dataclass, field
from enum import Enum
from typing import Any
from decisionsim import Output, Task

class Rule(Enum):
    GREEDY = "g"
    SOFT = "s"

@dataclass
class Noise:
    sd: float = 1.0
    kinds: list[str] = field(default_factory=list)

class Rich(Task):
    outputs = {"y": Output("float")}
    rate: float = 0.5
    arms: list[float] = [0.2, 0.8]
    options: dict = {"lr": 0.01, "layers": [4], "adam": {"beta": 0.9}}
    names: dict[str, str] = {}
    rule: Rule = Rule.GREEDY
    noise: Noise = Noise(sd=2.0)
    free: Any = 1
    label: str = ""
"""


class Rule(Enum):
    GREEDY = 1
    SOFT = 2


@dataclass
class Point:
    x: float
    y: float = field(default=0.0, metadata={"help": "height"})


class Everything(Params):
    arms: list[float] = param("chances", default=[0.5], max=1)
    table: list[list[int]] = []
    pair: tuple[int, str] = (1, "a")
    pay: dict[int, float] = {}
    config: DictConfig | None = None
    rule: Rule = param("choice rule", default=Rule.GREEDY, neutral=Rule.GREEDY)
    order: Literal[1, 2] = 1
    home: Point = Point(3.0)
    route: list[Point] = []
    free: Any = None


def test_values_survive_json_and_come_back_in_their_declared_types():
    given = {
        "arms": np.array([1, 0.25]),
        "table": [[1], [2.0, 3]],
        "pair": [2.0, "b"],
        "pay": {1: 2},
        "config": {"a": {"b": [1, "x"]}},
        "rule": 2,
        "order": 2,
        "home.y": np.int64(4),
        "route": [Point(1), {"x": 2, "y": 5}],
        "free": {"k": (1, 1.0, True, None)},
    }
    first = Everything.build(given)
    again = Everything.build(json.loads(json.dumps(first.flat)))
    assert again == first and hash(again) == hash(first) and again.flat["rule"] == "SOFT"
    assert repr((again.arms, again.table, again.pair, again.pay, again.free)) == repr(
        ([1.0, 0.25], [[1], [2, 3]], (2, "b"), {1: 2.0}, {"k": [1, 1.0, True, None]})
    )
    assert isinstance(again.config, DictConfig) and again.config.a.b[1] == "x"
    assert (again.rule, again.order, again.home) == (Rule.SOFT, 2, Point(3, 4))
    assert again.route == [Point(1, 0), Point(2, 5)]
    assert again.but(order=1).route == again.route
    assert Everything.fields()["rule"].neutral == Everything().flat["rule"]
    Everything().arms.append(1)
    assert Everything().arms == [0.5]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("arms", [2]),
        ("arms", 0.5),
        ("pair", [1]),
        ("pay", {"a": 1}),
        ("config", {1: 2}),
        ("rule", "FAST"),
        ("order", True),
        ("route", [{"y": 1}]),
        ("route", [{"x": 1, "z": 1}]),
        ("free", float("nan")),
        ("free", Path("a")),
        ("free", print),
    ],
)
def test_a_value_of_another_type_is_refused(key, value):
    with pytest.raises(InputError, match=f"{key}=.* is not allowed: use "):
        Everything.build({key: value})


@pytest.mark.parametrize("kind", [list[Path], set[int], bytes, dict[float, int]])
def test_a_type_that_a_plan_cannot_hold_is_refused(kind):
    with pytest.raises(InputError, match=r"Odd\.x has the type"):
        type("Odd", (Params,), {"__annotations__": {"x": kind}}).fields()


@pytest.fixture
def composer():
    Path("conf/task").mkdir(parents=True)
    Path("conf/task/rich.yaml").write_text("_target_: rich_task.Rich")
    Path("rich_task.py").write_text(RICH)
    return Composer(["conf"])


def parts(made, key):
    return [json.loads(json.dumps(made.parts[at].values[key])) for at in made.cells["task"]]


def test_a_dotted_key_sweeps_an_entry_and_a_whole_dict_replaces_it(composer):
    def options(overrides):
        return parts(plan(f"task=rich {overrides}", composer), "options")

    usual = {"lr": 0.01, "layers": [4], "adam": {"beta": 0.9}}
    assert options("task.options.lr=0.1,0.2") == [usual | {"lr": 0.1}, usual | {"lr": 0.2}]
    assert options("task.options.adam.beta=${task.rate}") == [usual | {"adam": {"beta": 0.5}}]
    assert options("+task.options.new=a") == [usual | {"new": "a"}]
    assert options("task.options={a:1},{b:2} task.options.c=3") == [
        {"a": 1, "c": 3},
        {"b": 2, "c": 3},
    ]
    assert options("task.options={lr:1},{lr:2} where=task.options.lr>1") == [{"lr": 2}]
    with pytest.raises(InputError, match=r"did you mean task\.options\.lr\?; \+task.options.lrr"):
        options("task.options.lrr=1")
    assert parts(plan("task=rich task.names.a=1.10", composer), "names") == [{"a": "1.10"}]

    Path("conf/task/own.yaml").write_text(
        "_target_: rich_task.Rich\noptions: {z: 1e-3, on: yes, id: '7', sub: {a.txt: 010}, e: {}}"
    )
    (found,) = options("task=own task.options.z=2")
    assert repr(found) == repr({"z": 2, "on": True, "id": "7", "sub": {"a.txt": "010"}, "e": {}})
    assert options("task=own task.options={a:1}") == [{"a": 1}]


def test_untyped_enum_and_dataclass_parameters_on_the_command_line(composer):
    made = plan("task=rich \"task.free=1,1.0,true,'1',a,null,[1],{a:1}\"", composer)
    assert repr(parts(made, "free")) == repr([1, 1.0, True, "1", "a", None, [1], {"a": 1}])
    made = plan("task=rich task.rule=SOFT,s,g task.noise.kinds=[010]", composer)
    assert parts(made, "rule") == ["SOFT", "GREEDY"]
    assert (parts(made, "noise.sd"), parts(made, "noise.kinds")) == ([2, 2], [["010"]] * 2)


@pytest.mark.parametrize(
    ("values", "line"),
    [
        ({"task.rate": [0.1, 0.2], "replicates": 3}, "task.rate=0.1,0.2 replicates=3"),
        ({"task.rate": np.array([1, 2]), "seed": range(2)}, "task.rate=1,2 seed=0,1"),
        ({"task": {"rate": pd.Series([1.5])}}, "task.rate=1.5"),
        ({"task.arms": [0.1, 0.2]}, "task.arms=[0.1,0.2]"),
        ({"task.arms": [[0.1], np.array([0.2, 1])]}, "task.arms=[0.1],[0.2,1]"),
        ({"task.arms": []}, "task.arms=[]"),
        ({"task.free": [1, 2]}, "task.free=1,2"),
        ({"task.free": (1, 2)}, "task.free=[1,2]"),
        ({"task.options.layers": [8, 8]}, "task.options.layers=[8,8]"),
        ({"task.options.lr": [1, 2]}, "task.options.lr=1,2"),
        ({"task.options": {"a b": [1, 2]}}, r"'task.options={a\ b:[1,2]}'"),
        ({"task.noise": [{"sd": 1}, {"sd": 3}]}, "task.noise.sd=1,3"),
        ({"task.label": "range(3)"}, "\"task.label='range(3)'\""),
        ({"task.label": ["null", "a,b"]}, "\"task.label='null','a,b'\""),
        ({"seed": [0, 1, 2], "where": "seed / 2 != 1"}, "seed=0,1"),
    ],
)
def test_a_mapping_gives_the_cells_of_its_command_line(composer, values, line):
    made = make_plan(Request(["task=rich"], composer, values), ["task=rich"])
    assert made.id == plan(f"task=rich {line}", composer).id
    assert made.id == plan(shlex.join(made.command), composer).id


def test_a_frame_works_where_a_table_does():
    path = ROOT / "tests" / "inputs" / "cases" / "digs.csv.gz"
    cells = pd.DataFrame({"env.travel_time": [1.234, None], "env.dig_time": [3, 4]})
    values = {"task": "foraging", "agent": ["mvt"], "env": "participants", "cells": cells}
    made = make_plan(Request(values | {"env.data": pd.read_csv(path)}, Composer()), [])
    cells.to_csv("cells.csv")
    line = f"task=foraging agent=mvt env=participants env.data={path} cells=cells.csv"
    assert len(planned(line)) == 4
    saved = {path.name: path for path in map(frames.as_path, (cells, pd.read_csv(path)))}
    command = re.sub(
        r"[^=']*(frame-\w+\.parquet)[@\w]*", lambda x: str(saved[x[1]]), shlex.join(made.command)
    )
    assert made.id == plan(line).id == plan(command).id


def test_code_is_passed_on_and_its_group_left_empty():
    def simulate(): ...

    composer = Composer()
    values = {"task": [simulate, "model.simulate"], "agent": Everything, "env": "urn"}
    request = Request(values, composer)
    first, second = (grid.choices for grid in request.grids())
    assert first == {"task": simulate, "agent": Everything, "env": "urn"}
    assert second["task"] == "model.simulate"
    for choices in (first, second):
        groups = {key.partition(".")[0] for key in composer.compose(choices).values if "." in key}
        assert groups == {"env", "backend", "precision"}
    assert request.given.as_overrides(())[0].endswith("test_python_values.simulate,model.simulate")
    (grid,) = Request({"agent": Everything(order=2)}, composer).grids()
    assert grid.choices == {"agent": Everything}
    assert {"agent.order": [2]} in [axis.columns for axis in grid.axes]
