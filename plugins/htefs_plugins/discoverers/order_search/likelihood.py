"""Deviances that tell a cause from its effect: logistic for a 0/1 target, and free of shape for a continuous one."""

import numpy as np

from htefs_core import Array
from htefs_plugins.shared.compilation import compile_cached
from htefs_plugins.shared.regression.stepwise import Fit, add_term, create_empty_fit, drop_term, reset_fit

GRID_STEP = 1 / 32
GRID_LIMIT = 6.0
GRID_POINTS = int(2 * GRID_LIMIT / GRID_STEP) + 2
EDGES_COST = 6.0
MIN_VARIANCE = 1e-8
NEWTON_STEPS = 10
# A wide normal prior on each standardised slope, so that separable rows still have a finite fit.
RIDGE = 0.01
ROUNDING = 2e-5
# The product of so many rows' likelihoods cannot underflow.
ROWS_PER_LOGARITHM = 32


@compile_cached(fastmath=True)
def combine_terms(terms: Array, chosen: Array, coefficients: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = 0
    for position in range(len(chosen)):
        term, coefficient = terms[chosen[position]], np.float32(coefficients[position])
        for i in range(len(out)):
            out[i] += coefficient * term[i]


@compile_cached(fastmath=True)
def _compute_dot(a: Array, b: Array) -> float:
    total = np.float32(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return np.float64(total)


@compile_cached(fastmath=True)
def _approximate_exp(x: np.float32) -> np.float32:
    """To five digits for |x| up to 10, and three up to 20. A loop that calls `np.exp` cannot be vectorised."""
    small, series = x * np.float32(1 / 32), np.float32(1 / 720)
    for coefficient in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = series * small + np.float32(coefficient)
    for _ in range(5):
        series *= series
    return series


@compile_cached(fastmath=True)
def compute_shape_gain(terms: Array, fit: Fit, target: int, heteroscedasticity_penalty: float, rows: Array) -> float:
    """By how much a leave-one-out kernel density of the residuals beats the Gaussian in deviance, if at all.

    For `heteroscedasticity_penalty`, their size may also depend on the terms.
    """
    observed, scratch, count = terms[target], rows[0], rows.shape[1]
    combine_terms(terms, fit.active[: fit.size[0]], fit.slopes[:, target].copy(), scratch)
    scale = np.float32(1 / np.sqrt(max(fit.variance_left[target], MIN_VARIANCE)))
    for i in range(count):
        scratch[i] = (observed[i] - scratch[i]) * scale
    gain = _rescale_residuals(terms, fit, scratch, heteroscedasticity_penalty, rows[1])
    for i in range(count):
        position = scratch[i] * np.float32(1 / GRID_STEP) + np.float32(GRID_LIMIT / GRID_STEP)
        scratch[i] = min(max(position, np.float32(0)), np.float32(GRID_POINTS - 2))
    return gain + max(count * (np.log(2 * np.pi) + 1) - _compute_kernel_deviance(scratch), 0.0)


@compile_cached(fastmath=True)
def _rescale_residuals(terms: Array, fit: Fit, residuals: Array, penalty: float, scales: Array) -> float:
    """Divide the residuals by a log-linear scale in the active terms, if that gains; return the deviance gained."""
    size, count, total = fit.size[0], len(residuals), 0.0
    for i in range(count):
        scales[i] = abs(residuals[i])
        total += scales[i]
    links, slopes = np.zeros(size), np.zeros(size)
    for a in range(size):
        links[a] = _compute_dot(terms[fit.active[a]], scales) / (total + 1e-9)
    cost = 0.0
    for a in range(size):
        for b in range(size):
            slopes[a] += fit.inverse[a, b] * links[b]
        if count * slopes[a] ** 2 > np.log(count) * fit.inverse[a, a]:
            cost += np.log(count)
        else:
            slopes[a] = 0
    if cost == 0:
        return 0.0
    combine_terms(terms, fit.active[:size], slopes, scales)
    squares = logs = 0.0
    for i in range(count):
        bounded = min(max(scales[i], np.float32(-1.5)), np.float32(1.5))
        scales[i] = rescaled = residuals[i] * _approximate_exp(-bounded)
        squares, logs = squares + float(rescaled * rescaled), logs + float(bounded)
    gain = -count * np.log(squares / count) - 2 * logs - cost - penalty
    if gain <= 0:
        return 0.0
    unit = np.float32(np.sqrt(count / squares))
    for i in range(count):
        residuals[i] = scales[i] * unit
    return gain


@compile_cached(fastmath=True)
def _compute_kernel_deviance(positions: Array) -> float:
    count = len(positions)
    bandwidth = 1.2 * count**-0.2
    half = int(4 * bandwidth / GRID_STEP)
    kernel, counts_by_bin = np.zeros(2 * half + 1), np.zeros(GRID_POINTS + 2 * half)
    for k in range(len(kernel)):
        kernel[k] = np.exp(-0.5 * ((k - half) * GRID_STEP / bandwidth) ** 2) / (bandwidth * np.sqrt(2 * np.pi))
    grid = counts_by_bin[half:]
    for i in range(len(positions)):
        below = np.uint32(positions[i])
        upper = positions[i] - np.float32(below)
        grid[below] += 1 - upper
        grid[below + np.uint32(1)] += upper
    first, last = 0, GRID_POINTS - 1
    while grid[first] <= 0:
        first += 1
    while grid[last] <= 0:
        last -= 1
    deviance = EDGES_COST
    for point in range(first, last + 1):
        if grid[point] > 0:
            density, window = -kernel[half], counts_by_bin[point:]
            for k in range(len(kernel)):
                density += kernel[k] * window[k]
            # No mass is spilled beyond the range seen, or a bounded cause would fit worse than its effects.
            inside = 0.0
            for k in range(max(0, first - point + half), min(len(kernel), last - point + half + 1)):
                inside += kernel[k] * GRID_STEP
            deviance -= 2 * grid[point] * np.log((max(density, 0.0) / inside + 0.2) / count)
    return deviance


@compile_cached(fastmath=True, error_model="numpy")
def _run_logistic_pass(odds: Array, level: float, ones: Array, counted: Array, weights: Array, scratch: Array) -> float:
    """The deviance at the given log odds. Leaves the residuals in `odds`, and the variances in `weights`."""
    one, bound = np.float32(1), np.float32(20)
    for i in range(len(odds)):
        for_own_value = (ones[i] + ones[i] - one) * (np.float32(level) + odds[i])
        scratch[i] = one / (one + counted[i] * _approximate_exp(-min(max(for_own_value, -bound), bound)))
    for i in range(len(odds)):
        odds[i], weights[i] = (ones[i] + ones[i] - one) * (one - scratch[i]), scratch[i] * (one - scratch[i])
    deviance = 0.0
    for start in range(0, len(odds), ROWS_PER_LOGARITHM):
        likelihood = 1.0
        for i in range(start, min(start + ROWS_PER_LOGARITHM, len(odds))):
            likelihood *= scratch[np.uint64(i)]
        deviance -= 2 * np.log(likelihood)
    return deviance


@compile_cached(fastmath=True)
def compute_binary_score(
    terms: Array, fit: Fit, target: int, ones: Array, counted: Array, costs: Array, rows: Array
) -> float:
    """The logistic deviance on the least-squares terms, plus the costs of those that still exceed their cost.

    Least squares also picks terms that only mimic the logistic curve, and charging for those would favour every
    arrow out of a 0/1 column. They are dropped from `fit`.
    """
    size = fit.size[0]
    chosen, scratch, weights, weighted = fit.active[:size].copy(), rows[0], rows[1], rows[2]
    share = (_compute_dot(ones, ones) + 0.01) / (_compute_dot(counted, counted) + 0.02)
    # The constant comes after the terms, and the right-hand side of Newton's equations after that.
    coefficients, step = np.zeros(size + 1), np.zeros(size + 1)
    for a in range(size):
        step[a] = fit.slopes[a, target] / np.sqrt(share * (1 - share))
    coefficients[size] = np.log(share / (1 - share))
    system, newton = np.zeros((size + 2, size + 2)), create_empty_fit(size + 2, size + 1)
    deviance, gain = np.inf, 0.0
    for _ in range(NEWTON_STEPS):
        for a in range(size + 1):
            coefficients[a] += step[a]
        combine_terms(terms, chosen, coefficients, scratch)
        reached = _run_logistic_pass(scratch, coefficients[size], ones, counted, weights, weighted)
        if reached > deviance:
            for a in range(size + 1):
                coefficients[a] -= step[a]
                step[a] /= 3
            gain = 0.0
            continue
        deviance = reached
        for a in range(size + 1):
            left = terms[chosen[a]] if a < size else counted
            system[a, -1] = system[-1, a] = _compute_dot(left, scratch) - RIDGE * coefficients[a]
            for i in range(len(left)):
                weighted[i] = left[i] * weights[i]
            for b in range(a, size + 1):
                system[a, b] = system[b, a] = _compute_dot(weighted, terms[chosen[b]] if b < size else counted)
            system[a, a] += RIDGE + ROUNDING * system[a, a]
        reset_fit(newton, system, size + 1)
        for a in range(size + 1):
            add_term(newton, system, size + 1, a)
        for a in range(size + 1):
            step[a] = newton.slopes[a, size + 1]
        gain = -newton.variance_left[size + 1]
        if gain < 4:
            break
    for a in range(size + 1):
        newton.slopes[a, size + 1] += coefficients[a]
    cost = _prune_terms(newton, chosen, costs)
    survives = np.zeros(size + 1, np.bool_)
    for a in newton.active[: newton.size[0]]:
        survives[a] = True
    for position in range(size - 1, -1, -1):
        if not survives[position]:
            drop_term(fit, target, position)
    return deviance - min(gain, 4.0) + cost


@compile_cached()
def _prune_terms(newton: Fit, chosen: Array, costs: Array) -> float:
    """Drop each term whose Wald statistic is below its cost, and charge that statistic in its position."""
    target, total = len(chosen) + 1, 0.0
    for term in chosen:
        total += costs[term]
    while True:
        worst, saving = -1, 0.0
        for position in range(newton.size[0]):
            if newton.active[position] < len(chosen):
                wald = newton.slopes[position, target] ** 2 / newton.inverse[position, position]
                if costs[chosen[newton.active[position]]] - wald > saving:
                    worst, saving = position, costs[chosen[newton.active[position]]] - wald
        if worst < 0:
            return total
        drop_term(newton, target, worst)
        total -= saving
