from collections.abc import Sequence
from typing import ClassVar

from attrs import field, frozen, validators

from htefs_core import SubsetScorer, hookimpl
from htefs_plugins.shared.greedy_search import minimize_greedily


@frozen
class Backward:
    """Starts from every column, and drops the one that lowers the loss most by going, until none does.

    Args:
        allow_empty: Let the last column go too, if a constant effect scores better. As published, it stays.
    """

    citation: ClassVar = "Tran and Zheleva, KDD 2022"

    allow_empty: bool = field(default=False, validator=validators.instance_of(bool))

    def select(self, candidates: Sequence[int], score_subsets: SubsetScorer) -> list[int]:
        def list_removals(kept: list[int]) -> list[list[int]]:
            if len(kept) == 1 and not self.allow_empty:
                return []
            return [kept[:index] + kept[index + 1 :] for index in range(len(kept))]

        return minimize_greedily(list(candidates), score_subsets([candidates])[0], list_removals, score_subsets)


@hookimpl
def htefs_search() -> type[Backward]:
    return Backward
