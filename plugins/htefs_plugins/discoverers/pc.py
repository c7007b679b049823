from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from attrs import define, field, frozen

from htefs_core import Problem, Test, hookimpl
from htefs_plugins.shared.adapters.causal_learn import LibrarySearch
from htefs_plugins.shared.graphs.separation import INDIRECT
from htefs_plugins.shared.graphs.whole_graph import GraphFinder
from htefs_plugins.shared.parameters import bound, node_bound, validate_fraction


class _TooManyTests(Exception):
    """Holds the size of the conditioning set that went past the bound."""


@define
class _CountedTest:
    method: ClassVar = "htefs"  # the library asks a test for its name

    test: Callable[[int, int, Sequence[int]], float]
    left: int | None

    def __call__(self, i: int, j: int, given: Sequence[int]) -> float:
        if self.left is not None:
            self.left -= 1
            if self.left < 0:
                raise _TooManyTests(len(given))
        return self.test(i, j, given)


@frozen
class PC:
    """The whole CPDAG, by the stable PC algorithm, from causal-learn.

    Args:
        alpha: Two nodes count as independent when the p-value is above this.
        max_size: The most nodes to condition on; None for no bound.
        max_tests: Past this many tests, the size of conditioning set that is under way is given up; None for no bound.
        max_nodes: Of a wider table, only this many nodes around the treatment and outcome are used; None for all.
    """

    citation: ClassVar = "Colombo and Maathuis (2014). Order-independent constraint-based causal structure learning."

    alpha: float = field(default=0.05, validator=validate_fraction)
    max_size: int | None = field(default=3, validator=bound)
    max_tests: int | None = field(default=300_000, validator=bound)
    max_nodes: int | None = field(default=40, validator=node_bound)

    def prepare(self, problem: Problem, test: Test) -> GraphFinder:
        search = LibrarySearch(problem, self.max_nodes)
        size = self.max_size
        try:
            result = self._run_search(search, _CountedTest(search.index_test(test), self.max_tests), size)
        except _TooManyTests as stop:
            size = max(stop.args[0] - 1, 0)
            search.record_bound("max_tests", f"{self.max_tests:,} tests", INDIRECT)
            result = self._run_search(search, _CountedTest(search.index_test(test), None), size)
        else:
            if size is not None and result.get_max_degree() > size + 1:
                search.record_bound("max_size", f"{size} columns in one independence test", INDIRECT)
        return search.build_finder(result.graph)

    def _run_search(self, search: LibrarySearch, test: Any, size: int | None) -> Any:
        from causallearn.utils.PCUtils.Meek import meek
        from causallearn.utils.PCUtils.SkeletonDiscovery import skeleton_discovery
        from causallearn.utils.PCUtils.UCSepset import uc_sepset

        # These are the three steps of the library's `pc`, which takes a test only by name.
        skeleton = skeleton_discovery(search.create_placeholder(), self.alpha, test, show_progress=False, max_k=size)
        skeleton.test = None  # the next steps make deep copies
        return meek(uc_sepset(skeleton, priority=2)).G


@hookimpl
def htefs_discoverer() -> type[PC]:
    return PC
