"""Problems as tables: files, listed transitions, the ideal observer and ``plan``."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from naive_tiger import tiger_values
from support import assert_mean, cli, compute

import decisionsim
from decisionsim import InputError
from decisionsim.tasks.impulsivity import beads
from decisionsim.tasks.impulsivity.induction import BeadsGame
from decisionsim.tasks.pomdp.cassandra import parse

HEAD = "discount: 0.95\nstates: left right\nactions: a b listen\nobservations: l r\n"
TIGER = f"""{HEAD}values: reward
T: * uniform
T: listen identity
O: * uniform
O: listen
0.85 0.15
0.15 0.85
R: * : * : * : * 10
R: listen : * : * : * -1
R: a : left : * : * -100
R: b : right : * : * -100
"""
RESPELT = f"""# the same, in the format's other forms
{HEAD}values : cost
start include: left 1
T:*:*:* 0.5
T: 1 : left reset
T: listen : left
1 0
T: listen : 1 : 0 0
T: listen : 1 : 1 1.0
O: * : * : * .5
O: listen : left 8.5e-1 0.15  # a comment
O: listen : right : l 0.15
O: listen : right : r 0.85
R: * : * -10 -10 -10 -10
R: listen : * : * 1 1
R: a : left : * : l 100
R: a : left : * : r 100
R: b : right : * +100 100
"""


@pytest.fixture(autouse=True)
def files(in_a_scratch_folder):
    shutil.copy(Path(__file__).with_name("problems.py"), ".")
    Path("tiger.pomdp").write_text(TIGER)


def test_every_form_of_an_entry_gives_the_same_tables():
    plain, other = parse(TIGER), parse(RESPELT)
    assert plain.outcomes.tolist() == other.outcomes.tolist() and len(plain.outcomes) == 20
    assert list(plain.start) == list(other.start) == [0.5, 0.5]


@pytest.mark.parametrize(
    ("line", "start"),
    [(": right", [0, 1]), (": 0", [1, 0]), (" exclude: left", [0, 1]), (": .2 .8", [0.2, 0.8])],
)
def test_the_forms_of_the_start(line, start):
    assert list(parse(f"{TIGER}start{line}").start) == start


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.85 0.15\n", "0.85 0.25\n", "O: listen : left must .* sum to 1.1"),
        ("0.85 0.15\n", "0.85\n", "line 9: this entry needs 4 finite numbers, and has 3"),
        ("R: listen", "R: lissen", "line 13: lissen is none of the 3 actions.*listen"),
        ("-100\n", "lots\n", "line 14: 'lots' is no number"),
        ("discount: 0.95\n", "", "needs a line discount"),
        ("T: * uniform", "", "T: a : left"),
        ("discount", "<xml>", "does not begin as a POMDP file"),
    ],
)
def test_a_bad_file_is_refused_with_its_fault(old, new, message):
    with pytest.raises(InputError, match=message):
        parse(TIGER.replace(old, new, 1))


def test_the_ideal_observer_of_the_tiger_has_its_exact_values():
    history, lead = [], 0
    for now, heard in enumerate([1, 1, 0, 1, 1]):
        found = decisionsim.plan("tiger", history, agent="optimal")
        assert found.values == pytest.approx(tiger_values(lead, 20 - now), abs=1e-9)
        assert found.belief[1] == pytest.approx(1 / (1 + (0.15 / 0.85) ** lead))
        history, lead = [*history, (2, heard)], lead + 2 * heard - 1
    near = decisionsim.plan("tiger", history, agent="optimal", max_depth=3, temperature=2)
    assert near.values == pytest.approx(tiger_values(lead, 3))
    assert near.chances == pytest.approx(np.exp(near.values / 2) / np.exp(near.values / 2).sum())


@pytest.mark.parametrize("depth", [20, 4])
def test_the_point_based_solution_meets_the_exact_one(depth):
    found = decisionsim.plan("tiger", [(2, 1)], max_depth=depth)
    assert found.method == "tables"
    assert found.values == pytest.approx(tiger_values(1, min(depth, 19)), abs=0.02)


def test_a_file_takes_names_and_the_agent_passes_over_what_cannot_be():
    found = decisionsim.plan(
        "tiger.pomdp", [("listen", "r")], agent="optimal", env={"max_steps": 5}
    )
    assert found.belief == pytest.approx({"left": 0.15, "right": 0.85})
    assert found.values == pytest.approx(tiger_values(1, 4)) and not found.belief_lost
    sure = decisionsim.plan("tiger", [(2, 0), (2, 1)], agent="optimal", believes={"accuracy": 1})
    assert sure.belief_lost and sure.belief == {0: 1} and sure.values.argmax() == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"history": [(3, 0)]}, "has the action 3: use 0 to 2"),
        ({"history": [2, 0]}, r"give \(action, observation\)"),
        ({"history": [(2, 0)] * 20}, "leaves none"),
        ({"simulation": 5}, "did you mean simulations"),
        ({"believes": {"accuracy": 2}}, "at most 1"),
    ],
)
def test_plan_refuses_what_cannot_work(arguments, message):
    with pytest.raises(InputError, match=message):
        decisionsim.plan("tiger", **arguments)


@pytest.mark.long
def test_beads_have_the_values_of_their_own_solver():
    values, _ = beads.solve(BeadsGame(1.0, 0.75, 0.75, 0.1, 10.0, -12.0, 20))
    rows = compute(
        "task=pomdp env=beads agent=optimal task.trace=true task.trace_values=true", 2000
    )
    assert rows["lower_bound"][0] == rows["upper_bound"][0] == pytest.approx(values[0, 0].max())
    assert_mean(rows["discounted_return"], values[0, 0].max())
    for seen, *trace in zip(
        *(rows[x] for x in ("trace.observation", "values.step", "values.action", "values.value")),
        strict=True,
    ):
        zeros = np.cumsum([0, *(seen == 0)])
        assert np.allclose(trace[2], values[trace[0], zeros[trace[0]], trace[1]])


@pytest.mark.long
def test_random_files_lie_within_their_bounds():
    """Their beliefs never repeat. Short episodes are solved by trying every history."""
    rng = np.random.default_rng(0)
    for number in range(4):
        moves, sights = rng.dirichlet([0.4] * 4, (3, 4)), rng.dirichlet([0.4] * 2, (3, 4))
        pays, text = rng.normal(size=(3, 4)), "discount: .9 states: 4 actions: 3 observations: 2"
        for action in range(3):
            for key, table in (("T", moves), ("O", sights)):
                text += f"\n{key}: {action} " + " ".join(map(str, table[action].flat))
            text += "".join(f"\nR:{action}:{s}:*:* {pays[action, s]}" for s in range(4))
        Path(path := f"{number}.pomdp").write_text(text)

        def naive(mass, steps, moves=moves, sights=sights, pays=pays):
            later = (mass @ moves)[:, None] * sights.transpose(0, 2, 1)
            future = [
                sum(naive(x, steps - 1).max() for x in row) if steps > 1 else 0 for row in later
            ]
            return pays @ mass + 0.9 * np.array(future)

        exact = naive(np.full(4, 0.25), 5)
        for agent, error in (("optimal", 1e-9), ("pomcp", 0.01)):
            found = decisionsim.plan(path, agent=agent, env={"max_steps": 5})
            assert found.values == pytest.approx(exact, abs=error)
        grid = f"task=pomdp env=pomdp_file env.path={path} agent=optimal agent.simulations=100"
        rows = compute(f"{grid} env.max_steps={20 if number % 2 else 80}", 400)
        mean, error = rows["discounted_return"].mean(), rows["discounted_return"].std() / 20
        lower, upper = rows["lower_bound"][0], rows["upper_bound"][0]
        assert lower - 4 * error < mean < upper + 4 * error and lower <= upper < lower + 0.5


@pytest.mark.long
def test_a_sweep_of_a_file_traces_the_belief():
    Path("deaf.pomdp").write_text(TIGER.replace("0.85", "0.5").replace("0.15", "0.5"))
    grid = "task=pomdp env=pomdp_file env.path=tiger.pomdp env.max_steps=3 agent=optimal"
    grid += " agent.believes.path=null,deaf.pomdp task.trace_belief=true"
    cli(f"sweep -m {grid} replicates=2 out=o")
    table = decisionsim.load("o", table="belief").to_pandas()
    second = table[table["step"] == 1]
    assert set(second["chance"].round(6)) == {0.15, 0.5, 0.85}
    assert set(second["state"]) == {"left", "right"}


@pytest.mark.long
@pytest.mark.parametrize(
    ("slip", "message"),
    [
        ("start", "initial does not draw"),
        ("chance", "next states or observations, for action 2 in the state 0"),
        ("reward", "its rewards, for action 0"),
        ("sum", "sum to 1"),
    ],
)
def test_a_list_that_step_does_not_follow_is_refused(slip, message):
    grid = "task=pomdp env=problems.Listed agent=optimal"
    assert compute(grid)["lower_bound"][0] == pytest.approx(0.95 * 0.8)
    with pytest.raises(InputError, match=message):
        compute(f"{grid} env.slip={slip}")


@pytest.mark.full
def test_the_tables_foresee_seeing_which_actions_are_legal():
    rows = compute("task=pomdp env=problems.Untidy task.trace=true", 400)
    assert rows["trace.value"][0][0] == pytest.approx(3, abs=0.02)
    assert {tuple(each) for each in rows["trace.reward"]} == {(0, 5), (0, 1)}


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "lower", "upper"),
    [
        ("4x3.95", 1.889, 1.899),
        ("cheese.95", 3.479, 3.487),
        ("network", 293.19, 293.46),
        ("Hallway", 0.989, 1.211),
        ("TagAvoid", -6.26, -1.66),
    ],
)
def test_the_standard_files_meet_sarsops_bounds(name, lower, upper):
    path = Path(os.environ.get("DECISIONSIM_REFERENCE_DATA", "")) / f"pomdp/{name}.pomdp"
    if not path.exists():
        pytest.skip("DECISIONSIM_REFERENCE_DATA has no pomdp folder")
    rows = compute(
        f"task=pomdp env=pomdp_file env.path={path} env.max_steps=300 agent=optimal", 100
    )
    assert lower - 1e-4 * abs(lower) <= rows["lower_bound"][0] <= upper
    assert rows["upper_bound"][0] >= lower
    assert_mean(rows["discounted_return"], rows["lower_bound"][0])
