"""The doubly robust score of giving each row another dose than it received."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from attrs import frozen

from htefs_core import Array, LinearScore
from htefs_plugins.shared.chunking import join_chunks

from .decisions import predict_residualized_effects
from .nuisances import DoseNuisances
from .protocols import DoseSurface

# The Riesz representer is piecewise linear in the dose, within strata of the expected dose.
PIECE_COUNT, ROWS_PER_STRATUM, MAX_STRATUM_COUNT = 6, 600, 8
# Relative to the mean eigenvalue. It bounds the representer where a stratum has few doses near the policy's.
RIDGE = 3e-3


@frozen(eq=False, slots=False)
class PolicyScores:
    nuisances: DoseNuisances
    features: Array
    surfaces: Sequence[DoseSurface]
    """The outcome model of each fold."""
    folds: Array
    costs: Array
    """Of each row, per unit of dose."""
    lower_is_better: bool

    def compute_gains(self, doses: Array) -> Array:
        """Each row's score of the net gain from receiving `doses` in place of its own."""
        changes = self._build_representer(doses) * self._residuals
        for fold, surface in enumerate(self.surfaces):
            rows = self.folds == fold
            changes[rows] += _predict_changes(surface, self.features[rows], self.nuisances.doses[rows], doses[rows])
        return (-1 if self.lower_is_better else 1) * changes - self.costs * (doses - self.nuisances.doses)

    def build_score(self, values: Array) -> LinearScore:
        return LinearScore.from_values(values, self.nuisances.weights, self.nuisances.cluster_ids)

    @cached_property
    def _residuals(self) -> Array:
        fitted = [predict_residualized_effects(surface, self.features, self.nuisances) for surface in self.surfaces]
        return self.nuisances.outcome_residuals - np.choose(self.folds, fitted)

    @cached_property
    def _pieces(self) -> tuple[Array, Array]:
        """The increments of each piece of the representer, and the pieces' residuals."""
        basis, doses = self.nuisances.basis, self.nuisances.doses
        codes = np.sort(doses).searchsorted(basis.knots[:-1], "right") * PIECE_COUNT // (len(doses) + 1)
        codes[0] = -1 if basis.has_point_mass else codes[0]
        increments = (np.unique(codes)[:, None] == codes) * basis.widths
        residuals = np.array([self.nuisances.residualize_curve(piece) for piece in increments])
        scales = residuals.std(axis=1, keepdims=True) + 1e-9 * increments.sum(axis=1, keepdims=True)
        return increments / scales, residuals / scales

    def _build_representer(self, doses: Array) -> Array:
        nuisances, (increments, residuals) = self.nuisances, self._pieces
        basis, weights = nuisances.basis, nuisances.weights
        changes = np.array(
            [basis.interpolate(piece, doses) - basis.interpolate(piece, nuisances.doses) for piece in increments]
        )
        # The pieces at the policy's dose, less their conditional means.
        targets = changes + residuals
        stratum_count = min(len(doses) // ROWS_PER_STRATUM + 1, MAX_STRATUM_COUNT) if nuisances.index else 1
        representer = np.empty(len(doses))
        for rows in np.array_split(np.argsort(nuisances.doses - nuisances.dose_residuals), stratum_count):
            gram = residuals[:, rows] * weights[rows] @ residuals[:, rows].T / weights[rows].sum()
            gram += RIDGE * np.trace(gram) / len(gram) * np.eye(len(gram))
            representer[rows] = np.einsum("ki,ki->i", residuals[:, rows], np.linalg.solve(gram, targets[:, rows]))
        return representer


def _predict_changes(surface: DoseSurface, features: Array, old_doses: Array, new_doses: Array) -> Array:
    basis = surface.response.basis

    def predict_chunk(rows: slice) -> Array:
        contrasts = basis.evaluate(new_doses[rows]) - basis.evaluate(old_doses[rows])
        return np.einsum("ki,ki->i", surface.predict_increments(features[rows]), contrasts)

    return join_chunks(predict_chunk, len(features), 3 * basis.size + features.shape[1])
