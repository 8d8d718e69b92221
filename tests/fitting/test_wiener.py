import math

import numba
import numpy as np
import pytest
from scipy import integrate, stats

from decisionsim.fitting import wiener

HDDM = [
    # rt, upper, drift, boundary, bias, delay, stray, and the log of the density
    (0.35, 1, 1.2, 1.5, 0.5, 0.3, 0, -1.4740221953254686),
    (0.6, 0, 1.2, 1.5, 0.4, 0.3, 0, -1.1602987070262722),
    (1.19, 1, -0.7, 1.5, 0.7, 0.3, 0, -2.356465696284678),
    (1.21, 1, -0.7, 1.5, 0.7, 0.3, 0, -2.4060553818839714),
    (4, 0, 0, 0.8, 0.2, 0, 0, -29.78289037990764),
    (2.5, 1, 4, 5, 0.05, 0.5, 0, -3.421907103279485),
    (0.9, 0, -3, 2, 0.95, 0.2, 0, -0.7492410965852863),
    (0.1, 1, 1, 2, 0.5, 0.3, 0.05, -5.308367702401538),
    (1.4, 0, 1, 2, 0.6, 0.3, 0.05, -3.3236315917327612),
]
"""From ``wfpt.pdf_array`` of hddm-wfpt 0.1.7, with err=1e-30 and w_outlier=0.099."""
DIFFUSIONS = [(1.2, 1.5, 0.5), (0.0, 1.0, 0.3), (-2.5, 2.0, 0.85), (6.0, 4.0, 0.1), (0.3, 0.4, 0.6)]


@numba.njit
def log_density(rt, upper, drift, boundary, bias, delay, stray):
    return wiener.log_density(rt, upper, drift, boundary, bias, delay, stray)


@numba.njit
def samples(count, drift, boundary, bias, delay, stray):
    rng, drawn = np.full(1, 7, np.uint64), np.empty((2, count))
    for at in range(count):
        drawn[0, at], drawn[1, at] = wiener.sample(rng, drift, boundary, bias, delay, stray)
    return drawn


def closed_forms(drift, boundary, bias):
    """The chance of the upper boundary, and the mean time."""
    if drift == 0:
        return bias, bias * (1 - bias) * boundary**2
    upper = math.expm1(-2 * drift * boundary * bias) / math.expm1(-2 * drift * boundary)
    return upper, boundary * (upper - bias) / drift


@pytest.mark.parametrize("row", HDDM)
def test_the_density_is_that_of_hddm(row):
    assert log_density(*map(float, row[:-1])) == pytest.approx(row[-1], abs=1e-12)


@pytest.mark.parametrize("bias", [0.01, 0.3, 0.5, 0.8, 0.99])
def test_the_short_series_equal_a_long_one_on_both_sides_of_their_seam(bias):
    k = np.arange(-60, 61)
    for time in [1e-3, 0.05, 0.3, 0.4 - 1e-12, 0.4, 0.5, 1.0]:
        terms = (bias + 2 * k) * np.exp(-((bias + 2 * k) ** 2) / (2 * time))
        expected = math.log(math.fsum(terms) / math.sqrt(2 * math.pi * time**3))
        assert log_density(time, 0.0, 0.0, 1.0, bias, 0.0, 0.0) == pytest.approx(
            expected, abs=1e-12
        )


@pytest.mark.parametrize("diffusion", DIFFUSIONS)
def test_the_density_gives_the_known_chance_and_mean_time(diffusion):
    def moment(upper, power):
        def weighted(t):
            return t**power * math.exp(log_density(t, upper, *diffusion, 0.0, 0.0))

        return integrate.quad(weighted, 0, 60, points=[0.01, 0.1, 1, 5], epsabs=1e-12)[0]

    upper, mean = closed_forms(*diffusion)
    assert [moment(1.0, 0), moment(0.0, 0)] == pytest.approx([upper, 1 - upper], abs=1e-9)
    assert moment(1.0, 1) + moment(0.0, 1) == pytest.approx(mean, abs=1e-9)


@pytest.mark.parametrize("stray", [0.0, 0.2])
@pytest.mark.parametrize("diffusion", DIFFUSIONS)
def test_samples_follow_the_density(diffusion, stray):
    """Times at the lower boundary count as negative, so that one test covers both responses."""
    times, upper = samples(200_000, *diffusion, 0.25, stray)
    grid = np.unique(np.r_[0:0.25:3j, 0.25 + np.geomspace(1e-5, 80, 8000), 5, 5 + 1e-9])
    grid = np.r_[-grid[::-1], grid]
    density = np.exp([log_density(abs(t), float(t > 0), *diffusion, 0.25, stray) for t in grid])
    below = integrate.cumulative_trapezoid(density, grid, initial=0)
    assert below[-1] == pytest.approx(1, abs=1e-5)
    signed = np.where(upper == 1, times, -times)
    assert stats.kstest(signed, lambda t: np.interp(t, grid, below)).pvalue > 1e-3
    if not stray:
        chance, mean = closed_forms(*diffusion)
        assert stats.binomtest(int(upper.sum()), len(upper), chance).pvalue > 1e-3
        assert stats.ttest_1samp(times - 0.25, mean).pvalue > 1e-3


def test_times_far_in_the_tails_keep_a_finite_log_density():
    assert log_density(1e-4, 0.0, 0.0, 2.0, 0.5, 0.0, 0.0) == pytest.approx(
        -5000 - math.log(2 * math.pi * 1e-12) / 2
    )
    assert log_density(900.0, 1.0, 0.0, 1.0, 0.5, 0.0, 0.0) == pytest.approx(
        math.log(math.pi) - 450 * math.pi**2
    )
    assert log_density(0.2, 1.0, 1.0, 1.0, 0.5, 0.3, 0.0) == -math.inf


@pytest.mark.parametrize(
    "diffusion", [(1.0, 0.0, 0.5), (1.0, 1.0, 1.0), (1.0, math.nan, 0.5), (math.nan, 1.0, 0.5)]
)
def test_the_sampler_refuses_what_is_no_diffusion(diffusion):
    with pytest.raises(ValueError, match="a diffusion needs"):
        samples(1, *diffusion, 0.0, 0.0)
