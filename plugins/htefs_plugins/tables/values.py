"""Interprets a column as numbers, dates or labels, whatever its dtype."""

import unicodedata
from collections.abc import Hashable, Iterator, Mapping

import numpy as np
import pandas as pd
from attrs import field, frozen

from htefs_core.data.problem import Array
from htefs_core.errors import InputError
from htefs_plugins.shared.plurals import count

from .limits import MAX_MAGNITUDE, MIN_NAMED_ROWS
from .notations import DATES, MISSING_MARKERS, convert_to_days
from .type_inference import are_version_numbers, find_unparsed_texts, parse_texts


@frozen(eq=False)
class Numbers:
    values: Array
    """NaN for a missing value."""
    is_date: bool = False
    notation: str | None = None
    """The key in `NOTATIONS`, if the column was text."""
    are_digit_codes: bool = False
    """True for digits with leading zeros, such as postcodes, or with more digits than a float holds."""
    unparsed_counts: Mapping[str, int] = field(factory=dict)
    """The row count of each text that could not be parsed and was read as missing, such as "not done"."""
    is_order_assumed: bool = False
    """True for dates that also parse with day and month swapped, where that would change little."""


@frozen(eq=False)
class Labels:
    codes: Array
    """Each row's index in `texts`, or -1 for a missing value."""
    texts: list[str]


def interpret_column(series: pd.Series, detect_versions: bool = True) -> Numbers | Labels:
    """Return Numbers if all but a few values parse as numbers or dates, and otherwise Labels.

    With `detect_versions`, texts such as "2.9" and "2.10" are Labels.
    """
    if is_plain_number(series):
        return Numbers(_convert_to_floats(series))
    if series.dtype.kind == "c":
        raise InputError(f"The column {series.name!r} holds complex numbers. Only real numbers can be used.")
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    if series.dtype.kind in "mM":
        return Numbers(convert_to_days(series), is_date=series.dtype.kind == "M")
    codes, texts = factorize_texts(series)
    counts = np.bincount(codes + 1, minlength=len(texts) + 1)[1:]
    parsed = None if detect_versions and are_version_numbers(texts) else parse_texts(series.name, texts, counts)
    if parsed is None:
        return _merge_spellings(codes, texts)
    return Numbers(
        np.append(parsed.values, np.nan)[codes],
        is_date=parsed.notation in DATES,
        notation=None if parsed.fits_either_order and not parsed.is_order_assumed else parsed.notation,
        are_digit_codes=all(map(str.isdigit, parsed.texts)) and any(map(_is_digit_code, parsed.texts)),
        unparsed_counts={texts[index]: int(counts[index]) for index in parsed.unparsed_indices},
        is_order_assumed=parsed.is_order_assumed,
    )


def is_plain_number(series: pd.Series) -> bool:
    return series.dtype.kind in "fiub"


def convert_to_labels(series: pd.Series) -> Labels:
    """Convert each distinct value to text, even if it is a number."""
    return _merge_spellings(*factorize_texts(series))


def convert_to_numbers(series: pd.Series) -> Numbers:
    """Interpret a column that must hold only numbers or dates, and raise InputError otherwise."""
    column = interpret_column(series, detect_versions=False)
    if words := find_unparsed_texts(column.texts) if isinstance(column, Labels) else list(column.unparsed_counts):
        raise InputError(f"The column {series.name!r} must hold numbers or dates, but it has {words[0]!r}.")
    assert isinstance(column, Numbers)
    check_finite(series.name, column.values)
    return column


def generate_parsing_notes(label: Hashable, numbers: Numbers) -> Iterator[str]:
    if numbers.unparsed_counts:
        mode = max(numbers.unparsed_counts, key=numbers.unparsed_counts.__getitem__)
        example = f", such as {mode!r}," if numbers.unparsed_counts[mode] >= MIN_NAMED_ROWS else ""
        rows, kind = count(sum(numbers.unparsed_counts.values()), "row"), "date" if numbers.is_date else "number"
        yield f"In {label!r}, text that is not a {kind}{example} was read as missing, in {rows}."
    if numbers.is_order_assumed:
        yield f"The dates in {label!r} were read with {numbers.notation}. The other order sorts them almost the same."


def get_value_labels(series: pd.Series) -> Mapping[str, str | None]:
    """Return the label of each code, or None for a missing value code, if `series` is from Stata, SPSS or SAS."""
    return series.attrs.get("value_labels", {}).get(series.name, {})


def check_finite(label: Hashable, values: Array) -> None:
    if not len(values) or not max(np.fmax.reduce(values), -np.fmin.reduce(values)) > MAX_MAGNITUDE:
        return
    row = int(np.argmax(np.abs(values) > MAX_MAGNITUDE))
    value = "an infinite value" if np.isinf(values[row]) else f"{values[row]:g}, above the limit of {MAX_MAGNITUDE:g},"
    raise InputError(f"The column {label!r} has {value} in row {row + 1:,}. Correct it, or leave the cell empty.")


def format_value(value: object) -> str:
    """Format one value so that 1, 1.0 and " 1" are the same label."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", "").split())


def normalize_spelling(text: str) -> str:
    """Return the same key for "north", "North" and "NORTH". Short codes such as "Aa" and "AA" stay case-sensitive."""
    is_word = (len(text) > 2 or text.casefold() == "no") and text.replace(" ", "").isalpha()
    return text.lower() if is_word and (text.isupper() or text.istitle() or text[1:].islower()) else text


def factorize_texts(series: pd.Series) -> tuple[Array, list[str]]:
    """Return each row's index in the distinct texts, or -1 for a missing value, and those texts."""
    if len(series) == 1 and isinstance(value := series.array[0], str):  # factorize takes longer than scoring a row
        return np.zeros(1, np.intp), [format_value(value)]
    try:
        codes, distinct = pd.factorize(series)
    except (TypeError, NotImplementedError) as error:
        raise InputError(f"The column {series.name!r} holds lists or other objects, not one value a cell.") from error
    return codes, [format_value(value) for value in distinct.tolist()]


def _is_digit_code(digits: str) -> bool:
    return len(digits) > 15 or (digits[0] == "0" and len(digits) > 1)


def _convert_to_floats(series: pd.Series) -> Array:
    if isinstance(series.dtype, np.dtype):
        return np.ascontiguousarray(series.to_numpy(), dtype=float)
    return series.to_numpy(float, na_value=np.nan)


def _merge_spellings(codes: Array, texts: list[str]) -> Labels:
    """Return Labels in an order that depends on neither the row order nor the dtype."""
    keys = [normalize_spelling(text) for text in texts]
    markers = MISSING_MARKERS - {"na"} if _is_na_a_level(texts) else MISSING_MARKERS
    # The last spelling in sorted order represents its key.
    spellings = {key: text for text, key in sorted(zip(texts, keys, strict=True)) if text.casefold() not in markers}
    indices = {key: index for index, key in enumerate(sorted(spellings, key=lambda key: (key.casefold(), key)))}
    return Labels(np.array([*(indices.get(key, -1) for key in keys), -1])[codes], [spellings[key] for key in indices])


def _is_na_a_level(texts: list[str]) -> bool:
    """Beside "EU" and "APAC", or "DE" and "FR", "NA" is a region."""
    return all(text.isupper() and text.isalpha() and 2 <= len(text) <= 5 for text in texts if text)
