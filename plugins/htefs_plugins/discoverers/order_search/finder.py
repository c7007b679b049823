"""What the order search tells the stage that asked for a graph."""

from collections.abc import Iterable, Mapping, Sequence

from attrs import field, frozen

from htefs_core import Graph, Problem
from htefs_plugins.shared.graphs.whole_graph import GraphFinder


@frozen
class OrderFinder(GraphFinder):
    alternatives: Sequence[Graph] = field(default=(), kw_only=True)
    bundled: Sequence[int] = field(default=(), kw_only=True)
    log_odds: Mapping[int, float] = field(factory=dict, kw_only=True)
    """That each column follows the treatment."""
    trust: float = field(default=1.0, kw_only=True)
    """From 0 to 1, how well the graph fits. At 0 nothing in it was learned."""


def describe_trial_conflict(problem: Problem, suspects: Iterable[int]) -> str:
    names = ", ".join(f"`{problem.label(node)}`" for node in list(suspects)[:4])
    return (
        f"The treatment was declared randomized, but the data disagree: it seems to depend on {names}. If that was"
        " measured before the treatment, fit again without declaring a trial."
    )
