import itertools
import random

import numpy as np
import pytest
from support import assert_same_mean, cell_of, compute, sweep

import decisionsim
from decisionsim.tasks.impulsivity import bandit, basis


def action_values(value, arms, gamma, h, cap):
    """The three Q of a state, given any value function over triples of (pulls, rewards)."""

    def before_replacement(state):
        renewed = (value((*state[:j], (0, 0), *state[j + 1 :])) for j in range(3))
        return (1 - h) * value(state) + h / 3 * sum(renewed)

    found = []
    for i, (n, r) in enumerate(arms):
        mean = (r + 1) / (n + 2)
        paid, failed = (
            (*arms[:i], (n + 1, r + won) if n < cap else (n, r), *arms[i + 1 :]) for won in (1, 0)
        )
        found.append(
            mean
            + gamma * (mean * before_replacement(paid) + (1 - mean) * before_replacement(failed))
        )
    return found


def first_best(values):
    return next(i for i, value in enumerate(values) if value >= max(values) - 1e-9)


def number(arm):
    return arm[0] * (arm[0] + 1) // 2 + arm[1]


def brute_force(gamma, h, cap):
    states = list(
        itertools.product([(n, r) for n in range(cap + 1) for r in range(n + 1)], repeat=3)
    )
    value = dict.fromkeys(states, 0.0)
    for _ in range(int(-28 / np.log(gamma))):
        value = {s: max(action_values(value.get, s, gamma, h, cap)) for s in states}
    return value, {s: first_best(action_values(value.get, s, gamma, h, cap)) for s in states}


@pytest.mark.parametrize(
    ("gamma", "h", "cap"), [(0.65, 0.08, 3), (0.9, 0.3, 2), (0.8, 0, 2), (0.7, 1, 1)]
)
def test_the_tabular_solver_against_plain_value_iteration(gamma, h, cap):
    value, policy = brute_force(gamma, h, cap)
    solution = bandit.solve(
        cell_of(f"task=bandit agent.gamma={gamma} agent.p={h} agent.cap={cap}").agent
    )
    assert solution.u0 == pytest.approx(value[((0, 0),) * 3], abs=1e-7)
    assert {state: solution.policy[tuple(map(number, state))] for state in policy} == policy


@pytest.mark.long
def test_the_spline_solver_against_plain_least_squares():
    setting = (
        "agent.cap=6 agent.spline.mean_bases=4 agent.spline.grid_pulls=[0,1,2,4] "
        "agent.spline.grid_shares=4"
    )
    agent = cell_of(f"task=bandit agent.solver=bspline agent.gamma=0.5 {setting}").agent
    arms = [(n, r) for n in range(7) for r in range(n + 1)]
    psi, grid = (
        basis.features(agent.spline, 6),
        [arms[at] for at in basis.fitting_grid(agent.spline, 6)],
    )
    triples = list(itertools.product(grid, repeat=3))
    design = np.array(
        [
            sum(
                np.outer(psi[number(a)], psi[number(b)]) for a, b in itertools.permutations(s, 2)
            ).ravel()
            / 2
            for s in triples
        ]
    )
    inverse, table = np.linalg.pinv(design, rcond=1e-11), np.zeros((len(arms), len(arms)))

    def value(state):
        a, b, c = map(number, state)
        return table[a, b] + table[a, c] + table[b, c]

    for _ in range(26):
        targets = [max(action_values(value, state, 0.5, 0.08, 6)) for state in triples]
        table = psi @ (inverse @ targets).reshape(12, 12) @ psi.T
    solution = bandit.solve(agent)
    assert solution.u0 == pytest.approx(value(((0, 0),) * 3), abs=1e-6)
    own, gain, features = solution.policy
    for state in random.Random(0).sample(list(itertools.product(arms, repeat=3)), 100):
        at = list(map(number, state))
        scores = [own[x] + gain[x] @ (features[at].sum(axis=0) - features[x]) for x in at]
        np.testing.assert_allclose(
            np.diff(scores), np.diff(action_values(value, state, 0.5, 0.08, 6)), atol=1e-6
        )


@pytest.mark.long
def test_the_world_against_a_plain_loop():
    policy, chance = brute_force(0.65, 0.08, 3)[1], random.Random(0)

    def shown(n, r):
        return (
            (n, r) if n <= 3 else (3, min(max(int((r + 1) / (n + 2) * 5 + 0.5 + 1e-12) - 1, 0), 3))
        )

    def run():
        chances, arms = chance.choices((0.8, 0.5, 0.3), k=3), [(0, 0)] * 3
        total, best, novel, taken = 0, 0, None, []
        for _ in range(200):
            arm = policy[tuple(shown(*each) for each in arms)]
            won = chance.random() < chances[arm]
            total, best, arms[arm] = (
                total + won,
                best + max(chances),
                (arms[arm][0] + 1, arms[arm][1] + won),
            )
            taken += [] if novel is None else [arm == novel]
            if (novel := chance.randrange(3) if chance.random() < 0.15 else None) is not None:
                chances[novel], arms[novel] = chance.choice((0.8, 0.5, 0.3)), (0, 0)
        return total / 200, np.mean(taken), 100 * total / best

    rows = compute("task=bandit agent.cap=3 env.p=0.15 env.n_trials=200", 20_000)
    for name, values in zip(
        ("mean_reward", "p_novel", "pct_max"), np.array([run() for _ in range(1500)]).T, strict=True
    ):
        assert_same_mean(rows[name], values)


@pytest.mark.long
def test_start_values():
    rows = sweep("task=bandit agent.gamma=0.65,0.99 agent.cap=4,20 env.n_trials=1 replicates=1")
    np.testing.assert_allclose(rows["u0"], [1.652341, 1.652820, 67.979810, 69.409085], atol=1e-5)
    assert list(rows["sweeps"][[1, 3]]) == [9, 44]


REFERENCE = {  # u0; NI reward; differences; cross-over; p_novel; F of reward; F of p_novel
    "tabular": (
        [1.652820, 69.409085],
        [0.6811, 0.6414],
        [-0.0098, -0.0077, -0.0037, 0.0023],
        0.135,
        [0.448, 0.429, 0.531, 0.556],
        [2340, 175, 54],
        [21, 101000, 198],
    ),
    "bspline": (
        [1.652019, 68.387340],
        [0.6784, 0.6417],
        [-0.0091, -0.0081, -0.0057, 0.0008],
        0.18,
        [0.437, 0.417, 0.559, 0.551],
        [1900, 450, 34],
        [65, 114000, 18],
    ),
}


@pytest.mark.parametrize("solver", REFERENCE)
@pytest.mark.full
def test_the_papers_design_against_an_independent_prototype(solver):
    u0, patient, gaps, crossing, novel, reward_f, novel_f = REFERENCE[solver]
    rows = sweep(f"+experiment=burk_5d agent.solver={solver} env.n_trials=250000")
    means = rows.groupby(["agent.gamma", "env.p"]).mean(numeric_only=True)
    np.testing.assert_allclose(means["u0"].xs(0.02, level=1), u0, atol=1e-4)
    assert (abs(means["mean_reward"][0.99][[0.04, 0.2]] - patient) <= [0.0025, 0.0013]).all()
    tests = (
        decisionsim.compare("out", "mean_reward", {"agent.gamma": 0.65}, {"agent.gamma": 0.99})
        .to_pandas()
        .set_index("env.p")
    )
    assert (
        abs(tests["difference"][[0.02, 0.04, 0.08, 0.2]] - gaps) <= [0.0013, 0.0008, 0.0007, 0.0005]
    ).all()
    assert tests["d_paired"][0.04] < 0 < tests["d_paired"][0.2]
    assert np.interp(0, tests["difference"][2:], tests.index[2:]) == pytest.approx(
        crossing, abs=0.015
    )
    np.testing.assert_allclose(
        means["p_novel"].unstack()[[0.02, 0.2]].to_numpy().ravel(), novel, atol=0.01
    )
    for output, expected, factor in (("mean_reward", reward_f, 1.5), ("p_novel", novel_f, 2)):
        # The prototype, like the paper, takes sessions as independent.
        table = decisionsim.anova("out", output, "env.p", "agent.gamma", paired=False)
        ratio = table["F"].to_numpy()[:3] / expected
        assert (abs(np.log(ratio)) <= np.log(factor)).all()


@pytest.mark.full
def test_believing_in_more_replacement_pays_in_a_volatile_world():
    rows = sweep(
        "+experiment=burk_5f agent.solver=tabular agent.gamma=0.99 env.p=0.2 replicates=20"
    )
    assert rows.groupby("agent.p")["mean_reward"].mean().is_monotonic_increasing
