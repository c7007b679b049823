from collections.abc import Sequence
from math import ceil
from typing import ClassVar

import numpy as np
from attrs import field, frozen
from sklearn.metrics import pairwise_distances_argmin

from htefs_core import Array, Problem, WeightedTarget, hookimpl
from htefs_plugins.shared.parameters import require_integer
from htefs_plugins.shared.regression.moments import Standardiser, get_row_weights, take_features


@frozen
class NnPehe:
    """Squared distance from each row's difference to its nearest neighbour in the other arm.

    Args:
        block_rows: A larger table is matched within random blocks of about this many rows, so time stays linear.
    """

    citation: ClassVar = "Schwab, Linhardt and Karlen, 2018"
    offers: ClassVar = ("weights", "groups")

    block_rows: int = field(default=3000, validator=require_integer(2))

    def prepare(self, problem: Problem, adjusters: Sequence[int]) -> WeightedTarget:
        key = ("matched outcomes", frozenset(adjusters), self.block_rows)
        matched = problem.memo(key, lambda: self._match_outcomes(problem, sorted(adjusters)))
        return WeightedTarget((2 * problem.treatment - 1) * (problem.outcome - matched), get_row_weights(problem))

    def _match_outcomes(self, problem: Problem, columns: Sequence[int]) -> Array:
        rng, weights = np.random.default_rng(problem.seed), get_row_weights(problem)
        arms = [rng.permutation(np.flatnonzero(problem.treatment == arm)) for arm in (0, 1)]
        count = min(ceil(problem.n_rows / self.block_rows), *map(len, arms))
        matched = np.empty(problem.n_rows)
        for controls, treated in zip(*(np.array_split(arm, count) for arm in arms), strict=True):
            features = take_features(problem, columns, np.r_[controls, treated])
            points = np.split(Standardiser.from_features(features)(features), [len(controls)])
            matched[controls] = _find_nearest_outcomes(points[0], points[1], problem.outcome[treated], weights[treated])
            matched[treated] = _find_nearest_outcomes(
                points[1], points[0], problem.outcome[controls], weights[controls]
            )
        return matched


def _find_nearest_outcomes(points: Array, pool: Array, outcomes: Array, weights: Array) -> Array:
    """Return the outcome of each point's nearest neighbour in `pool`, averaged over neighbours with equal features."""
    fingerprint = (pool * np.random.default_rng(0).random(pool.shape[1])).sum(axis=1)
    _, first, point_index = np.unique(fingerprint, return_index=True, return_inverse=True)
    means = np.bincount(point_index, weights * outcomes) / np.bincount(point_index, weights)
    if len(first) == 1:
        return np.full(len(points), means[0])
    return means[pairwise_distances_argmin(np.ascontiguousarray(points), np.ascontiguousarray(pool[first]))]


@hookimpl
def htefs_scorer() -> type[NnPehe]:
    return NnPehe
