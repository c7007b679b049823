"""A count, a rating or a zero-inflated amount, as ordered levels cut from a latent sum of causes and noise.

A Gaussian score misses part of what such a column's causes say about it, and so prefers it as their cause.
"""

import numpy as np
from scipy.special import ndtri

from htefs_core import Array
from htefs_plugins.shared.compilation import compile_cached
from htefs_plugins.shared.regression.stepwise import Fit, add_term, create_empty_fit, reset_fit

from .likelihood import combine_terms

# Values closer than this, in normal quantiles, share a level.
LEVEL_WIDTH, LEVEL_LIMIT = 0.2, 3.0
# The causes' sum is counted in so many bins, within so many standard deviations.
BIN_COUNT, BIN_LIMIT = 96, 4.0
SCORING_STEPS = 12
# After the cuts come the slope, a bend of the causes' sum, and the noise's skew and peak.
EXTRAS = 4
RIDGES = np.array([1e-3, 2.0, 2.0, 2.0])
EXTRAS_COST = 3.0
# The share of rows that may have any level, whatever their causes.
CONTAMINATION_SHARE = 1e-4


def bin_levels(values: Array) -> Array:
    """Each row's level, from 0."""
    _, position, counts = np.unique(values, return_inverse=True, return_counts=True)
    middles = np.clip(ndtri((np.cumsum(counts) - counts / 2) / len(values)), -LEVEL_LIMIT, LEVEL_LIMIT)
    return np.unique(np.round(middles / LEVEL_WIDTH), return_inverse=True)[1][position]


def compute_normal_scores(levels: Array) -> Array:
    """Each row's mean of a standard normal variable that was cut into these levels."""
    edges = np.append(0, np.cumsum(np.bincount(levels))) / len(levels)
    return (-np.diff(np.exp(-(ndtri(edges) ** 2) / 2)) / np.diff(edges))[levels] / np.sqrt(2 * np.pi)


@compile_cached(fastmath=True)
def compute_ordinal_deviance(terms: Array, fit: Fit, target: int, levels: Array, scratch: Array) -> float:
    """The deviance of a cumulative model along the least-squares sum of the causes, by binned Fisher scoring."""
    explained = min(max(1 - fit.variance_left[target], 1e-8), 1.0)
    combine_terms(terms, fit.active[: fit.size[0]], fit.slopes[:, target] / np.sqrt(explained), scratch)
    counts_by_bin, sums = _count_by_bin(scratch, levels)
    n_cuts, shares = counts_by_bin.shape[1] - 1, counts_by_bin.sum(axis=0) / len(levels)
    alone = 0.0
    for share in shares:
        alone -= 2 * len(levels) * share * np.log(share)
    if fit.size[0] == 0:
        return alone

    last, spread, below = n_cuts + EXTRAS, np.sqrt(1 - min(explained, 0.98)), 0.0
    parameters, step = np.zeros(last), np.zeros(last)
    for cut in range(n_cuts):
        below += shares[cut]
        odds = np.log(below / (1 - below))
        parameters[cut] = odds / (1 + 0.05 * abs(odds)) / spread
    parameters[n_cuts] = 1.7 * np.sqrt(explained) / spread
    system, newton = np.zeros((last + 1, last + 1)), create_empty_fit(last + 1, last)
    deviance, gain = np.inf, 0.0
    for _ in range(SCORING_STEPS):
        reached = _run_scoring_pass(counts_by_bin, sums, shares, parameters + step, system)
        if reached >= deviance:
            step /= 3
            gain = 0.0
            continue
        deviance = reached
        parameters += step
        reset_fit(newton, system, last)
        for a in range(last):
            add_term(newton, system, last, a)
        for a in range(last):
            step[a] = newton.slopes[a, last]
        gain = -newton.variance_left[last]
        if gain < 2:
            break
    return min(deviance - min(gain, 2.0) + EXTRAS_COST, alone)


@compile_cached(fastmath=True)
def _count_by_bin(causes: Array, levels: Array) -> tuple[Array, Array]:
    """The rows of each level in each bin, and each bin's sum of `causes`."""
    top = np.float32(0)
    for level in levels:
        top = max(top, level)
    counts_by_bin, sums = np.zeros((BIN_COUNT, int(top) + 1)), np.zeros(BIN_COUNT)
    for i in range(len(causes)):
        position = int(min(max((causes[i] + BIN_LIMIT) * (BIN_COUNT / (2 * BIN_LIMIT)), 0), BIN_COUNT - 1))
        counts_by_bin[position, int(levels[i])] += 1
        sums[position] += causes[i]
    return counts_by_bin, sums


@compile_cached(fastmath=True)
def _run_scoring_pass(counts_by_bin: Array, sums: Array, shares: Array, parameters: Array, system: Array) -> float:
    """The penalised deviance. Leaves the information in `system`, with the score in its last row and column."""
    n_cuts, last = len(shares) - 1, len(parameters)
    slope, bend, skew, peak = parameters[n_cuts:]
    system[:] = 0
    # The derivatives of the cumulative probability, by its cut and by each extra, and those of a level's probability.
    lower, upper, gradients = np.zeros(1 + EXTRAS), np.zeros(1 + EXTRAS), np.zeros(2 + EXTRAS)
    positions, deviance = np.arange(n_cuts - 2, last), 0.0
    for position in range(BIN_COUNT):
        rows = counts_by_bin[position].sum()
        if rows == 0:
            continue
        causes, below = sums[position] / rows, 0.0
        bent = np.sqrt(1 + causes**2) - 1
        lower[:] = 0
        for level in range(n_cuts + 1):
            up_to = 1.0
            upper[:] = 0
            if level < n_cuts:
                gap = parameters[level] - slope * causes - bend * bent
                radius = np.sqrt(4 + gap**2)
                odds = gap + skew * (radius - 2) + 2 * peak * gap / radius
                up_to = 1 / (1 + np.exp(-min(max(odds, -30.0), 30.0)))
                density = up_to * (1 - up_to)
                upper[0] = density * (1 + skew * gap / radius + 8 * peak / radius**3)
                upper[1], upper[2] = -upper[0] * causes, -upper[0] * bent
                upper[3], upper[4] = density * (radius - 2), density * 2 * gap / radius
            if up_to < below - 1e-9:
                return 1e300
            probability = (1 - CONTAMINATION_SHARE) * max(up_to - below, 0.0) + CONTAMINATION_SHARE * shares[level]
            if counts_by_bin[position, level]:
                deviance -= 2 * counts_by_bin[position, level] * np.log(probability)
            positions[0], positions[1] = max(level - 1, 0), min(level, n_cuts - 1)
            gradients[0], gradients[1] = -lower[0], upper[0]
            for a in range(1, 1 + EXTRAS):
                gradients[1 + a] = upper[a] - lower[a]
            for a in range(2 + EXTRAS):
                gradient = gradients[a] / probability
                system[positions[a], last] += counts_by_bin[position, level] * gradient
                for b in range(2 + EXTRAS):
                    system[positions[a], positions[b]] += rows * gradient * gradients[b]
            below, lower, upper = up_to, upper, lower
    for a in range(last):
        ridge = RIDGES[max(a - n_cuts, 0)]
        deviance += ridge * parameters[a] ** 2
        system[a, a] += ridge
        system[last, a] = system[a, last] = system[a, last] - ridge * parameters[a]
    return deviance
