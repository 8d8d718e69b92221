"""A belief as particles, which watches its own health and mends itself.

Particles are stepped, weighed by the observation and resampled. A hidden quantity that no step
draws anew then rests on ever fewer first draws, so each particle carries the number of its
*ancestor*, and the belief's health is their effective count, 1 / sum(share^2). Where every bit
of the state has been drawn anew or is agreed on, lineage no longer matters, and each particle
starts a new one.

A failing belief is mended by following the history again with independent filters, and pooling them
by their evidence (the island model of Verge and others 2015). If too few ancestors remain even
then, or an observation had to be passed over, the belief is *lost*.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from decisionsim.common.arrays import Bools, Floats, Ints, Records
from decisionsim.kernels import random
from decisionsim.kernels.jit import helper, rarely
from decisionsim.kernels.records import Record, record
from decisionsim.kernels.states import State, conform, numbers, pack, unpack
from decisionsim.solvers.model import GenerativeModel, ModelError, Theta, always_legal

BELIEF, ISLAND, PROPOSED, PARTS = 0, 1, 2, 6
"""Where each set starts in ``Particles.rows``, and their length, in beliefs."""
MOST_ROUNDS, MOST_ISLANDS = 16, 64
FEW_ANCESTORS, TOO_FEW = 30, 4
"""Below the first the belief is mended, and below the second it is lost."""
PASSED_OVER = -1e6
"""The log evidence of an observation that nothing explains. Any explanation outweighs it."""
BAD_LIKELIHOOD = "likelihood must return a finite number from 0, and not its logarithm"

HEALTH = record(
    [
        ("evidence", np.float64),  # the log chance of the history
        ("ancestors", np.float64),  # their effective count
        ("mend_below", np.float64),
        ("lineages", np.int64),  # started so far
        ("is_explained", np.bool_),  # whether it passed over no observation
        ("heeds_offers", np.bool_),  # whether the legal actions have told it anything
    ]
)


class Particles(NamedTuple):
    """The belief, and room to update and mend it."""

    like: State
    seen: Any  # any observation, for its type
    rows: Ints  # [particle, word] packed states, each followed by its ancestor
    weights: Floats  # [proposed particle]
    families: Ints  # [hash of an ancestor, 2] its first particle, and how many it has
    inherited: Ints  # [BELIEF or ISLAND, word] the bits that the ancestor alone decides
    health: Records  # [BELIEF or ISLAND] HEALTH


class Filter(NamedTuple):
    """The compiled steps. A step of the ``history`` has an action, an observation and an offer."""

    begin: Callable[..., None]
    see: Callable[..., None]
    observe: Callable[..., None]


def new_particles(size: int, like: State, seen: Any) -> Particles:
    """Room for a belief of ``size`` particles."""
    words, proposed = len(numbers(like)), (PARTS - PROPOSED) * size
    return Particles(
        like,
        seen,
        np.zeros((PARTS * size, words + 1), np.int64),
        np.zeros(proposed),
        np.zeros((2 * size, 2), np.int64),
        np.zeros((2, words), np.int64),
        np.zeros(2, HEALTH),
    )


def particle_bytes(size: int, words: int) -> int:
    """About how much memory a belief takes."""
    return 8 * size * (PARTS * (words + 1) + 8)


@helper
def particles_at(each: Particles, at: int) -> Particles:
    """One of many beliefs, whose arrays have a row for each, as on a GPU."""
    return Particles(
        each.like,
        each.seen,
        each.rows[at],
        each.weights[at],
        each.families[at],
        each.inherited[at],
        each.health[at],
    )


@helper
def size(particles: Particles) -> int:
    """The number of particles in the belief, which are its first rows."""
    return len(particles.rows) // PARTS


@helper
def offer_of(legal: Bools) -> int:
    """A number that stands for a set of legal actions."""
    code = 1
    for action in range(len(legal)):
        code ^= _code_of(action) * legal[action]
    return code


@helper
def _code_of(action: int) -> int:
    return int(np.int64(random.mix(random.advance(np.uint64(action))) >> np.uint64(2))) * 2


@helper
def _copy(rows: Ints, source: int, target: int) -> None:
    for word in range(rows.shape[1]):
        rows[target, word] = rows[source, word]


@helper
def _varying_bits(rows: Ints, first: int, count: int, word: int) -> int:
    bits = 0
    for at in range(first, first + count):
        bits |= rows[at, word] ^ rows[first, word]
    return bits


@helper
def _start_lineages(particles: Particles, part: int) -> None:
    count, rows, status = size(particles), particles.rows, particles.health[BELIEF]
    first, words = part * count, rows.shape[1] - 1
    for word in range(words):
        particles.inherited[part, word] = _varying_bits(rows, first, count, word)
    for at in range(count):
        rows[first + at, words] = status.lineages + at
    status.lineages += count
    particles.health[part].ancestors = count


@helper
def _few(particles: Particles) -> float:
    count = size(particles)
    return min(count / 4, max(FEW_ANCESTORS, count / 32))


@helper
def _inspect(particles: Particles, part: int) -> None:
    """Count the ancestors, and note which bits no longer depend on them."""
    count, rows, families = size(particles), particles.rows, particles.families
    first, words, squares = part * count, rows.shape[1] - 1, 0
    for slot in range(len(families)):
        families[slot, 1] = 0
    for at in range(first, first + count):
        slot = int(np.int64(np.uint32(rows[at, words]) % np.uint32(len(families))))
        eldest = families[slot, 0] if families[slot, 1] else at
        families[slot, 0] = eldest
        if rows[eldest, words] == rows[at, words]:
            for word in range(words):
                particles.inherited[part, word] &= ~(rows[at, word] ^ rows[eldest, word])
        squares += 2 * families[slot, 1] + 1
        families[slot, 1] += 1
    particles.health[part].ancestors = count * count / squares
    for word in range(words if count * count / squares >= _few(particles) else 0):
        if particles.inherited[part, word]:
            particles.inherited[part, word] &= _varying_bits(rows, first, count, word)


@helper
def _resample(particles: Particles, part: int, proposed: int, total: float, offset: float) -> None:
    """Systematic resampling, which loses the fewest ancestors."""
    count, at, reached = size(particles), 0, particles.weights[0]
    for target in range(count):
        while reached < (target + offset) * (total / count) and at < proposed - 1:
            at += 1
            reached += particles.weights[at]
        _copy(particles.rows, PROPOSED * count + at, part * count + target)


@helper
def _pool(particles: Particles, rng: random.Rng) -> None:
    """Give the island its share of the belief."""
    belief, island, count = particles.health[BELIEF], particles.health[ISLAND], size(particles)
    top = max(belief.evidence, island.evidence)
    own, other = math.exp(belief.evidence - top), math.exp(island.evidence - top)
    for at in range(count):
        if random.uniform(rng) * (own + other) < other:
            _copy(particles.rows, ISLAND * count + at, at)
    for word in range(particles.inherited.shape[1]):
        particles.inherited[BELIEF, word] |= particles.inherited[ISLAND, word]
    belief.evidence = top + math.log(own + other)
    belief.is_explained |= island.is_explained
    _inspect(particles, BELIEF)


def _proposal_for(model: GenerativeModel) -> Callable[..., float]:
    step, likelihood, is_weighed = model.step, model.likelihood, bool(model.likelihood)

    @helper
    def by_likelihood(theta: Theta, state: State, action: int, shown: Any, seen: Any) -> float:
        weight = np.float64(likelihood(theta, state, action, seen))  # type: ignore[misc]
        if rarely(not 0 <= weight < np.inf):
            raise ModelError(BAD_LIKELIHOOD)
        return weight

    @helper
    def by_agreement(theta: Theta, state: State, action: int, shown: Any, seen: Any) -> float:
        return np.float64(shown == seen)

    weigh, enough = (by_likelihood, 0.5) if is_weighed else (by_agreement, 0.9)

    @helper
    def propose(
        theta: Theta, particles: Particles, part: int, last: Record, is_blind: bool, rng: random.Rng
    ) -> float:
        """Step every particle, in rounds until enough carry weight. Returns the evidence."""
        count, rows, seen = (
            size(particles),
            particles.rows,
            unpack(last.observation, particles.seen),
        )
        words, kept, rounds, total, squares = rows.shape[1] - 1, 0, 0, 0.0, 0.0
        while rounds < MOST_ROUNDS and kept + count <= len(particles.weights):
            for at in range(part * count, (part + 1) * count):
                before = unpack(rows[at], particles.like)
                state, shown, _, done = step(theta, before, last.action, rng)
                weight = 0.0
                if not done:
                    weight = 1.0 if is_blind else weigh(theta, state, last.action, shown, seen)
                pack(rows[PROPOSED * count + kept], state)
                rows[PROPOSED * count + kept, words], particles.weights[kept] = (
                    rows[at, words],
                    weight,
                )
                kept, total, squares = (
                    kept + (weight > 0),
                    total + weight,
                    squares + weight * weight,
                )
            rounds += 1
            if kept and total * total >= enough * count * squares:
                break
        if kept:
            _resample(particles, part, kept, total, random.uniform(rng))
        return total / (rounds * count)

    return propose


@cache
def filter_for(
    model: GenerativeModel, initial: Callable[..., State], refill: Callable[..., State] | None
) -> Filter:
    """Compile the filter. ``refill`` makes a state that fits an observation, when none does."""
    propose, legal, has_rules = _proposal_for(model), model.legal, model.legal is not always_legal
    own_refill, has_refill = refill or _as_it_was, bool(refill)

    @helper
    def draw_first(theta: Theta, particles: Particles, part: int, rng: random.Rng) -> None:
        for at in range(part * size(particles), (part + 1) * size(particles)):
            pack(particles.rows[at], conform(initial(theta, rng), particles.like))
        _start_lineages(particles, part)
        particles.health[part].evidence, particles.health[part].is_explained = 0.0, True

    @helper
    def keep_offer(theta: Theta, particles: Particles, part: int, offer: int) -> None:
        """Keep the particles in which the same actions are legal, if there are any."""
        count, kept = size(particles), 0
        for at in range(count if has_rules else 0):
            state, code = unpack(particles.rows[part * count + at], particles.like), 1
            for action in range(theta.action_count):
                code ^= _code_of(action) * legal(theta, state, action)
            _copy(particles.rows, part * count + at, PROPOSED * count + kept)
            particles.weights[kept] = 1.0
            kept += code == offer
        if 0 < kept < count:
            _resample(particles, part, kept, kept, 0.5)
            particles.health[part].evidence += math.log(kept / count)
            particles.health[part].heeds_offers = True

    @helper
    def follow(
        theta: Theta, particles: Particles, part: int, last: Record, rng: random.Rng
    ) -> bool:
        """Update by one step. False if no particle explained it."""
        health, depends = particles.health[part], 0
        for word in range(particles.inherited.shape[1]):
            depends |= particles.inherited[part, word]
        if not depends:
            _start_lineages(particles, part)
        evidence, passes = 0.0, 0
        while not evidence and passes < (1 if has_refill else 2):  # the second is blind
            evidence, passes = propose(theta, particles, part, last, passes == 1, rng), passes + 1
        is_explained = evidence > 0 and passes == 1
        health.evidence += math.log(evidence) if is_explained else PASSED_OVER
        health.is_explained &= is_explained or has_refill
        if has_refill and not is_explained:
            seen = unpack(last.observation, particles.seen)
            for at in range(part * size(particles), (part + 1) * size(particles)):
                before = unpack(particles.rows[at], particles.like)
                state = own_refill(theta, before, last.action, seen, rng)
                pack(particles.rows[at], conform(state, before))
            _start_lineages(particles, part)
        _inspect(particles, part)
        return is_explained

    @helper
    def begin(theta: Theta, particles: Particles, rng: random.Rng) -> None:
        particles.health[BELIEF].lineages, particles.health[BELIEF].heeds_offers = 0, False
        particles.health[BELIEF].mend_below = _few(particles)
        draw_first(theta, particles, BELIEF, rng)

    @helper
    def see(theta: Theta, particles: Particles, offered: Bools) -> None:
        keep_offer(theta, particles, BELIEF, offer_of(offered))

    @helper
    def observe(
        theta: Theta, particles: Particles, episode: Record, history: Records, rng: random.Rng
    ) -> None:
        """Pass 0 updates the belief, and each further one adds an island to it."""
        belief, few, islands = particles.health[BELIEF], _few(particles), 0
        while True:
            part, is_explained = min(islands, ISLAND), True
            if islands:
                draw_first(theta, particles, ISLAND, rng)
            for now in range(0 if islands else len(history) - 1, len(history)):
                if islands and belief.heeds_offers:
                    keep_offer(theta, particles, part, history[now].offer)
                is_explained = follow(theta, particles, part, history[now], rng)
            if islands:
                _pool(particles, rng)
                is_well = belief.ancestors >= 2 * few and belief.is_explained
            else:
                episode.refills += not is_explained
                is_well = belief.ancestors >= belief.mend_below and belief.is_explained
                if episode.belief_lost:  # try again only at the 1st, 2nd, 4th, 8th... surprise
                    is_well = is_explained or episode.refills & episode.refills - 1 > 0
            if is_well or islands == MOST_ISLANDS:
                break
            islands += 1
        least = min(TOO_FEW, few / 2)
        if islands:
            episode.mends += 1
            belief.evidence -= math.log(islands + 1)
            belief.mend_below = max(min(few, belief.ancestors / 2), least)
        episode.belief_lost |= belief.ancestors < least or not belief.is_explained

    return Filter(begin, see, observe)


@helper
def _as_it_was(theta: Theta, state: State, action: int, seen: Any, rng: random.Rng) -> State:
    return state
