"""The cross-fitted log odds of treatment."""

import numpy as np
from attrs import frozen
from scipy.special import chdtrc, logit

from htefs_core import Array, Problem
from htefs_plugins.shared.basis_regression.logistic import MAX_LOG_ODDS, fit_logistic
from htefs_plugins.shared.basis_regression.model import Kind, Sample, add_selected_terms, fit_ridge, list_smooth_terms
from htefs_plugins.shared.basis_regression.proposals import Proposer
from htefs_plugins.shared.basis_regression.shrinkage import invert_positive_definite
from htefs_plugins.shared.basis_regression.terms import CONSTANT, Basis
from htefs_plugins.shared.regression.logistic import compute_working_response

from .design_matrix import NuisanceDesignMatrix

# Arms whose balance has a p-value above this get one propensity for all rows: in a declared trial, and otherwise.
TRIAL_BALANCE_P_VALUE, BALANCE_P_VALUE = 0.002, 0.05


@frozen(eq=False)
class PropensityModel:
    table: NuisanceDesignMatrix
    basis: Basis
    coefficients: Array
    """A row from all rows, and then one from the rows outside each fold; a single row for a constant."""

    @classmethod
    def fit(cls, table: NuisanceDesignMatrix) -> PropensityModel:
        return cls(table, *_fit_log_odds(table))

    def predict_out_of_fold(self) -> Array:
        if len(self.coefficients) == 1:
            return np.full(self.table.problem.n_rows, self.coefficients[0, 0])
        return self.table.predict_out_of_fold(self.basis, self.coefficients[1:, None])[0].clip(
            -MAX_LOG_ODDS, MAX_LOG_ODDS
        )

    def predict_log_odds(self, problem: Problem) -> Array:
        """The log odds for the rows of another `problem` with the same columns."""
        return self.table.predict_rows(problem, self.basis, self.coefficients[0]).clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)


def _fit_log_odds(table: NuisanceDesignMatrix) -> tuple[Basis, Array]:
    problem, inputs = table.problem, table.sample.inputs
    intercept = logit(np.average(problem.treatment, weights=table.weights))
    constant = Basis.from_terms([CONSTANT]), np.array([[intercept]])
    if not table.input_weights:
        return constant
    sample = table.sample.select_subset(list(table.input_weights))
    treatment, weights = inputs[table.arm], table.weights[table.sampled]
    dispersion, proposer = table.compute_design_effect(treatment), Proposer(sample.dictionary, table.input_weights)
    level = TRIAL_BALANCE_P_VALUE if problem.randomized else BALANCE_P_VALUE
    if not table.is_sampled and _is_balanced(sample, treatment, weights, dispersion, proposer, level):
        return constant
    regression = fit_logistic(sample, list_smooth_terms(sample.dictionary), treatment, weights, proposer, dispersion)
    regression = regression if table.is_sampled else regression.prune_terms()
    basis, start = Basis.from_terms([*regression.terms, CONSTANT]), np.append(regression.ridge.coefficients, 0)
    # The sample may hold more than its share of a rare arm.
    start[0] += intercept - logit(np.average(treatment, weights=weights))

    def build_newton_design(rows: Array) -> tuple[Array, Array]:
        values = basis(table.get_inputs(rows))
        values[-1], weights = compute_working_response(start @ values, problem.treatment[rows], table.weights[rows])
        return values, weights

    noise = dispersion * (problem.n_rows / len(treatment) if problem.groups is not None and dispersion > 2 else 1)
    return regression.basis, np.vstack(table.cross_fit(build_newton_design, regression.kinds, regression.ridge, noise))


def _is_balanced(
    sample: Sample, treatment: Array, weights: Array, dispersion: float, proposer: Proposer, level: float
) -> bool:
    """Whether no linear term, alone or jointly, and no searched term predicts the treatment at `level`."""
    gram = sample.compute_gram(list(list_smooth_terms(sample.dictionary, curved=False)), treatment, weights)
    gram = (gram - np.outer(gram[0], gram[0]) / gram[0, 0])[1:, 1:]
    noise, links = dispersion * gram[-1, -1] / np.count_nonzero(weights), gram[-1, :-1]
    squares = gram[:-1, :-1] + np.diag(1e-6 * gram.diagonal()[:-1] + 1e-9)
    together = chdtrc(len(links), links @ invert_positive_definite(squares) @ links / noise)
    alone = len(links) * chdtrc(1, (links**2 / squares.diagonal()).max() / noise)
    if min(together, alone) < level / 2:
        return False
    flat = fit_ridge(sample, {CONSTANT: Kind.FREE}, treatment, weights, noise)
    return add_selected_terms(sample, flat, treatment, weights, proposer, noise=noise) is flat
