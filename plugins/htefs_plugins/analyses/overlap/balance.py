"""Standardized mean differences (SMD) between the arms, raw and under inverse-propensity weights."""

import numpy as np
import pandas as pd

from htefs_core import Array, LinearScore, Problem, Result, wording
from htefs_plugins.shared.diagnostics.rows import sample_diagnostic_rows
from htefs_plugins.shared.nuisance import Scores
from htefs_plugins.shared.regression.moments import get_row_weights, take_features
from htefs_plugins.shared.variance import solve_score

# The customary bounds on an SMD: negligible under the first, and large over the second.
SMALL_SMD, LARGE_SMD = 0.1, 0.25
SIGNIFICANCE_LEVEL = 0.01
MAX_COMPARED_LEVELS = 20
COLUMNS = ["raw_gap", "gap", "p_value"]


def compute_balance_table(result: Result, scores: Scores) -> pd.DataFrame:
    """For each pre-treatment column, by node: the largest SMD of its features, raw (`raw_gap`) and weighted (`gap`).

    Columns whose `gap` is `beyond_chance` come first, the kept ones before the others, and then the largest.
    """
    problem, selection, rows = result.problem, result.selection, sample_diagnostic_rows(result)
    is_treated, propensity = problem.treatment[rows] == 1, scores.propensity[rows]
    raw_shares = _compute_arm_shares(get_row_weights(problem)[rows], is_treated)
    shares = _compute_arm_shares(scores.weights[rows] / np.where(is_treated, propensity, 1 - propensity), is_treated)
    cluster_ids = None if scores.groups is None else scores.groups[rows]

    nodes = problem.columns.keys() - {*selection.dropped_as_later, *selection.mediators, *problem.post}
    records = [
        (node, *record)
        for node in sorted(nodes)
        for record in _compare_features(_take_balance_features(problem, node, rows), raw_shares, shares, cluster_ids)
    ]
    features = pd.DataFrame(records, columns=["node", *COLUMNS]).set_index("node")
    features["beyond_chance"] = features.pop("p_value") * len(features) < SIGNIFICANCE_LEVEL
    table = features.groupby(level=0).max()
    table["is_kept_imbalance"] = table.beyond_chance & table.index.isin(selection.kept)
    return table.sort_values(["is_kept_imbalance", "beyond_chance", "gap"], ascending=False)


def _compute_arm_shares(weights: Array, is_treated: Array) -> Array:
    """For the control and the treated arm, a row of weights that sum to 1."""
    by_arm = weights * np.array([~is_treated, is_treated])
    return by_arm / np.maximum(by_arm.sum(axis=1, keepdims=True), np.finfo(float).tiny)


def _take_balance_features(problem: Problem, node: int, rows: Array) -> Array:
    """A pooled column's features are averages of the treatment itself, so its commonest levels replace them."""
    if not problem.columns[node].pooled:
        return take_features(problem, [node], rows)
    codes = problem.values(node)[rows]
    sizes = np.bincount(codes)
    levels = np.argsort(-sizes, kind="stable")[:MAX_COMPARED_LEVELS]
    return (codes[:, None] == levels[sizes[levels] >= wording.MIN_DISPLAYED_ROWS]).astype(float)


def _compare_features(features: Array, raw_shares: Array, shares: Array, cluster_ids: Array | None) -> Array:
    """A row of `COLUMNS` for each feature. The p-value is 1 if the weighted SMD is small."""
    features = features - features.mean(axis=0)
    within_variance = np.mean(raw_shares @ features**2 - (raw_shares @ features) ** 2, axis=0)
    # The floor keeps the SMD finite for a feature that is constant within each arm.
    deviations = np.sqrt(np.maximum(within_variance, features.var(axis=0) / 100))
    deviations[np.ptp(features, axis=0) == 0] = np.inf
    raw_contrast, contrast = raw_shares[1] - raw_shares[0], shares[1] - shares[0]
    raw_smds, smds = np.abs(raw_contrast @ features) / deviations, np.abs(contrast @ features) / deviations
    p_values = np.ones(len(smds))
    for index in np.flatnonzero(smds > SMALL_SMD):
        # The difference is proportional to the mean of these products, so both have the same test.
        p_values[index] = solve_score(LinearScore.from_values(contrast * features[:, index], None, cluster_ids)).p_value
    return np.column_stack([raw_smds, smds, p_values])
