import numpy as np
import pytest

from decisionsim.fitting.noisy import Errors, cross_validated, minimise
from decisionsim.fitting.sobol import sobol_points


def objective_of(expected, noise=0.3):
    """``expected`` gives ``[point, fold]``; the noise is a fixed function of point and number."""

    def objective(positions, simulations):
        mean = expected(positions)
        phase = 1e4 * positions.sum(axis=1)[:, None] + np.arange(mean.shape[1])
        summed = sum(mean * (1 + noise * np.sin(phase * (n + 1))) for n in simulations)
        return Errors(summed, np.full(mean.shape, float(len(simulations))))

    return objective


def bowls(centres):
    return lambda positions: 0.01 + ((positions[:, None] - centres) ** 2).sum(axis=2)


def test_each_goal_finds_the_mean_of_its_own_folds_centres():
    centres = np.random.default_rng(0).uniform(0.2, 0.8, (4, 3))
    found = minimise(objective_of(bowls(centres), 0), sobol_points(3, 200), 4, 4)
    np.testing.assert_allclose(found.best, centres.mean(axis=0), atol=0.008)
    np.testing.assert_allclose(found.by_fold, (centres.sum(axis=0) - centres) / 3, atol=0.02)
    assert (found.tried[found.place] == found.best).all()


def test_a_narrow_deep_basin_beats_a_wide_shallow_one_under_noise():
    def expected(positions):
        wide, narrow = (
            np.linalg.norm(positions - at, axis=1) for at in ([0.3] * 3, [0.9, 0.8, 0.1])
        )
        return np.minimum(1 + wide, 0.5 + 12 * narrow)[:, None].repeat(2, axis=1)

    found = minimise(objective_of(expected), sobol_points(3, 2000), 2, 50)
    assert expected(found.best[None])[0, 0] < 0.55


@pytest.mark.parametrize("fold", range(4))
def test_a_folds_own_data_neither_propose_nor_choose_its_winner(fold):
    centres = np.random.default_rng(1).uniform(0.4, 0.6, (4, 2))
    moved = centres.copy()
    moved[fold] = 0.95
    before, after = (
        minimise(objective_of(bowls(each)), sobol_points(2, 100), 4, 10)
        for each in (centres, moved)
    )
    assert list(np.flatnonzero((before.by_fold == after.by_fold).all(axis=1))) == [fold]


def test_a_minimum_on_a_face_is_reached_from_inside():
    found = minimise(objective_of(bowls(np.full((2, 2), 1.5)), 0), sobol_points(2, 50), 2, 2)
    assert (found.best > 0.9999).all() and (found.tried < 1).all()


def test_a_point_whose_errors_are_no_numbers_never_wins():
    def expected(positions):
        return np.where(positions[:, :1] < 0.5, np.nan, bowls(np.zeros((2, 2)))(positions))

    found = minimise(objective_of(expected, 0), sobol_points(2, 50), 2, 2)
    assert 0.5 <= found.best[0] < 0.51


def test_a_fold_with_nothing_scored_is_an_error():
    assert cross_validated(Errors(np.array([[4.0, 9], [9, 8]]), np.ones((2, 2))), 2) == 3
    with pytest.raises(ValueError, match="fewer folds"):
        cross_validated(Errors(np.ones((2, 2)), 1 - np.eye(2)), 2)


def test_a_safe_point_beats_one_that_is_better_but_for_rare_disasters():
    def objective(positions, simulations):
        x = positions[:, :1].repeat(2, axis=1)
        luck = (np.random.default_rng(n).random() + 997 * x for n in simulations)
        summed = sum(1 + x + 20 * ((x < 0.03) & (each % 1 < 0.03)) for each in luck)
        return Errors(summed, np.full(x.shape, float(len(simulations))))

    assert 0.03 <= minimise(objective, sobol_points(2, 1000), 2, 50).best[0] < 0.06
