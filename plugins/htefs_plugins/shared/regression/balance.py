"""Plain statistics of columns: how they go together, and how they differ between the arms."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from htefs_core import Array, Problem

from .correlations import Moments, compute_problem_moments

POINT_MASS_SHARE = 0.08
MAX_IGNORED_MISSING_COUNT = 2


def compute_correlation(a: Array, b: Array) -> float:
    spread = a.std() * b.std()
    return float(np.mean((a - a.mean()) * (b - b.mean())) / spread) if spread else 0.0


def compute_correlation_matrix(table: Array) -> Array:
    """Of the table's columns. A constant column has a row of zeros."""
    return Moments.from_chunks([((table - table[0]).T, None)]).correlations


def compute_problem_correlations(problem: Problem, columns: Sequence[int]) -> Array:
    """Of the treatment, the outcome, and then the features of `columns`."""
    return compute_problem_moments(problem, problem.positions(columns)).correlations


def stack_problem_columns(problem: Problem, columns: Sequence[int]) -> Array:
    return np.column_stack([problem.treatment, problem.outcome, problem.matrix(columns)])


def get_stacked_indices(problem: Problem, columns: Sequence[int]) -> dict[int, Array]:
    """Where each column's features lie in `stack_problem_columns`."""
    ends = 2 + np.cumsum([0, *(len(problem.columns[node].positions) for node in columns)])
    return {node: np.arange(start, end) for node, (start, end) in zip(columns, pairwise(ends), strict=True)}


def compute_imbalance(values: Array, treatment: Array) -> float:
    """The difference between the arms' means, in standard errors under random assignment."""
    return compute_correlation(values, treatment) * np.sqrt(len(values))


def compute_design_effect(problem: Problem) -> float:
    """How many rows carry the evidence of one independent row, when whole groups tend to share a treatment."""
    if problem.groups is None:
        return 1.0
    return compute_mean_design_effect(problem.treatment, np.ones(problem.n_rows), problem.groups)


def compute_mean_design_effect(values: Array, weights: Array, groups: Array | None) -> float:
    """How many rows carry the evidence of one independent row, for the weighted mean of `values`."""
    score_contributions = weights * (values - np.average(values, weights=weights))
    sums = score_contributions if groups is None else np.bincount(groups, score_contributions)
    return max(float(sums @ sums / (score_contributions @ values + 1e-300)), 1.0)


def is_heteroscedastic(residuals: Array, terms: Array, covariance: Array | None = None) -> bool:
    """Glejser's test: whether the standardised `terms` explain the residuals' size, clearly and by enough to matter."""
    sizes = np.abs(residuals)
    if not len(terms) or sizes.std() < 1e-4:
        return False
    links = terms @ (sizes - sizes.mean()) / (sizes.std() * len(sizes))
    covariance = terms @ terms.T / len(sizes) if covariance is None else covariance
    explained = links @ np.linalg.lstsq(covariance, links)[0] - len(terms) / len(sizes)
    return bool(explained > max(0.02, 15 / len(sizes)))


def compute_missing_fractions(problem: Problem) -> Array:
    """Each column's share of rows without a value. One or two in a whole table are ignored."""
    counts = np.array([0 if column.gaps is None else column.gaps.sum() for column in problem.columns.values()])
    return counts * (counts.sum() > MAX_IGNORED_MISSING_COUNT) / problem.n_rows


def has_point_mass(values: Array) -> bool:
    """Whether many rows share a value. The shape of such a column's noise says nothing about direction."""
    ordered, min_count = np.sort(values), max(2, int(POINT_MASS_SHARE * len(values)))
    return bool((ordered[min_count:] == ordered[:-min_count]).any())


def compute_ks_distance(values: Array, treated: Array) -> float:
    """The Kolmogorov-Smirnov distance between the arms. Importing SciPy's would take longer than a fit."""
    order = np.argsort(values)
    differences = np.cumsum(np.where(treated, 1 / treated.sum(), -1 / (~treated).sum())[order])
    return float(np.abs(differences[:-1][np.diff(values[order]) > 0]).max(initial=0))
