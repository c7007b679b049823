"""Nemenyi's test of mean ranks."""

import math
from typing import ClassVar

import numpy as np
from attrs import field, frozen

from htefs_core import Array, Differences, hookimpl
from htefs_plugins.shared.parameters import validate_fraction


@frozen
class Nemenyi:
    """Two methods differ if their mean ranks lie a critical difference apart.

    Args:
        alpha: The family-wise error rate.
    """

    citation: ClassVar = "Demšar (2006), Statistical comparisons of classifiers over multiple data sets, JMLR 7"

    alpha: float = field(default=0.05, validator=validate_fraction)

    def compare(self, ranks: Array) -> Differences:
        means, critical_difference = ranks.mean(axis=0), self.compute_critical_difference(*ranks.shape)
        test = f"Nemenyi's test at {100 * self.alpha:g}%, with a critical difference of {critical_difference:.2f}"
        return Differences(np.abs(means[:, None] - means) >= critical_difference, test)

    def compute_critical_difference(self, table_count: int, method_count: int) -> float:
        from scipy.stats import studentized_range

        error = math.sqrt(method_count * (method_count + 1) / (12 * table_count))
        return float(studentized_range.ppf(1 - self.alpha, method_count, np.inf)) * error


@hookimpl
def htefs_significance() -> type[Nemenyi]:
    return Nemenyi
