import warnings
from functools import cache, cached_property
from typing import ClassVar

import numpy as np
from attrs import frozen

from htefs_core import Problem, Test, build, hookimpl
from htefs_plugins.shared.graphs.slow_tests import RowTest
from htefs_plugins.shared.regression.partial_correlation import NO_VARIANCE

MAX_CLASSES = 12
# Too weak to move a p-value, and enough to keep the slopes finite when a class is separable.
PENALTY = 1e-4


class RegressionTest(RowTest):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.classes = cache(self._count_classes)
        self.fit = cache(self._fit_logistic)

    def compute_p_value(self, a: int, b: int, given: tuple[int, ...], linear: float) -> float:
        if all(map(self.classes, (a, b, *given))):
            return self._counts(a, b, given)
        return max(self._test_logistic(*pair, given) if self.classes(pair[0]) else linear for pair in ((a, b), (b, a)))

    @cached_property
    def _counts(self) -> Test:
        return build("independence", "g-square").prepare(self.problem)

    def _count_classes(self, node: int) -> int:
        """The number of levels of a node that a logistic regression can predict, and otherwise 0."""
        count = 0 if self.problem.kind(node) == "continuous" else len(np.unique(self.problem.values(node)))
        return count if count <= MAX_CLASSES else 0

    def _test_logistic(self, response: int, other: int, given: tuple[int, ...]) -> float:
        from scipy.stats import chi2

        (without, fewer), (within, more) = (self.fit(response, frozenset(ns)) for ns in (given, (*given, other)))
        degrees = (more - fewer) * (self.classes(response) - 1)
        return chi2.sf(2 * (within - without), degrees) if degrees > 0 else 1.0

    def _fit_logistic(self, response: int, nodes: frozenset[int]) -> tuple[float, int]:
        """The log likelihood of a logistic regression, and the rank of its features."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        _, labels, counts = np.unique(self.problem.values(response), return_inverse=True, return_counts=True)
        rows = np.arange(len(labels))
        features = self.standardize_features(sorted(nodes), rows)
        variances, axes = np.linalg.eigh(features.T @ features / len(rows))
        varies = variances > NO_VARIANCE
        if not varies.any():
            return float(counts @ np.log(counts / len(rows))), 0
        whitened = features @ (axes[:, varies] / np.sqrt(variances[varies]))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = LogisticRegression(C=1 / PENALTY, solver="newton-cholesky", tol=1e-7).fit(whitened, labels)
        return float(np.log(model.predict_proba(whitened)[rows, labels]).sum()), int(varies.sum())


@frozen
class Mixed:
    """For tables with both numbers and categories: regresses each of the two nodes on the other and the given ones.

    The regression is linear for a number and logistic for a category. The larger p-value counts, so the test holds its
    level if either model is right. Among numbers alone it is `fisher-z`, and among categories alone `g-square`.
    """

    citation: ClassVar = "Tsagris et al. (2018). Constraint-based causal discovery with mixed data."

    def prepare(self, problem: Problem) -> RegressionTest:
        return RegressionTest(problem)


@hookimpl
def htefs_independence() -> type[Mixed]:
    return Mixed
