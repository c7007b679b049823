"""Tests of whether one variable determines another: everywhere, or within a subset of the rows."""

import numpy as np

from htefs_core import Array, Problem
from htefs_plugins.shared.levels import encode_level_pairs, encode_levels, has_both_arms

# The log-odds against chance at which a pattern is accepted.
MIN_LOG_ODDS = 12.0
# Unrelated values switch between rising and falling at nearly every change, and a function rarely.
MAX_TURNING_POINT_COUNT = 12
# As a share of those expected by chance: the changes of the outcome within levels that edits may leave.
MAX_CHANGE_SHARE = 0.08
MIN_LEVEL_COUNT_RATIO = 1.5
# The screen's bins are narrow in the tails, where a rare outcome is decided.
SCREEN_QUANTILES = np.array([0.03, 0.1, 0.25, 0.4, 0.6, 0.75, 0.9, 0.97])


def get_recorded_values(problem: Problem, node: int) -> Array:
    """A node's values with NaN where missing, except that a categorical column has a level for that."""
    column = problem.columns.get(node)
    if column is None or column.gaps is None or column.codes is not None:
        return problem.values(node).astype(float)
    return np.where(column.gaps, np.nan, problem.values(node))


def is_function(sorted_values: Array) -> bool:
    """Whether values that are sorted by another variable, with its ties shuffled, are a function of it."""
    sorted_values = sorted_values[~np.isnan(sorted_values)]
    if len(sorted_values) < 20:
        return False
    steps = np.diff(sorted_values)
    turning_point_count = np.count_nonzero(np.diff(np.sign(steps[steps != 0])))
    if turning_point_count > MAX_TURNING_POINT_COUNT:
        return False
    expected_changes = _compute_expected_changes(sorted_values)
    return bool(expected_changes >= MIN_LOG_ODDS and turning_point_count <= expected_changes / 15)


def compute_explained_share(problem: Problem, node: int, rows: Array, outcome_ranks: Array) -> float:
    """A fast screen: the share of the variance of the centered `outcome_ranks` between the column's bins."""
    column, values = problem.columns[node], problem.values(node)[rows]
    if column.pooled:  # it has enough levels to fit anything
        return 0.0
    if column.codes is None:
        values = np.searchsorted(np.sort(values)[(SCREEN_QUANTILES * len(values)).astype(int)], values)
    between = np.bincount(values, outcome_ranks) ** 2 @ (1 / np.maximum(np.bincount(values), 1))
    return float(between / (outcome_ranks @ outcome_ranks or 1.0))


def determines_outcome(problem: Problem, node: int) -> bool:
    """Whether a column gives the outcome in both arms: level by level, or by a few cutoffs."""
    is_observed = ~problem.gaps(node)
    levels, outcome = encode_levels(problem.values(node)[is_observed]), encode_levels(problem.outcome[is_observed])
    treatment = problem.treatment[is_observed].astype(np.intp)
    # A baseline that rarely changes has as many levels as the outcome.
    is_finer = levels.max() + 1 >= MIN_LEVEL_COUNT_RATIO * (outcome.max() + 1)
    if is_finer and _is_constant_by_level(outcome, levels, treatment):
        return True
    if problem.kind(node) != "continuous":
        return False
    # Each distinct row counts once. Rounding can put a cutoff inside one of the column's values.
    for direction in (1, -1):
        ordered = np.unique(np.column_stack([levels, direction * outcome, treatment]), axis=0)[:, 1]
        is_monotone = is_finer and (np.diff(ordered) >= 0).all() and _compute_expected_changes(ordered) >= MIN_LOG_ODDS
        if is_monotone or (levels.max() > len(levels) / 4 and is_function(ordered)):
            return True
    return False


def _is_constant_by_level(outcome: Array, levels: Array, treatment: Array) -> bool:
    """Only levels with both arms count: rows that repeat a person or a cluster share an outcome, but also an arm."""
    sizes, rows = np.bincount(levels), has_both_arms(levels, treatment)[levels]
    if rows.mean() <= 0.5:
        return False
    cells = encode_level_pairs(levels[rows], outcome[rows])
    changes = (1 - (np.bincount(cells)[cells] - 1) / (sizes[levels[rows]] - 1)).sum()
    expected_changes = _compute_expected_changes(outcome[rows])
    return bool(expected_changes >= MIN_LOG_ODDS and changes < MAX_CHANGE_SHARE * expected_changes)


def _compute_expected_changes(values: Array) -> float:
    """The expected number of adjacent pairs that differ in a random order."""
    return len(values) * float(1 - ((np.unique(values, return_counts=True)[1] / len(values)) ** 2).sum())


def is_constant_within(values: Array, rows: Array) -> bool:
    """Whether `values` are constant within `rows`, far beyond chance. NaN counts as a value."""
    subset = values[rows]
    is_equal = np.isnan(values) if np.isnan(subset[0]) else values == subset[0]
    if not is_equal[rows].all():
        return False
    # The hypergeometric probability that as many random rows would all have this value.
    draws = np.arange(len(subset))
    return bool(np.log((len(values) - draws) / (is_equal.sum() - draws)).sum() > MIN_LOG_ODDS)
