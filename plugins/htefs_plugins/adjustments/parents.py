from typing import ClassVar

from attrs import frozen

from htefs_core import Adjustment, Graph, hookimpl
from htefs_plugins.shared.graphs.causal_paths import build_adjustment


@frozen
class Parents:
    """Keeps the treatment's direct causes: enough to adjust for, but blind to the other effect modifiers."""

    citation: ClassVar = "Pearl (2009). Causality, second edition, theorem 3.2.2."
    needs: ClassVar = ("graph",)

    def select(self, graph: Graph, treatment: int, outcome: int) -> Adjustment:
        return build_adjustment(graph.parents(treatment), graph, treatment, outcome)


@hookimpl
def htefs_adjustment() -> type[Parents]:
    return Parents
