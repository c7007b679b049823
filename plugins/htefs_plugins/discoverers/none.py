from typing import ClassVar

from attrs import frozen

from htefs_core import Graph, Problem, Test, hookimpl
from htefs_plugins.shared.graphs.whole_graph import GraphFinder


@frozen
class NoDiscoverer:
    """Learns no graph: a column counts as post-treatment only if it was declared so."""

    offers: ClassVar = ()

    def prepare(self, problem: Problem, test: Test) -> GraphFinder:
        return GraphFinder(Graph(problem.nodes))


@hookimpl
def htefs_discoverer() -> type[NoDiscoverer]:
    return NoDiscoverer
