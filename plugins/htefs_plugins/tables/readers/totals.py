"""Rejects a final row of totals, which is not an observation."""

import re
from typing import NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from htefs_core.errors import InputError

MIN_ROWS = 5
TAIL_ROWS = 3
_TOTAL = re.compile(
    r"(?:grand |column )?(?:totals?|sums?|means?|averages?|summe|gesamt|totale?|totaal)"
    r"(?: general)?\W*(?:n ?= ?\d+\W*)?",
    re.IGNORECASE,
)


def reject_total_row(cells: pa.Table, file_name: str) -> None:
    """Raise InputError if one of the last rows starts with a unique word such as Total and has only numbers."""
    if len(cells) < MIN_ROWS:
        return
    for row in cells[-TAIL_ROWS:].to_pylist():
        (name, first), *others = [(name, cell) for name, cell in row.items() if cell.strip()]
        if _TOTAL.fullmatch(first.strip()) and pc.sum(pc.equal(cells[name], first)).as_py() == 1:
            is_sparse = len(others) + 1 < len(row)
            if is_sparse or not any(cell[0].isalpha() for _, cell in others):
                _raise_totals_error(file_name, f"it starts with {first.strip()!r}")


def reject_sum_row(table: pd.DataFrame, file_name: str) -> None:
    """Raise InputError if the last row holds the sums of two or more columns."""
    summed = [
        name for name, column in table.items() if column.dtype.kind in "fi" and _ends_with_sum(column.to_numpy(float))
    ]
    if len(summed) >= 2:
        _raise_totals_error(file_name, f"it has the sums of {summed[0]!r} and {summed[1]!r}")


def _ends_with_sum(values: np.ndarray) -> bool:
    others, last = values[:-1], values[-1]
    if not np.isfinite(last) or not np.isclose(np.nansum(others), last, rtol=1e-4):
        return False
    return bool(np.count_nonzero(np.abs(others) > 0) >= MIN_ROWS and abs(last) > 2 * np.nanmax(np.abs(others)))


def _raise_totals_error(file_name: str, evidence: str) -> NoReturn:
    raise InputError(f"{file_name} ends with a row of totals: {evidence}. Remove that row.")
