from typing import ClassVar

from attrs import frozen

from htefs_core import hookimpl
from htefs_plugins.shared.graphs.local_discovery import LocalDiscoverer
from htefs_plugins.shared.graphs.neighbours import run_hiton


@frozen
class HitonPC(LocalDiscoverer):
    """A node's neighbours, admitted in the order of their marginal association.

    Args:
        alpha: Two nodes count as independent when the p-value is at least this.
        max_size: The most nodes to condition on in a search for a separating set; None for no bound.
        max_neighbours: The most neighbours of one node, the strongest being kept; None for no bound.
        max_tests: Once it has planned this many tests, it goes on with much narrower bounds; None for no bound.
    """

    citation: ClassVar = "Aliferis et al. (2010). Local causal and Markov blanket induction. JMLR 11."
    search: ClassVar = staticmethod(run_hiton)


@hookimpl
def htefs_discoverer() -> type[HitonPC]:
    return HitonPC
