"""A model's curves put to use: each row's best dose, and the model's fit to other rows."""

from typing import TYPE_CHECKING

import numpy as np

from htefs_core import Array
from htefs_plugins.shared.chunking import join_chunks

from .protocols import DoseModel

if TYPE_CHECKING:
    from .nuisances import DoseNuisances

# Relative to the spread of a row's net outcomes.
TIE_TOLERANCE = 1e-9


def choose_doses(model: DoseModel, features: Array, costs: Array | float, lower_is_better: bool) -> Array:
    """Each row's supported dose with the best outcome net of `costs` per unit. Ties go to the lowest dose."""
    grid, costs = model.response.build_grid(), np.broadcast_to(costs, len(features))

    def choose_chunk(rows: slice) -> Array:
        net = (-1 if lower_is_better else 1) * model.predict_curves(features[rows], grid) - grid[:, None] * costs[rows]
        first, last = (np.abs(grid[:, None] - end).argmin(axis=0) for end in model.predict_support(features[rows]))
        indices, tolerance = np.arange(len(grid))[:, None], TIE_TOLERANCE * np.ptp(net, axis=0)
        net[(indices < first) | (indices > last)] = -np.inf
        return grid[(net >= net.max(axis=0) - tolerance).argmax(axis=0)]

    return join_chunks(choose_chunk, len(features), 4 * len(grid) + features.shape[1])


def predict_residualized_effects(model: DoseModel, features: Array, nuisances: DoseNuisances) -> Array:
    """The model's prediction of `nuisances.outcome_residuals`. `features` belong to the rows of `nuisances`."""

    def predict_chunk(rows: slice) -> Array:
        increments = np.diff(model.predict_curves(features[rows], nuisances.basis.knots), axis=0)
        return np.einsum("ki,ki->i", increments, nuisances.basis_residuals[:, rows])

    return join_chunks(predict_chunk, len(features), 3 * nuisances.basis.size + features.shape[1])
