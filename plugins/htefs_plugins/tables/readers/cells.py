"""Parses a column of text cells from a delimited file or a workbook."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from htefs_core.errors import InputError

from ..notations import COMMA, NOTATIONS, NUMERIC_MISSING_MARKERS, POINT
from ..type_inference import MAX_VERSION_COUNT, are_version_numbers
from .chunk import convert_to_series

SAMPLE_SIZE = 50
NUMERIC_TYPES = (pa.int64(), pa.float64())
TYPES = (*NUMERIC_TYPES, pa.bool_(), pa.timestamp("us"))
_MISSING_SPELLINGS = sorted(
    {spelling for marker in NUMERIC_MISSING_MARKERS for spelling in (marker, marker.upper(), marker.title(), "NaN")}
)
_DIGIT_CODE = r"^(0[\dxX]\w*|\d{16,})$"
"""Digits that parsing as a number would alter."""


def parse_cells(cells: pa.ChunkedArray, notation: str | None) -> pd.Series:
    """Return numbers, booleans or timestamps if every cell is one or is missing, and otherwise text."""
    if (values := _parse_plain(cells, notation, NUMERIC_TYPES)) is not None and values.notna().any():
        return values
    texts = pc.utf8_trim(cells, " \t\r\n\u00a0\0")
    present = _nullify_markers(texts, _MISSING_SPELLINGS)
    if present.null_count < len(present):
        values = _parse_plain(present, notation, TYPES)
        if values is not None or (values := _parse_formatted(present, notation)) is not None:
            return values
    if pc.any(pc.starts_with(cells, ' "')).as_py():  # Arrow does not recognize a quote after a space.
        texts = pc.replace_substring_regex(texts, '^"(.*)"$', r"\1")
    words = convert_to_series(_nullify_markers(texts, [""]))
    return _normalize_decimal_marks(words) if notation == COMMA else words


def infer_notation(rows: Sequence[Sequence[str]], separator: str, file_name: str) -> str | None:
    """Return the file's notation if a cell such as 1,5 shows it. It disambiguates cells such as 1,500."""
    marked = [cell.strip() for cells in rows for cell in cells if "," in cell or "." in cell]
    if separator == "," and not any("," in cell for cell in marked):
        return POINT
    texts = pd.Series(marked, dtype="str")
    with_point, with_comma = (~np.isnan(NOTATIONS[name](texts)) for name in (POINT, COMMA))
    only_point, only_comma = (with_point & ~with_comma).any(), (with_comma & ~with_point).any()
    if only_point != only_comma:
        return POINT if only_point else COMMA
    if separator == ";" and not only_point and with_point.any():
        raise InputError(
            f"In {file_name}, {texts[with_point].iloc[0]!r} could have a decimal mark or a thousands separator. "
            "Save the file without thousands separators, and with commas between the cells."
        )
    return None


def _normalize_decimal_marks(texts: pd.Series) -> pd.Series:
    """A numeric column with a word in it stays text, so apply the file's notation now: 1.500 is 1500."""
    if 2 * np.isnan(NOTATIONS[COMMA](sample := texts.dropna()[:SAMPLE_SIZE])).sum() >= len(sample):
        return texts
    numbers = pd.Series(NOTATIONS[COMMA](texts))
    return texts.mask(numbers.notna() & texts.str.contains("[.,]"), numbers.astype("str"))


def _nullify_markers(texts: pa.ChunkedArray, markers: list[str]) -> pa.ChunkedArray:
    is_marker = pc.is_in(texts, pa.array(markers))
    return pc.if_else(is_marker, None, texts) if pc.any(is_marker).as_py() else texts


def _parse_plain(texts: pa.ChunkedArray, notation: str | None, types: Sequence[pa.DataType]) -> pd.Series | None:
    if notation == COMMA and pc.any(pc.match_substring(texts, ".")).as_py():
        return None
    sample = _sample_cells(texts)
    for data_type in types:
        with suppress(pa.ArrowInvalid):
            _cast_texts(sample, data_type, notation)  # A cast that fails is slow to do so.
            values = _cast_texts(texts, data_type, notation)
            return convert_to_series(texts if _has_codes(texts, values) else values)
    return None


def _parse_formatted(texts: pa.ChunkedArray, notation: str | None) -> pd.Series | None:
    """Parse numbers with thousands separators or a currency sign."""
    if notation is None or np.isnan(NOTATIONS[notation](_sample_cells(texts).to_pandas())).any():
        return None
    numbers = NOTATIONS[notation](texts.to_pandas())
    return pd.Series(numbers) if np.isnan(numbers).sum() == texts.null_count else None


def _sample_cells(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    return (texts.drop_null() if texts.null_count else texts)[:SAMPLE_SIZE]


def _cast_texts(texts: pa.ChunkedArray, data_type: pa.DataType, notation: str | None) -> pa.ChunkedArray:
    return (pc.replace_substring(texts, ",", ".") if notation == COMMA and data_type == pa.float64() else texts).cast(
        data_type
    )


def _has_codes(texts: pa.ChunkedArray, values: pa.ChunkedArray) -> bool:
    if values.type == pa.float64():
        # Counting the distinct values of a whole continuous column would be slow.
        is_discrete = len(pc.unique(texts[: 10 * MAX_VERSION_COUNT])) <= MAX_VERSION_COUNT
        if is_discrete and are_version_numbers(pc.unique(texts).drop_null().to_pylist()):
            return True
        texts = texts.filter(pc.equal(values, pc.floor(values)))
    return bool(
        pc.any(pc.match_substring_regex(texts.filter(pc.greater(pc.binary_length(texts), 1)), _DIGIT_CODE)).as_py()
    )
