"""Doubly robust scores of a dose: a fitted surface's plug-in value, plus a Riesz representer times its residual."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from attrs import evolve, frozen
from scipy.linalg import eigh

from htefs_core import Array, LinearScore, Problem, Selection, build
from htefs_plugins.shared.chunking import join_chunks, sum_chunks

from .nuisances import DoseNuisances, fit_dose_nuisances
from .protocols import DoseSurface


@frozen(eq=False, slots=False)
class DoseScores:
    nuisances: DoseNuisances
    surface: DoseSurface
    columns: Sequence[int]
    """Those whose features `surface` takes."""

    @cached_property
    def _row_values(self) -> Array:
        nuisances = self.nuisances

        def compute_chunk(rows: slice) -> Array:
            increments = self.surface.predict_increments(nuisances.problem.matrix(self.columns, rows))
            fitted = np.einsum("ki,ki->i", increments, nuisances.basis_residuals[:, rows])
            slopes = np.einsum("ki,ki->i", increments, self._compute_derivatives(rows))
            return np.array([nuisances.outcome_residuals[rows] - fitted, slopes])

        return join_chunks(compute_chunk, nuisances.problem.n_rows, 3 * nuisances.basis.size)

    @property
    def residuals(self) -> Array:
        """The outcome less the surface."""
        return self._row_values[0]

    @cached_property
    def slope(self) -> LinearScore:
        """The score of the average derivative."""
        representer = self._build_representer(self._linear_representer, self._compute_derivatives)
        values = self._row_values[1] + representer * self.residuals
        return LinearScore.from_values(values, self.nuisances.weights, self.nuisances.cluster_ids)

    def build_level_slopes(self, codes: Array) -> LinearScore:
        """`slope` with its representer normalized in each level of `codes`, where the dose's variance may differ."""
        weights, fitted = self.nuisances.weights, self._row_values[1]
        sums = np.bincount(codes, weights * self._linear_representer * self.nuisances.dose_residuals)
        scales = np.bincount(codes, weights) / np.maximum(sums, 1e-100)
        return evolve(self.slope, numerator=fitted + scales[codes] * (self.slope.numerator - fitted))

    def build_elasticity(self) -> LinearScore | None:
        """The score of the relative change in the mean outcome per relative change in every row's dose.

        None if a dose or an outcome is negative.
        """
        nuisances, doses = self.nuisances, self.nuisances.doses
        if doses.min() < 0 or nuisances.problem.outcome.min() < 0:
            return None
        representer = self._build_representer(
            (doses - nuisances.dose_residuals) * self._linear_representer,
            lambda rows: doses[rows] * self._compute_derivatives(rows),
        )
        numerator = doses * self._row_values[1] + representer * self.residuals
        return evolve(self.slope, numerator=numerator, denominator=nuisances.problem.outcome)

    @cached_property
    def _linear_representer(self) -> Array:
        """The Riesz representer of the average derivative if the curve is linear or the dose conditionally normal."""
        nuisances = self.nuisances
        values = nuisances.dose_residuals / nuisances.dose_variances
        return values / np.average(values * nuisances.dose_residuals, weights=nuisances.weights)

    def _compute_derivatives(self, rows: slice) -> Array:
        """Of the basis at each row's dose. A row at a point mass gets those of similar rows with a higher dose."""
        basis, doses = self.nuisances.basis, self.nuisances.doses[rows]
        derivatives, at_mass = basis.evaluate_derivatives(doses), ~basis.is_differentiable(doses)
        if at_mass.any():
            features = self.nuisances.problem.matrix(self.columns, rows)
            derivatives[:, at_mass] = self.surface.predict_derivatives(features[at_mass])
        return derivatives

    def _build_representer(self, start: Array, compute_functional: Callable[[slice], Array]) -> Array:
        """`start`, corrected within the basis to represent a functional (Chernozhukov, Newey and Singh, 2022).

        Each direction is corrected as far as the curve's posterior leaves it uncertain, which regularizes the rest.
        """
        nuisances, weights = self.nuisances, self.nuisances.weights
        (target,) = sum_chunks(
            lambda rows: [compute_functional(rows) @ weights[rows]], len(start), nuisances.basis.size
        )
        imbalance = target - nuisances.compute_links(weights * start)
        variances, directions = self._uncertain_directions
        return start + nuisances.residualize_curve(directions @ (np.sqrt(variances) * (imbalance @ directions)))

    @cached_property
    def _uncertain_directions(self) -> tuple[Array, Array]:
        """Orthonormal curves, and each one's posterior variance over that of least squares, at most 1."""
        weights = self.nuisances.weights
        gram = self.nuisances.compute_gram(weights)
        gram += 1e-9 * np.trace(gram) / len(gram) * np.eye(len(gram))
        loadings = self.surface.response.curve.covariance_factor @ gram
        variances, directions = eigh(loadings.T @ loadings, gram)
        noise_variance = np.square(weights * self.residuals).sum() / weights.sum() + 1e-300
        return (variances / noise_variance).clip(0, 1), directions


def fit_dose_surface(problem: Problem, selection: Selection) -> DoseSurface:
    """The default estimator's fit, which is the outcome model of the scores whichever estimator the user chose."""
    return build("estimator", "adaptive").fit(problem, selection)


def compute_dose_scores(problem: Problem, selection: Selection) -> DoseScores:
    """The result is cached on `problem`."""
    return problem.memo(
        ("dose scores", selection.kept, selection.modifiers),
        lambda: DoseScores(
            fit_dose_nuisances(problem, selection.kept), fit_dose_surface(problem, selection), selection.kept
        ),
    )
