"""Whether a hidden cause of the columns explains a table better than a graph of the columns alone.

Columns that share such a cause are all linked, and a sparse graph saves arrows by using the treatment and the outcome
as stand-ins for it. The two accounts are compared as linear Gaussian models, the hidden one by structural EM.
"""

from collections.abc import Sequence

import numpy as np

from htefs_core import Array
from htefs_plugins.shared.regression.screening import compute_entry_threshold, select_forward

EM_STEPS = 4
FACTOR_STEPS = 8
# Later steps seldom gain more than this many arrows' worth.
MAX_LATE_GAIN = 8
# The graph is the best of all orders, and may save this many arrows by chance against the one with all columns first.
SELECTION_ALLOWANCE = 4
MIN_CHILD_COUNT = 3
RIDGE = 1e-6


def compute_latent_cause_gain(gram: Array, order: Sequence[int], n_rows: int, cost: float) -> float:
    """By how much penalised deviance the hidden cause wins.

    `gram` has the treatment and the outcome first, `order` is the graph's, and `cost` is that of an arrow.
    """
    gram, hidden = gram + RIDGE * np.eye(len(gram)), len(gram)
    columns = [position for position in order if position > 1]
    if len(columns) < MIN_CHILD_COUNT:
        return -np.inf

    def score_model(covariance: Array, arrows: Array) -> float:
        deviance = np.linalg.slogdet(covariance)[1] + np.trace(np.linalg.solve(covariance, gram))
        return float(n_rows * deviance + cost * arrows.sum())

    threshold, best = compute_entry_threshold(cost, n_rows), np.inf
    plain, start = score_model(*_fit_sparse_model(gram, order, threshold)), _append_first_factor(gram)
    for candidate, allowance in (([hidden, *columns, 0, 1], SELECTION_ALLOWANCE), ([hidden, *order], 0)):
        expected = start
        for _ in range(EM_STEPS):
            implied, arrows = _fit_sparse_model(expected, candidate, threshold)
            is_used = arrows[:, hidden].sum() >= MIN_CHILD_COUNT
            reached = score_model(implied[:-1, :-1], arrows) - cost * allowance * is_used
            best = min(best, reached)
            if reached > plain + MAX_LATE_GAIN * cost or best < plain:
                break
            slopes = np.linalg.solve(implied[:-1, :-1], implied[:-1, -1])
            expected = _append_variable(gram, slopes, implied[-1, -1] - slopes @ implied[:-1, -1])
    return plain - best


def _fit_sparse_model(gram: Array, order: Sequence[int], threshold: float) -> tuple[Array, Array]:
    """The covariance that the best sparse graph with this order implies, and its arrows, with a row for each effect."""
    effects, noise = np.zeros_like(gram), np.zeros(len(gram))
    for rank, position in enumerate(order):
        fit = select_forward(gram, position, order[:rank], threshold)
        effects[position, fit.terms], noise[position] = fit.slopes, fit.unexplained
    mixing = np.linalg.inv(np.eye(len(gram)) - effects)
    return (mixing * noise) @ mixing.T, effects != 0


def _append_first_factor(gram: Array) -> Array:
    """`gram`, and last the first common factor of the columns, found by principal axes."""
    among = gram[2:, 2:]
    shared = 1 - 1 / np.linalg.inv(among).diagonal()
    for _ in range(FACTOR_STEPS):
        variances, vectors = np.linalg.eigh(among - np.diag(1 - shared))
        loadings = np.clip(vectors[:, -1] * np.sqrt(max(variances[-1], 0)), -0.97, 0.97)
        shared = loadings**2
    precision = 1 + loadings**2 @ (1 / (1 - shared))
    return _append_variable(gram, np.append([0, 0], loadings / (1 - shared) / precision), 1 / precision)


def _append_variable(gram: Array, slopes: Array, noise: float) -> Array:
    """With one more variable: these slopes times the others, plus noise of this variance."""
    links = gram @ slopes
    return np.block([[gram, links[:, None]], [links, slopes @ links + noise]])
