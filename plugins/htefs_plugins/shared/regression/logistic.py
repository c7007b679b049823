"""Logistic regression by iteratively reweighted least squares."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from htefs_core import Array

MAX_STEPS = 12
MIN_STEP_LENGTH = 0.01


def compute_working_response(log_odds: Array, target: Array, weights: Array) -> tuple[Array, Array]:
    """The target and the weights of the least-squares problem that is one Newton step from `log_odds`."""
    probability = expit(log_odds)
    variance = np.maximum(probability * (1 - probability), 1e-5)
    return log_odds + (target - probability) / variance, weights * variance


def compute_log_losses(log_odds: Array, target: Array) -> Array:
    # Several times as fast as logaddexp.
    return np.log1p(np.exp(-np.abs(log_odds))) + np.maximum(log_odds, 0) - target * log_odds


def minimize_deviance(
    solve_least_squares: Callable[[Array, Array], tuple[Array, Array]],
    start: tuple[Array, Array],
    target: Array,
    weights: Array,
    tolerance: float,
) -> tuple[Array, Array]:
    """Take damped Newton steps until the deviance falls by less than `tolerance`.

    `solve_least_squares` takes a working response and its weights. Its result, `start` and this function's result are
    each a pair of coefficients and log odds.
    """
    coefficients, log_odds = start
    deviance = 2 * weights @ compute_log_losses(log_odds, target)
    for _ in range(MAX_STEPS):
        next_coefficients, next_log_odds = solve_least_squares(*compute_working_response(log_odds, target, weights))
        step, length, previous = next_log_odds - log_odds, 1.0, deviance
        while (deviance := 2 * weights @ compute_log_losses(log_odds + length * step, target)) > previous + tolerance:
            if length < MIN_STEP_LENGTH:
                break
            length /= 2
        coefficients, log_odds = coefficients + length * (next_coefficients - coefficients), log_odds + length * step
        if previous - deviance < tolerance:
            break
    return coefficients, log_odds


def compute_logistic_log_likelihood(features: Array, target: Array, penalty: float = 0.1) -> float:
    """The log likelihood of a ridge logistic regression of the 0/1 `target` on a constant and `features`."""
    terms = np.vstack([np.ones(len(target)), features.T])

    def solve_least_squares(response: Array, weights: Array) -> tuple[Array, Array]:
        weighted = terms * weights
        coefficients = np.linalg.solve(weighted @ terms.T + penalty * np.eye(len(terms)), weighted @ response)
        return coefficients, coefficients @ terms

    start = np.zeros(len(terms)), np.zeros(len(target))
    log_odds = minimize_deviance(solve_least_squares, start, target, np.ones(len(target)), tolerance=1.0)[1]
    return float(-compute_log_losses(log_odds, target).sum())
