"""Detects columns that are a few causes plus noise, which the treatment only shifts."""

from collections.abc import Set
from functools import partial
from itertools import compress, islice

import numpy as np

from htefs_core import TREATMENT, Array, Problem
from htefs_plugins.shared.regression.balance import (
    MAX_IGNORED_MISSING_COUNT,
    compute_ks_distance,
    compute_problem_correlations,
    get_stacked_indices,
    has_point_mass,
    is_heteroscedastic,
    stack_problem_columns,
)
from htefs_plugins.shared.regression.logistic import compute_logistic_log_likelihood
from htefs_plugins.shared.regression.moments import Standardiser
from htefs_plugins.shared.regression.screening import (
    SparseFit,
    compute_entry_threshold,
    compute_min_strong_link,
    compute_screening_penalty,
    select_forward,
)
from htefs_plugins.shared.sampling import subsample_problem

from .associations import compute_associations
from .beliefs import Beliefs

MAX_ROW_COUNT = 5000
# In standard errors. A smaller shift does not identify a direction.
MIN_IMBALANCE = 6.0
MAX_CANDIDATE_COUNT = 6
# Above this probability of being post-treatment, a column is not offered as a cause.
MAX_CAUSE_P_POST = 0.5
# The Kolmogorov-Smirnov distance between the arms' residuals, beyond chance, that a pure shift may leave.
MAX_KS_DISTANCE = 0.02
BIN_COUNT, MAX_Z = 256, 6.0
# The log likelihood that a kernel density gains by chance.
KERNEL_PENALTY = 15.0


def score_shifts(beliefs: Beliefs) -> Array:
    """`compute_shift_log_ratio` of the most imbalanced continuous columns, and 0 for the others."""
    problem = beliefs.problem
    sample, nodes = subsample_problem(problem, MAX_ROW_COUNT), list(problem.columns)
    post, scores = frozenset(compress(nodes, beliefs.p_post > MAX_CAUSE_P_POST)), np.zeros(len(nodes))
    for index in problem.memo("shift candidates", lambda: _find_candidate_indices(problem, sample)):
        node = nodes[index]
        scores[index] = sample.memo(
            ("shift", node, post - {node}), partial(compute_shift_log_ratio, sample, node, post)
        )
    return scores


def _find_candidate_indices(problem: Problem, sample: Problem) -> list[int]:
    nodes, imbalance = list(problem.columns), np.abs(compute_associations(problem).imbalance)

    def is_candidate(index: int) -> bool:
        node = nodes[index]
        if node in problem.pre or node in problem.post or problem.kind(node) != "continuous":
            return False
        return sample.gaps(node).sum() <= MAX_IGNORED_MISSING_COUNT and not has_point_mass(sample.values(node))

    ranking = np.argsort(-imbalance)[: (imbalance > MIN_IMBALANCE).sum()]
    return list(islice(filter(is_candidate, ranking), MAX_CANDIDATE_COUNT))


def compute_shift_log_ratio(problem: Problem, node: int, post: Set[int] = frozenset()) -> float:
    """The penalized log likelihood ratio of "the treatment shifts `node`" to "`node` affects the treatment's odds".

    It is 0 unless a shift describes the column: a few strong causes, and homoscedastic noise of one shape in both arms.
    """
    columns, row_count = list(problem.columns), problem.n_rows
    gram, spans = compute_problem_correlations(problem, columns), get_stacked_indices(problem, columns)
    table = problem.memo(
        "standardized", lambda: Standardiser.from_features(raw := stack_problem_columns(problem, columns))(raw)
    )
    causes = [index for other in columns if other != node and other not in post for index in spans[other]]
    column, penalty = spans[node][0], compute_screening_penalty(row_count, len(gram))

    def fit_regression(target: int, *additional: int) -> SparseFit:
        return select_forward(gram, target, [*additional, *causes], compute_entry_threshold(penalty, row_count))

    def compute_residuals(fit: SparseFit) -> Array:
        return table[:, column] - table[:, fit.terms] @ fit.slopes

    def score_model(column_fit: SparseFit, treatment_terms: Array) -> float:
        treatment_likelihood = problem.memo(
            ("treatment likelihood", frozenset(treatment_terms.tolist())),
            lambda: compute_logistic_log_likelihood(table[:, treatment_terms], problem.treatment),
        )
        likelihood = _compute_density_likelihood(compute_residuals(column_fit)) + treatment_likelihood
        return likelihood - penalty * (len(column_fit.terms) + len(treatment_terms)) / 2

    shifted = fit_regression(column, TREATMENT)
    covariance, residuals = gram[np.ix_(shifted.terms, shifted.terms)], compute_residuals(shifted)
    strengths = shifted.slopes**2 / np.linalg.inv(covariance).diagonal() / shifted.unexplained
    max_distance = MAX_KS_DISTANCE + 1.4 / np.sqrt(row_count * problem.treatment.var())
    if (
        TREATMENT not in shifted.terms
        or np.sum(strengths < compute_min_strong_link(row_count)) > 1
        or residuals.std() < 1e-6
        or is_heteroscedastic(residuals, table[:, shifted.terms].T, covariance)
        or compute_ks_distance(residuals, problem.treatment == 1) > max_distance
    ):
        return 0.0
    as_effect = score_model(shifted, fit_regression(TREATMENT).terms)
    return as_effect - score_model(fit_regression(column), fit_regression(TREATMENT, column).terms)


def _compute_density_likelihood(residuals: Array) -> float:
    """The log likelihood under a normal density, or under a binned kernel density if that is clearly higher."""
    scale, width, count = residuals.std(), 2 * MAX_Z / BIN_COUNT, len(residuals)
    bins = np.clip((residuals / scale + MAX_Z) / width, 0, BIN_COUNT - 1).astype(int)
    counts = np.bincount(bins, minlength=BIN_COUNT)
    kernel = np.exp(-0.5 * (np.arange(-32, 33) * width / (0.6 * count**-0.2)) ** 2)
    density = np.convolve(counts, kernel / kernel.sum(), "same") / (count * width * scale)
    normal = -count * (np.log(2 * np.pi * scale**2) + 1) / 2
    return float(max(normal, counts[counts > 0] @ np.log(density[counts > 0]) - KERNEL_PENALTY))
