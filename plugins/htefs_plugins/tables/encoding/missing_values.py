"""Applies the `missing` parameter, and decides what an undeclared value such as -99 or -1 means."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from attrs import frozen

from htefs_core.data.problem import Array
from htefs_core.errors import InputError

from ..frames import SharedDict
from ..limits import MIN_NAMED_ROWS
from ..missing_codes import MAX_SCALE_STEPS, find_suspected_codes
from ..notations import DAY_FIRST, NOTATIONS, POINT
from ..values import (
    Numbers,
    factorize_texts,
    format_value,
    get_value_labels,
    interpret_column,
    is_plain_number,
    normalize_spelling,
)
from .declarations import match_columns

MIN_ARM_SHARE = 0.1
"""A one-digit treatment value with at least this share of the rows is an arm."""
MAX_PLAUSIBLE_RATIO = 5
"""A positive code below this multiple of a covariate's maximum may be a real value, such as a price of 99."""
MAX_LISTED_COLUMNS = 3


@frozen
class Declaration:
    """The missing value codes that the user declared for one column."""

    texts: tuple[str, ...] = ()
    is_complete: bool = False
    """If True, all other values are real. Codes given for a pattern of columns need not be complete."""

    def parse_numbers(self, is_date: bool, notation: str | None = None) -> list[float]:
        if not self.texts:
            return []
        numbers = NOTATIONS[notation or (DAY_FIRST if is_date else POINT)](pd.Series(self.texts, dtype="str"))
        numbers = numbers[np.isfinite(numbers)]
        # A float32 column holds 99.9 as 99.9000015.
        return sorted({*numbers.tolist(), *numbers[numbers % 1 != 0].astype(np.float32).tolist()})


def get_declaration(series: pd.Series) -> Declaration:
    return series.attrs.get("missing", {}).get(series.name, Declaration())


def apply_missing_values(
    frame: pd.DataFrame, vectors: Mapping[str, pd.Series], missing: Any
) -> tuple[pd.DataFrame, dict[str, pd.Series]]:
    """Replace the codes declared in `missing` by NaN, and record the declarations in `attrs` for the codecs.

    Raise InputError if the outcome or the treatment has a suspected code that `missing` does not settle.
    """
    vectors = dict(vectors)
    if missing is not None:
        columns = {vector.name: vector for vector in vectors.values()} | dict(frame.items())
        declarations = _resolve_declarations(missing, columns)
        frame = frame.copy(deep=False)
        for label in declarations.keys() & set(frame.columns):
            frame[label] = _mask_declared_values(frame[label], declarations[label])
        frame.attrs["missing"] = declarations
        for role, vector in vectors.items():
            vectors[role] = _mask_declared_values(vector, declarations.get(vector.name, Declaration()))
            vectors[role].attrs["missing"] = declarations
    for role in ("treatment", "outcome"):
        _reject_suspected_codes(vectors[role], role)
    return frame, vectors


def find_undeclared_codes(series: pd.Series, numbers: Numbers, low: float, high: float) -> tuple[float, ...]:
    """Return the suspected codes of `series` that neither a declaration nor a value label explains."""
    if numbers.is_date or get_declaration(series).is_complete:
        return ()
    labels = get_value_labels(series)
    return tuple(code for code in find_suspected_codes(numbers.values, low, high) if not labels.get(format_value(code)))


def requires_levels(label: Hashable, values: Array, codes: Sequence[float]) -> bool:
    """Return True if a covariate must be encoded as a category, which is valid whether or not `codes` are real values.

    Return False if `codes` can be imputed and marked by an indicator: they are too rare to matter, or implausible as
    real values. Raise InputError if neither encoding is valid under both readings.
    """
    is_code = np.isin(values, codes)
    if np.count_nonzero(is_code) < MIN_NAMED_ROWS or max(codes) <= -99:
        return False
    others = pd.unique(values[~is_code & ~np.isnan(values)])
    if len(others) <= MAX_SCALE_STEPS + 1:
        return True
    if any(0 < code < MAX_PLAUSIBLE_RATIO * others.max() for code in codes):
        _raise_ambiguous_codes("column", label, codes, int(is_code.sum()))
    return False


def format_imputed_codes_note(codes_by_column: Mapping[Hashable, Sequence[float]]) -> str:
    codes = sorted({code for column_codes in codes_by_column.values() for code in column_codes})
    labels = ", ".join(map(repr, list(codes_by_column)[:MAX_LISTED_COLUMNS]))
    if len(codes_by_column) > MAX_LISTED_COLUMNS:
        labels += f" and {len(codes_by_column) - MAX_LISTED_COLUMNS} more"
    return (
        f"Read as missing, being isolated from the other values: {', '.join(map(format_value, codes))} in {labels}. "
        "For real values, pass --missing COLUMN=none or missing={COLUMN: None}."
    )


def _resolve_declarations(missing: Any, columns: Mapping[Hashable, pd.Series]) -> SharedDict:
    """Map each column to its Declaration. An exact name overrides all patterns, whose codes accumulate."""
    if not isinstance(missing, Mapping):
        raise InputError(
            f"missing must be a dict from a column name or pattern to its codes, such as {{'score': -1, '*': -99}}, "
            f"but it is {missing!r}."
        )
    by_name: dict[Hashable, Declaration] = {}
    by_pattern: dict[Hashable, Declaration] = {}
    for name, codes in missing.items():
        is_scalar = isinstance(codes, str) or not isinstance(codes, Iterable)
        texts = [format_value(code) for code in ([codes] if is_scalar else codes) if code is not None]
        for label, is_exact in match_columns([name], columns, " (in missing)").items():
            declarations, labels = by_name if is_exact else by_pattern, get_value_labels(columns[label])
            labelled_texts = [text for code in texts if (text := labels.get(code))]
            previous_texts = declarations.get(label, Declaration()).texts
            declarations[label] = Declaration((*previous_texts, *texts, *labelled_texts), is_exact or not texts)
    return SharedDict(by_pattern | by_name)


def _mask_declared_values(series: pd.Series, declaration: Declaration) -> pd.Series:
    if not declaration.texts:
        return series.copy(deep=False)
    if is_plain_number(series) or series.dtype.kind == "M":
        numbers = interpret_column(series)
        assert isinstance(numbers, Numbers)
        return series.mask(np.isin(numbers.values, declaration.parse_numbers(numbers.is_date)))
    indices, texts = factorize_texts(series)
    distinct = pd.Series(texts, dtype="str")
    is_declared = distinct.map(normalize_spelling).isin([*map(normalize_spelling, declaration.texts)]).to_numpy()
    # Only integers match by value: "-99.0" is -99, but "2.10" may differ from "2.1".
    integers = [number for number in declaration.parse_numbers(is_date=False) if number.is_integer()]
    is_declared = is_declared | np.isin(pd.to_numeric(distinct, errors="coerce"), integers)
    return series.mask(np.append(is_declared, False)[indices])


def _reject_suspected_codes(series: pd.Series, role: str) -> None:
    """Either reading of such a code changes the estimate, and no encoding is valid under both."""
    numbers = interpret_column(series, detect_versions=False)
    if not isinstance(numbers, Numbers):
        return
    values = numbers.values
    if codes := find_undeclared_codes(series, numbers, float(np.fmin.reduce(values)), float(np.fmax.reduce(values))):
        row_count = int(np.isin(values, codes).sum())
        is_arm = role == "treatment" and row_count >= MIN_ARM_SHARE * len(values) and 0 < min(codes) <= max(codes) <= 9
        if not is_arm:
            _raise_ambiguous_codes(role, series.name, codes, row_count)


def _raise_ambiguous_codes(role: str, label: Hashable, codes: Sequence[float], row_count: int) -> NoReturn:
    texts = [format_value(code) for code in codes]
    raise InputError(
        f"The {role} {label!r} has {' or '.join(texts)} in {row_count:,} of its rows, isolated from its other values. "
        f"For a missing value code, pass --missing '{label}={','.join(texts)}' or "
        f"missing={{{label!r}: [{', '.join(texts)}]}}. "
        f"For a real value, pass --missing '{label}=none' or missing={{{label!r}: None}}."
    )
