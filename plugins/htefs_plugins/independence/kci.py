from typing import ClassVar

from attrs import field, frozen

from htefs_core import Problem, hookimpl
from htefs_plugins.shared.graphs.separation import sort_nodes_canonically
from htefs_plugins.shared.graphs.slow_tests import RowTest
from htefs_plugins.shared.parameters import require_integer
from htefs_plugins.shared.sampling import sample_row_indices


class KernelTest(RowTest):
    def __init__(self, problem: Problem, max_rows: int) -> None:
        super().__init__(problem)
        self.rows = sample_row_indices(problem, max_rows)
        self.notes: list[str] = []

    def compute_p_value(self, a: int, b: int, given: tuple[int, ...], linear: float) -> float:
        from causallearn.utils.KCI.KCI import KCI_CInd, KCI_UInd

        if len(self.rows) < self.problem.n_rows:
            self.notes = [f"The kernel test used a random {len(self.rows):,} of the rows (max_rows)."]
        a, b = sorted(
            (a, b), key=sort_nodes_canonically(self.problem).index
        )  # the approximation is not quite symmetric
        first, second, rest = (self.standardize_features(nodes, self.rows) for nodes in ([a], [b], given))
        first, second, rest = (block[:, block.any(axis=0)] for block in (first, second, rest))
        if not (first.size and second.size):
            return 1.0
        if not rest.size:
            return KCI_UInd().compute_pvalue(first, second)[0]
        return KCI_CInd().compute_pvalue(first, second, rest)[0]


@frozen
class KCI:
    """The kernel test, from causal-learn: it sees links of any shape, and is by far the slowest.

    Args:
        max_rows: The size of the random sample of rows that it tests on. Time grows with the cube of this.
    """

    citation: ClassVar = "Zhang, Peters, Janzing and Schölkopf (2011). Kernel-based conditional independence test. UAI."

    max_rows: int = field(default=500, validator=require_integer(20))

    def prepare(self, problem: Problem) -> KernelTest:
        return KernelTest(problem, self.max_rows)


@hookimpl
def htefs_independence() -> type[KCI]:
    return KCI
