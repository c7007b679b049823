"""Converts tables to DataFrames, finds columns by name, and aligns vectors with rows."""

import re
import unicodedata
from collections.abc import Collection, Hashable, Iterable, Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from htefs_core.errors import InputError, suggest_choices

from .limits import check_shape


class SharedDict(dict[Any, Any]):
    """A value for `attrs`, which pandas deep-copies in every operation: quadratic time for a wide table."""

    def __deepcopy__(self, memo: object) -> SharedDict:
        return self


def convert_to_frame(table: Any) -> pd.DataFrame:
    """Convert a pandas, polars, Dask, DuckDB, Arrow, NumPy or sparse table, sharing its memory where possible."""
    if table is None or isinstance(table, str | PathLike):
        raise InputError(f"X must be a table, but it is {table!r}. To read a file, use htefs_core.read_table.")
    if hasattr(type(table), "toarray"):
        check_shape(*table.shape)
        table = table.toarray()
    try:
        frame = pd.DataFrame(_convert_to_pandas(table), copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"X must be a table of rows and columns: {error}") from error
    if isinstance(table, pd.DataFrame):
        frame.attrs = table.attrs
    # Reports and stored files cannot distinguish the labels 1 and "1".
    names = frame.columns.map(str) if frame.columns.dtype == object else frame.columns
    if not names.is_unique:
        repeated = frame.columns[names.duplicated()][0]
        raise InputError(f"More than one column is called {repeated!r}. Give each column its own name.")
    return frame


def has_names(table: Any) -> bool:
    """Return False for an array, whose columns have only positions."""
    return list(table.columns) != list(range(table.shape[1]))


def find_column(name: Hashable, labels: Collection[Hashable], purpose: str = "") -> Hashable:
    """Return `name` if it is in `labels`, or else the only label that differs in no more than case and spacing."""
    if isinstance(name, Hashable) and name in labels:
        return name
    matches = [label for label in labels if normalize_label(label) == normalize_label(name)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InputError(f"{name!r}{purpose} could mean {' or '.join(map(repr, matches))}. Give the exact name.")
    raise InputError(f"There is no column called {name!r}{purpose}. {suggest_choices(name, labels)}")


def find_columns(names: Any, labels: Collection[Hashable], purpose: str = "") -> list[Hashable]:
    """Apply `find_column` to a list of names, a single name or None."""
    if names is None:
        return []
    is_single = isinstance(names, str) or not isinstance(names, Iterable)
    return [find_column(name, labels, purpose) for name in ([names] if is_single else names)]


def is_outcome_label(event: Any, columns: Iterable[Hashable]) -> bool:
    """An event that names no column is one of the outcome's labels."""
    return bool(np.isscalar(event)) and normalize_label(event) not in map(normalize_label, columns)


def normalize_label(label: object) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", str(label))).strip().casefold()


def pair_with_rows(table: Any, frame: pd.DataFrame, vectors: Mapping[str, Any]) -> dict[str, pd.Series]:
    """Return each vector as a Series in the row order of `frame`, named by its key if it has no name."""
    labelled = [values for values in (table, *vectors.values()) if isinstance(values, pd.Series | pd.DataFrame)]
    index = labelled[0].index if labelled else frame.index
    paired = {}
    for role, values in vectors.items():
        series = _convert_to_series(values, frame, role)
        subject = f"The {role}" if series.name is None else f"The {role} {series.name!r}"
        if isinstance(values, pd.Series | pd.DataFrame) and not series.index.equals(index):
            series = _match_labels(series, index, subject)
        if len(series) != len(frame):
            raise InputError(f"{subject} has {len(series):,} values, but the table has {len(frame):,} rows.")
        paired[role] = series.rename(role) if series.name is None or series.name == "" else series
    return paired


def _convert_to_pandas(values: Any) -> Any:
    """Methods are looked up on the class, because a table's columns can be attributes of the instance."""
    if hasattr(type(values), "collect_schema"):  # polars
        values = values.lazy().collect()
    for method in ("compute", "to_pandas", "to_df"):  # Dask; polars and Arrow; DuckDB
        if hasattr(type(values), method):
            return getattr(values, method)()
    return values


def _convert_to_series(values: Any, frame: pd.DataFrame, role: str) -> pd.Series:
    if isinstance(values, str):
        return frame[find_column(values, frame.columns, f" for the {role}")]
    values = _convert_to_pandas(values)
    if isinstance(values, pd.Series):
        return values
    if not pd.api.types.is_list_like(values, allow_sets=False):
        raise InputError(f"The {role} must have one value per row, but it is {values!r}.")
    try:
        columns = pd.DataFrame(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {role} must have one value per row: {error}") from error
    if columns.shape[1] != 1:
        raise InputError(f"The {role} must be one column, but its shape is {columns.shape}.")
    series = columns.iloc[:, 0]
    return series if has_names(columns) else series.rename(None)


def _match_labels(series: pd.Series, index: pd.Index, subject: str) -> pd.Series:
    # After filtering and reset_index, all labels exist in the unfiltered series, but refer to other rows.
    renumbered = len(series) != len(index) and index.equals(pd.RangeIndex(len(index)))
    comparable = series.index.is_unique and index.is_unique and series.index.nlevels == index.nlevels
    positions = series.index.get_indexer(index) if comparable and not renumbered else np.array([-1])
    if (positions < 0).any():
        raise InputError(
            f"{subject} ({len(series):,} values) has an index that does not match the table's ({len(index):,} rows), "
            "so their rows cannot be paired. Give both the same index, or pass an array to pair them by position."
        )
    return series.iloc[positions]
