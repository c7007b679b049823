"""Sums, differences, ratios and percentage changes that give a variable exactly."""

from collections.abc import Iterator, Sequence

import numpy as np
from attrs import frozen

from htefs_core import Array, Problem
from htefs_plugins.shared.regression.balance import compute_correlation_matrix
from htefs_plugins.shared.regression.screening import select_forward

EXACT_TOLERANCE = 1e-6
MAX_ROUNDING_SHARE = 1e-3
MAX_OUTLIER_SHARE = 0.05
TRIMMING_ROUNDS = 3
MAX_MEMBER_COUNT = 40
MAX_DENOMINATOR_COUNT = 30


@frozen
class Identity:
    """The columns that give the variable, and the sign with which each enters."""

    members: tuple[int, ...]
    signs: tuple[float, ...]


def find_identity(problem: Problem, target: int, columns: Sequence[int]) -> Identity | None:
    """Numeric columns that together give `target`, if there are any."""
    columns = [node for node in columns if problem.columns[node].codes is None]
    if len(columns) < 2:
        return None
    values, response = np.column_stack([problem.values(node) for node in columns]), problem.values(target)
    missing_mask = np.column_stack([problem.gaps(node) for node in columns])
    is_observed = ~problem.gaps(target)
    for usable, terms, transformed, denominator in _iterate_scales(values[is_observed], response[is_observed]):
        fit = fit_exact_relation(terms, transformed, missing_mask[is_observed][:, usable])
        if fit is not None and len(fit[0]) >= 2 and denominator in (None, *usable[fit[0]]):
            return Identity(tuple(columns[j] for j in usable[fit[0]]), tuple(np.sign(fit[1])))
    return None


def _iterate_scales(values: Array, response: Array) -> Iterator[tuple[Array, Array, Array, int | None]]:
    """Each scale on which an identity may be linear: the columns, their terms, the response, any denominator."""
    yield np.arange(values.shape[1]), values, response, None
    positive = np.flatnonzero(values.min(axis=0) > 0)
    if len(positive) >= 2 and response.min() > 0:
        yield positive, np.log(values[:, positive]), np.log(response), None
    if 2 <= len(positive) <= MAX_DENOMINATOR_COUNT:
        usable = np.arange(values.shape[1]) if values.shape[1] <= MAX_DENOMINATOR_COUNT else positive
        for denominator in positive:
            yield usable, values[:, usable], response * values[:, denominator], int(denominator)


def fit_exact_relation(terms: Array, response: Array, missing_mask: Array) -> tuple[Array, Array] | None:
    """The terms that give `response` to within rounding on the rows where none is missing, and their coefficients."""
    indices, _, unexplained = _fit_sparse(terms, response, 0.02)
    if unexplained > 0.5:
        return None
    is_complete = ~missing_mask[:, indices].any(axis=1)
    if is_complete.sum() < 20 + 2 * len(indices):
        return None
    terms, response = terms[is_complete][:, indices], response[is_complete]
    inliers = _find_inlier_rows(terms, response)
    if response[inliers].std() > 0.1 * response.std():
        terms, response = terms[inliers], response[inliers]
    needed, coefficients, unexplained = _fit_sparse(terms, response, 0.3)
    if unexplained > MAX_ROUNDING_SHARE:
        return None
    rounding = _compute_rounding_share(response) + sum(
        c**2 * _compute_rounding_share(terms[:, j]) for j, c in zip(needed, coefficients, strict=True)
    )
    return (indices[needed], coefficients) if unexplained <= EXACT_TOLERANCE + 2 * rounding else None


def _find_inlier_rows(terms: Array, response: Array) -> Array:
    """All but the few rows that fit worst: edits and caps break a real identity in some rows."""
    design, rows = np.column_stack([np.ones(len(response)), terms - terms.mean(axis=0)]), np.arange(len(response))
    for _ in range(TRIMMING_ROUNDS):
        residuals = np.abs(response - design @ np.linalg.lstsq(design[rows], response[rows])[0])
        rows = np.argsort(residuals, kind="stable")[: int((1 - MAX_OUTLIER_SHARE) * len(response))]
    return rows


def _fit_sparse(terms: Array, response: Array, threshold: float) -> tuple[Array, Array, float]:
    """Standardised least squares on the terms that each explain `threshold` of what is left, and the share left."""
    gram, last = compute_correlation_matrix(np.column_stack([terms, response])), terms.shape[1]
    if not gram[last, last]:
        return np.empty(0, int), np.empty(0), 1.0
    max_term_count = min(MAX_MEMBER_COUNT, len(response) // 5 + 1)
    fit = select_forward(gram, last, np.arange(last), threshold, max_term_count, entry=0.05)
    return fit.terms, fit.slopes, fit.unexplained


def _compute_rounding_share(values: Array) -> float:
    """The share of the variance that rounding to the values' own step would add."""
    return float(np.diff(np.unique(values)).min() ** 2 / 12 / values.var())
