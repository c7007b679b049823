"""The shape of a tree, and the grower that finds one."""

import numpy as np
from attrs import frozen

from htefs_core import Array

from .criteria import Criterion
from .kernels import BUCKET_ROWS, LEAF, find_leaves, grow_nodes, sum_nodes


def to_column_major(features: Array) -> Array:
    """Features by rows, in the one memory layout that the loops are compiled for."""
    return np.require(np.transpose(features), float, ["C_CONTIGUOUS", "WRITEABLE"])


@frozen(eq=False)
class Tree:
    """Arrays over the nodes. Node 0 is the root, children come after their parent, and right is left + 1."""

    feature: Array
    threshold: Array
    left: Array
    """Takes the rows at or below the threshold. `LEAF` where there is no split."""

    @classmethod
    def create_single_leaf(cls) -> Tree:
        return cls(np.array([LEAF]), np.array([np.nan]), np.array([LEAF]))

    @property
    def splits(self) -> Array:
        """The nodes that have children."""
        return np.flatnonzero(self.left != LEAF)

    def assign_leaves(self, columns: Array, rows: Array | None = None) -> Array:
        chosen = np.arange(columns.shape[1]) if rows is None else rows
        return find_leaves(columns, chosen, self.feature, self.threshold, self.left)

    def children(self, values: Array) -> Array:
        """Values by node become values by side and split."""
        left = self.left[self.splits]
        return np.array([values[left], values[left + 1]])

    def compute_gains(self, worth: Array) -> Array:
        """What each split adds, given each node's worth as a leaf."""
        return self.children(worth).sum(axis=0) - worth[self.splits]

    def keep_splits(self, expected: Array) -> Tree:
        """This tree with only the wanted splits, of those whose ancestors are all wanted."""
        is_selected = set(self.splits[expected].tolist())
        nodes, left = [0], []
        for node in nodes:
            left.append(len(nodes) if node in is_selected else LEAF)
            if node in is_selected:
                nodes += [self.left[node], self.left[node] + 1]
        is_leaf = np.array(left) == LEAF
        feature, threshold = self.feature[nodes], self.threshold[nodes]
        return Tree(np.where(is_leaf, LEAF, feature), np.where(is_leaf, np.nan, threshold), np.array(left))


@frozen(eq=False)
class Grower:
    """Grows trees on any part of one set of rows, which it sorts only once."""

    columns: Array
    records: Array
    n_cells: int
    order: Array
    """For each feature, the rows that trees may be grown on, by rising value."""
    bucketed: Array
    min_cell_rows: int
    max_depth: int

    @classmethod
    def prepare(
        cls,
        columns: Array,
        rows: Array,
        *,
        cells: Array,
        outcome: Array,
        weight: Array,
        mass: Array,
        min_cell_rows: int,
        max_depth: int | None,
    ) -> Grower:
        """Get ready to grow on `rows`. The other arrays cover all rows, and `outcome` should be standardised."""
        n_cells = int(cells.max()) + 1
        order = np.empty((len(columns), len(rows)), np.int32)
        bucketed = np.zeros(len(columns), bool)
        for feature, column in enumerate(columns):
            order[feature] = rows[np.argsort(column[rows])]
            if n_cells == 2:
                # Buckets would cut through a long run of equal values, which no threshold can do.
                rising = column[order[feature]]
                bucketed[feature] = (rising[2 * BUCKET_ROWS :] > rising[: -2 * BUCKET_ROWS]).all()
        records = np.column_stack([cells, outcome, weight, mass])
        depth = len(rows) if max_depth is None else max_depth
        return cls(columns, records, n_cells, order, bucketed, int(min_cell_rows), int(depth))

    def grow_tree(self, rows: Array, criterion: Criterion) -> Tree:
        """The unpruned tree of some of the prepared rows."""
        is_used = np.zeros(len(self.records), bool)
        is_used[rows] = True
        order = self.order[is_used[self.order]].reshape(len(self.order), len(rows))
        limits = self.min_cell_rows, self.max_depth
        return Tree(*grow_nodes(self.columns, order, self.bucketed, self.records, self.n_cells, criterion, *limits))

    def sums(self, tree: Tree, rows: Array) -> Array:
        """The sums over any rows, by cell, moment and node."""
        by_node = sum_nodes(self.records, rows, tree.assign_leaves(self.columns, rows), tree.left, self.n_cells)
        return np.moveaxis(by_node, 0, -1)
