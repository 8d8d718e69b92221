"""The diffusion model's response times: their density, and an exact sampler, for compiled models.

Evidence starts at ``bias * boundary``, gains ``drift`` each second with noise of variance 1, and
stops at 0 or at ``boundary``. The response time is the time that this takes, plus ``delay``. A
share ``stray`` of trials are contaminants: either response, at any time up to ``longest`` (after
Ratcliff and Tuerlinckx 2002). One in a hundred of those comes later, by an exponential time with
that mean, so that one very slow response cannot decide a fit. Times are in seconds.

    wiener.log_density(trial.rt, trial.response, drift, boundary, bias, delay, stray, longest)
    trial.rt, trial.response = wiener.sample(rng, drift, boundary, bias, delay, stray, longest)
"""

import math

from decisionsim.kernels.distributions import normal
from decisionsim.kernels.jit import helper
from decisionsim.kernels.random import Rng, uniform

STRAY, LONGEST = 0.05, 5.0
"""As in HDDM (Wiecki, Sofer and Frank 2013)."""
_LATER = 0.01
_SHORT = 0.4
"""The scaled time below which the density takes its series for small times."""
_SPLIT = 0.64
"""The scaled time at which the sampler changes from one series to the other (Devroye 2009)."""


@helper
def _standard_density(time: float, start: float) -> tuple[float, float]:
    """Of reaching 0 before 1 without drift, as ``factor * exp(exponent)``.

    These are the two series of Navarro and Fuss (2009), each over its first term's exponential.
    The terms that are left out are below rounding, so that a search sees no step between the two.
    """
    if time < _SHORT:
        pace = 1 / time
        ahead, behind = math.exp(-2 * (1 + start) * pace), math.exp(-2 * (1 - start) * pace)
        both = ahead * behind
        above = (start + 2) + ahead * both * ((start + 4) + ahead * both * both * (start + 6))
        below = (start - 2) + behind * both * ((start - 4) + behind * both * both * (start - 6))
        series = start + ahead * above + behind * below
        return series * pace * math.sqrt(pace * (0.5 / math.pi)), -start * start * pace / 2
    exponent, cosine = -(math.pi**2) * time / 2, math.cos(math.pi * start)
    q, square = math.exp(exponent), 4 * cosine * cosine
    # The sines of multiples of the angle are its own sine times Chebyshev polynomials.
    series = 1 + q**3 * (4 * cosine + q**5 * (3 * (square - 1) + q**7 * 8 * cosine * (square - 2)))
    return math.pi * math.sin(math.pi * start) * series, exponent


@helper
def _require_valid(boundary: float, bias: float, stray: float, longest: float) -> None:
    if not (0 < boundary < math.inf and 0 < bias < 1):
        raise ValueError("a diffusion needs a boundary above 0, and a bias between 0 and 1")
    if not (0 <= stray <= 1 and longest > 0):
        raise ValueError("contaminants need a share from 0 to 1, and a longest time above 0")


@helper
def log_density(
    rt: float,
    upper: float,
    drift: float,
    boundary: float,
    bias: float = 0.5,
    delay: float = 0.0,
    stray: float = STRAY,
    longest: float = LONGEST,
) -> float:
    """Of a response at the ``upper`` boundary, or else at 0, after ``rt`` seconds."""
    _require_valid(boundary, bias, stray, longest)
    contaminant = stray / (2 * longest) if rt >= 0 else 0.0
    contaminant *= 1 - _LATER if rt <= longest else _LATER * math.exp(1 - rt / longest)
    time = rt - delay
    if time < 1e-100:
        return math.log(contaminant) if contaminant else -math.inf
    away, start = (-drift, 1 - bias) if upper else (drift, bias)
    scale = 1 / (boundary * boundary)
    factor, exponent = _standard_density(time * scale, start)
    factor *= (1 - stray) * scale
    exponent -= away * (boundary * start + away * time / 2)
    if contaminant:
        return math.log(factor * math.exp(exponent) + contaminant)
    return math.log(factor) + exponent if factor > 0 else -math.inf


@helper
def _exponential(rng: Rng) -> float:
    return -math.log1p(-uniform(rng))


@helper
def _early_time(rng: Rng, drift: float) -> float:
    """The time to cover a distance of 1, an inverse Gaussian, given that it is below ``_SPLIT``."""
    while drift * _SPLIT < 1:  # a normal's tail gives the time without drift, which is then tilted
        beyond = _exponential(rng)
        time = _SPLIT / (1 + _SPLIT * beyond) ** 2
        if (_SPLIT * beyond**2 + time * drift**2) / 2 < _exponential(rng):
            return time
    while True:  # Michael, Schucany and Haas (1976)
        half = normal(rng) ** 2 / (2 * drift)
        ratio = 1 + half + math.sqrt(half * (2 + half))
        time = (1 / ratio if uniform(rng) * (1 + ratio) < ratio else ratio) / drift
        if time < _SPLIT:
            return time


@helper
def _exit_time(rng: Rng, drift: float) -> float:
    """From the middle of (-1, 1), for a drift of 0 or more (Polson, Scott and Windle 2013).

    The first term of the density's alternating series proposes, and its partial sums decide.
    """
    rate, root = math.pi**2 / 8 + drift**2 / 2, math.sqrt(2 * _SPLIT)
    late = math.pi / (2 * rate) * math.exp(drift - rate * _SPLIT)
    early = math.erfc((1 - _SPLIT * drift) / root)
    early += math.exp(min(2 * drift, 700.0)) * math.erfc((1 + _SPLIT * drift) / root)
    while True:
        if uniform(rng) * (early + late) < late:
            time = _SPLIT + _exponential(rng) / rate
            decay = math.pi**2 * time / 2
        else:
            time = _early_time(rng, drift)
            decay = 2 / time
        height, series = uniform(rng), 1.0
        for n in range(1, 5):  # the fifth term is below 1e-39
            series += (-1) ** n * (2 * n + 1) * math.exp(-n * (n + 1) * decay)
        if height < series:
            return time


@helper
def sample(
    rng: Rng,
    drift: float,
    boundary: float,
    bias: float = 0.5,
    delay: float = 0.0,
    stray: float = STRAY,
    longest: float = LONGEST,
) -> tuple[float, float]:
    """A response time, and 1 for the upper boundary or 0 for the lower. There is no time step.

    The evidence leaves the widest interval that has it in the middle, again and again until it
    does so at a boundary. The time and the side of such an exit are independent.
    """
    _require_valid(boundary, bias, stray, longest)
    if not abs(drift * boundary) < 1e100:
        raise ValueError("a diffusion needs a finite drift")
    if uniform(rng) < stray:
        spans = 1 + _exponential(rng) if uniform(rng) < _LATER else 1 - uniform(rng)
        return longest * spans, 1.0 if uniform(rng) < 0.5 else 0.0
    time, place = delay, float(bias)
    while 0 < place < 1:
        share = min(place, 1 - place)
        reach = share * boundary
        time += reach**2 * _exit_time(rng, abs(drift) * reach)
        place += share if 2 * uniform(rng) - 1 < math.tanh(drift * reach) else -share
    return time, place
