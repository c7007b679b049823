from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from attrs import field, frozen

from htefs_core import Array, Problem, hookimpl
from htefs_plugins.shared.graphs.slow_tests import RowTest
from htefs_plugins.shared.parameters import require_integer

MAX_LEVELS = 12


class CountTest(RowTest):
    def __init__(self, problem: Problem, bins: int) -> None:
        super().__init__(problem)
        self.bins = bins
        self.places = {node: index for index, node in enumerate(problem.nodes)}

    def compute_p_value(self, a: int, b: int, given: tuple[int, ...], linear: float) -> float:
        return self._test(self.places[a], self.places[b], [self.places[node] for node in given])

    @cached_property
    def _test(self) -> Any:
        from causallearn.utils.cit import CIT

        return CIT(np.column_stack([self._encode_levels(node) for node in self.problem.nodes]), "gsq")

    def _encode_levels(self, node: int) -> Array:
        values = self.problem.values(node)
        distinct, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
        if len(distinct) > MAX_LEVELS and self.problem.kind(node) == "categorical":
            levels = np.minimum(np.argsort(np.argsort(-counts, kind="stable")), MAX_LEVELS - 1)[levels]
        elif len(distinct) > MAX_LEVELS:
            # Binning by mid-ranks keeps a pile of equal values apart from the rest, at either end.
            levels = ((np.cumsum(counts) - counts / 2) * self.bins // len(values)).astype(int)[levels]
        missing_mask = self.problem.columns[node].gaps if node in self.problem.columns else None
        return levels if missing_mask is None else np.where(missing_mask, -1, levels)


@frozen
class GSquare:
    """The likelihood-ratio test on counts, from causal-learn, for tables of categories.

    A category keeps its 11 commonest levels if it has over 12, and a gap is a level.

    Args:
        bins: A number with over 12 values is cut into this many bins of equal size. Conditioning on bins leaves some
            dependence behind, so prefer `mixed` where such columns matter.
    """

    citation: ClassVar = "Spirtes, Glymour and Scheines (2000). Causation, Prediction, and Search, second edition."

    bins: int = field(default=4, validator=require_integer(2))

    def prepare(self, problem: Problem) -> CountTest:
        return CountTest(problem, self.bins)


@hookimpl
def htefs_independence() -> type[GSquare]:
    return GSquare
