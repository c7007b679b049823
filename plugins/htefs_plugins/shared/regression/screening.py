"""The few features that predict another, and the columns of a wide table nearest to the treatment and the outcome."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import frozen

from htefs_core import OUTCOME, TREATMENT, Array, Problem

from .balance import stack_problem_columns
from .moments import Standardiser

RING_COUNT = 3
MAX_TERM_COUNT = 40
# Estimated factors leave faint links with the columns that they come from, so the threshold is higher given them.
GIVEN_PENALTY_FACTOR = 2
COLLINEAR = 1e-8
WEAK_CORRELATION = 0.15


@frozen(eq=False)
class SparseFit:
    terms: Array
    slopes: Array
    unexplained: float


def select_forward(
    gram: Array,
    target: int,
    allowed: Sequence[int] | Array,
    threshold: float,
    max_count: int = MAX_TERM_COUNT,
    entry: float = 1.0,
) -> SparseFit:
    """Least squares on the terms that each explain the share `threshold` of what the others leave of the target.

    A term may enter on `entry` times that, which finds those that help only together. Nothing here is compiled.
    """
    indices = np.append(allowed, target).astype(np.intp)
    variances, links = gram[indices, indices], gram[target, indices]
    floor, factor, picked = COLLINEAR * variances + 1e-300, np.empty((max_count, len(indices))), []
    for size in range(min(max_count, len(indices) - 1)):
        gains = (links**2 / np.maximum(variances, floor) * (variances > floor))[:-1]
        best = int(gains.argmax())
        if gains[best] <= entry * threshold * max(variances[-1], floor[-1]):
            break
        factor[size] = (gram[indices[best], indices] - factor[:size, best] @ factor[:size]) / np.sqrt(variances[best])
        variances, links = variances - factor[size] ** 2, links - factor[size] * factor[size, -1]
        picked.append(best)
    terms = indices[picked]
    while len(terms):
        inverse = np.linalg.inv(gram[terms[:, None], terms])
        slopes = inverse @ gram[terms, target]
        left, losses = (
            max(gram[target, target] - slopes @ gram[terms, target], floor[-1]),
            slopes**2 / inverse.diagonal(),
        )
        if losses.min() >= threshold * (left + losses.min()):
            return SparseFit(terms, slopes, float(left))
        terms = np.delete(terms, losses.argmin())
    return SparseFit(terms, np.empty(0), float(gram[target, target]))


def compute_min_strong_link(n_rows: float) -> float:
    """The squared partial correlation below which a link is small, or barely above what chance allows."""
    return max(WEAK_CORRELATION**2, 4 * np.log(n_rows) / n_rows)


def compute_entry_threshold(cost: Any, n_rows: float) -> Any:
    """The share of the remaining variance that a term must explain to lower the deviance by its cost."""
    return -np.expm1(-cost / n_rows)


def find_nearest_columns(
    problem: Problem, max_count: int, given: Array | None = None, rings: int = RING_COUNT
) -> tuple[list[int], bool]:
    """Columns that help to predict the treatment or the outcome, then those that predict these, and so on outwards.

    Also says whether the first ring had to be cut short. With `given`, only what those features leave of each counts.
    """
    # A rare flag may not vary in a sample of the rows, and then has no equation to score.
    columns = [node for node in problem.columns if np.ptp(problem.values(node))]
    if len(columns) <= max_count and given is None:
        return columns, False
    table = stack_problem_columns(problem, columns)
    if given is not None:
        table -= table.mean(axis=0)
        table -= given @ np.linalg.lstsq(given.T @ given, given.T @ table)[0]
    table = Standardiser.from_features(table)(table)
    gram = table.T @ table / problem.n_rows
    owners = np.array([TREATMENT, OUTCOME, *(node for node in columns for _ in problem.columns[node].positions)])
    cost = compute_screening_penalty(problem.n_rows, len(gram)) * (1 if given is None else GIVEN_PENALTY_FACTOR)

    def select_predictors(target: int, among: Array) -> tuple[Array, Array]:
        fit = select_forward(gram, target, np.flatnonzero(among), compute_entry_threshold(cost, problem.n_rows))
        return fit.terms, fit.slopes

    strengths: dict[int, float] = {}
    for target, among in (
        (OUTCOME, owners != OUTCOME),
        (TREATMENT, owners != TREATMENT),
        (TREATMENT, owners > OUTCOME),
    ):
        terms, slopes = select_predictors(target, among)
        curvature = _compute_curvature_scores(table, table[:, target] - table[:, terms] @ slopes)
        for term, strength in [
            *zip(terms, np.abs(slopes), strict=True),
            *((j, 0.1) for j in np.flatnonzero(curvature > 2 * cost)),
        ]:
            strengths[owners[term]] = max(strengths.get(owners[term], 0.0), strength)
    result = ring = [int(node) for node in sorted(strengths, key=lambda node: -strengths[node]) if node > OUTCOME]
    crowded = len(result) > max_count
    for _ in range(rings - 1):
        near = [
            select_predictors(j, owners != node)[0]
            for node in ring[:max_count]
            for j in np.flatnonzero(owners == node)[:3]
        ]
        ring = [
            node for node in dict.fromkeys(owners[np.concatenate([[0], *near])].tolist()) if node not in (0, 1, *result)
        ]
        result = [*result, *ring]
    return sorted(result[:max_count]), crowded


def compute_screening_penalty(n_rows: int, n_features: int) -> float:
    """The deviance that a feature must explain to stand out among so many."""
    return max(1.3 * np.log(n_rows), 2 * np.log(n_features))


def compute_sparse_deviance(gram: Array, target: int, n_rows: int, cost: float) -> float:
    """The penalised deviance of the best few of the other features."""
    others = np.delete(np.arange(len(gram)), target)
    fit = select_forward(gram, target, others, compute_entry_threshold(cost, n_rows))
    return n_rows * np.log(max(fit.unexplained, COLLINEAR)) + cost * len(fit.terms)


def _compute_curvature_scores(table: Array, residuals: Array) -> Array:
    """Each feature's chi-square for a bend, or for a product with the treatment, in what a line leaves over."""
    bends = np.abs(table)
    bends -= bends.mean(axis=0)
    products = residuals * table[:, TREATMENT]
    products -= products.mean()
    return np.maximum(
        *(
            (target @ terms) ** 2 / (target**2 @ terms**2 + 1e-9)
            for target, terms in ((residuals, bends), (products, table))
        )
    )
