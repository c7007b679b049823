"""A regression for the log odds of a 0/1 target, by iteratively reweighted least squares."""

import numpy as np
from attrs import evolve

from htefs_core import Array
from htefs_plugins.shared.regression.logistic import compute_working_response, minimize_deviance

from .model import BasisRegression, Sample, add_selected_terms, fit_ridge
from .proposals import Proposer
from .terms import Term

MAX_LOG_ODDS = 14.0
# The fall in deviance below which Newton's method has converged.
DEVIANCE_TOLERANCE = 4.0


def fit_logistic(
    sample: Sample, terms: dict[Term, int], target: Array, weights: Array, proposer: Proposer, dispersion: float = 1.0
) -> BasisRegression:
    """On the `terms`, and any more that a search finds. `dispersion` allows for rows that are not independent."""
    regression, odds = _fit_by_newton(sample, terms, target, weights, dispersion)
    grown = add_selected_terms(
        sample, regression, *compute_working_response(odds, target, weights), proposer, noise=dispersion
    )
    if grown is regression:
        return regression
    return _fit_by_newton(
        sample, dict(zip(grown.terms, grown.kinds, strict=True)), target, weights, dispersion, regression
    )[0]


def _fit_by_newton(
    sample: Sample,
    terms: dict[Term, int],
    target: Array,
    weights: Array,
    dispersion: float,
    start: BasisRegression | None = None,
) -> tuple[BasisRegression, Array]:
    fits: list[BasisRegression] = []

    def solve_least_squares(response: Array, working_weights: Array) -> tuple[Array, Array]:
        fits.append(fit_ridge(sample, terms, response, working_weights, dispersion))
        return fits[-1].ridge.coefficients, fits[-1](sample.inputs)

    coefficients, share = np.zeros(len(terms)), np.clip(np.average(target, weights=weights), 1e-6, 1 - 1e-6)
    coefficients[0] = np.log(share / (1 - share))
    if start:
        coefficients[: len(start.terms)] = start.ridge.coefficients
    odds = start(sample.inputs) if start else np.full(len(target), coefficients[0])
    tolerance = DEVIANCE_TOLERANCE * dispersion
    coefficients, odds = minimize_deviance(solve_least_squares, (coefficients, odds), target, weights, tolerance)
    return evolve(fits[-1], ridge=evolve(fits[-1].ridge, coefficients=coefficients)), odds
