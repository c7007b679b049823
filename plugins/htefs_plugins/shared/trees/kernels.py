"""The compiled loops: the split search, and sending rows down a tree.

Each feature is sorted once. A node is a range of positions in every feature's order, and a split rearranges that range
so that both children stay sorted. To search a feature, its rows are summed into bins, and the bins are scanned.
"""

import numpy as np
from numba.extending import register_jitable

from htefs_core import Array
from htefs_plugins.shared.compilation import compile_cached

from .criteria import COUNT, MASS, MOMENTS, W2, W2Y, W2Y2, WY, Criterion, W, compute_leaf_score, inlined, split_scores

LEAF = NO_ROW = -1
# The columns of `records`, which keeps all that the search needs of a row side by side in memory.
ROW_CELL, ROW_OUTCOME, ROW_WEIGHT, ROW_MASS = range(4)
BUCKET_ROWS = 4
# The outcome is standardised, so a smaller gain per row is rounding error.
MIN_GAIN = 1e-12

_helper = register_jitable(error_model="numpy")
_compiled = compile_cached(nogil=True, error_model="numpy")


@inlined
def _add_row(bins: Array, place: int, records: Array, row: int) -> None:
    cell, outcome, weight = int(records[row, ROW_CELL]), records[row, ROW_OUTCOME], records[row, ROW_WEIGHT]
    weighted = weight * outcome
    bins[place, cell, COUNT] += 1
    bins[place, cell, MASS] += records[row, ROW_MASS]
    bins[place, cell, W] += weight
    bins[place, cell, WY] += weighted
    bins[place, cell, W2] += weight * weight
    bins[place, cell, W2Y] += weight * weighted
    bins[place, cell, W2Y2] += weighted * weighted


@_helper
def _bin_by_value(values: Array, rows: Array, records: Array, bins: Array, cuts: Array) -> int:
    """One bin for each distinct value, cut halfway to the next. Returns the number of bins."""
    index, previous = 0, values[rows[0]]
    for row in rows:
        value = values[row]
        if value > previous:
            halfway = previous / 2 + value / 2
            cuts[index] = halfway if halfway < value else previous
            index, previous = index + 1, value
        _add_row(bins, index, records, row)
    return index + 1


@_helper
def _bin_by_bucket(
    values: Array, rows: Array, records: Array, node: Array, least: int, bins: Array, cuts: Array
) -> int:
    """Each bin holds the same share of either arm's weight, and is cut at the mean of the two arms' largest values.

    So every candidate leaves the arms balanced, and a column that only shifts the outcome does not look like a
    modifier. A cut that would leave under `least` rows of an arm on one side is NaN. Returns the number of bins.
    """
    count = max(least, int(min(node[0, COUNT], node[1, COUNT])) // BUCKET_ROWS)
    last_row = np.full(2 * count, NO_ROW)
    passed_weight, passed_rows, per_weight = np.zeros(2), np.zeros(2), np.zeros(2)
    for arm in range(2):
        per_weight[arm] = count / node[arm, W]
    lowest_cut, too_high = -np.inf, np.inf
    for row in rows:
        arm, weight = int(records[row, ROW_CELL]), records[row, ROW_WEIGHT]
        # Just short of the row's middle, so that rounding error cannot choose the bucket when the weights are equal.
        index = min(int((passed_weight[arm] + 0.4999 * weight) * per_weight[arm]), count - 1)
        _add_row(bins, index, records, row)
        last_row[2 * index + arm] = row
        if passed_rows[arm] == least - 1:
            lowest_cut = values[row]
        if passed_rows[arm] == node[arm, COUNT] - least:
            too_high = min(too_high, values[row])
        passed_weight[arm] += weight
        passed_rows[arm] += 1
    control = treated = -np.inf
    for index in range(count):
        # A heavy row can fill several buckets, and leave some of them without its arm.
        if last_row[2 * index] != NO_ROW:
            control = values[last_row[2 * index]]
        if last_row[2 * index + 1] != NO_ROW:
            treated = values[last_row[2 * index + 1]]
        cut = control / 2 + treated / 2
        cuts[index] = cut if lowest_cut <= cut < too_high else np.nan
    return count


@_helper
def _scan_cuts(
    bins: Array, cuts: Array, count: int, node: Array, least: int, criterion: Criterion
) -> tuple[float, float]:
    """The best gain over the cuts between the first `count` bins, and its cut. Leaves the bins empty."""
    left, right = np.zeros(node.shape), np.zeros(node.shape)
    node_worth = compute_leaf_score(node, criterion)
    best_score = best_gain = best_cut = 0.0
    for index in range(count):
        min_count = np.inf
        for cell in range(len(node)):
            for moment in range(MOMENTS):
                left[cell, moment] += bins[index, cell, moment]
                right[cell, moment] = node[cell, moment] - left[cell, moment]
                bins[index, cell, moment] = 0.0
            min_count = min(min_count, left[cell, COUNT], right[cell, COUNT])
        if min_count >= least and not np.isnan(cuts[index]):
            score, gain = split_scores(left, right, node_worth, criterion)
            if score > best_score:
                best_score, best_gain, best_cut = score, gain, cuts[index]
    return best_gain, best_cut


@_helper
def _partition_rows(rows: Array, goes_left: Array, spare: Array) -> None:
    """Move the rows that go left to the front, keeping the order on both sides."""
    n_left = n_right = 0
    for row in rows:
        # Writing to both sides is faster than a branch that cannot be predicted.
        rows[n_left] = spare[n_right] = row
        n_left += goes_left[row]
        n_right += 1 - goes_left[row]
    for index in range(n_right):
        rows[n_left + index] = spare[index]


@_compiled
def grow_nodes(
    columns: Array,
    order: Array,
    bucketed: Array,
    records: Array,
    n_cells: int,
    criterion: Criterion,
    least: int,
    max_depth: int,
) -> tuple[Array, Array, Array]:
    """Split while the criterion rises. Returns each node's feature, threshold and left child, and scrambles `order`."""
    n_features, n_rows = order.shape
    capacity = 2 * (n_rows // (least * n_cells)) + 1
    feature, threshold, left = np.full(capacity, LEAF), np.full(capacity, np.nan), np.full(capacity, LEAF)
    start, stop, depth = np.full(capacity, 0), np.full(capacity, n_rows), np.full(capacity, 0)
    bins, cuts = np.zeros((n_rows, n_cells, MOMENTS)), np.zeros(n_rows)
    goes_left, spare = np.zeros(len(records), np.uint8), np.zeros(n_rows, np.int32)

    n_nodes, waiting = 1, [0]
    while waiting:
        node = waiting.pop()
        first, last = start[node], stop[node]
        if depth[node] >= max_depth or last - first < 2 * least * n_cells or n_features == 0:
            continue
        totals = np.zeros((1, n_cells, MOMENTS))
        for row in order[0, first:last]:
            _add_row(totals, 0, records, row)

        best_gain = MIN_GAIN * (last - first)
        for candidate in range(n_features):
            values, rows = columns[candidate], order[candidate, first:last]
            if bucketed[candidate]:
                count = _bin_by_bucket(values, rows, records, totals[0], least, bins, cuts)
            else:
                count = _bin_by_value(values, rows, records, bins, cuts)
            gain, cut = _scan_cuts(bins, cuts, count, totals[0], least, criterion)
            if gain > best_gain:
                best_gain, feature[node], threshold[node] = gain, candidate, cut
        if feature[node] == LEAF:
            continue

        middle = first
        for row in order[0, first:last]:
            goes_left[row] = columns[feature[node], row] <= threshold[node]
            middle += goes_left[row]
        for candidate in range(n_features):
            _partition_rows(order[candidate, first:last], goes_left, spare)
        left[node] = n_nodes
        for begin, end in ((first, middle), (middle, last)):
            start[n_nodes], stop[n_nodes], depth[n_nodes] = begin, end, depth[node] + 1
            waiting.append(n_nodes)
            n_nodes += 1
    return feature[:n_nodes], threshold[:n_nodes], left[:n_nodes]


@_compiled
def find_leaves(columns: Array, rows: Array, feature: Array, threshold: Array, left: Array) -> Array:
    leaves = np.zeros(len(rows), np.intp)
    for index, row in enumerate(rows):
        node = 0
        while left[node] != LEAF:
            node = left[node] + (columns[feature[node], row] > threshold[node])
        leaves[index] = node
    return leaves


@_compiled
def sum_nodes(records: Array, rows: Array, leaves: Array, left: Array, n_cells: int) -> Array:
    """The sums over `rows`, which lie in `leaves`, by node, cell and moment."""
    sums = np.zeros((len(left), n_cells, MOMENTS))
    for index, row in enumerate(rows):
        _add_row(sums, leaves[index], records, row)
    for node in range(len(left) - 1, -1, -1):
        if left[node] != LEAF:
            for cell in range(n_cells):
                for moment in range(MOMENTS):
                    sums[node, cell, moment] = sums[left[node], cell, moment] + sums[left[node] + 1, cell, moment]
    return sums
