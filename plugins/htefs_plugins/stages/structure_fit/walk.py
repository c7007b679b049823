"""From a discoverer to one graph: its whole graph, or its neighbourhoods put together."""

import math
from collections.abc import Iterable, Sequence

from attrs import evolve, frozen

from htefs_core import (
    OUTCOME,
    TREATMENT,
    Array,
    Discoverer,
    Finder,
    Graph,
    HasAmbiguousTriples,
    HasGraph,
    Problem,
    Test,
    reach,
    supports,
)
from htefs_plugins.shared.graphs.partial_graph import Edge, Triple
from htefs_plugins.shared.graphs.separation import Separator, get_set_search, sort_nodes_canonically

RECHECK_ALPHA = 0.001
RECHECK_SIZE = 3
RECHECK_POOL = 30
RECHECK_ARROWS = 500  # a larger graph is not worth learning twice


def discover_graph(problem: Problem, discoverer: Discoverer, test: Test, post: Iterable[int]) -> tuple[Finder, Graph]:
    finder = discoverer.prepare(problem, test)
    if supports(finder, HasGraph) and finder.graph is not None:
        return finder, evolve(finder.graph, nodes=problem.nodes)
    graph = _traverse_graph(problem, finder, post)
    if len(graph.arrows) <= RECHECK_ARROWS and (cancelled := _find_cancelled_links(problem, graph, finder, test)):
        finder = discoverer.prepare(problem, _AdjacencyForcingTest(test, cancelled))
        graph = _traverse_graph(problem, finder, post)
    return finder, graph


def get_ambiguous_triples(finder: Finder) -> frozenset[Triple]:
    return frozenset(finder.unsure if supports(finder, HasAmbiguousTriples) else ())


def _traverse_graph(problem: Problem, finder: Finder, post: Iterable[int]) -> Graph:
    """The edges at every node that may follow the treatment, breadth first. One directed both ways is undirected."""
    nodes = frozenset(problem.nodes)
    arrows: set[Edge] = set()
    undirected: set[Edge] = set()

    def sort_nodes(subset: Iterable[int]) -> list[int]:
        return sorted(subset, key=sort_nodes_canonically(problem).index)

    def visit_node(node: int) -> list[int]:
        result = finder(node)
        arrows.update([(parent, node) for parent in result.parents], [(node, child) for child in result.children])
        undirected.update((node, other) for other in result.undirected)
        onward = result.neighbours if node == TREATMENT and problem.randomized else result.children | result.undirected
        return sort_nodes(onward - problem.pre)

    reach([TREATMENT, OUTCOME, *sort_nodes(post)], visit_node)
    one_way = {(a, b) for a, b in arrows if (b, a) not in arrows}
    return Graph(nodes, one_way, {(a, b) for a, b in undirected | arrows if not one_way & {(a, b), (b, a)}})


def _find_cancelled_links(problem: Problem, graph: Graph, finder: Finder, test: Test) -> frozenset[int]:
    """The nodes that seemed independent of the treatment only given a child of both.

    That is how a mediator vanishes: beside a direct effect of the same sign, the association that conditioning on the
    outcome creates can cancel the mediator's own.
    """
    neighbours = graph.parents(TREATMENT) | graph.children(TREATMENT) | graph.undecided(TREATMENT)
    separator = Separator(problem, test, RECHECK_ALPHA, RECHECK_SIZE)
    unsure = get_ambiguous_triples(finder)
    result: set[int] = set()
    for child in graph.children(TREATMENT) | (neighbours & {OUTCOME}):
        others = graph.parents(child) - neighbours - {TREATMENT}
        suspects = [other for other in others if (TREATMENT, child, other) not in unsure]
        usable = (neighbours | others) - graph.descendants(child)
        pool = [node for node in separator.nodes if node in usable]
        result.update(separator.find_associations(TREATMENT, suspects, pool[:RECHECK_POOL]))
    return frozenset(result)


@frozen(eq=False)
class _AdjacencyForcingTest:
    """A test that never separates the treatment from `nodes`."""

    test: Test
    nodes: frozenset[int]

    def __call__(self, a: int, b: int, given: Sequence[int] = ()) -> float:
        return 0.0 if self._is_forced(a, b) else self.test(a, b, given)

    def weakest(
        self, a: int, others: Sequence[int], pool: Sequence[int], fixed: Sequence[int], sizes: range, enough: float
    ) -> tuple[list[float], Array]:
        log_p, chosen = get_set_search(self.test)(a, others, pool, fixed, sizes, enough)
        return [-math.inf if self._is_forced(a, b) else value for b, value in zip(others, log_p, strict=True)], chosen

    def _is_forced(self, a: int, b: int) -> bool:
        return TREATMENT in (a, b) and not self.nodes.isdisjoint((a, b))
