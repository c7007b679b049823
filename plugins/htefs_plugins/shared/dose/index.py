"""Regressions of the dose on the covariates."""

from itertools import compress

import numpy as np
from attrs import frozen
from scipy.special import ndtri

from htefs_core import Array
from htefs_plugins.shared.basis_regression.model import (
    BasisRegression,
    add_selected_terms,
    fit_ridge,
    list_smooth_terms,
)
from htefs_plugins.shared.basis_regression.proposals import Proposer
from htefs_plugins.shared.basis_regression.terms import CONSTANT, Basis, get_term_inputs
from htefs_plugins.shared.nuisance.design_matrix import NuisanceDesignMatrix

# Beyond this skewness, the dose model is fitted to the normal scores of the dose.
MAX_SKEWNESS = 1.0
# An out-of-fold prediction is used only if its correlation with the target exceeds this many standard errors.
MIN_PREDICTIVE_Z = 1.5


@frozen(eq=False)
class DoseIndex:
    """A regression on the covariates that orders the rows by a feature of their dose distribution."""

    regression: BasisRegression
    coefficients: Array
    """From all rows."""
    values: Array
    """Out of fold."""

    def list_columns(self, table: NuisanceDesignMatrix) -> list[int]:
        """The columns in the terms that carry most of the regression."""
        sizes = np.abs(self.coefficients) * self.regression.basis(table.sample.take_probe()).std(axis=1)
        terms = compress(self.regression.terms, sizes > 0.1 * sizes.max())
        return sorted({table.owners[j] for term in terms for j in get_term_inputs(term)})


def transform_doses(doses: Array) -> Array:
    standardized = (doses - doses.mean()) / doses.std()
    if abs(np.mean(standardized**3)) <= MAX_SKEWNESS:
        return standardized
    _, codes, counts = np.unique(doses, return_inverse=True, return_counts=True)
    return ndtri((np.cumsum(counts) - counts / 2) / len(doses))[codes]


def fit_dose_index(table: NuisanceDesignMatrix, target: Array, search: bool = True) -> DoseIndex | None:
    """None if the out-of-fold predictions do not correlate with `target`."""
    if not table.input_weights:
        return None
    target = target - np.average(target, weights=table.weights)
    sample, weights = table.sample.select_subset(list(table.input_weights)), table.weights[table.sampled]
    sampled, terms, noise = target[table.sampled], list_smooth_terms(sample.dictionary), None
    regression = fit_ridge(sample, terms, sampled, weights)
    if table.problem.groups is not None or table.problem.weights is not None:
        noise = regression.ridge.noise * table.compute_design_effect(sampled)
        regression = fit_ridge(sample, terms, sampled, weights, noise)
    if search:
        proposer = Proposer(sample.dictionary, table.input_weights)
        regression = add_selected_terms(sample, regression, sampled, weights, proposer, noise=noise)
    regression = regression if table.is_sampled else regression.prune_terms()
    basis = Basis.from_terms([*regression.terms, CONSTANT])

    def build_design(rows: Array) -> tuple[Array, Array]:
        values = basis(table.get_inputs(rows))
        values[-1] = target[rows]
        return values, table.weights[rows]

    coefficients, by_fold = table.cross_fit(build_design, regression.kinds, regression.ridge, noise)
    values = table.predict_out_of_fold(regression.basis, by_fold[:, None])[0]
    products = table.weights * target * (values - np.average(values, weights=table.weights))
    is_predictive = products.sum() > MIN_PREDICTIVE_Z * np.linalg.norm(products)
    return DoseIndex(regression, coefficients, values) if is_predictive else None
