import math
from collections.abc import Sequence
from typing import Any, ClassVar

from attrs import frozen

from htefs_core import Array, Problem, hookimpl


@frozen(eq=False)
class PartialCorrelationTest:
    problem: Problem

    def __call__(self, a: int, b: int, given: Sequence[int] = ()) -> float:
        return math.exp(self._get_correlations().compute_log_p_value(a, b, given))

    def weakest(
        self, a: int, others: Sequence[int], pool: Sequence[int], fixed: Sequence[int], sizes: range, enough: float
    ) -> tuple[list[float], Array]:
        return self._get_correlations().weakest(a, others, pool, fixed, sizes, enough)

    def _get_correlations(self) -> Any:
        # The default recipe names this test but seldom runs it, and must not pay for importing numba.
        from htefs_plugins.shared.regression.partial_correlation import build_partial_correlations

        return build_partial_correlations(self.problem)


@frozen
class FisherZ:
    """Tests the partial correlation, two-sided: fast, and exact for linear links with Gaussian noise.

    A node with several features, such as a text column, is tested as a whole, by its canonical correlations. Where the
    given nodes determine one of the two, as a copy does, nothing is left to show independence, and the p-value is 0.
    """

    citation: ClassVar = "Fisher (1924). The distribution of the partial correlation coefficient. Metron 3."

    def prepare(self, problem: Problem) -> PartialCorrelationTest:
        return PartialCorrelationTest(problem)


@hookimpl
def htefs_independence() -> type[FisherZ]:
    return FisherZ
