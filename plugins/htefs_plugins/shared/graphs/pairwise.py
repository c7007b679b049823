"""What the pairwise orienters share."""

from abc import ABC, abstractmethod

import numpy as np

from htefs_core import Array, Direction, Problem

TIE = 1e-12


class PairwiseOrienter(ABC):
    """Orients by the sign of a score, and abstains unless both nodes are numbers with more than two values.

    These scores name the binary one of a binary and a continuous variable as the cause, whichever it is.
    """

    @abstractmethod
    def score(self, a: Array, b: Array) -> float:
        """Positive if `a` causes `b`, and negative if `b` causes `a`."""

    def orient(self, problem: Problem, a: int, b: int) -> Direction | None:
        if problem.kind(a) != "continuous" or problem.kind(b) != "continuous":
            return None
        complete = np.ones(problem.n_rows, dtype=bool)
        for node in (a, b):
            if node in problem.columns and (missing_mask := problem.columns[node].gaps) is not None:
                complete &= ~missing_mask
        pair = problem.values(a)[complete], problem.values(b)[complete]
        if not all(map(_has_three_values, pair)):
            return None
        score = self.score(*pair)
        return Direction.FORWARD if score > TIE else Direction.BACKWARD if score < -TIE else None


def _has_three_values(values: Array) -> bool:
    return len(values) > 0 and bool(((values > values.min()) & (values < values.max())).any())
