"""The propensity of every arm and the outcome under every arm, on all rows of a problem."""

from collections.abc import Sequence

import numpy as np
from attrs import frozen
from scipy.special import softmax

from htefs_core import Array, Problem
from htefs_plugins.shared.duplicate_rows import group_duplicate_rows
from htefs_plugins.shared.levels import get_unpooled_values
from htefs_plugins.shared.regression.moments import get_row_weights

from .cross_fitting import CrossFittedNuisances
from .custom_models import compute_custom_outcomes, compute_custom_propensities


@frozen(eq=False)
class ArmNuisances:
    problem: Problem
    comparisons: Sequence[CrossFittedNuisances]
    """The models of each treated arm and the control."""
    propensities: Array
    """Arms by rows."""
    expected: Array
    """Arms by rows."""
    weights: Array
    """The sampling weights, and 0 in the rows that lack an `incomplete` column."""
    groups: Array | None

    @classmethod
    def from_comparison(cls, fitted: CrossFittedNuisances) -> ArmNuisances:
        propensities = np.array([1 - fitted.propensity, fitted.propensity])
        return cls(fitted.problem, [fitted], propensities, fitted.expected, fitted.table.weights, fitted.groups)

    @classmethod
    def from_problem(cls, problem: Problem, columns: tuple[int, ...]) -> ArmNuisances:
        """With several arms, the comparisons' logistic models form one multinomial model (Begg and Gray, 1984)."""
        if problem.arms is None:
            return cls.from_comparison(CrossFittedNuisances.from_problem(problem, columns))
        arms = range(1, problem.arms.max() + 1)
        comparisons = [CrossFittedNuisances.from_problem(problem.comparison(arm), columns) for arm in arms]
        with_rows = list(zip(comparisons, map(problem.rows_of, arms), strict=True))
        if (propensities := compute_custom_propensities(problem, columns)) is None:
            log_odds = [fitted.extend_log_odds(problem, rows) for fitted, rows in with_rows]
            propensities = softmax([np.zeros(problem.n_rows), *log_odds], axis=0)
        if (expected := compute_custom_outcomes(problem, columns)) is None:
            pairs = np.array([fitted.extend_expected(problem, rows) for fitted, rows in with_rows])
            expected = np.vstack([pairs[:, 0].mean(axis=0), pairs[:, 1]])
        weights, groups = get_row_weights(problem), group_duplicate_rows(problem).groups
        for fitted in comparisons:
            for node in fitted.incomplete:
                weights = weights * ~problem.gaps(node)
            if groups is None and (cluster_node := fitted.levels.cluster_node) is not None:
                groups = get_unpooled_values(problem, cluster_node)
        return cls(problem, comparisons, propensities, expected, weights, groups)

    @property
    def incomplete(self) -> list[int]:
        return list(dict.fromkeys(node for fitted in self.comparisons for node in fitted.incomplete))

    @property
    def unadjusted(self) -> list[int]:
        nodes = dict.fromkeys(node for fitted in self.comparisons for node in fitted.unadjusted)
        return [node for node in nodes if node not in self.incomplete]
