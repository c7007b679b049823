"""Distinguishes integer codes from measurements."""

from itertools import chain

import numpy as np
import pandas as pd

from htefs_core import Array, Problem
from htefs_plugins.shared.duplicate_rows import find_duplicate_rows
from htefs_plugins.shared.levels import encode_level_pairs, get_unpooled_values, has_both_arms

MIN_CODE_COUNT = 10
SCREEN_ROWS = 20_000
# With cluster assignment, the treatment's variance within clusters is below this share of its variance within levels.
MAX_WITHIN_CLUSTER_VARIANCE_SHARE = 0.25
# A column with a value this common, such as a dose of 0, does not identify clusters.
MAX_CLUSTER_SHARE = 0.2


def are_codes(problem: Problem, node: int) -> bool:
    """Return True if the integer column `node` confounds as a nominal variable, so that no curve adjusts for it."""
    rows = slice(None) if (missing_mask := problem.columns[node].gaps) is None else ~missing_mask
    values, treatment, outcome = problem.values(node)[rows], problem.treatment[rows], problem.outcome[rows]
    low, high = values.min(), values.max()
    if low < 0 or high - low < MIN_CODE_COUNT - 1:
        return False
    levels = values.astype(np.intp) if high < len(values) else pd.factorize(values, sort=True)[0]
    if not _is_nominal_confounder(levels, treatment, outcome):
        return False
    # Dependent rows make the level means of any column irregular, so each independent unit must count once.
    units = _find_assignment_units(problem, node, rows, levels)
    if units is None and (duplicate_ids := find_duplicate_rows(problem)) is not None:
        units = duplicate_ids[rows]
    if units is None:
        return True
    means = pd.Series(outcome).groupby([units, levels, treatment]).mean()
    levels, treatment = (means.index.get_level_values(index).to_numpy() for index in (1, 2))
    return _is_nominal_confounder(levels, treatment, means.to_numpy())


def _find_assignment_units(problem: Problem, node: int, rows: Array | slice, levels: Array) -> Array | None:
    """Return the groups, or another column, if the treatment is nearly constant given that column and the level.

    An example is the pupils of one school whose teachers have the same age.
    """
    is_sampled = levels <= np.searchsorted(np.cumsum(np.bincount(levels)), SCREEN_ROWS)
    levels, treatment = levels[is_sampled], problem.treatment[rows][is_sampled]
    others = (get_unpooled_values(problem, other) for other in problem.columns.keys() - {node})
    best_units, min_variance = None, MAX_WITHIN_CLUSTER_VARIANCE_SHARE * _compute_within_variance(treatment, levels)
    for values in chain([] if problem.groups is None else [problem.groups], others):
        units = pd.factorize(values[rows][is_sampled])[0]
        cells = encode_level_pairs(units, levels)
        are_clusters = 2 * cells.max() < len(cells) and np.bincount(units).max() < MAX_CLUSTER_SHARE * len(units)
        if are_clusters and (variance := _compute_within_variance(treatment, cells)) < min_variance:
            best_units, min_variance = values[rows], variance
    return best_units


def _compute_within_variance(values: Array, codes: Array) -> float:
    """Return the pooled variance among rows that share a code."""
    sizes = np.bincount(codes)
    residuals = values - (np.bincount(codes, values) / np.maximum(sizes, 1))[codes]
    return float(residuals @ residuals) / max(len(values) - int(np.count_nonzero(sizes)), 1)


def _is_nominal_confounder(levels: Array, treatment: Array, outcome: Array) -> bool:
    """Return True if the level means of both `treatment` and `outcome` are irregular.

    Most rows must lie in levels that have both arms: a measurement that is repeated in each of a person's rows has few
    such.
    """
    sizes = np.bincount(levels)
    if np.count_nonzero(sizes) < MIN_CODE_COUNT or 2 * sizes[has_both_arms(levels, treatment)].sum() < len(levels):
        return False
    return _has_irregular_means(treatment, levels, sizes) and _has_irregular_means(outcome, levels, sizes)


def _has_irregular_means(response: Array, levels: Array, sizes: Array) -> bool:
    """Return True if adjacent level means differ significantly, and by a large share of the between-level variance."""
    centred, is_seen = response - response.mean(), sizes > 0
    totals, squares = (np.bincount(levels, summands)[is_seen] for summands in (centred, centred**2))
    sizes = sizes[is_seen]
    within = squares - totals**2 / sizes
    residual_variance = within.sum() / (len(response) - len(sizes))
    jumps = np.diff(totals / sizes) ** 2 / (1 / sizes[1:] + 1 / sizes[:-1])
    # Each pair is tested against its own spread, which may change along a measurement, as that of an event does.
    pair_variances = (within[1:] + within[:-1] + jumps) / (sizes[1:] + sizes[:-1] - 1)
    varies = pair_variances > 1e-9 * residual_variance
    # A threshold, such as an age limit, is a single jump, and must not decide.
    statistics, trimmed_jumps = np.sort(jumps[varies] / pair_variances[varies])[:-2], np.sort(jumps)[:-2]
    if residual_variance <= 0 or not len(statistics) or statistics.mean() - 1 <= 3 * np.sqrt(3 / len(statistics)):
        return False
    return bool(trimmed_jumps.mean() - residual_variance > 0.25 * (np.mean(totals**2 / sizes) - residual_variance))
