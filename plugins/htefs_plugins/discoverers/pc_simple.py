from typing import ClassVar

from attrs import frozen

from htefs_core import hookimpl
from htefs_plugins.shared.graphs.local_discovery import LocalDiscoverer
from htefs_plugins.shared.graphs.neighbours import run_pc_simple


@frozen
class PCSimple(LocalDiscoverer):
    """A node's neighbours by elimination, with ever larger conditioning sets.

    Args:
        alpha: Two nodes count as independent when the p-value is at least this.
        max_size: The most nodes to condition on in a search for a separating set; None for no bound.
        max_neighbours: The most neighbours of one node, the strongest being kept; None for no bound.
        max_tests: Once it has planned this many tests, it goes on with much narrower bounds; None for no bound.
    """

    citation: ClassVar = "Bühlmann, Kalisch and Maathuis (2010). Variable selection in high-dimensional linear models."
    search: ClassVar = staticmethod(run_pc_simple)


@hookimpl
def htefs_discoverer() -> type[PCSimple]:
    return PCSimple
