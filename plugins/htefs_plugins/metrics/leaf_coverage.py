from typing import ClassVar

import numpy as np
from attrs import evolve, frozen

from htefs_core import HeldOut, Result, build, hookimpl


@frozen
class LeafCoverage:
    """The share of the leaves whose interval holds their mean true effect. Rows with one prediction are a leaf.

    Args:
        level: As in `coverage`.
    """

    higher_is_better: ClassVar = None
    unitless: ClassVar = True

    level: float = 0.95

    def measure(self, result: Result, test: HeldOut) -> float | None:
        if test.effects is None:
            return None
        values, first, leaf = np.unique(test.predictions, return_index=True, return_inverse=True)
        means = np.bincount(leaf, test.effects) / np.bincount(leaf)
        leaves = evolve(test, features=test.features.iloc[first], predictions=values, effects=means)
        return build("metric", {"name": "coverage", "level": self.level}).measure(result, leaves)


@hookimpl
def htefs_metric() -> type[LeafCoverage]:
    return LeafCoverage
