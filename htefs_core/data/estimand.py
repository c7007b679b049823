"""An estimand, and the per-row moment condition that identifies it."""

from collections.abc import Hashable

import numpy as np
from attrs import evolve, frozen

from .problem import Array


@frozen
class Estimand:
    """The quantity that a `LinearScore` estimates. It is hashable, so it can key one."""

    outcome: Hashable
    """The outcome's label."""
    contrast: tuple[Hashable, Hashable] | str
    """The labels of an arm and its reference arm, or a description such as "average derivative"."""
    population: str = "all rows"


@frozen(eq=False)
class LinearScore:
    """Per-row moment condition: E[weights * (numerator - effect * denominator)] = 0."""

    numerator: Array
    denominator: Array
    weights: Array
    """Non-negative. Rows of weight 0 are outside the population."""
    cluster_ids: Array | None = None
    """Integer codes from 0. Rows with the same code are not independent."""
    representer: Array | None = None
    """The coefficient of each row's outcome in `numerator` (Riesz representer). It limits the degrees of freedom."""

    @classmethod
    def from_values(cls, values: Array, weights: Array | None = None, cluster_ids: Array | None = None) -> LinearScore:
        """The score of the weighted mean of `values`: its denominator is 1."""
        ones = np.broadcast_to(1.0, len(values))
        return cls(values, ones, ones if weights is None else weights, cluster_ids)

    def scale_weights(self, factors: Array) -> LinearScore:
        """The same score in another population. `factors` is a row mask, or non-negative multipliers."""
        return evolve(self, weights=self.weights * factors)

    def take_rows(self, rows: Array) -> LinearScore:
        """The score on `rows`, which are indices or a mask."""
        cluster_ids, representer = (
            None if array is None else array[rows] for array in (self.cluster_ids, self.representer)
        )
        return LinearScore(self.numerator[rows], self.denominator[rows], self.weights[rows], cluster_ids, representer)
