from typing import ClassVar

from attrs import frozen

from htefs_core import Adjustment, Graph, hookimpl
from htefs_plugins.shared.graphs.causal_paths import build_adjustment


@frozen
class Valid:
    """Keeps every column that does not descend from the treatment, instruments and noise included."""

    citation: ClassVar = (
        "Tran and Zheleva (2022). Improving data-driven heterogeneous treatment effect estimation. KDD."
    )

    def select(self, graph: Graph, treatment: int, outcome: int) -> Adjustment:
        return build_adjustment(graph.nodes, graph, treatment, outcome)


@hookimpl
def htefs_adjustment() -> type[Valid]:
    return Valid
