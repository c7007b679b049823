"""The greedy walk that forward and backward search share."""

from collections.abc import Callable

import numpy as np

from htefs_core import PluginError, SubsetScorer

# Scores closer than this, relative to their size, differ by rounding alone, as those of two copies of a column do.
TIE = 1e-10


def minimize_greedily(
    start: list[int], score: float, moves: Callable[[list[int]], list[list[int]]], score_subsets: SubsetScorer
) -> list[int]:
    """Take the best of `moves(current)` while it beats the score so far. The earliest wins a tie."""
    current = start
    while options := moves(current):
        scores = np.asarray(score_subsets(options))
        if np.isnan(scores).any():
            raise PluginError("The scorer gave NaN for a set of columns, so the search cannot rank them.")
        level = scores.min() + TIE * abs(scores.min())
        if level >= score:
            break
        best = int(np.argmax(scores <= level))
        current, score = options[best], scores[best]
    return current
