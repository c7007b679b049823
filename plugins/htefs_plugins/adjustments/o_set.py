from typing import ClassVar

from attrs import frozen

from htefs_core import Adjustment, Graph, hookimpl
from htefs_plugins.shared.graphs.causal_paths import build_adjustment, find_possibly_causal_nodes


@frozen
class OSet:
    """Keeps the direct causes of the outcome and of the mediators: the valid set with the least variance."""

    citation: ClassVar = (
        "Henckel, Perković and Maathuis (2019). Graphical criteria for efficient total effect estimation."
    )
    needs: ClassVar = ("graph",)

    def select(self, graph: Graph, treatment: int, outcome: int) -> Adjustment:
        causal = find_possibly_causal_nodes(graph, treatment, outcome)
        causes = {cause for node in causal for cause in graph.parents(node) | graph.undecided(node)}
        return build_adjustment(causes, graph, treatment, outcome)


@hookimpl
def htefs_adjustment() -> type[OSet]:
    return OSet
