"""The subgroups of a column that the user names."""

from collections.abc import Hashable

import numpy as np
from attrs import frozen

from htefs_core import Array, Result, wording
from htefs_plugins.shared.decisions import find_baseline_node
from htefs_plugins.shared.diagnostics.bins import OTHER, bin_column

MAX_LEVEL_COUNT = 250


@frozen(eq=False)
class Levels:
    label: Hashable
    title: str
    """What readers know the column by."""
    codes: Array
    names: list[str]
    is_timing_open: bool = False


def build_levels(result: Result, label: Hashable, parts: int) -> Levels:
    problem = result.problem
    if problem.groups is not None and label == problem.groups_label and label in result.prepared.unusable:
        return _build_group_levels(result, label, problem.groups)
    node = find_baseline_node(result, label)
    bins, verdict = bin_column(result, node, parts, MAX_LEVEL_COUNT), result.selection.verdicts.get(node)
    is_timing_open = verdict is not None and verdict.role == "uncertain" and node not in result.selection.kept
    return Levels(label, wording.column(result, node), bins.codes, bins.names, is_timing_open)


def _build_group_levels(result: Result, label: Hashable, groups: Array) -> Levels:
    """The groups themselves, such as a trial's sites. They are no column of the problem."""
    _, first_rows, sizes = np.unique(groups, return_index=True, return_counts=True)
    largest = np.argsort(-sizes, kind="stable")[:MAX_LEVEL_COUNT]
    named = largest[sizes[largest] >= wording.MIN_DISPLAYED_ROWS]
    values = result.prepared.table[label].iloc[result.prepared.rows[first_rows[named]]].set_axis(named).sort_values()
    codes = np.full(len(sizes), len(named))
    codes[values.index] = np.arange(len(named))
    return Levels(label, str(label), codes[groups], [*map(str, values), *[OTHER] * (len(named) < len(sizes))])
