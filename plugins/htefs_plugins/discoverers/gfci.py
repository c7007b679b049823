from collections.abc import Callable
from functools import cache
from itertools import combinations
from typing import ClassVar

import numpy as np
from attrs import field, frozen

from htefs_core import Array, Problem, Test, hookimpl
from htefs_plugins.shared.adapters.causal_learn import ARROWHEAD, CIRCLE, LibrarySearch
from htefs_plugins.shared.graphs.separation import INDIRECT, Separator
from htefs_plugins.shared.graphs.whole_graph import GraphFinder
from htefs_plugins.shared.parameters import bound, node_bound, validate_fraction, validate_positive


class _SeparatingSets:
    """For a pair of variables, a set of either one's neighbours that separates them. The library reads it as a dict."""

    def __init__(self, separator: Separator, nodes: list[int], pattern: Array) -> None:
        self.separator, self.nodes = separator, nodes
        self.pools = [[nodes[j] for j in np.flatnonzero(row)] for row in pattern]
        self.search = cache(self._search_separating_set)

    def get(self, pair: tuple[int, int]) -> set[int] | None:
        return self.search(*sorted(pair))

    __getitem__ = get

    def _search_separating_set(self, i: int, j: int) -> set[int] | None:
        given = self.separator.find_best_set(self.nodes[i], self.nodes[j], (self.pools[i], self.pools[j]))
        return None if given is None else set(map(self.nodes.index, given))


def _prune_and_mark_colliders(pattern: Array, sets: _SeparatingSets) -> Array:
    """The marks of the CPDAG's edges that no set separates: circles, and arrowheads at the unshielded colliders."""
    marks = np.zeros_like(pattern)
    for i, j in np.argwhere(pattern).tolist():
        marks[i, j] = CIRCLE if sets[i, j] is None else 0
    for middle, row in enumerate(marks):
        for a, b in combinations(np.flatnonzero(row).tolist(), 2):
            if not pattern[a, b]:
                collider = pattern[middle, a] == pattern[middle, b] == ARROWHEAD
            else:
                collider = (given := sets[a, b]) is not None and middle not in given
            if collider:
                row[[a, b]] = ARROWHEAD
    return marks


def _apply_rules(marks: Array, sets: _SeparatingSets, test: Callable[..., float], alpha: float) -> Array:
    """Zhang's rules but the fifth to seventh, which concern selection bias."""
    from causallearn.graph.GeneralGraph import GeneralGraph
    from causallearn.graph.GraphNode import GraphNode
    from causallearn.search.ConstraintBased import FCI

    graph = GeneralGraph([GraphNode(str(index)) for index in range(len(marks))])
    graph.graph = marks
    before = np.zeros_like(marks)
    while not np.array_equal(before, graph.graph):
        before = graph.graph.copy()
        FCI.rulesR1R2cycle(graph, None, False)
        FCI.ruleR3(graph, sets, None, False)
        FCI.ruleR4B(graph, -1, None, test, alpha, sets, False, None)
        FCI.rule8(graph, graph.nodes, False)
        FCI.rule9(graph, graph.nodes, False)
        FCI.rule10(graph, False)
    return graph.graph


@frozen
class GFCI:
    """A whole graph that allows for hidden common causes: GES, pruned by tests, then causal-learn's FCI rules.

    Args:
        alpha: Two nodes count as independent when the p-value is above this.
        max_size: The most nodes to condition on; None for no bound.
        penalty: The cost of a link, as a multiple of the BIC's.
        max_parents: The most parents of one node; None for no bound.
        max_nodes: Of a wider table, only this many nodes around the treatment and outcome are used; None for all.
    """

    citation: ClassVar = (
        "Ogarrio, Spirtes and Ramsey (2016). A hybrid causal search algorithm for latent variable models."
    )

    alpha: float = field(default=0.05, validator=validate_fraction)
    max_size: int | None = field(default=3, validator=bound)
    penalty: float = field(default=1.0, validator=validate_positive)
    max_parents: int | None = field(default=10, validator=bound)
    max_nodes: int | None = field(default=40, validator=node_bound)

    def prepare(self, problem: Problem, test: Test) -> GraphFinder:
        search = LibrarySearch(problem, self.max_nodes)
        pattern = search.run_ges(self.penalty, self.max_parents)
        separator = Separator(problem, test, self.alpha, self.max_size)
        sets = _SeparatingSets(separator, search.nodes, pattern)
        marks = _apply_rules(_prune_and_mark_colliders(pattern, sets), sets, search.index_test(test), self.alpha)
        if self.max_size is not None and np.count_nonzero(marks, axis=1).max() > self.max_size + 1:
            search.record_bound("max_size", f"{self.max_size} columns in one independence test", INDIRECT)
        return search.build_finder(marks)


@hookimpl
def htefs_discoverer() -> type[GFCI]:
    return GFCI
