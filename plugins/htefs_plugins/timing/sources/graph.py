"""Timing from a learned causal graph."""

from collections.abc import Sequence
from typing import Any

from attrs import field, frozen

from htefs_core import Evidence, Problem, build, hookimpl

from ..evidence.graph import GraphScores


def _build_discoverer(spec: Any) -> Any:
    return build("discoverer", spec)


@frozen
class GraphEvidence:
    """Compares the best graph with the best that gives a column the other timing, and counts as far as the graph fits.

    Args:
        discoverer: `order-search`, with any parameters. Within a fit, the recipe's discoverer is used.
    """

    discoverer: Any = field(default="order-search", converter=_build_discoverer)

    def weigh(self, problem: Problem, columns: Sequence[int]) -> dict[int, Evidence]:
        return self.convert_scores(self.discoverer.score_timing(problem), columns)

    def convert_scores(self, scores: GraphScores, columns: Sequence[int]) -> dict[int, Evidence]:
        reason = "the learned graph has it {} the treatment"
        return {
            node: Evidence(scores.trust * value, reason.format("after" if value > 0 else "before"))
            for node in columns
            if (value := scores.log_odds.get(node))
        }


@hookimpl
def htefs_timing() -> type[GraphEvidence]:
    return GraphEvidence
