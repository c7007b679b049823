"""Missing values in a confounder. The rows that have one cannot be adjusted for it, so they may have to be left out."""

import numpy as np

from htefs_core import Array
from htefs_plugins.shared.basis_regression.shrinkage import invert_positive_definite
from htefs_plugins.shared.basis_regression.terms import CONSTANT, get_term_inputs

from .design_matrix import NuisanceDesignMatrix

# The bias that a column's missing values may leave in the average, in its standard errors.
TOLERATED_BIAS = 0.6
# The share of the expected bias that the incomplete rows must show.
MIN_OBSERVED_BIAS_SHARE = 0.4
MIN_ROWS = 10
MAX_CHECKED = 8


def find_incomplete_confounders(table: NuisanceDesignMatrix) -> list[int]:
    """The columns whose missing values leave confounding.

    Leaving a column out of a regression on the complete rows shows the bias to expect in the others. Their own effect
    must lie nearer to that than to the complete rows', since a missing value may mean that the column played no part.
    """
    problem = table.problem
    incomplete_nodes = [
        node for node in table.columns if problem.columns[node].gaps is not None and not problem.columns[node].pooled
    ]
    if problem.randomized or not incomplete_nodes:
        return []
    sample, outcome, weights = table.sample, problem.outcome[table.sampled], table.weights[table.sampled]
    terms = [CONSTANT, *((sample.dictionary.get_line(j),) for j in sample.dictionary.indices)]
    owners = np.array([-1, *([*table.owners, -1][min(get_term_inputs(term))] for term in terms[1:])])
    outcome = outcome - outcome.mean()
    whole, confounders = sample.compute_gram(terms, outcome, weights), []
    incomplete_nodes.sort(
        key=lambda node: -abs(_compute_omitted_bias(whole, owners == node)) * problem.gaps(node).mean()
    )
    for node in incomplete_nodes[:MAX_CHECKED]:
        missing_mask = problem.gaps(node)[table.sampled]
        if np.bincount((2 * missing_mask + sample.inputs[table.arm]).astype(int), minlength=4)[:2].min() < MIN_ROWS:
            continue
        missing = sample.compute_gram(terms, outcome, weights * missing_mask)
        complete = whole - missing
        bias, (error, share, difference) = (
            _compute_omitted_bias(complete, owners == node),
            _contrast_incomplete_rows(complete, missing),
        )
        matters = abs(bias) * share > TOLERATED_BIAS * error * np.sqrt(len(outcome) / problem.n_rows)
        if matters and difference / bias > MIN_OBSERVED_BIAS_SHARE:
            confounders.append(node)
    return confounders


def _solve_regression(gram: Array) -> tuple[Array, Array]:
    """The coefficients of the last term on the others, and the inverse of their sums of products."""
    inverted = invert_positive_definite(gram[:-1, :-1] + np.diag(1e-6 * gram.diagonal()[:-1] + 1e-6))
    return inverted @ gram[-1, :-1], inverted


def _compute_omitted_bias(gram: Array, left_out: Array) -> float:
    """How far the treatment's coefficient, the last, moves when some terms are left out."""
    coefficients, inverted = _solve_regression(gram)
    return float(
        -inverted[-1, left_out] @ np.linalg.solve(inverted[np.ix_(left_out, left_out)], coefficients[left_out])
    )


def _contrast_incomplete_rows(complete: Array, missing: Array) -> tuple[float, float, float]:
    """The pooled effect's standard error, the incomplete rows' share in it, and their effect less the others'."""
    (complete_coefficients, inverted), (pooled, pooled_inverted) = (
        _solve_regression(complete),
        _solve_regression(whole := complete + missing),
    )
    noise = max(whole[-1, -1] - pooled @ whole[-1, :-1], 0) / whole[0, 0]
    share = max(1 - pooled_inverted[-1, -1] / inverted[-1, -1], 1e-6)
    return float(np.sqrt(noise * pooled_inverted[-1, -1])), share, (pooled[-1] - complete_coefficients[-1]) / share
