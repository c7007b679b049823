"""A liberal screen for the pre-treatment columns that may predict the outcome or modify the effect."""

from collections.abc import Collection

import numpy as np

from htefs_core import OUTCOME, TREATMENT, Array, Problem
from htefs_plugins.shared.regression.balance import get_stacked_indices
from htefs_plugins.shared.regression.screening import compute_entry_threshold, select_forward

from .winsorized import winsorize_problem

MAX_TERM_COUNT = 80
# With more features than this, the threshold rises so that the number of false positives stays constant.
MAX_UNCORRECTED_FEATURE_COUNT = 20
MAX_PAIRED_FEATURE_COUNT, PAIR_ROW_COUNT = 150, 30_000
# The chi-square that suffices for each feature where the effect varies a little with many.
DENSE_MODIFIER_THRESHOLD = 1.0


def find_relevant_columns(problem: Problem, columns: Collection[int], threshold: float) -> dict[int, str]:
    """Map each column whose chi-square exceeds `threshold` to "predictor", or to "modifier" if it is only that."""
    table, spans = winsorize_problem(problem), get_stacked_indices(problem, list(problem.columns))
    nodes = np.array([node for node in sorted(columns) for _ in spans[node]], np.intp)
    indices = np.array([index for node in sorted(columns) for index in spans[node]], np.intp)
    if not len(indices):
        return {}
    threshold = max(threshold, 2 * np.log(len(indices) / MAX_UNCORRECTED_FEATURE_COUNT))
    gram, entry = table.moments.correlations, compute_entry_threshold(threshold, problem.n_rows)
    outcome = select_forward(gram, OUTCOME, [TREATMENT, *indices], entry, MAX_TERM_COUNT)
    treatment = select_forward(gram, TREATMENT, indices, entry, MAX_TERM_COUNT)

    scores, variances = np.zeros((2, 3, len(indices)))
    interactions: list[Array] = []
    for chunk, weights in table.iterate_standardized_chunks():
        residuals = chunk[OUTCOME] - outcome.slopes @ chunk[outcome.terms]
        contrasts = residuals * (chunk[TREATMENT] - treatment.slopes @ chunk[treatment.terms])
        contrasts -= np.average(contrasts, weights=weights)
        linear, absolute = chunk[indices], np.abs(chunk[indices])
        absolute -= np.average(absolute, axis=1, weights=weights)[:, None]
        if weights is not None:
            residuals, contrasts = weights * residuals, weights * contrasts
        for test, (terms, target) in enumerate(((absolute, residuals), (linear, contrasts), (absolute, contrasts))):
            scores[test] += terms @ target
            # The floor keeps the robust variance of a rare flag from vanishing.
            variances[test] += terms**2 @ np.maximum(target**2, np.mean(target**2) / 4)
        interactions = interactions or [_screen_pairs(linear, target) for target in (residuals, contrasts)]
    curvature, *modification = scores**2 / (variances + 1e-9)
    is_modifier = (np.max(modification, axis=0) > threshold) | interactions[1]
    if (modification[0][~is_modifier] - 1).sum() > threshold * np.sqrt(len(indices)):
        is_modifier |= modification[0] > DENSE_MODIFIER_THRESHOLD
    is_predictor = np.isin(indices, outcome.terms) | (curvature > threshold) | interactions[0]
    modifiers = dict.fromkeys(nodes[is_modifier].tolist(), "modifier")
    return modifiers | dict.fromkeys(nodes[is_predictor].tolist(), "predictor")


def _screen_pairs(features: Array, target: Array) -> Array:
    """Whether each feature is in a pairwise product that explains `target` beyond chance."""
    if not 1 < len(features) <= MAX_PAIRED_FEATURE_COUNT:
        return np.zeros(len(features), bool)
    features, target = features[:, :PAIR_ROW_COUNT].astype(np.float32), target[:PAIR_ROW_COUNT]
    weighted = features * (target - target.mean()).astype(np.float32)
    variances = np.maximum(weighted**2 @ (features**2).T, target.var() * len(target) / 2)
    chi_squares = np.triu((weighted @ features.T) ** 2 / (variances + 1e-9), 1)
    is_significant = chi_squares > max(4 * np.log(len(features)) + 3, chi_squares.max() / 2)
    return is_significant.any(axis=0) | is_significant.any(axis=1)
