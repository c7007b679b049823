"""Shallow trees on binned columns, searched on sums by bin: a row is read once for each column or pair."""

import math
from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement, product

import numpy as np
from attrs import frozen

from htefs_core import Array, wording

from .bins import Bins

MAX_SUBSET_SEARCH_LEVEL_COUNT = 5

type LeafValue = Callable[[Array], Array]
"""The value of leaves, given their sums of the statistics on the last axis; -inf for a leaf that is not allowed."""


@frozen(eq=False)
class Condition:
    """That a row lies in one of the `chosen` bins of a column."""

    bins: Bins
    chosen: Array

    def __str__(self) -> str:
        return f"{wording.column(self.bins.result, self.bins.node)} is {self.bins.describe_selection(self.chosen)}"


@frozen(eq=False)
class Branch:
    """The rows that meet some conditions, one for each column, and the two sides that they are split into."""

    conditions: tuple[Condition, ...] = ()
    """The last is on the column of the split that made this branch."""
    sides: tuple[Branch, ...] = ()

    @property
    def rule(self) -> str:
        """Such as "age is 30 to 53 and region is not west"."""
        return " and ".join(map(str, self.conditions)) or "all rows"

    def match_rows(self, rows: Array | slice = slice(None)) -> Array:
        """A mask of the problem's rows; a single True where there is no condition."""
        return np.logical_and.reduce([condition.chosen[condition.bins.codes[rows]] for condition in self.conditions])

    def get_condition(self, node: int) -> Condition | None:
        return next((condition for condition in self.conditions if condition.bins.node == node), None)

    def list_leaves(self) -> list[Branch]:
        return [leaf for side in self.sides for leaf in side.list_leaves()] or [self]

    def split_branch(self, bins: Bins, chosen: Array) -> tuple[Branch, ...]:
        """The rows in the chosen bins, and the others. An earlier condition on the same column is merged."""
        others = [condition for condition in self.conditions if condition.bins.node != bins.node]
        allowed = earlier.chosen if (earlier := self.get_condition(bins.node)) else True
        return tuple(Branch((*others, Condition(bins, allowed & side))) for side in (chosen, ~chosen))


def list_splits(bins: Bins) -> Array:
    """A mask of bins for each way to split a column: at a cut, with missing values on either side, or by levels."""
    count = len(bins.names)
    if bins.cuts is not None:
        below = np.tri(len(bins.cuts) + 1, count, dtype=bool)
        with_missing = below[:-1] | (np.arange(count) > len(bins.cuts))
        return below[:-1] if count == len(below) else np.vstack([below, with_missing])
    if count > MAX_SUBSET_SEARCH_LEVEL_COUNT:
        return np.eye(count, dtype=bool)
    return np.array([(True, *rest) for rest in product((False, True), repeat=count - 1)][:-1], bool).reshape(-1, count)


def sum_by_code(codes: Array, count: int, statistics: Array) -> Array:
    """For each of `count` codes, the sum of each column of `statistics`."""
    codes = codes.astype(np.intp)
    return np.column_stack([np.bincount(codes, statistic, count) for statistic in statistics.T])


def find_best_tree(columns: Sequence[Bins], statistics: Array, score_leaves: LeafValue, depth: int = 2) -> Branch:
    """Of all trees one or two splits deep, the one whose leaves have the largest value. A split must add to the value.

    Args:
        columns: What it may split on. The time grows with the square of their number.
        statistics: A row for each row of the problem. A row of zeros does not count.
        score_leaves: The value of a leaf, from its sums of `statistics`.
        depth: 1 or 2.
    """
    columns = [bins for bins in columns if len(bins.names) > 1]
    splits, (codes, statistics) = [list_splits(bins) for bins in columns], _collapse_rows(columns, statistics)
    sides = [np.stack([masks, ~masks], axis=1).astype(float) for masks in splits]
    # For each side of each first split: its value, and the column and split that give it, or -1 as a leaf.
    side_values = [
        np.array(score_leaves(masks @ sum_by_code(column_codes, masks.shape[-1], statistics)), dtype=float)
        for column_codes, masks in zip(codes, sides, strict=True)
    ]
    seconds = [np.full((*values.shape, 2), -1) for values in side_values]
    for a, b in combinations_with_replacement(range(len(columns) if depth > 1 else 0), 2):
        shape = len(columns[a].names), len(columns[b].names)
        pairs = codes[a].astype(np.intp) * shape[1] + codes[b]
        joint = sum_by_code(pairs, shape[0] * shape[1], statistics).reshape(*shape, -1)
        quarters = score_leaves(np.einsum("isa,abk,jtb->isjtk", sides[a], joint, sides[b], optimize=True))
        for first, second, halves in ((a, b, quarters.sum(axis=3)), (b, a, quarters.sum(axis=1).transpose(1, 2, 0))):
            better = _is_greater(halves.max(axis=2), side_values[first])
            side_values[first][better] = halves.max(axis=2)[better]
            seconds[first][better] = [(second, split) for split in halves.argmax(axis=2)[better]] or -1

    root, totals = Branch(), [values.sum(axis=1) for values in side_values]
    first = max(range(len(columns)), key=lambda index: totals[index].max(), default=-1)
    if first < 0 or not _is_greater(totals[first].max(), score_leaves(statistics.sum(axis=0))):
        return root
    split = totals[first].argmax()
    children = zip(root.split_branch(columns[first], splits[first][split]), seconds[first][split], strict=True)
    return Branch(
        sides=tuple(
            half if index < 0 else Branch(half.conditions, half.split_branch(columns[index], splits[index][second]))
            for half, (index, second) in children
        )
    )


def _collapse_rows(columns: Sequence[Bins], statistics: Array) -> tuple[Sequence[Array], Array]:
    """Each column's codes and the statistics, with a row for each combination of bins if those are fewer than rows."""
    shape = [len(bins.names) for bins in columns]
    if not columns or (count := math.prod(shape)) > len(statistics) / 2:
        return [bins.codes for bins in columns], statistics
    cells = np.zeros(len(statistics), np.uint32)
    for bins, size in zip(columns, shape, strict=True):
        cells *= size
        cells += bins.codes
    return np.unravel_index(np.arange(count), shape), sum_by_code(cells, count, statistics)


def _is_greater(new: Array, old: Array) -> Array:
    """By more than rounding."""
    return (new > old) & ~np.isclose(new, old, rtol=1e-9, atol=0)


def assign_leaves(leaves: Sequence[Branch], rows: Array | range) -> Array:
    """The index among `leaves` of each of the problem's `rows`."""
    indices = np.zeros(len(rows), np.uint8)
    selected = slice(rows.start, rows.stop) if isinstance(rows, range) else rows
    for index, leaf in enumerate(leaves[1:], 1):
        indices += leaf.match_rows(selected) * np.uint8(index)
    return indices
