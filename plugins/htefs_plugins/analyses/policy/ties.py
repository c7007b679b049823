"""Sets how a rule breaks ties at its threshold: which columns it hashes, and the cutoff of the hash."""

from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd
from attrs import evolve

from htefs_core import Array, Rule

# Rows with equal hashes get the same arm. As shares of the tied rows that the budget has room for: no column is added
# once the largest such cell is below the first, and the index is hashed if it stays above the second.
TARGET_CELL_SHARE, MAX_CELL_SHARE = 0.01, 0.1
MAX_SAMPLE_ROW_COUNT = 100_000
# Larger integers, multiplied as floats, keep too few fractional digits.
MAX_HASHED_INTEGER = 1e10
MULTIPLIERS = np.sqrt([2, 3, 7, 11, 13, 17]) % 1


def choose_tie_columns(rule: Rule, tied_rows: pd.DataFrame, kept_labels: Collection[Hashable]) -> Rule:
    """The rule with as few columns of `tied_rows` as tell them apart. Kept ones come first: every table has them."""
    sample = tied_rows.iloc[:: len(tied_rows) // MAX_SAMPLE_ROW_COUNT + 1]
    codes = {label: pd.factorize(column)[0] + 1 for label, column in sample.items() if _is_hashable(column)}
    room = min(rule.tied_share, 1 - rule.tied_share) * len(sample)
    cells, labels = np.zeros(len(sample), np.intp), list[Hashable]()
    for label in sorted(codes, key=lambda label: (label not in kept_labels, -len(np.unique(codes[label])))):
        if np.bincount(cells).max() <= max(TARGET_CELL_SHARE * room, 1) or len(labels) == len(MULTIPLIERS):
            break
        refined = pd.factorize(cells * (len(sample) + 1) + codes[label])[0]
        if refined.max() > cells.max():
            cells = refined
            labels.append(label)
    columns = tuple(_describe_column(sample[label], MULTIPLIERS[index]) for index, label in enumerate(labels))
    use_index = not labels or np.bincount(cells).max() > max(MAX_CELL_SHARE * room, 2)
    return evolve(rule, tie_columns=columns, ties_use_index=bool(use_index))


def calibrate_tied_share(rule: Rule, hashes: Array, usage: Array) -> Rule:
    """The rule with the nearest `tied_share` at which these tied rows fill their part of the budget, and no more.

    `usage` is how much of the budget each row takes if it wins its tie.
    """
    distinct, cells = np.unique(hashes, return_inverse=True)
    totals = np.bincount(cells, usage).cumsum()
    winner_count = totals.searchsorted(rule.tied_share * totals[-1] * (1 + 1e-9), "right")
    if winner_count in (0, len(distinct)):
        return evolve(rule, tied_share=float(winner_count > 0), tie_columns=(), ties_use_index=False)
    low, high = distinct[winner_count - 1 : winner_count + 1]
    # Away from both neighbours, since a hash differs in its last digits between engines.
    margin = (high - low) / 4
    return evolve(rule, tied_share=float(np.clip(rule.tied_share, low + margin, high - margin)))


def _is_hashable(column: pd.Series) -> bool:
    """False for the types, such as booleans and timestamps, that files and databases spell in different ways."""
    values = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    return values.dtype.kind in "fiu" or pd.api.types.infer_dtype(values) == "string"


def _describe_column(column: pd.Series, multiplier: float) -> tuple[Hashable, float, bool]:
    """An entry of `Rule.tie_columns`. Fractions are scaled so that the hash wraps around many times in their range."""
    label = column.name.item() if isinstance(column.name, np.generic) else column.name
    if column.dtype.kind not in "fiu" or (column.dtype.kind != "f" and column.abs().max() > MAX_HASHED_INTEGER):
        return label, float(multiplier), True
    values = np.nan_to_num(column.to_numpy(float, na_value=np.nan), posinf=0, neginf=0)
    is_integer = (values % 1 == 0).all() and np.abs(values).max() <= MAX_HASHED_INTEGER
    scale = 1 if is_integer else 10 ** np.ceil(2 - np.log10(values.std() or 1))
    return label, float(multiplier * scale), False
