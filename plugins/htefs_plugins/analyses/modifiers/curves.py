"""The fitted effect along one column: the average prediction among rows with about the same value.

Only real rows are asked about. Varying one column while holding the rest would invent rows unlike any in the table,
wherever columns go together.
"""

from contextlib import suppress
from functools import cached_property

import numpy as np
from attrs import frozen

from htefs_core import Array, InputError, Result, wording
from htefs_plugins.shared.decisions import Strata, predict_arm_effects
from htefs_plugins.shared.diagnostics.bins import Bins
from htefs_plugins.shared.nuisance import Mean, doubly_robust
from htefs_plugins.shared.regression.moments import take_features
from htefs_plugins.shared.sampling import sample_row_indices

MAX_ROW_COUNT = 20_000


@frozen(eq=False, slots=False)
class RowEffects:
    """The model's effects for a random part of the rows, which is enough for their averages."""

    result: Result
    rows: Array
    weights: Array
    predicted: Array

    @classmethod
    def from_result(cls, result: Result) -> RowEffects:
        rows = sample_row_indices(result.problem, MAX_ROW_COUNT)
        weights = np.ones(len(rows)) if result.problem.weights is None else result.problem.weights[rows]
        # Only the rows that the average describes: beyond the arms' overlap, a prediction is an extrapolation.
        with suppress(InputError):
            weights = doubly_robust(result.problem, result.selection.kept).weights[rows]
        rows, weights = rows[weights > 0], weights[weights > 0]
        return cls(result, rows, weights, predict_arm_effects(result, rows)[:, 0])

    @cached_property
    def intervals(self) -> tuple[Array, Array]:
        features = take_features(self.result.problem, self.result.selection.kept, self.rows)
        return self.result.estimate.interval(features, 0.05)


@frozen(eq=False, slots=False)
class Curve:
    """The bins of one column that hold enough rows to be shown."""

    effects: RowEffects
    bins: Bins

    @cached_property
    def shown(self) -> Array:
        return self._sum_by_bin(None) >= wording.MIN_DISPLAYED_ROWS

    @property
    def names(self) -> list[str]:
        return [name for name, is_shown in zip(self.bins.names, self.shown, strict=True) if is_shown]

    @property
    def shares(self) -> Array:
        return self._sum_by_bin(self.effects.weights)[self.shown] / self.effects.weights.sum()

    @property
    def variance(self) -> float:
        """Of the mean prediction, between the bins."""
        predicted = self.effects.predicted
        return float(
            self.shares @ (self.compute_means(predicted) - np.average(predicted, weights=self.effects.weights)) ** 2
        )

    def compute_means(self, values: Array) -> Array:
        """Of a value for each of `effects.rows`."""
        weights = self.effects.weights
        return self._sum_by_bin(weights * values)[self.shown] / self._sum_by_bin(weights)[self.shown]

    def estimate_effects(self) -> list[Mean]:
        """The effect in each bin, from the doubly robust scores of all rows. NaN where it lacks an arm."""
        result = self.effects.result
        means = Strata(result.problem, result.selection.kept, self.bins.codes, len(self.bins.names)).effects
        return [mean for mean, is_shown in zip(means, self.shown, strict=True) if is_shown]

    def _sum_by_bin(self, values: Array | None) -> Array:
        return np.bincount(self.bins.codes[self.effects.rows], values, len(self.bins.names))
