"""A finding's table as text for readers."""

import math
from collections.abc import Iterable
from statistics import median
from typing import Any

import pandas as pd
from attrs import frozen

from htefs_core.plugin_api.finding import Finding

from . import wording

MAX_ROW_COUNT = 300
# Standardized mean differences always get three decimals.
SMD_SCALE = 0.1


@frozen
class Cells:
    header: list[str]
    rows: list[list[str]]
    is_number: list[bool]
    """For each column, whether it is aligned to the right."""
    omitted_row_count: int = 0


def format_cells(finding: Finding, max_row_count: int | None = MAX_ROW_COUNT) -> Cells | None:
    """None if the finding has no table for readers."""
    if finding.table is None or finding.table.empty:
        return None
    table = flatten_labels(finding.table).iloc[:max_row_count]
    headings = finding.headings
    if headings is None:
        headings = {name: _format_heading(name) for name in table}
    is_interval = {"low", "high"} <= set(table) and all(table[end].dtype.kind in "fiu" for end in ("low", "high"))
    names = [name for name in headings if name in table and not (is_interval and name == "high")]
    if not names:
        return None
    columns = {name: _format_column(name, table[name]) for name in names}
    if is_interval:
        # The estimate stands before its interval, and shares its decimals.
        sizes = list(map(get_max_magnitude, zip(table.low, table.high, strict=True)))
        median_size = median([size for size in sizes if size] or [0])
        scales = [min(median_size, 30 * size) for size in sizes]
        estimate = table.columns[table.columns.get_loc("low") - 1]
        if table[estimate].dtype.kind == "f":
            columns[estimate] = list(map(format_number, table[estimate], scales, strict=False))
        columns["low"] = list(map(format_interval, table.low, table.high, scales, strict=False))
    rows = [list(row) for row in zip(*(columns[name] for name in names), strict=True)]
    is_number = [table[name].dtype.kind in "fiu" for name in names]
    _blank_repeated_labels(rows, names, is_number)
    header = ["95% interval" if is_interval and name == "low" else headings[name] for name in names]
    return Cells(header, rows, is_number, len(finding.table) - len(table))


def flatten_labels(table: pd.DataFrame) -> pd.DataFrame:
    """`table` with text as its columns' names, and its index as a column unless that only counts the rows."""
    is_count = table.index.name is None and table.index.dtype.kind == "i"
    return table.reset_index(drop=is_count, allow_duplicates=True).rename(columns=str)


def get_max_magnitude(values: Iterable[float]) -> float:
    return max((abs(value) for value in values if pd.notna(value) and math.isfinite(value)), default=0.0)


def format_number(value: float, scale: float, signed: bool = False) -> str:
    return "" if pd.isna(value) else wording.number(value, scale, signed)


def format_interval(low: float, high: float, scale: float) -> str:
    if pd.isna(low) or pd.isna(high):
        return ""
    if math.isinf(low) and math.isinf(high):
        return "unbounded"
    return f"{format_number(low, scale)} to {format_number(high, scale)}"


def _is_p_value(name: str) -> bool:
    return name == "p" or name.startswith("p_")


def _format_heading(name: str) -> str:
    if _is_p_value(name):
        return "p" + f" ({name[2:].replace('_', ' ')})" * (name not in ("p", "p_value"))
    return name[:1].upper() + name[1:].replace("_", " ")


def _format_column(name: str, values: pd.Series) -> list[str]:
    kind, scale = values.dtype.kind, get_max_magnitude(values) if values.dtype.kind == "f" else 0
    if name.rpartition("_")[2] == "smd":
        scale = SMD_SCALE

    def format_value(value: Any) -> str:
        if kind == "b":
            return "yes" if value else "no"
        if kind in "iu":
            return f"{value:,}"
        if kind != "f":
            return str(value)
        if _is_p_value(name):
            return wording.p_value(value)
        return wording.percent(value) if name.rpartition("_")[2] == "share" else format_number(value, scale)

    return ["" if is_missing else format_value(value) for value, is_missing in zip(values, values.isna(), strict=True)]


def _blank_repeated_labels(rows: list[list[str]], names: list[str], is_number: list[bool]) -> None:
    """Leading labels that repeat the row above form a group, whose p-value is given once too."""
    label_count = (is_number.index(True) if any(is_number) else len(names)) - 1
    for above, row in zip(rows[-2::-1], rows[::-1], strict=False):
        repeated = next((index for index in range(label_count) if row[index] != above[index]), max(label_count, 0))
        for index, name in enumerate(names):
            is_group_test = repeated == label_count > 0 and name == "p_interaction" and row[index] == above[index]
            if index < repeated or is_group_test:
                row[index] = ""
