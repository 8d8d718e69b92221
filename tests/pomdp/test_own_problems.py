"""Users' problems: what the solver promises them, and what it does with bad ones."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import Literal

import numpy as np
import pytest
from support import assert_mean, cell_of, cli, compute, status, sweep

from decisionsim import InputError, Params
from decisionsim.contract.theta import theta_of

PAID = """
import numpy as np
from decisionsim import Pomdp

PAY = np.loadtxt("pay.txt")

def pay(action):
    return PAY[action]

class Paid(Pomdp):
    actions, observations = 1, 1

    def initial(theta, rng):
        return 0.5

    def step(theta, state, action, rng):
        return state, 0, pay(action), True
"""


@pytest.fixture(autouse=True)
def problems(in_a_scratch_folder):
    shutil.copy(Path(__file__).with_name("problems.py"), ".")


def run(env, overrides="", replicates=1):
    method = "" if "agent.method" in overrides else "agent.method=pomcp"
    return compute(f"task=pomdp {method} env=problems.{env} {overrides}", replicates)


@pytest.mark.parametrize("at", [0, 4])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("high", "an observation outside"),
        ("negative", "an observation outside"),
        ("nan", "not a finite number"),
        ("huge", "not a finite number"),
        ("stuck", "no action is legal|out of range or not legal"),
        ("rollout", "out of range or not legal"),
        ("prior", "visits from 0"),
        ("index", "outside an array"),
    ],
)
def test_a_bad_model_fails_with_its_fault(fault, message, at):
    untuned = "agent.exploration=1 agent.backup=mean agent.simulations=1"
    for search in (untuned, "agent.simulations=200"):
        with pytest.raises(InputError, match=f"Faulty.*({message})"):
            run("Faulty", f"env.fault={fault} env.at={at} {search}")
    assert run("Faulty", "agent.simulations=200")["total_reward"][0] == 6


@pytest.mark.long
@pytest.mark.parametrize(
    ("fault", "message"),
    [("high", "outside 0"), ("nan", "finite"), ("stuck", "is legal"), ("index", "an array")],
)
def test_a_bad_model_has_no_tables(fault, message):
    with pytest.raises(InputError, match=f"Faulty.*{message}"):
        run("Faulty", f"env.fault={fault} env.at=4 agent.method=tables")


@pytest.mark.long
def test_a_bad_cell_fails_alone():
    cli("sweep -m task=pomdp env=problems.Faulty env.fault=none,high replicates=2 out=out", code=1)
    assert (status("out")["done"], status("out")["failed"]) == (2, 2)
    assert "an observation outside" in cli("status out")


def test_the_planner_never_looks_past_the_end():
    rows = run("Faulty", "env.fault=nan env.at=6 agent.simulations=10 agent.max_depth=50")
    assert rows["simulated_steps"][0] == 10 * (6 + 5 + 4 + 3 + 2 + 1)
    assert rows["discounted_return"][0] == pytest.approx(sum(0.95**now for now in range(6)))


@pytest.mark.parametrize("search", ["", "agent.reuse_tree=true", "agent.backup=best"])
def test_it_tells_many_observations_apart_and_keeps_fractions_in_states(search):
    rows = run("Safe", f"env.codes=37 env.price=0.25 agent.simulations=20000 {search}", 20)
    assert set(rows["total_reward"]) == {9.75} and not any(rows["refills"])


def test_the_exploration_follows_the_scale_of_the_rewards():
    assert run("Faulty")["exploration"] == [1]
    assert run("Safe", "env.price=1000 agent.backup=mean")["exploration"] == [1010]


@pytest.mark.parametrize("fault", ["nan", "huge"])
def test_the_best_action_does_not_hide_a_bad_reward(fault):
    """Only the tree reaches the last step, and the planner would learn to step around it."""
    search = "agent.backup=best agent.exploration=1 agent.simulations=50"
    with pytest.raises(InputError, match="not a finite number"):
        run("Faulty", f"env.max_steps=2 agent.believes.fault={fault} agent.believes.at=1 {search}")


def test_an_inherited_parameter_takes_a_plain_new_default():
    assert cell_of("task=pomdp env=problems.Untidy").env.discount == 1
    assert "at most 1" in cli("sweep task=pomdp env=problems.Untidy env.discount=2 out=o", code=2)


@pytest.mark.full
def test_the_agent_sees_which_actions_are_legal_and_imagines_no_others():
    """The first door is open half the time. Its prize is 5, and the second door's is 1."""
    rows = run("Untidy", "task.trace=true", 400)
    assert {tuple(each) for each in rows["trace.reward"]} == {(0, 5), (0, 1)}
    assert_mean(rows["total_reward"], 3)


@pytest.mark.full
def test_draws_from_numpys_global_generator_belong_to_their_replicate():
    cell = cell_of("task=pomdp env=problems.Untidy agent.simulations=20")
    whole, part = (cell.task.run(cell, range(first, 40), ())["total_reward"] for first in (0, 10))
    assert list(whole[10:]) == list(part) == list(run("Untidy", "", 40)["total_reward"][10:])


@pytest.mark.full
def test_a_write_into_theta_is_refused():
    with pytest.raises(InputError, match="Untidy writes into theta"):
        run("Untidy", "env.spends=true")


@pytest.mark.full
@pytest.mark.filterwarnings("ignore:Complete")
def test_a_constant_from_a_data_file_is_never_stale():
    grid = "task=pomdp env=paid.Paid agent.simulations=5 replicates=1"
    Path("paid.py").write_text(PAID)
    for pay in (2, 7):
        Path("pay.txt").write_text(f"{pay} 0")
        assert list(sweep(grid, env={})["total_reward"]) == [pay]


def test_an_exhausted_belief_is_refilled_and_counted():
    search = "env.codes=40 agent.simulations=5000 agent.backup=best"
    few = run("Safe", f"{search} agent.particles=30", 60)
    assert sum(few["refills"]) > 10 and all(few["finished"])
    assert np.mean(few["total_reward"][few["refills"] > 0] == 9) > 0.25  # a guess is right 1 in 10
    impossible = run("Safe", f"{search} agent.believes.lowest=500", 60)
    assert all(impossible["refills"] == 1)
    assert_mean(impossible["total_reward"], 2 - 1)


@pytest.mark.long
def test_a_model_can_refill_the_belief_and_value_leaves():
    rows = run("Told", "agent.believes.lowest=5000 agent.simulations=100", 20)
    assert set(rows["total_reward"]) == {9} and all(rows["refills"] == 1)


def test_a_planner_takes_only_actions_that_the_world_offers():
    rows = run("Safe", "env.may_leave=false agent.believes.may_leave=true env.price=100", 200)
    assert set(rows["total_reward"]) == {0, 10}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("env=problems.Uncounted", "Uncounted.actions=None is not allowed"),
        ("env=problems.Misspelt", "roll_out would never be called: did you mean rollout?"),
        ("env=problems.Faulty env.max_steps=0", "env.max_steps=0 is not allowed"),
        ("env=tiger agent.believes.acuracy=0.5", "agent.believes.accuracy"),
        ("env=tiger agent.believes.accuracy=2", "at most 1"),
        ("env=rocksample agent.believes.rock_x=[1] agent.believes.rock_y=[1]", "6 actions"),
        ("env=rocksample env.size=3", "below env.size=3"),
        ("env=rocksample agent.simulations=1000000 agent.reuse_tree=true", "GB"),
    ],
)
def test_what_cannot_work_is_refused(overrides, message):
    assert message in cli(f"sweep task=pomdp {overrides} out=out", code=2)


@pytest.mark.parametrize(
    ("env", "message"), [("Rounded", "write 0.0"), ("Blurred", "whole numbers")]
)
def test_a_fraction_is_never_rounded_in_silence(env, message):
    with pytest.raises(InputError, match=f"^{env}: .*{message}"):
        run(env)


@pytest.mark.full
def test_without_numba_the_rows_are_the_same():
    grid = "task=pomdp env=problems.Safe env.codes=5 agent.simulations=60 agent.particles=20"
    grid += " agent.method=pomcp"
    plain = {"NUMBA_DISABLE_JIT": "1", "PYTHONWARNINGS": "ignore"}
    assert sweep(f"{grid} replicates=8", "a").equals(sweep(f"{grid} replicates=8", "b", env=plain))


@pytest.mark.long
def test_the_starter_passes_its_own_tests():
    assert "task=pomdp env=press" in cli("new press --pomdp")
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd="press", capture_output=True)
    assert done.returncode == 0, done.stdout.decode()


def test_theta_holds_the_numbers_among_the_parameters():
    class Inner(Params):
        rate: float = 0.5

    class Mixed(Params):
        size: int = 7
        inner: Inner = Inner()
        side: Literal["left", "right"] = "right"
        limit: float | None = None
        pays: tuple[float, ...] = (1.0, 2.5)
        label: str = "text"
        extra: tuple[int, ...] | None = None

    theta = theta_of(Mixed(), {"grid": np.eye(2)})[0]
    assert theta.dtype.names == ("size", "inner", "side", "limit", "pays", "grid")
    assert (theta.size, theta.inner.rate, theta.side, theta.pays[1]) == (7, 0.5, 1, 2.5)
    assert np.isnan(theta.limit) and theta.grid[1, 1] == 1
