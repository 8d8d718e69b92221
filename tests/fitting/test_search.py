import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special

from decisionsim.fitting.comparison import confusion, random_effects, wins
from decisionsim.fitting.ranges import AXIS, axis_of, position_of, value_at
from decisionsim.fitting.search import SearchEffort, minimise


def lowest(function, dimensions):
    found = minimise(lambda points, _: function(points)[:, None], dimensions, 1, SearchEffort())
    assert found.converged[0]
    return found.points[0], found.losses[0], found.hessians[0]


@given(st.integers(1, 6), st.integers(0, 10**6))
def test_a_quadratic_whose_minimum_may_lie_outside_the_cube(dimensions, seed):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(dimensions + 1, dimensions)) * 10 ** rng.uniform(0, 1.5, dimensions)
    target = matrix @ rng.uniform(-0.5, 1.5, dimensions)
    exact = optimize.lsq_linear(matrix, target, (0, 1), method="bvls")
    _, loss, hessian = lowest(lambda x: ((x @ matrix.T - target) ** 2).sum(axis=1) / 2, dimensions)
    assert loss == pytest.approx(exact.cost, abs=1e-4)
    np.testing.assert_allclose(hessian, matrix.T @ matrix, atol=0.1)


def test_a_curved_valley():
    point, loss, _ = lowest(lambda x: optimize.rosen(4 * x.T - 2), 4)
    assert loss < 1e-5 and point == pytest.approx([0.75] * 4, abs=1e-3)


def test_the_best_of_several_basins():
    def camel(points):
        x, y = (points * [6, 4] - [3, 2]).T
        return (4 - 2.1 * x**2 + x**4 / 3) * x**2 + x * y + (4 * y**2 - 4) * y**2

    assert lowest(camel, 2)[1] == pytest.approx(-1.0316285, abs=1e-6)


def test_kinks_and_stairs():
    assert lowest(lambda x: abs(x - [0.3, 0.77]).sum(axis=1), 2)[1] < 1e-3
    stairs = lowest(lambda x: np.floor(abs(x[:, 0] - 0.613) * 200) + (x[:, 1] - 0.2) ** 2, 2)
    assert stairs[1] < 1e-6


def test_a_search_that_cannot_settle_says_so():
    calls = iter(range(10**6))
    sinking = minimise(lambda x, _: np.full((len(x), 1), -float(next(calls))), 2, 1, SearchEffort())
    assert not sinking.converged[0]


@pytest.mark.parametrize("scale", ["linear", "log", "logit"])
@pytest.mark.parametrize("ends", [(0, 1), (0.01, 50), (-3, 3)])
def test_a_scale_rises_from_end_to_end(scale, ends):
    (axis,), positions = np.array([axis_of(*ends, scale)], AXIS), np.linspace(0, 1, 11)
    values = value_at(axis, positions)
    assert values[[0, -1]] == pytest.approx(ends) and (np.diff(values) > 0).all()
    assert position_of(axis, values) == pytest.approx(positions, abs=1e-9)
    if scale == "log" and ends[0] > 0:
        assert values == pytest.approx(np.geomspace(*ends, 11))


def test_random_effects_against_the_package_groupbmc():
    """The expected values are from groupBMC 1.0, with its default prior, run to convergence."""
    evidence = (np.random.default_rng(3).normal(size=(12, 3)) * 3 + [0, 1.5, 0]).round(1)
    found = random_effects(evidence)
    assert found.frequency == pytest.approx([0.38516809, 0.33163349, 0.28319841], abs=1e-6)
    assert found.exceedance == pytest.approx([0.47574371, 0.31750647, 0.20674981], abs=1e-6)
    assert found.protected == pytest.approx([0.34007728, 0.33258384, 0.32733888], abs=1e-6)


def test_random_effects_when_everyone_is_certain():
    found = random_effects(np.repeat([[0, -900.0], [-900.0, 0]], [1300, 700], axis=0) - 5000)
    assert found.frequency[0] == pytest.approx(1300.5 / 2001) and found.protected[0] > 0.9999
    few = random_effects(np.repeat([[0, -900.0], [-900.0, 0]], [7, 3], axis=0))
    assert few.exceedance[1] == pytest.approx(special.betainc(7.5, 3.5, 0.5))
    mixed = special.beta(7.5, 3.5) / special.beta(0.5, 0.5)
    assert few.omnibus_risk == pytest.approx(0.5**10 / (0.5**10 + mixed))


def test_models_that_tie_share_a_win():
    scores = np.array([[1.0, 1, 2], [3, 2, 4], [5, 6, 4]])
    assert wins(scores).sum(axis=0).tolist() == [0.5, 1.5, 1]
    assert confusion(scores, np.array([0, 0, 1]), 2).tolist() == [[0.25, 0.75, 0], [0, 0, 1]]
