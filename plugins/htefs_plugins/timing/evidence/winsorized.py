"""The treatment, the outcome and all features, winsorized so that no outlier sways a decision."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from attrs import frozen

from htefs_core import Array, Problem
from htefs_plugins.shared.regression.correlations import Moments
from htefs_plugins.shared.regression.moments import split_row_chunks

# The share of the values on each side of the median that is clipped.
TAIL_SHARE = 0.02
BOUNDS_ROW_COUNT = 4000
MAX_PRODUCT_COUNT = 2e10


@frozen(eq=False, slots=False)
class WinsorizedTable:
    """Variables are ordered as in `stack_problem_columns`, but with one variable per row."""

    problem: Problem
    low: Array
    median: Array
    high: Array

    @cached_property
    def moments(self) -> Moments:
        """Under the sampling weights."""
        return Moments.from_chunks(self._iterate_chunks())

    def iterate_standardized_chunks(self) -> Iterator[tuple[Array, Array | None]]:
        """Yield each chunk of rows with its sampling weights."""
        means, scale = self.moments.means[:, None], 1 / self.moments.spreads[:, None]
        return (((chunk - means) * scale, weights) for chunk, weights in self._iterate_chunks())

    def _iterate_chunks(self) -> Iterator[tuple[Array, Array | None]]:
        """A small effect shows only in many rows, so all are read unless the table is also wide."""
        width, row_count, weights = len(self.median), self.problem.n_rows, self.problem.weights
        step = int(1 + row_count * width**2 // MAX_PRODUCT_COUNT) | 1
        for span in split_row_chunks(row_count, 1 + min(8 * width, 400) // step):
            rows = slice(span.start, span.stop, step)
            chunk = _stack_variables(self.problem, rows)
            np.clip(chunk, self.low, self.high, out=chunk)
            chunk -= self.median
            yield chunk, None if weights is None else weights[rows]


def winsorize_problem(problem: Problem) -> WinsorizedTable:
    def build_table() -> WinsorizedTable:
        rng, row_count = np.random.default_rng(problem.seed), problem.n_rows
        rows = slice(None) if row_count <= BOUNDS_ROW_COUNT else rng.integers(row_count, size=BOUNDS_ROW_COUNT)
        return WinsorizedTable(problem, *compute_clipping_bounds(_stack_variables(problem, rows)))

    return problem.memo("winsorized", build_table)


def compute_clipping_bounds(variables: Array) -> tuple[Array, Array, Array]:
    """The lower bound, the median and the upper bound of each row of `variables`, as column vectors.

    Each tail is counted from the median, so that a variable that is mostly zeros keeps its other values.
    """
    ordered = np.sort(variables, axis=1)
    median = ordered[:, [ordered.shape[1] // 2]]

    def compute_bound(outermost_first: Array, is_on_side: Array, default: float) -> Array:
        count = is_on_side.sum(axis=1, keepdims=True)
        indices = np.minimum(np.ceil(TAIL_SHARE * count).astype(int), np.maximum(count - 1, 0))
        return np.where(count > 0, np.take_along_axis(outermost_first, indices, axis=1), default)

    low = compute_bound(ordered, ordered < median, -np.inf)
    return low, median, compute_bound(ordered[:, ::-1], ordered > median, np.inf)


def _stack_variables(problem: Problem, rows: slice | Array) -> Array:
    features = problem.features[rows].T[problem.positions(problem.columns)]
    return np.vstack([problem.treatment[rows], problem.outcome[rows], features])
