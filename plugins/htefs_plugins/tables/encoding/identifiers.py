"""Distinguishes identifiers and row numbers from measurements."""

import re
from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd

from htefs_core.data.problem import Array

_IDENTIFIER_NAME = re.compile(
    r"(?i:id|key|index|level_0|row ?names?|unnamed.*|id[\W_].*|.*[\W_](id|key|nr|no))|.*[a-z]I[dD]"
)
_HEAD_SIZE = 100
MIN_ADJACENT_PAIRS = 20
Z_THRESHOLD = 3
# Von Neumann's ratio is 1 for a random order and near 0 for a sorted one. A strong logistic trend leaves about 0.5.
MIN_TREATMENT_RATIO, MIN_OUTCOME_RATIO = 0.3, 0.1


def is_numeric_identifier(label: Hashable, values: Array) -> bool:
    """Return True if the integer `values` were assigned, one per row, and not measured.

    Among measurements, ties are about half as frequent as pairs that lie one step apart. Many such pairs without a
    tie therefore imply a uniqueness constraint. Sparse identifiers are recognized only by `label`.
    """
    head = values[:_HEAD_SIZE].tolist()
    is_named = bool(_IDENTIFIER_NAME.fullmatch(str(label).strip()))
    if not is_named and len(set(head)) < len(head) - 2:
        return False
    steps = np.diff(np.sort(values))
    tie_count = np.count_nonzero(steps == 0)
    if is_named and tie_count < len(values) / 5:
        return True
    adjacent_count = np.count_nonzero(steps == steps[steps > 0].min())
    # A few duplicate rows do not make a sequence number a measurement.
    return len(values) >= MIN_ADJACENT_PAIRS and bool(
        adjacent_count >= min(MIN_ADJACENT_PAIRS, len(values) - 1) + 50 * tie_count
    )


def is_confounding_sequence(values: Array, treatment: Array, outcome: Array, others: Iterable[pd.Series]) -> bool:
    """Return True if the identifier `values` predicts both `treatment` and `outcome`, as a proxy for time would.

    Return False if the rows were numbered after sorting by the treatment, the outcome or one of `others`.
    """
    if np.isnan(values).any():
        return False
    order = np.argsort(values, kind="stable")
    position, treatment, outcome = (x - x.mean() for x in (np.arange(len(order)), treatment[order], outcome[order]))
    if not _are_correlated(position, treatment) or _compute_von_neumann_ratio(treatment) < MIN_TREATMENT_RATIO:
        return False
    position, residual = (x - treatment * (x @ treatment) / (treatment @ treatment) for x in (position, outcome))
    if not _are_correlated(position, residual) or _compute_von_neumann_ratio(outcome) < MIN_OUTCOME_RATIO:
        return False
    return not any(_is_sorted(column.iloc[order].dropna()) for column in others)


def _are_correlated(x: Array, y: Array) -> bool:
    """`x` and `y` are centred."""
    return bool(len(x) * (x @ y) ** 2 > Z_THRESHOLD**2 * (x @ x) * (y @ y))


def _compute_von_neumann_ratio(values: Array) -> float:
    return float(np.mean(np.diff(values) ** 2) / (2 * values.var()))


def _is_sorted(column: pd.Series) -> bool:
    """Text counts as sorted if each value's rows are contiguous, whatever the collation."""
    keys = column if column.dtype.kind in "fiubmM" else pd.Series(pd.factorize(column)[0])
    return keys.nunique() > 1 and (keys.is_monotonic_increasing or keys.is_monotonic_decreasing)


def are_integers(values: Array) -> bool:
    return all((part == np.rint(part)).all() for part in (values[:_HEAD_SIZE], values))
