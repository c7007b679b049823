"""The least-squares effect of the treatment under any adjustment set, from one correlation matrix."""

from collections.abc import Collection, Mapping

import numpy as np
from attrs import frozen

from htefs_core import TREATMENT, Array, Problem
from htefs_plugins.shared.regression.balance import get_stacked_indices
from htefs_plugins.shared.regression.screening import compute_entry_threshold, compute_screening_penalty, select_forward

from ..evidence.associations import compute_effective_row_count
from ..evidence.winsorized import winsorize_problem

# In standard errors of the ATE.
SHIFT_TOLERANCE = 0.2
RIDGE = 1e-6
MAX_ADDED_COLUMN_COUNT = 40
MIN_ROWS_PER_FEATURE = 5


@frozen(eq=False)
class LinearAdjustment:
    row_count: float
    spans: Mapping[int, Array]
    """The indices of each column's features in `gram`."""
    gram: Array

    @classmethod
    def from_problem(cls, problem: Problem) -> LinearAdjustment:
        gram = winsorize_problem(problem).moments.correlations
        spans = get_stacked_indices(problem, list(problem.columns))
        return cls(compute_effective_row_count(problem), spans, gram + RIDGE * np.eye(len(gram)))

    def estimate_effect(self, adjusters: Collection[int]) -> tuple[float, float]:
        """The standardized effect and its standard error."""
        (tt, ty), (_, yy) = self._compute_partial_covariance(adjusters, [])
        return ty / tt, np.sqrt(max(yy - ty**2 / tt, 1e-12) / (tt * self.row_count))

    def estimate_effects_adding[K](
        self, adjusters: Collection[int], additions: Mapping[K, Collection[int]]
    ) -> dict[K, float]:
        """For each of `additions`, the effect if its columns were adjusted for too."""
        indices = [self._get_indices(columns) for columns in additions.values()]
        covariance = self._compute_partial_covariance(adjusters, [index for span in indices for index in span])
        start, effects = 2, {}
        for key, span in zip(additions, indices, strict=True):
            block = slice(start, start := start + len(span))
            cross, within = covariance[block, :2], covariance[block, block]
            slopes = cross / within if len(span) == 1 else np.linalg.solve(within, cross)
            tt, ty = covariance[0, :2] - cross[:, 0] @ slopes
            effects[key] = ty / tt
        return effects

    def find_treatment_predictors(self, candidates: Collection[int]) -> set[int]:
        penalty = compute_screening_penalty(int(self.row_count) + 1, len(self.gram))
        threshold = compute_entry_threshold(penalty, self.row_count)
        terms = set(select_forward(self.gram, TREATMENT, self._get_indices(candidates), threshold).terms.tolist())
        return {node for node in candidates if not terms.isdisjoint(self.spans[node].tolist())}

    def complete_adjusters(self, adjusters: set[int], candidates: Collection[int]) -> set[int]:
        """Add columns until the effect is near that given all `candidates`, since weak confounders add up."""
        if len(self._get_indices(candidates)) > self.row_count / MIN_ROWS_PER_FEATURE:
            candidates = adjusters | self.find_treatment_predictors(candidates)
        target, standard_error = self.estimate_effect(candidates)
        adjusters, distance = set(adjusters), abs(self.estimate_effect(adjusters)[0] - target)
        for _ in range(MAX_ADDED_COLUMN_COUNT):
            if distance <= SHIFT_TOLERANCE * standard_error or not (remaining := set(candidates) - adjusters):
                break
            effects = self.estimate_effects_adding(adjusters, {node: [node] for node in remaining})
            distance, node = min((abs(effect - target), node) for node, effect in effects.items())
            adjusters.add(node)
        return adjusters

    def _get_indices(self, columns: Collection[int]) -> list[int]:
        return [index for node in sorted(columns) for index in self.spans[node].tolist()]

    def _compute_partial_covariance(self, adjusters: Collection[int], indices: list[int]) -> Array:
        """Of the treatment, the outcome and the features at `indices`, given `adjusters`."""
        given, rest = np.array(self._get_indices(adjusters), np.intp)[:, None], np.array([0, 1, *indices])
        cross = self.gram[given, rest]
        return self.gram[rest[:, None], rest] - cross.T @ np.linalg.solve(self.gram[given, given.T], cross)
