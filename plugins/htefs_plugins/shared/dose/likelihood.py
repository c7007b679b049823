"""Normal likelihoods of a curve's increments, from the residuals of Robinson's transformation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from attrs import frozen

from htefs_core import Array

from .nuisances import DoseNuisances

# The noise variance is estimated in this many quantile bins of the dose, each pooled with this many average rows.
NOISE_BIN_COUNT, POOLED_ROW_COUNT = 6, 30
SMOOTH_DIRECTION_COUNT = 3


class Likelihood(NamedTuple):
    """The log likelihood `links @ increments - increments @ gram @ increments / 2`."""

    gram: Array
    links: Array


@frozen(eq=False)
class CurveRegression:
    """Weighted least squares on the residualized basis, with a sandwich variance."""

    nuisances: DoseNuisances
    weights: Array
    noise: Array
    """The residuals of a pilot fit."""

    def build_likelihood(
        self, outcome: Array, scale: Array | float = 1.0, controls: Sequence[Array] = ()
    ) -> Likelihood:
        """For `outcome = scale * (increments @ basis_residuals) + noise`, plus any multiples of the `controls`."""
        nuisances, weights, size = self.nuisances, self.weights * scale, self.nuisances.basis.size
        extra = np.array([control / control.std() for control in controls if control.any()]).reshape(-1, len(outcome))

        def compute_gram(row_weights: Array) -> Array:
            edge = np.array([nuisances.compute_links(row_weights * control) for control in extra]).reshape(-1, size)
            return np.block([[nuisances.compute_gram(row_weights), edge.T], [edge, extra * row_weights @ extra.T]])

        bread, meat = compute_gram(weights * scale), compute_gram(self._smooth_squares(weights * self.noise, weights))
        meat *= self._compute_inflation(weights * self.noise, meat[:size, :size])
        # The ridge keeps an interval without rows from making the meat singular.
        transform = np.linalg.solve(meat + 1e-9 * np.trace(meat) / len(meat) * np.eye(len(meat)), bread).T
        gram = transform @ bread
        links = transform @ np.append(nuisances.compute_links(weights * outcome), extra @ (weights * outcome))
        # The controls' coefficients are integrated out under a flat prior.
        slopes = gram[:size, size:] @ np.linalg.pinv(gram[size:, size:], 1e-8)
        gram = gram[:size, :size] - slopes @ gram[size:, :size]
        return Likelihood((gram + gram.T) / 2, links[:size] - slopes @ links[size:])

    def _smooth_squares(self, scores: Array, weights: Array) -> Array:
        """The squared scores, smoothed over bins of the dose: a single interval has too few rows for a variance."""
        doses, squares = self.nuisances.doses, np.square(weights)
        bins = np.quantile(doses[:: 1 + len(doses) // 50_000], np.arange(1, NOISE_BIN_COUNT) / NOISE_BIN_COUNT)
        codes = bins.searchsorted(doses)
        floor = 1e-8 * squares.mean() * np.var(self.nuisances.problem.outcome)
        sums = np.bincount(codes, np.square(scores)) + POOLED_ROW_COUNT * np.square(scores).mean()
        sums += floor * np.bincount(codes)
        return squares * (sums / (np.bincount(codes, squares) + POOLED_ROW_COUNT * squares.mean() + 1e-300))[codes]

    def _compute_inflation(self, scores: Array, meat: Array) -> float:
        """The cluster-robust variance over the smoothed one, along the smoothest directions; at least 1."""
        nuisances, cluster_ids = self.nuisances, self.nuisances.cluster_ids
        ratios = []
        for direction in build_polynomial_directions(nuisances, meat, SMOOTH_DIRECTION_COUNT):
            contributions = scores * nuisances.residualize_curve(direction)
            sums = contributions if cluster_ids is None else np.bincount(cluster_ids, contributions)
            ratios.append(float(sums @ sums))
        return max(ratios[0], float(np.mean(ratios)), 1.0) if ratios else 1.0


def build_polynomial_directions(nuisances: DoseNuisances, gram: Array, count: int) -> list[Array]:
    """The increments of the first `count` polynomials, orthonormal under `gram`. Fewer if the doses are few."""
    basis, doses = nuisances.basis, nuisances.doses
    # Powers of the ranks, since a few extreme doses would dominate powers of the dose.
    counts = np.sort(doses[:: 1 + len(doses) // 50_000]).searchsorted(basis.knots)
    ranks = counts / counts.max() - 0.5
    return orthonormalize([basis.widths, *(np.diff(ranks**power) for power in range(2, count + 1))], gram)


def orthonormalize(vectors: list[Array], gram: Array, min_share: float = 1e-6) -> list[Array]:
    """Gram-Schmidt. A vector is omitted if the earlier ones leave at most `min_share` of its squared norm."""
    directions: list[Array] = []
    for vector in vectors:
        residual = vector - sum((direction @ gram @ vector) * direction for direction in directions)
        if (square := residual @ gram @ residual) > min_share * abs(vector @ gram @ vector):
            directions.append(residual / np.sqrt(square))
    return directions
