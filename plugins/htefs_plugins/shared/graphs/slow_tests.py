"""What the independence tests that go back to the rows share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from htefs_core import Array, Problem
from htefs_plugins.shared.regression.moments import Standardiser, take_features
from htefs_plugins.shared.regression.partial_correlation import build_partial_correlations


class RowTest(ABC):
    """Follows `fisher-z` where nothing can be tested: a copy of a node separates it from nothing."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    def __call__(self, a: int, b: int, given: Sequence[int] = ()) -> float:
        linear = build_partial_correlations(self.problem).compute_log_p_value(a, b, given)
        return 0.0 if linear == -math.inf else float(self.compute_p_value(a, b, tuple(given), math.exp(linear)))

    @abstractmethod
    def compute_p_value(self, a: int, b: int, given: tuple[int, ...], linear: float) -> float:
        """`linear` is the p-value of `fisher-z`."""

    def standardize_features(self, nodes: Sequence[int], rows: Array) -> Array:
        """The standardised features of any nodes, the treatment and the outcome included."""
        problem = self.problem
        blocks = [take_features(problem, [n], rows) if n in problem.columns else problem.values(n)[rows] for n in nodes]
        features = np.column_stack([np.empty((len(rows), 0)), *blocks])
        return Standardiser.from_features(features)(features)
