"""A finder that reads its answers from a whole graph."""

from collections.abc import Sequence

from attrs import frozen

from htefs_core import Graph, Neighbourhood


@frozen
class GraphFinder:
    graph: Graph
    notes: Sequence[str] = ()

    def __call__(self, node: int) -> Neighbourhood:
        parents, children, undirected = self.graph.parents(node), self.graph.children(node), self.graph.undecided(node)
        other_parents = {parent for child in children for parent in self.graph.parents(child)}
        return Neighbourhood(parents, children, undirected, other_parents - parents - children - undirected - {node})
