"""The default featurizer."""

import numpy as np
from attrs import frozen

from htefs_core import Array, Problem, hookimpl, wording

from .codes import are_codes

SAMPLED_ROWS = 200_000


@frozen
class Standard:
    """Imputes the median, pools high-cardinality categories as fixed effects, and tests whether integers are codes."""

    def are_codes(self, problem: Problem, node: int) -> bool:
        return are_codes(problem, node)

    def fill(self, values: Array) -> float:
        """Return the median or, if few rows share it, the mean of the ten middle values."""
        ordered, min_row_count = np.sort(_subsample_values(values)), wording.MIN_DISPLAYED_ROWS
        half = len(ordered) // 2
        median, middle = ordered[half], ordered[half - min_row_count // 2 : (len(ordered) + min_row_count + 1) // 2]
        is_shared = ordered.searchsorted(median, "right") - ordered.searchsorted(median) >= min_row_count
        return float((ordered[-half - 1] + median) / 2 if is_shared else middle.mean())

    def pool(self, codes: Array, treatment: Array, outcome: Array, weights: Array | None) -> Array:
        """With the effect taken from within the levels, adjusting for the two features equals fixed effects."""
        weights = np.ones(len(codes)) if weights is None else weights
        totals = np.bincount(codes, weights) + np.finfo(float).tiny
        share, mean = (np.bincount(codes, weights * values) / totals for values in (treatment, outcome))
        within = treatment - share[codes]
        spread = (weights * within) @ within
        effect = (weights * within) @ outcome / spread if spread > 1e-9 else 0.0
        return np.column_stack([share, mean - effect * share])

    def relevance(self, values: Array, outcome: Array) -> float:
        """Return the absolute correlation."""
        x, y = (part - part.mean() for part in (_subsample_values(values), _subsample_values(outcome)))
        return float(abs(x @ y) / np.maximum(np.sqrt(x @ x) * np.sqrt(y @ y), np.finfo(float).tiny))


def _subsample_values(values: Array) -> Array:
    """Return at most SAMPLED_ROWS evenly spaced values."""
    return values[:: len(values) // SAMPLED_ROWS + 1]


@hookimpl
def htefs_featurizer() -> type[Standard]:
    return Standard
