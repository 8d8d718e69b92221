"""The packaged models of trials, written out plainly from their papers, and tables for them."""

import numpy as np
import pandas as pd
from scipy.special import log_softmax


def two_step(rows, alpha_1, alpha_2, beta_1, beta_2, w, trace, stickiness):
    transitions = np.array([[0.7, 0.3], [0.3, 0.7]])
    first, second, last, total = np.zeros(2), np.zeros((2, 2)), np.zeros(2), 0.0
    for row in rows.itertuples():
        action, (state, arm) = row.level1_choice - 1, divmod(row.level2_choice - 1, 2)
        mixed = w * transitions @ second.max(axis=1) + (1 - w) * first
        total -= log_softmax(beta_1 * mixed + stickiness * last)[action]
        total -= log_softmax(beta_2 * second[state])[arm]
        errors = second[state, arm] - first[action], row.reward - second[state, arm]
        first[action] += alpha_1 * errors[0] + alpha_1 * trace * errors[1]
        second[state, arm] += alpha_2 * errors[1]
        last = np.eye(2)[action]
    return total


def orl(rows, alpha_gain, alpha_loss, decay, beta_frequency, beta_perseverance):
    (value, frequency, perseverance), total = np.zeros((3, 4)), 0.0
    for deck, net in zip(rows["choice"] - 1, (rows["gain"] + rows["loss"]) / 100, strict=True):
        worth = value + beta_frequency * frequency + beta_perseverance * perseverance
        total -= log_softmax(worth)[deck]
        own, fictive = (alpha_gain, alpha_loss) if net >= 0 else (alpha_loss, alpha_gain)
        before = frequency[deck]
        frequency += fictive * (-np.sign(net) / 3 - frequency)
        frequency[deck] = before + own * (np.sign(net) - before)
        value[deck] += own * (net - value[deck])
        perseverance[deck] = 1
        perseverance /= 1 + (3**decay - 1)
    return total


def pvl_delta(rows, alpha, shape, loss_aversion, consistency):
    value, total = np.zeros(4), 0.0
    for deck, net in zip(rows["choice"] - 1, (rows["gain"] + rows["loss"]) / 100, strict=True):
        total -= log_softmax((3**consistency - 1) * value)[deck]
        felt = net**shape if net >= 0 else -loss_aversion * (-net) ** shape
        value[deck] += alpha * (felt - value[deck])
    return total


def prospect(rows, shape, loss_aversion, beta):
    risky = (rows["gain"] ** shape - loss_aversion * (-rows["loss"]) ** shape) / 2
    chance = 1 / (1 + np.exp(-beta * (risky - rows["cert"] ** shape)))
    return -np.log(np.where(rows["gamble"], chance, 1 - chance)).sum()


def diffusion(rows, boundary, bias, delay, drift):
    """By Feller's series alone, with 5 % of contaminants."""
    is_upper, rt = rows["choice"].to_numpy() == 2, rows["RT"].to_numpy()
    time, k = (rt - delay).clip(1e-12), np.arange(-50, 51)[:, None]
    start, drift = np.where(is_upper, 1 - bias, bias) * boundary, np.where(is_upper, -drift, drift)
    images = start + 2 * k * boundary
    density = (images * np.exp(-(images**2) / (2 * time))).sum(axis=0) / np.sqrt(
        2 * np.pi * time**3
    )
    density *= np.exp(-drift * start - drift**2 * time / 2)
    contaminants = np.where(rt <= 5, 0.99 / 5, 0.01 / 5 * np.exp(-(rt - 5) / 5)) / 2
    return -np.log(0.95 * density + 0.05 * contaminants).sum()


def learning_diffusion(rows, boundary, delay, alpha, gain):
    values, drifts = {}, []
    for row in rows.itertuples():
        pair = values.setdefault(row.cond, {1: 0.0, 2: 0.0})
        drifts.append(gain * (pair[2] - pair[1]))
        pair[row.choice] += alpha * (row.feedback - pair[row.choice])
    return diffusion(rows, boundary, 0.5, delay, np.array(drifts))


def random_rows(name, count, seed=0):
    """Trials of one person who responds at random, in the layout of hBayesDM's files."""
    rng = np.random.default_rng(seed)

    def among(*values):
        return rng.choice(values, count)

    if name == "two_step":
        rows = {
            "level1_choice": among(1, 2),
            "level2_choice": among(1, 2, 3, 4),
            "reward": among(0, 1),
        }
    elif name in ("orl", "pvl_delta"):
        rows = {"choice": among(1, 2, 3, 4), "gain": among(50, 100), "loss": among(0, 0, -50, -250)}
    elif name == "prospect":
        rows = {
            "gain": among(2, 5, 9, 14),
            "loss": among(0, -1.5, -3, -7),
            "cert": among(0, 0, 1, 3),
        }
        rows["gamble"] = among(0, 1)
    else:
        pair = among(1, 2, 3)
        rows = {"cond": pair, "prob": 1 - pair / 10, "choice": among(1, 2), "feedback": among(0, 1)}
        rows["RT"] = np.r_[0.05, 30, 0.3 + rng.gamma(2, 0.4, count - 2)]
    return pd.DataFrame({"subjID": 1, **rows})
