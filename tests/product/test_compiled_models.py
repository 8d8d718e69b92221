"""What every kind of compiled model promises, tested over all of them."""

from pathlib import Path
from typing import NamedTuple

import pytest
from support import cli, compute, edit, plan, rows, write

from decisionsim import InputError
from decisionsim.contract.code.frozen import borrowed_imports
from decisionsim.contract.compiled_model import CompiledModel
from decisionsim.testing import check_task

HEADER = """
from typing import Literal
from decisionsim import ChoiceModel, ForagingModel, Pomdp, param
from decisionsim.tasks.gridworld import Aquatic, Prey
from decisionsim.tasks.gridworld.geometry import toward_goal
TABLE = __import__("numpy").zeros(2)

class Mine({base}):
    prize: Literal[5, 50, 500] = 50
    share: float = 0.5
    side: Literal["near", "far"] = "far"
    sizes: tuple[int, ...] = (3, 4)
    is_on: bool = True
    limit: int | None = None
"""
THETA = (
    "assert theta.prize == 50 and theta.share == 0.5 and theta.side == 1 and theta.sizes[1] == 4 "
    "and theta.is_on and theta.limit == -1"
)


class Kind(NamedTuple):
    base: str
    command: str
    method: str  # one that it must define
    arguments: str
    body: str
    optional: str  # the first line of a method that it need not define
    others: str = ""

    def write(self, first_line=THETA):
        method = f"@staticmethod\n    def {self.method}({self.arguments}):"
        text = f"{self.others}\n    {method}\n        {first_line}\n        {self.body}\n"
        write({"own.py": HEADER.format(base=self.base) + text})


KINDS = {
    "choices": Kind(
        "ChoiceModel",
        "task=choices agent=own.Mine env.n_trials=5",
        "policy",
        "theta, memory, trial, p",
        "p[0] = p[1] = 0.5",
        "lern(a, b, c, d)",
    ),
    "foraging": Kind(
        "ForagingModel",
        "task=foraging agent=own.Mine env.blocks=1",
        "stay",
        "theta, memory, dig, rng",
        "return dig.reward > theta.prize",
        "expcet(memory)",
    ),
    "pomdp": Kind(
        "Pomdp",
        "task=pomdp env=own.Mine env.max_steps=2 agent.simulations=2",
        "step",
        "theta, state, action, rng",
        "return 0, 0, theta.prize, False",
        "roll_out(theta, state, rng)",
        "    actions = observations = 1\n    initial = staticmethod(lambda theta, rng: 0)",
    ),
    "prey": Kind(
        "Prey",
        "agent=own.Mine",
        "act",
        "theta, memory, world, view, rng",
        "return toward_goal(world, view.cell)",
        "after_turn(theta, memory, world, view, rng)",
    ),
    "predator": Kind(
        "Aquatic",
        "agent=direct env=own.Mine",
        "hunt",
        "theta, world, view, rng",
        "return 4",
        "chase(theta, world, view, rng)",
    ),
}


@pytest.fixture(autouse=True)
def forget_own_module():
    """``compute`` imports it into this process."""
    with borrowed_imports():
        yield


@pytest.fixture(params=KINDS)
def kind(request):
    KINDS[request.param].write()
    return KINDS[request.param]


@pytest.mark.long
def test_it_gets_its_parameters_and_repeats_its_rows(kind):
    check_task(kind.command)


def test_a_misspelt_method_is_refused(kind):
    with Path("own.py").open("a") as file:
        file.write(f"    @staticmethod\n    def {kind.optional}: ...\n")
    with pytest.raises(InputError, match=rf"Mine.{kind.optional.split('(')[0]} would never be"):
        plan(kind.command)


def test_a_method_with_other_arguments_is_refused(kind):
    edit("own.py", f"({kind.arguments})", f"(self, {kind.arguments})")
    with pytest.raises(InputError, match=rf"static method that takes \({kind.arguments}\)"):
        plan(kind.command)


def test_a_missing_method_is_refused(kind):
    if kind.method != "hunt":  # the packaged predator stands in
        edit("own.py", f"def {kind.method}(", "def _unused(")
        with pytest.raises(InputError, match=rf"static method {kind.method}\({kind.arguments}\)"):
            plan(kind.command)


def test_a_parameter_may_not_hide_a_member_of_the_base(kind):
    member = {"Pomdp": "tables", "Aquatic": "has_own_predator"}.get(kind.base, "memory")
    edit("own.py", "is_on:", f"{member}:")
    with pytest.raises(InputError, match=f"Mine.{member} cannot be a parameter"):
        plan(kind.command)


@pytest.mark.long
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("assert theta.price", r"Mine cannot be compiled: own.py, line \d+, `assert theta.price`"),
        ("assert TABLE[theta.prize]", "outside an array|past the end of an array"),
    ],
)
def test_a_mistake_in_a_method_is_explained(kind, line, message):
    kind.write(line)
    with pytest.raises(ValueError, match=message):
        compute(kind.command)


@pytest.mark.long
def test_rows_that_took_a_number_for_its_index_are_not_reused(monkeypatch):
    KINDS["pomdp"].write("pass")
    grid = f"{KINDS['pomdp'].command} env.prize=5,50,500 replicates=1 out=out"
    cli(f"sweep -m {grid}")
    assert rows("out")["total_reward"].tolist() == [10, 100, 1000]
    stored = set(rows("out")["cell_id"])
    assert {f"{each:016x}" for each in plan(grid).cells["id"]} == stored
    monkeypatch.setattr(CompiledModel, "_revision", classmethod(lambda cls: 0))  # as in 0.2
    assert not {f"{each:016x}" for each in plan(grid).cells["id"]} & stored


@pytest.mark.long
def test_a_forager_whose_start_resets_nothing_finds_its_memory_as_it_was_made():
    forager = KINDS["foraging"]._replace(others="    start = staticmethod(lambda theta, m: None)")
    forager._replace(body="return memory[0] < 3").write("memory[0] += 1")
    assert [stays[0] for stays in compute(forager.command, 3)["planets.prt"]] == [3, 3, 3]


def test_a_packaged_forager_s_subclass_has_its_own_methods():
    text = "from decisionsim.tasks.foraging.agents import Td\nclass Mine(Td):\n"
    text += "    stay = staticmethod(lambda theta, memory, dig, rng: dig.number < 3)"
    write({"own.py": text})
    assert max(compute("task=foraging agent=own.Mine")["planets.prt"][0]) == 3
