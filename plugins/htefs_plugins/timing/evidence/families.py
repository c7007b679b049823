"""Families: sets of columns that are recorded together, and so share one timing."""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from htefs_core import Problem

from ..names.cues import find_cues
from ..names.table import parse_table
from .associations import compute_associations

# The items of a scale correlate, and so do dummies. Columns that are merely numbered, like `metric1`, need not.
MIN_ITEM_CORRELATION = 0.1


def find_families(problem: Problem) -> list[tuple[int, ...]]:
    """Disjoint sets of two or more columns: those of one visit or year, and numbered items."""
    visits: defaultdict[Hashable, list[int]] = defaultdict(list)
    items: defaultdict[Hashable, list[int]] = defaultdict(list)
    texts, cues = parse_table(problem), find_cues(problem)
    for node in problem.columns:
        text, timestamp = texts[node], texts[node].name_timestamp
        markers = tuple(marker.phrase for marker in text.markers if marker.source == "name")
        if markers or any(cue.signal == "time" for cue in cues[node] if timestamp):
            visits[markers, timestamp and (timestamp.scale, timestamp.value)].append(node)
        elif text.stem and not text.timestamps and text.label[-1].isdigit():
            items[text.stem].append(node)
    scales = [nodes for nodes in items.values() if len(nodes) > 1 and _are_correlated(problem, nodes)]
    return [tuple(nodes) for nodes in (*visits.values(), *scales) if len(nodes) > 1]


def _are_correlated(problem: Problem, nodes: list[int]) -> bool:
    is_member = np.isin(list(problem.columns), nodes)
    correlations = compute_associations(problem).column_correlations[np.ix_(is_member, is_member)]
    return bool(np.abs(correlations).sum() >= MIN_ITEM_CORRELATION * len(nodes) * (len(nodes) - 1))
