from typing import ClassVar

from attrs import frozen

from htefs_core import hookimpl
from htefs_plugins.shared.graphs.local_discovery import SpreadingDiscoverer
from htefs_plugins.shared.graphs.neighbours import run_hiton


@frozen
class CMB(SpreadingDiscoverer):
    """A node's parents and children: HITON-PC, then colliders and Meek's rules, outwards as far as needed.

    Args:
        alpha: Two nodes count as independent when the p-value is at least this.
        max_size: The most nodes to condition on in a search for a separating set; None for no bound.
        max_neighbours: The most neighbours of one node, the strongest being kept; None for no bound.
        max_tests: Once it has planned this many tests, it goes on with much narrower bounds; None for no bound.
        max_nodes: The most nodes to visit in order to orient one node's edges; None for no bound.
    """

    citation: ClassVar = "Gao and Ji (2015). Local causal discovery of direct causes and effects. NeurIPS."
    search: ClassVar = staticmethod(run_hiton)


@hookimpl
def htefs_discoverer() -> type[CMB]:
    return CMB
