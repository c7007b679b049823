"""Least squares with unit and period effects, and the scores of its contrasts."""

from typing import Any

import numpy as np
from attrs import frozen

from htefs_core import Array, LinearScore, Problem


@frozen(eq=False)
class TwoWayModel:
    """Weighted least squares with an effect for each unit, absorbed, and for each period and feature."""

    terms: Any
    """Sparse: rows by periods and features."""
    units: Array
    weights: Array
    """0 in the treated rows."""
    unit_weights: Array
    unit_means: Any
    inverse_gram: Array

    @classmethod
    def from_arrays(cls, units: Array, periods: Array, features: Array, weights: Array) -> TwoWayModel:
        from scipy import sparse

        rows, unit_weights = np.arange(len(units)), np.bincount(units, weights)
        terms = sparse.hstack([sparse.csr_array((np.ones(len(rows)), (rows, periods))), features], format="csr")
        unit_means = sparse.csr_array((weights / unit_weights[units], (units, rows))) @ terms
        gram = terms.T @ (terms * weights[:, None]) - unit_means.T @ (unit_means * unit_weights[:, None])
        inverse_gram = np.linalg.pinv(gram.toarray(), 1e-10, hermitian=True)
        return cls(terms, units, weights, unit_weights, unit_means, inverse_gram)

    def compute_residuals(self, values: Array) -> Array:
        return values - self._project_sums(self.weights * values)

    def compute_contrast(self, shares: Array) -> Array:
        """The weight that each row's outcome has in `shares @ compute_residuals(outcome)`."""
        return shares - self.weights * self._project_sums(shares)

    def _project_sums(self, sums: Array) -> Array:
        """Z (Z'WZ)⁻ Z' `sums`, where Z has the units and the terms."""
        unit_sums = np.bincount(self.units, sums)
        slopes = self.inverse_gram @ (self.terms.T @ sums - self.unit_means.T @ unit_sums)
        return self.terms @ slopes + (unit_sums / self.unit_weights - self.unit_means @ slopes)[self.units]


def build_contrast_score(problem: Problem, value: float, contrast: Array, errors: Array) -> LinearScore:
    """The score of `value = contrast @ outcome`, where `errors` are the residuals and `contrast @ errors` is 0.

    A row's weight is its share of the variance under equal errors, from which the degrees of freedom follow.
    """
    scale = contrast @ contrast
    is_used = contrast**2 > 1e-20 * scale
    deviations = np.divide(errors * scale, contrast, out=np.zeros_like(errors), where=is_used)
    return LinearScore.from_values(value + deviations, is_used * contrast**2 / scale, problem.groups)
