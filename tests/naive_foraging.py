"""The foragers, literally: lists, all 100 samples, and scipy's entropy. One session at a time."""

import copy
import math
from functools import cache

import numpy as np
from scipy import stats
from scipy.special import expit

SHAPES = (13, 51), (50, 50), (50, 12)


@cache
def entropy(counts):
    return (
        float(stats.multinomial(100, np.array(counts) / 100).entropy()) if len(counts) > 1 else 0.0
    )


class Adaptive:
    def __init__(self, rng, alpha, gamma_base, gamma_coef, n_particles=1, update="published"):
        self.rng, self.alpha, self.base, self.coef, self.update = (
            rng,
            alpha,
            gamma_base,
            gamma_coef,
            update,
        )
        self.particles, self.reward, self.time, self.seen = (
            [[] for _ in range(n_particles)],
            0,
            7,
            [],
        )
        self.doubts = []

    def stay(self, reward, previous, decay, opens_block):
        self.reward, self.time = self.reward + reward, self.time + 3.5
        self.seen += [] if previous is None else [decay]
        self.pairs, logs = [], []
        for index, clusters in enumerate(self.particles):
            new = {"mu": 0.5, "v": 0.25, "nu": 1, "m": 0, "n": 0}
            for k, cluster in enumerate([*clusters, new]):
                prior = cluster["n"] or (self.alpha if clusters else 1)
                fit = sum(
                    -((d - cluster["mu"]) ** 2) / (2 * cluster["v"])
                    - math.log(2 * math.pi * cluster["v"]) / 2
                    for d in self.seen
                )
                self.pairs.append((index, k, cluster))
                logs.append(math.log(prior) + fit if prior else -math.inf)
        self.p = np.exp(np.array(logs) - max(logs))
        self.p /= self.p.sum()
        counts = self.rng.multinomial(100, self.p)
        means, spreads = (
            np.repeat([c[key] for *_, c in self.pairs], counts) for key in ("mu", "v")
        )
        pooled = np.bincount([k for _, k, _ in self.pairs], counts).astype(int)
        self.doubt = entropy(tuple(sorted(pooled[pooled > 0].tolist())))
        discount = expit(self.base - self.coef * self.doubt)
        return (
            reward * self.rng.normal(means, np.sqrt(spreads)).mean()
            > 3.5 * self.reward / self.time * discount
        )

    def leave(self):
        self.time += 15.5
        self.doubts.append(self.doubt)
        seen, self.seen = np.array(self.seen), []
        if not (j := len(seen)):
            return
        particles = []
        for drawn in self.rng.choice(len(self.p), len(self.particles), p=self.p):
            index, k, cluster = self.pairs[drawn]
            clusters, c = copy.copy(self.particles[index]), dict(cluster)
            m = c["m"] + j if self.update == "published" else c["m"]
            scatter = ((seen - seen.mean()) ** 2).sum() + m * j / (m + j) * (
                c["mu"] - seen.mean()
            ) ** 2
            c["v"], c["mu"] = (
                (c["nu"] * c["v"] + scatter) / (c["nu"] + j),
                (m * c["mu"] + seen.sum()) / (m + j),
            )
            c["n"], c["m"], c["nu"] = c["n"] + 1, c["m"] + j, c["nu"] + j
            clusters[k : k + 1] = [c]
            particles.append(clusters)
        self.particles = particles


class MvtLearn:
    def __init__(self, rng, alpha, beta, c):
        self.rng, self.alpha, self.beta, self.c, self.rate, self.decays = (
            rng,
            alpha,
            beta,
            c,
            7,
            [1],
        )

    def stay(self, reward, previous, decay, opens_block):
        tau = 19 if previous is None and not opens_block else 3.5
        self.decays += [] if previous is None else [reward / previous if previous else 0]
        self.rate += (1 - (1 - self.alpha) ** tau) * (reward / tau - self.rate)
        mean = sum(self.decays) / len(self.decays)
        return self.rng.random() < expit(self.c + self.beta * (mean * reward - 3.5 * self.rate))

    def leave(self):
        pass


class Td:
    def __init__(self, rng, alpha, beta, gamma, c, update="published"):
        self.rng, self.alpha, self.beta, self.gamma, self.c, self.update = (
            rng,
            alpha,
            beta,
            gamma,
            c,
            update,
        )
        self.q, self.p, self.last = (
            dict.fromkeys([68, 34, 17, 9, 5, 3, 2, 1, 0, "leave"], 7 / (1 - gamma)),
            0.5,
            None,
        )

    def chance(self, state):
        return expit(self.c + self.beta * (self.q[state] - self.q["leave"]))

    def stay(self, reward, previous, decay, opens_block):
        state = next(edge for edge in self.q if reward >= edge)
        tau, key, p = (19, "leave", self.p) if previous is None else (3.5, state, self.p)
        if self.update == "printed":
            key, p = self.last, self.chance(state)
        if key is not None:
            value = p * self.q[state] + (1 - p) * self.q["leave"]
            self.q[key] += self.alpha * (reward + self.gamma**tau * value - self.q[key])
        self.p, self.last = self.chance(state), state
        return self.rng.random() < self.p

    def leave(self):
        self.last = "leave"


def session(forager, rng, order, blocks):
    """Against the clock. Returns each planet's type and PRT."""
    stays = []
    for block in range(blocks):
        clock = 5.5
        for position, galaxy in enumerate(order[20 * block : 20 * block + 20]):
            if clock >= 360:
                break
            previous, decay, reward, prt = None, None, round(rng.normal(100, 5)), 1
            while forager.stay(reward, previous, decay, position == 0) & (
                (clock := clock + 3.5) < 360
            ):
                previous, decay, prt = reward, rng.beta(*SHAPES[galaxy]), prt + 1
                reward = round(previous * decay)
            forager.leave()
            clock += 15.5
            stays.append((galaxy, prt))
    return stays
