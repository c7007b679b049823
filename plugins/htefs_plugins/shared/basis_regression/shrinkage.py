"""Ridge regression in which each term learns its own prior variance, pooled with those of its kind."""

import numpy as np
from attrs import frozen
from scipy.linalg import lapack

from htefs_core import Array

ROUNDS = 4
# The degrees of freedom of the Student prior on each coefficient.
POOLING = 2.0


def invert_positive_definite(matrix: Array) -> Array:
    """Invert by a Cholesky factorisation, after scaling to a unit diagonal."""
    scale = 1 / np.sqrt(matrix.diagonal())
    scaled = matrix * scale * scale[:, None]
    scaled.flat[:: len(scale) + 1] += 1e-10
    root = lapack.dtrtri(np.linalg.cholesky(scaled), lower=1)[0] * scale
    return root.T @ root


@frozen(eq=False)
class Ridge:
    coefficients: Array
    penalties: Array
    """The noise's variance over each coefficient's prior variance."""
    freedom: Array
    """How far the data decide each coefficient, from 0 to 1."""
    noise: float


def fit_adaptive_ridge(gram: Array, kinds: Array, n_rows: float | np.integer, noise: float | None = None) -> Ridge:
    """Regress the last term of `gram` on the others, by MacKay's updates of the evidence.

    The first term is the constant. It and the terms of a negative kind are all but unpenalised.
    """
    squares, links, total = gram[:-1, :-1], gram[:-1, -1], gram[-1, -1]
    information = np.maximum(squares.diagonal() - squares[0] ** 2 / squares[0, 0], 1e-9 * squares[0, 0])
    spread = max(total - links[0] ** 2 / squares[0, 0], 1e-12 * total, 1e-100)
    free, groups = kinds < 0, np.maximum(kinds, 0)
    variance = spread / n_rows if noise is None else noise
    # Sizes are prior variances in units of the sums of squares that the terms would explain alone.
    sizes = np.full(len(kinds), 2 * variance)
    pooled = sizes.copy()
    for _ in range(ROUNDS + 1):
        penalties = information * np.where(free, 0.01 / n_rows, variance / sizes)
        covariance = invert_positive_definite(squares + np.diag(penalties))
        coefficients, degrees_of_freedom = covariance @ links, np.clip(1 - covariance.diagonal() * penalties, 1e-6, 1)
        if noise is None:
            left = total - coefficients @ links - penalties @ coefficients**2
            variance = max(left, 1e-10 * spread) / max(n_rows - degrees_of_freedom.sum(), 0.1 * n_rows)
        explained = coefficients**2 * information * ~free
        growth = (np.bincount(groups, explained / sizes) / (np.bincount(groups, degrees_of_freedom * ~free) + 1e-9))[
            groups
        ]
        # The plain update converges slowly toward 0, so decreases are accelerated.
        pooled = np.maximum(pooled * growth * np.minimum(growth, 1), 0.01 * variance)
        sizes = (POOLING * pooled + explained) / (POOLING + degrees_of_freedom)
    return Ridge(coefficients, penalties, degrees_of_freedom, variance)
