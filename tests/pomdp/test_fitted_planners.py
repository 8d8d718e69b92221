"""Fits of planners to people's steps, against plain recursion and the agents of ``task=pomdp``."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special
from support import cell_of, cli, compute

import decisionsim
from decisionsim import InputError
from decisionsim.tasks.choices.problems import bound

pytestmark = pytest.mark.long

RESTLESS = """discount: 0.95\nvalues: reward\nstates: 2\nactions: 3\nobservations: 2
T: * uniform\nT: 2\n0.97 0.03\n0.03 0.97
O: * : * : 0 1\nO: 2\n0.85 0.15\n0.15 0.85
R: * : * : * : * 10\nR: 2 : * : * : * -1\nR: 0 : 0 : * : * -100\nR: 1 : 1 : * : * -100
"""
"""A tiger that may change doors, so that hardly two histories lead to one belief."""


def people(overrides, episodes=10, count=1):
    """Save episodes of ``task=pomdp`` as a table."""
    rows = compute(f"task=pomdp task.trace=true {overrides}", episodes * count)
    episode = np.repeat(range(episodes * count), rows["steps"])
    steps = {x: np.concatenate(rows[f"trace.{x}"]) for x in ("action", "observation", "reward")}
    frame = pd.DataFrame({"participant": episode // episodes, "episode": episode, **steps})
    frame.to_csv("people.csv", index=False)
    return frame


def fitted(overrides):
    rows = compute(f"task=fit task.folds=0 env.data=people.csv {overrides}")
    row = {name: column[0] for name, column in rows.items()}
    return row | dict(zip(row["parameters.name"], row["parameters.estimate"], strict=True))


def naive_nll(frame, temperature, depth, accuracy=0.85, discount=0.95, hazard=0.0, lapse=0.0):
    def after(belief, heard):
        belief += hazard * (1 - 2 * belief)
        right = accuracy if heard else 1 - accuracy
        chance = belief * right + (1 - belief) * (1 - right)
        return chance, belief * right / chance

    @cache
    def values(belief, steps):
        if not steps:
            return np.zeros(3)
        anew, branches = max(values(0.5, steps - 1)), (after(belief, 0), after(belief, 1))
        later = sum(p * max(values(round(b, 14), steps - 1)) for p, b in branches)
        now = np.array([110 * belief - 100, 10 - 110 * belief, -1])
        return now + discount * np.array([anew, anew, later])

    total = 0.0
    for _, episode in frame.groupby("episode"):
        belief = 0.5
        for now, step in enumerate(episode.itertuples()):
            low, high = (
                special.softmax(values(belief, min(int(depth) + more, 20 - now)) / temperature)
                for more in (0, 1)
            )
            total -= np.log((1 - lapse) * (low + depth % 1 * (high - low)) + lapse / 3)[step.action]
            belief = after(belief, step.observation)[1] if step.action == 2 else 0.5
    return total


TIGER = "env=tiger agent=optimal"


@pytest.mark.parametrize("depth", [1, 3, 2.25, None])
def test_the_likelihood_is_that_of_plain_recursion(depth):
    frame = people(f"{TIGER} agent.temperature=5", 3)
    given = {"temperature": 4, "believes.accuracy": 0.7, "believes.discount": 0.8, "lapse": 0.1}
    keys = " ".join(f"agent.fix.{key}={x}" for key, x in given.items())
    found = fitted(f"{TIGER} {keys} agent.fix.max_depth={depth or 'null'}")
    assert found["nll"] == pytest.approx(naive_nll(frame, 4, depth or 20, 0.7, 0.8, lapse=0.1))


def test_the_estimates_are_those_of_a_plain_search():
    frame = people(f"{TIGER} agent.temperature=2 agent.max_depth=3 agent.believes.accuracy=0.75")
    found = fitted(f"{TIGER} agent.fix.max_depth=3 agent.box.believes.accuracy=[0.55,0.99]")
    best = optimize.minimize(
        lambda x: naive_nll(frame, x[0], 3, x[1]), [2, 0.75], method="Nelder-Mead", tol=1e-7
    )
    assert found["parameters.estimate"] == pytest.approx(best.x, rel=1e-3)
    assert (abs(best.x - [2, 0.75]) < 3 * found["parameters.se"]).all()


def test_a_file_whose_beliefs_are_too_many_is_solved_at_each_step():
    Path("restless.pomdp").write_text(RESTLESS)
    problem = "env=pomdp_file env.path=restless.pomdp env.max_steps=20 agent=optimal"
    frame = people(f"{TIGER} agent.temperature=5", 3)
    keys = "agent.fix.temperature=4 agent.fix.believes.discount=0.9"
    found = fitted(f"{problem} {keys} agent.fix.max_depth=3.5")
    assert found["nll"] == pytest.approx(naive_nll(frame, 4, 3.5, discount=0.9, hazard=0.03))
    with pytest.raises(ValueError, match=r"too many beliefs lie ahead.*max_depth"):
        fitted(f"{problem} {keys}")


def checked(overrides, replicates):
    """The statistics of the table, and of simulations at fixed values."""
    cell = bound(cell_of(f"task=fit env.data=people.csv {overrides}"))
    rows = cell.task.simulate(cell, cell.agent.at({}), range(replicates))
    return rows["statistics.real"][0], rows["statistics.simulated"]


@pytest.mark.parametrize(
    ("agent", "settings"),
    [
        ("optimal", "temperature=3 max_depth=2 believes.accuracy=0.95"),
        pytest.param(
            "pomcp",
            "temperature=1 max_depth=3 believes.accuracy=0.75 believes.discount=0.7 simulations=30",
            marks=pytest.mark.full,
        ),
    ],
)
def test_a_simulation_acts_as_the_agent_of_a_sweep_does(agent, settings):
    own, fixed = (" ".join(f"agent.{x}{y}" for y in settings.split()) for x in ("", "fix."))
    people(f"env=tiger agent={agent} {own}" + " agent.method=pomcp" * (agent == "pomcp"), 300)
    real, simulated = checked(f"env=tiger agent={agent} {fixed} agent.fix.lapse=0", 30)
    is_near = abs(real - simulated.mean(axis=0)) <= 4 * simulated.std(axis=0)
    assert is_near[~np.isnan(simulated.mean(axis=0))].all() and is_near.sum() > 7


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("observation", 2, "row 2: the observation is 2, and not 0 to 1"),
        ("action", 0, "row 2: in env=tiger, no episode goes on after the action 0 with the obs"),
        ("episode", 0, "row 21: the episode goes on after env.max_steps=20"),
        ("episode", 2, "row 42, column episode: '2' comes back after another episode"),
        ("action", None, "row 2, column action: '' is no action, yet the episode goes on"),
        ("observation", None, "row 2, column observation: '' is not a number"),
    ],
)
def test_a_step_that_cannot_be_is_named(column, value, message):
    frame = people(f"{TIGER} agent.temperature=5", 3)
    frame.loc[0, "observation"] = 1
    frame.loc[20 * (column == "episode"), column] = value
    frame.to_csv("people.csv", index=False)
    with pytest.raises(ValueError, match=message):
        fitted(TIGER)


def test_gaps_that_hide_no_step_leave_the_likelihood_as_it_is():
    """A missed last step, a missed step that was repeated, and a last one without observation."""
    frame = people(f"{TIGER} agent.temperature=5", 3).assign(trial=range(60))
    messy = frame.assign(episode=frame["episode"].map("round {}".format))
    messy.loc[19, "observation"] = messy.loc[39, "action"] = None
    messy = pd.concat([messy[:5], messy[5:6].assign(action=None), messy[5:]])
    messy.to_csv("people.csv", index=False)
    found = fitted(f"{TIGER} agent.fix.temperature=4")
    assert found["nll"] == pytest.approx(naive_nll(frame.drop(39), 4, 20))


def test_named_actions_are_not_taken_in_the_order_of_the_alphabet():
    frame, names = people(f"{TIGER} agent.temperature=5", 3), ["left", "right", "listen"]
    frame.assign(action=np.array(names)[frame["action"]]).to_csv("people.csv", index=False)
    keys = "agent.fix.temperature=4 agent.fix.max_depth=2"
    with pytest.raises(InputError, match="in the problem's order"):
        fitted(f"{TIGER} {keys}")
    found = fitted(f"{TIGER} {keys} env.options=[left,right,listen]")
    assert found["nll"] == pytest.approx(naive_nll(frame, 4, 2))
    Path("named.pomdp").write_text(RESTLESS.replace("actions: 3", "actions: left right listen"))
    found = fitted(f"env=pomdp_file env.path=named.pomdp env.max_steps=20 agent=optimal {keys}")
    assert found["nll"] == pytest.approx(naive_nll(frame, 4, 2, hazard=0.03))


def test_an_episode_that_particles_cannot_follow_is_named():
    """Without tables, nothing else knows that a move shows nothing of a rock."""
    steps = {"participant": 1, "episode": [0, 0, 1, 1], "action": 0, "observation": [0, 0, 1, 0]}
    pd.DataFrame(steps).to_csv("people.csv", index=False)
    with pytest.raises(ValueError, match="row 4: the belief is lost"):
        fitted(f"env=rocksample agent=pomcp env.options=[{','.join(map(str, range(13)))}]")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("agent=optimal", "needs the problem in which people acted"),
        ("agent=pomcp env=tiger task.pool=group", "needs a log_density"),
        ("agent=optimal env=rocksample", "needs exact tables"),
        (f"{TIGER} agent.box.believes.accuracy=[0.5,2]", "at most 1"),
    ],
)
def test_what_cannot_be_fitted_is_refused(overrides, message):
    with pytest.raises(InputError, match=message):
        fitted(overrides)


@pytest.mark.full
def test_a_planner_is_checked_recovered_and_compared_with_another_model():
    people(f"{TIGER} agent.temperature=2 agent.believes.accuracy=0.75", 5, 3)
    cli(
        "sweep -m task=fit,fit_check,fit_recovery env=tiger agent=optimal,q_learning replicates=5 "
        "env.data=people.csv env.columns.outcome=reward agent.box.believes.accuracy=[0.55,0.99] "
        "task.dataset=0 backend.workers=1 out=o"
    )
    fits = decisionsim.load("o", filter={"task": "fit"}).to_pandas().groupby("agent")["bic"].sum()
    assert fits["optimal"] < fits["q_learning"] - 100
    found = (
        decisionsim.load("o", "parameters", filter={"task": "fit_recovery"})
        .to_pandas()
        .dropna(subset="true")
    )
    found = found[found["name"] == "believes.accuracy"]
    assert len(found) == 3 and (abs(found["estimate"] - found["true"]) < 0.05).all()


@pytest.mark.full
def test_a_group_has_a_posterior():
    frame = people(f"{TIGER} agent.temperature=2 agent.believes.accuracy=0.75", 4, 6)
    keys = {"env": "tiger", "agent.box.believes.accuracy": (0.55, 0.99), "backend.workers": 1}
    fits = decisionsim.fit("optimal", frame, keys, pool="group", folds=0, out="o")
    assert fits["converged"].all() and (abs(fits["believes.accuracy"] - 0.75) < 0.03).all()
