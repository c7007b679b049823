from typing import ClassVar

from attrs import field, frozen

from htefs_core import Problem, Test, hookimpl
from htefs_plugins.shared.adapters.causal_learn import LibrarySearch
from htefs_plugins.shared.graphs.whole_graph import GraphFinder
from htefs_plugins.shared.parameters import bound, node_bound, validate_positive


@frozen
class BOSS:
    """The whole CPDAG, by a search over orders of the nodes with the BIC, from causal-learn.

    Args:
        penalty: The cost of a link, as a multiple of the BIC's.
        max_parents: The most parents of one node; None for no bound.
        max_nodes: Of a wider table, only this many nodes around the treatment and outcome are used; None for all.
    """

    citation: ClassVar = "Andrews et al. (2023). Fast scalable and accurate discovery of DAGs. NeurIPS."

    penalty: float = field(default=4.0, validator=validate_positive)
    max_parents: int | None = field(default=10, validator=bound)
    max_nodes: int | None = field(default=40, validator=node_bound)

    def prepare(self, problem: Problem, test: Test) -> GraphFinder:
        search = LibrarySearch(problem, self.max_nodes)
        return search.build_finder(search.run_boss(self.penalty, self.max_parents))


@hookimpl
def htefs_discoverer() -> type[BOSS]:
    return BOSS
