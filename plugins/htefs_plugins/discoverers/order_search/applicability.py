"""A fast check of whether a table could be a sparse graph with additive noise, before any search is compiled or run."""

import numpy as np

from htefs_core import OUTCOME, Problem
from htefs_plugins.shared.regression.balance import compute_imbalance, has_point_mass
from htefs_plugins.shared.regression.screening import compute_min_strong_link
from htefs_plugins.timing.evidence.associations import compute_associations
from htefs_plugins.timing.evidence.follow_up import score_follow_up_times

SCREEN_ROW_COUNT = 4000
# Whether an amount is 0 and how large it is have different causes, which one equation for the outcome cannot follow.
MAX_MINIMUM_SHARE = 0.3
MISSINGNESS_Z_THRESHOLD = 4.0
# The weights of four shares, whose sum must stay below 1: of coarse and of rounded numbers, of weak links, and of
# columns that are incomplete or categorical.
COARSE_WEIGHT, ROUNDED_WEIGHT, WEAK_LINK_WEIGHT, INCOMPLETE_WEIGHT = 1.0, 0.42, 1.25, 0.35


def is_search_applicable(problem: Problem) -> bool:
    if problem.kind(OUTCOME) == "continuous" and np.mean(problem.outcome == problem.outcome.min()) > MAX_MINIMUM_SHARE:
        return False
    # An event and the time until it are two views of one thing, and neither is the other plus noise.
    if score_follow_up_times(problem).any():
        return False
    if any(_has_informative_missingness(problem, node) for node in problem.columns.keys() - problem.post):
        return False
    numeric = [node for node in (OUTCOME, *problem.columns) if problem.kind(node) == "continuous"]
    rows = slice(None, None, 1 + problem.n_rows // SCREEN_ROW_COUNT)
    numbers = [problem.values(node)[rows][~problem.gaps(node)[rows]] for node in numeric]
    coarse = sum(
        COARSE_WEIGHT * has_point_mass(values) + ROUNDED_WEIGHT * (len(np.unique(values)) < len(values) / 2)
        for values in numbers
    )
    incomplete_count = sum(
        column.gaps is not None or column.kind == "categorical" for column in problem.columns.values()
    )
    violations = compute_correlation_density(problem) * coarse / (len(numeric) + 0.5)
    violations += INCOMPLETE_WEIGHT * incomplete_count / (len(problem.columns) + 0.5)
    return bool(violations < 1 and violations + WEAK_LINK_WEIGHT * _compute_weak_link_share(problem) < 1)


def _has_informative_missingness(problem: Problem, node: int) -> bool:
    """If the outcome predicts which values are missing, the search would take even a baseline for its effect."""
    missing_mask = problem.columns[node].gaps
    return missing_mask is not None and abs(compute_imbalance(problem.outcome, missing_mask)) > MISSINGNESS_Z_THRESHOLD


def compute_correlation_density(problem: Problem) -> float:
    """Up to 1, with the share of pairs of columns that are correlated.

    Coarse columns mislead a search through the hidden causes that they share, and independent ones share none.
    """
    correlations = compute_associations(problem).correlations[2:, 2:]
    pairs = correlations[np.triu_indices(len(correlations), 1)]
    return float(np.interp(np.sum(pairs**2 * problem.n_rows > 2.5**2) / max(len(pairs), 1), [0.06, 0.16], [0.3, 1]))


def _compute_weak_link_share(problem: Problem) -> float:
    """Among the links that remain given all other variables. 0 where there are too few rows to tell."""
    correlations, n_rows = compute_associations(problem).correlations, problem.n_rows
    if len(correlations) > n_rows / 4:
        return 0.0
    precision = np.linalg.inv(correlations + 1e-4 * np.eye(len(correlations)))
    squares = (precision**2 / np.outer(precision.diagonal(), precision.diagonal()))[np.triu_indices(len(precision), 1)]
    links = squares[squares > max(1.3 * np.log(n_rows), 4 * np.log(len(precision))) / n_rows]
    return float((links < compute_min_strong_link(n_rows)).sum() / (len(links) + 2))
