"""What a discoverer and a timing source need in order to use a graph as evidence."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from attrs import frozen

from htefs_core import Evidence, Problem


@frozen
class GraphScores:
    log_odds: Mapping[int, float]
    """That each column is a descendant of the treatment."""
    trust: float
    """From 0 to 1, how well the graph fits. At 0, no graph was learned."""


class ScoringDiscoverer(Protocol):
    """A discoverer that quantifies the support for each column's timing."""

    def score_timing(self, problem: Problem) -> GraphScores: ...


class GraphSource(Protocol):
    """A timing source that reads the recipe's discoverer."""

    def convert_scores(self, scores: GraphScores, columns: Sequence[int]) -> Mapping[int, Evidence]: ...
