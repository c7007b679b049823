"""Cost-complexity pruning as in CART, with the penalty per leaf chosen by cross-validation."""

from heapq import heappop, heappush

import numpy as np

from htefs_core import Array

from .criteria import COUNT, Criterion, compute_held_out_score, compute_leaf_score
from .tree import Grower, Tree


def compute_collapse_penalties(tree: Tree, gains: Array) -> Array:
    """For each split, the penalty per leaf at which the best subtree loses it."""
    splits, left = tree.splits.tolist(), tree.left.tolist()
    penalty = np.zeros(len(left))
    # For each node, a heap of the groups of splits below it that collapse together: (-mean gain, size).
    groups: list[list[tuple[float, int]]] = [[] for _ in left]
    for node, gain in zip(reversed(splits), reversed(gains.tolist()), strict=True):
        fewer, heap = sorted(groups[left[node] : left[node] + 2], key=len)
        for group in fewer:
            heappush(heap, group)
        # A split is held up by any group below it that gains more per leaf.
        size = 1
        while heap and -heap[0][0] > gain / size:
            negative_mean, count = heappop(heap)
            gain, size = gain - negative_mean * count, size + count
        heappush(heap, (-gain / size, size))
        groups[node], penalty[node] = heap, gain / size
    for node in splits:
        children = slice(left[node], left[node] + 2)
        penalty[children] = np.minimum(penalty[children], penalty[node])
    return penalty[splits]


def grow_pruned(grower: Grower, rows: Array, folds: Array, criterion: Criterion, honest_rows: int | None) -> Tree:
    """Grow on `rows`, and prune with the penalty that does best on their `folds`.

    `honest_rows` is the size of the estimation sample, for a criterion that foresees it, and otherwise None.
    """

    def grow_tree(sample: Array) -> tuple[Tree, Array, Array]:
        priced = criterion.adjust_for_honesty(len(sample), honest_rows)
        tree = grower.grow_tree(sample, priced)
        sums = grower.sums(tree, sample)
        return (
            tree,
            sums,
            compute_collapse_penalties(
                tree, tree.compute_gains(compute_leaf_score(sums, priced)) / max(len(sample), 1)
            ),
        )

    # A node without rows in some cell has no worth. It comes out as NaN, and is never used.
    with np.errstate(divide="ignore", invalid="ignore"):
        full, _, penalties = grow_tree(rows)
        steps = np.unique(penalties[penalties > 0])[::-1]
        if not len(steps):
            return full.keep_splits(penalties > 0)
        # One penalty for each subtree, the smallest tree first so that it wins ties.
        candidates = np.r_[np.inf, np.sqrt(steps[:-1] * steps[1:]), 0.0]
        scores = np.zeros(len(candidates))
        for fold in np.unique(folds):
            held_out = rows[folds == fold]
            tree, sums, fold_penalties = grow_tree(rows[folds != fold])
            held_out_sums = grower.sums(tree, held_out)
            gains = tree.compute_gains(
                compute_held_out_score(held_out_sums, sums, criterion.adjust_for_honesty(len(held_out), honest_rows))
            )
            # Where a child has too few held-out rows to be judged, the parent's estimate stands in.
            min_count = tree.children(held_out_sums[:, COUNT].min(axis=0)).min(axis=0)
            gains[min_count < (2 if honest_rows else 1)] = 0
            strongest_first = np.argsort(-fold_penalties)
            n_splits = np.searchsorted(-fold_penalties[strongest_first], -candidates)
            scores += np.r_[0, np.cumsum(gains[strongest_first])][n_splits]
    return full.keep_splits(penalties > candidates[np.argmax(scores)])
