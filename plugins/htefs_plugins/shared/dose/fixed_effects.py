"""Fixed effects for the groups and the high-cardinality columns whose levels differ in their doses."""

from collections.abc import Hashable, Mapping

import numpy as np
from attrs import frozen

from htefs_core import Array
from htefs_plugins.shared.levels import get_unpooled_values
from htefs_plugins.shared.nuisance.design_matrix import NuisanceDesignMatrix

# Levels get fixed effects if the analysis of variance of the dose exceeds this many standard errors.
MIN_OVERDISPERSION_Z = 2.0
# With less of the dose's variance within groups, the dose was assigned to whole groups and only their errors cluster.
MIN_WITHIN_GROUP_SHARE = 0.02
SWEEP_COUNT = 12
MAX_LINEAR_CONTROL_COUNT = 50


@frozen(eq=False)
class FixedEffects:
    table: NuisanceDesignMatrix
    codes: Mapping[Hashable, Array]
    """Each row's level, by the label of the column."""

    @classmethod
    def from_table(cls, table: NuisanceDesignMatrix, doses: Array) -> FixedEffects:
        problem, selected = table.problem, {}
        pooled = [node for node in table.columns if problem.columns[node].pooled]
        candidates = [(problem.label(node), get_unpooled_values(problem, node), 0.0) for node in pooled]
        if problem.groups is not None:
            candidates.append((problem.groups_label, problem.groups, MIN_WITHIN_GROUP_SHARE))
        for label, codes, min_within_share in candidates:
            codes = codes.astype(np.intp)
            counts = np.bincount(codes)
            within = np.sum((doses - (np.bincount(codes, doses) / np.maximum(counts, 1))[codes]) ** 2)
            between_count = int(np.count_nonzero(counts)) - 1
            within_count = len(doses) - between_count - 1
            # Mostly singleton levels would leave few rows to compare.
            if within_count < len(doses) / 3 or within / within_count <= min_within_share * doses.var():
                continue
            ratio = (len(doses) * doses.var() - within) / max(between_count, 1) / (within / within_count)
            if ratio > 1 + MIN_OVERDISPERSION_Z * np.sqrt(2 / max(between_count, 1) + 2 / within_count):
                selected[label] = codes
        return cls(table, selected)

    def demean(self, values: Array) -> Array:
        """Each row of `values` less the means of the levels, by alternating projections."""
        weights = self.table.weights
        for codes in [*self.codes.values()] * (SWEEP_COUNT if len(self.codes) > 1 else 1):
            totals = np.bincount(codes, weights) + 1e-300
            values = values - np.array([np.bincount(codes, weights * row) / totals for row in values])[:, codes]
        return values

    def build_controls(self) -> list[Array]:
        """The covariates themselves: the nuisance models mix their slopes between levels with those within."""
        if not self.codes:
            return []
        problem = self.table.problem
        positions = problem.positions(node for node in self.table.columns if not problem.columns[node].pooled)
        count = min(MAX_LINEAR_CONTROL_COUNT, problem.n_rows // 20)
        return [problem.features[:, position] - problem.features[0, position] for position in positions[:count]]
