"""Any column as a few nameable bins: round cuts, and no label that few rows share."""

import math
from collections.abc import Hashable, Iterable
from itertools import pairwise

import numpy as np
from attrs import frozen

from htefs_core import Array, Result, find_columns, wording
from htefs_plugins.shared.regression.moments import split_row_chunks
from htefs_plugins.shared.rounding import find_roundest_date, find_roundest_number

MAX_QUANTILE_ROW_COUNT = 100_000
MISSING, OTHER = "missing", "other"


@frozen(eq=False)
class Bins:
    """The intervals of a continuous column from low to high, or the levels of another; then rows with no value."""

    result: Result
    node: int
    codes: Array
    """The bin of each row of `result.problem`."""
    names: list[str]
    cuts: Array | None = None
    """For a continuous column: bin i holds the values from cuts[i - 1] to under cuts[i]."""

    def describe_selection(self, chosen: Array) -> str:
        """What the rows of the bins in a mask are, such as "30 to 53", "under 40 or missing" or "not west"."""
        names = np.array(self.names, dtype=object)
        if self.cuts is None:
            has_other = OTHER in names[chosen] and OTHER not in names[~chosen]
            if (has_other or chosen.sum() > (~chosen).sum()) and OTHER not in names[~chosen] and not chosen.all():
                return f"{'not' if (~chosen).sum() == 1 else 'neither'} {' nor '.join(names[~chosen])}"
            return " or ".join(names[chosen])
        intervals, edges = chosen[: len(self.cuts) + 1], [-math.inf, *self.cuts, math.inf]
        if intervals.all() and not chosen.all():
            return "known"
        spans = [
            self.names[start] if stop == start + 1 else wording.span(self.result, self.node, edges[start], edges[stop])
            for start, stop in find_true_runs(intervals)
        ]
        return " or ".join([*spans, *names[len(intervals) :][chosen[len(intervals) :]]])


def bin_column(result: Result, node: int, max_bin_count: int = 4, max_level_count: int = 12) -> Bins:
    """A continuous column in intervals of about equal size; another in its commonest levels and the rest.

    Every interval and named level has at least ten rows. The bins for other levels and missing values may have fewer.
    """
    problem = result.problem
    column = problem.columns[node]
    # In a checkbox column, which has one feature, a missing value means no; in a text column it is a level.
    missing_mask = column.gaps if len(column.positions) > 1 and column.codes is None else None
    if missing_mask is not None and not missing_mask.any():
        missing_mask = None
    values = problem.values(node)
    cuts = None
    if column.kind == "continuous":
        spaced = slice(None, None, 1 + len(values) // MAX_QUANTILE_ROW_COUNT)
        ordered = np.sort(values[spaced] if missing_mask is None else values[spaced][~missing_mask[spaced]])
        cuts = _find_round_cuts(ordered, max_bin_count, getattr(result.prepared.encoder.codecs[node], "is_date", False))
        codes, names = _digitize_values(values, cuts), _name_intervals(result, node, ordered, cuts)
    else:
        levels = values.astype(np.intp)
        sizes = np.bincount(levels if missing_mask is None else levels[~missing_mask])
        level_bins, names = _bin_levels(result, node, sizes, max_level_count)
        codes = level_bins.take(levels, mode="clip")
    if missing_mask is not None:
        codes[missing_mask] = len(names)
        names.append(MISSING)
    return Bins(result, node, codes, names, cuts)


def find_true_runs(mask: Array) -> Array:
    """The start and the stop of each run of True."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def find_kept_nodes(result: Result, labels: Iterable[Hashable]) -> list[int]:
    """The nodes of kept columns that the user names."""
    kept = {result.problem.label(node): node for node in result.selection.kept}
    return [kept[label] for label in find_columns(labels, kept, " among the kept ones")]


def _bin_levels(result: Result, node: int, sizes: Array, max_bin_count: int) -> tuple[Array, list[str]]:
    commonest = np.argsort(-sizes, kind="stable")[: min(max_bin_count, 250)]
    named = np.sort(commonest[sizes[commonest] >= wording.MIN_DISPLAYED_ROWS])
    bins = np.full(len(sizes), len(named), np.uint8)
    bins[named] = np.arange(len(named))
    names = [wording.level(result, node, int(level)) for level in named]
    return bins, names + [OTHER] * bool(sizes.sum() > sizes[named].sum())


def _digitize_values(values: Array, cuts: Array) -> Array:
    """As `searchsorted`, several times faster for a few cuts."""
    codes = np.zeros(len(values), np.uint8)
    for rows in split_row_chunks(len(values), 64):
        for cut in cuts:
            codes[rows] += values[rows] >= cut
    return codes


def _name_intervals(result: Result, node: int, ordered: Array, cuts: Array) -> list[str]:
    """An interval that holds one value is named by it, such as the zeros among earnings."""
    parts = np.split(ordered, np.searchsorted(ordered, cuts))
    return [
        wording.value(result, node, part[0])
        if len(part) >= wording.MIN_DISPLAYED_ROWS and part[0] == part[-1]
        else wording.span(result, node, low, high)
        for part, (low, high) in zip(parts, pairwise([-math.inf, *cuts, math.inf]), strict=True)
    ]


def _find_round_cuts(ordered: Array, max_bin_count: int, is_date: bool) -> Array:
    """The roundest value near each quantile. A value that many rows tie on gets an interval to itself."""
    size, distinct = len(ordered), np.unique(ordered)
    windows = list(pairwise(distinct)) if len(distinct) <= max_bin_count else []
    for index in range(1, max_bin_count) if len(distinct) > max_bin_count else ():
        low, high = (ordered[int(size * (index + side) / max_bin_count)] for side in (-0.3, 0.3))
        tie = int(np.searchsorted(distinct, low))
        windows += [(low, high)] if low < high else pairwise(distinct[max(tie - 1, 0) : tie + 2])
    cuts: list[float] = []
    below = 0
    for cut in sorted({(find_roundest_date if is_date else find_roundest_number)(low, high) for low, high in windows}):
        under = int(np.searchsorted(ordered, cut))
        if min(under - below, size - under) >= max(wording.MIN_DISPLAYED_ROWS, size // (10 * max_bin_count)):
            cuts.append(cut)
            below = under
    return np.array(cuts)
