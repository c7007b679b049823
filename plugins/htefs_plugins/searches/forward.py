from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from attrs import field, frozen, validators

from htefs_core import SubsetScorer, hookimpl
from htefs_plugins.shared.greedy_search import minimize_greedily


@frozen
class Forward:
    """Starts from no column, and adds the one that lowers the loss most until none does.

    Args:
        allow_empty: Make the first column beat a constant effect too. As published, it always gets in.
    """

    citation: ClassVar = "Tran and Zheleva, KDD 2022"

    allow_empty: bool = field(default=False, validator=validators.instance_of(bool))

    def select(self, candidates: Sequence[int], score_subsets: SubsetScorer) -> list[int]:
        def list_additions(chosen: list[int]) -> list[list[int]]:
            return [[*chosen, column] for column in candidates if column not in chosen]

        return minimize_greedily(
            [], score_subsets([[]])[0] if self.allow_empty else np.inf, list_additions, score_subsets
        )


@hookimpl
def htefs_search() -> type[Forward]:
    return Forward
