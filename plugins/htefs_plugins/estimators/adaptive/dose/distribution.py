"""Which doses rows with given covariates receive."""

from typing import TYPE_CHECKING

import numpy as np
from attrs import frozen

from htefs_core import Array

from ..expansion import Expansion

if TYPE_CHECKING:  # a saved model predicts without SciPy
    from htefs_plugins.shared.dose.nuisances import DoseNuisances

ROWS_PER_GRID_POINT, MAX_GRID_SIZE = 300, 9
# A row's supported doses exclude this share of the doses of similar rows at each end.
ROW_TAIL_SHARE = 0.025
# The curve's support excludes this share, and this many rows, at each end.
TAIL_SHARE, MIN_TAIL_ROW_COUNT = 0.01, 5
# It also excludes doses that occur only among this share of the rows with the lowest or the highest expected dose.
EXTREME_ROW_SHARE = 0.1
# And any range without doses that is wider than this share of it.
MAX_EMPTY_SHARE = 0.15


@frozen(eq=False)
class DoseDistribution:
    """The distribution of the dose given the covariates, tabulated along an index of its location."""

    index: Expansion | None
    grid: Array
    derivatives: Array
    """Intervals by grid points: the conditional mean of the basis's derivative."""
    ranges: Array
    """The lowest and the highest supported dose at each grid point, in two rows."""

    def interpolate(self, table: Array, features: Array) -> Array:
        """The columns of `table`, which belong to the grid points, at each row's index."""
        if self.index is None:
            return np.broadcast_to(table, (len(table), len(features)))
        values = self.index(features.T)
        return table @ _evaluate_hats(values, self.grid)


def fit_dose_distribution(nuisances: DoseNuisances) -> DoseDistribution:
    table, basis, index = nuisances.table, nuisances.basis, nuisances.index
    doses, weights = nuisances.doses[table.sampled], nuisances.weights[table.sampled]
    expansion, grid, hats = None, np.zeros(1), np.ones((1, len(doses)))
    if index:
        expansion = Expansion.from_terms(index.regression.terms, index.coefficients, table.sample.take_probe())
        values = expansion(table.sample.inputs)
        size = int(np.clip(len(doses) // ROWS_PER_GRID_POINT, 2, MAX_GRID_SIZE))
        grid = np.unique(np.quantile(values, np.linspace(0.02, 0.98, size)))
        hats = _evaluate_hats(values, grid)
    weighted = hats * weights * basis.is_differentiable(doses)
    derivatives = basis.evaluate_derivatives(doses)
    # A grid point with few rows is shrunk to the mean derivatives, as by one more row.
    mean_derivatives = derivatives @ weighted.sum(axis=0) / weighted.sum()
    table_values = np.linalg.solve(weighted @ hats.T + np.eye(len(grid)), weighted @ derivatives.T + mean_derivatives)
    ranges = [_find_central_knots(basis.knots, doses, row * weights + 1e-12, ROW_TAIL_SHARE) for row in hats]
    return DoseDistribution(expansion, grid, table_values.T, np.array(ranges).T)


def find_dose_support(nuisances: DoseNuisances) -> tuple[float, float]:
    """The range of doses over which the average curve is estimated."""
    knots, is_used = nuisances.basis.knots, nuisances.weights > 0
    doses, expected = nuisances.doses[is_used], (nuisances.doses - nuisances.dose_residuals)[is_used]
    low, high = _find_central_knots(knots, doses, None, max(TAIL_SHARE, MIN_TAIL_ROW_COUNT / len(doses)))
    lowest, highest = np.quantile(expected, [EXTREME_ROW_SHARE, 1 - EXTREME_ROW_SHARE])
    # The margin keeps rounding errors from ordering rows whose expected doses are equal.
    margin = 1e-6 * doses.std()
    reach = doses[expected >= lowest - margin].min(), doses[expected <= highest + margin].max()
    reach_low, reach_high = _find_central_knots(knots, np.array(reach), None, 0.0)
    return max(low, reach_low), min(high, reach_high)


def find_empty_ranges(nuisances: DoseNuisances, support: tuple[float, float]) -> Array:
    """The wide ranges of the support that hold no dose, with rounded ends. A few discrete doses are interpolated."""
    values, width = np.unique(nuisances.doses).clip(*support), support[1] - support[0]
    if nuisances.basis.is_discrete or not width:
        return np.empty((0, 2))
    starts = np.flatnonzero(np.diff(values) > MAX_EMPTY_SHARE * width)
    decimals = 2 - int(np.floor(np.log10(width)))
    ends = np.ceil(values[starts] * 10.0**decimals - 1e-9), np.floor(values[starts + 1] * 10.0**decimals + 1e-9)
    return np.column_stack(ends) / 10.0**decimals


def _find_central_knots(knots: Array, doses: Array, weights: Array | None, tail_share: float) -> tuple[float, float]:
    """The knots nearest to the quantiles `tail_share` and 1 - `tail_share` of `doses`."""
    quantiles = np.quantile(doses, [tail_share, 1 - tail_share], weights=weights, method="inverted_cdf")
    low, high = knots[np.abs(knots - quantiles[:, None]).argmin(axis=1)].tolist()
    return low, high


def _evaluate_hats(values: Array, grid: Array) -> Array:
    """Grid points by values: the weights of linear interpolation."""
    return np.array([np.interp(values, grid, row) for row in np.eye(len(grid))])
