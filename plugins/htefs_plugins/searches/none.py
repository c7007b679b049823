from collections.abc import Sequence

from attrs import frozen

from htefs_core import SubsetScorer, hookimpl


@frozen
class NoSearch:
    """Keeps every candidate, and scores nothing."""

    def select(self, candidates: Sequence[int], score_subsets: SubsetScorer) -> Sequence[int]:
        return candidates


@hookimpl
def htefs_search() -> type[NoSearch]:
    return NoSearch
