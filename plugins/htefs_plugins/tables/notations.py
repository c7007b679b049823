"""Parsers of numbers and dates. Each converts texts to floats, with NaN where a text does not match."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from htefs_core.data.problem import Array

MISSING_MARKERS = frozenset({"", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "\\n"})
"""What programs write for a missing value, in lower case."""
NUMERIC_MISSING_MARKERS = MISSING_MARKERS | {
    *("missing", "unknown", "?", "-", "--", "–", "—", "..", "#div/0!", "#value!", "#null!", "#num!", "#ref!"),
    *(f".{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"),
}
"""These mean a missing value in a numeric column, but can be levels of a text column."""

YES_NO = {
    **dict.fromkeys(("yes", "y", "true", "t", "ja", "wahr", "oui", "vrai", "sí", "si", "verdadero", "1"), 1.0),
    **dict.fromkeys(("no", "n", "false", "f", "nein", "falsch", "non", "faux", "falso", "0"), 0.0),
}

_UNIT = r"\s*[$€£¥₹%]\s*"
_HAS_YEAR = r"\d{4}[-/. ]\w\w?(?:\W|$)|[-/. a-zA-Z]\d{4}(?:[ ,T]|$)|\w[-/.]\w+[-/.]\d\d(?: |$)"
"""pandas would also take "May", "1-5" or "now" for a date."""
_DAY_OR_MONTH = r"^\d\d?[-/.]\d\d?[-/.]"


def convert_to_days(times: pd.Series) -> Array:
    """Convert timestamps to days since 1970, and durations to days."""
    if times.dtype.kind == "M":
        times = pd.to_datetime(times, utc=True).dt.as_unit("us") - pd.Timestamp(0, unit="us", tz="UTC")
    return (times / pd.Timedelta(days=1)).to_numpy(float, na_value=np.nan)


def _parse_numbers(texts: pd.Series, point: str, thousands: str) -> Array:
    texts = texts if texts.str.isascii().all() else texts.str.normalize("NFKC")
    stripped = texts.str.replace(_UNIT, "", regex=True).str.replace("−", "-")
    stripped = stripped.str.replace(r"^\((.+)\)$", r"-\1", regex=True).str.replace(r"^(.+\d)-$", r"-\1", regex=True)
    separator = f"[{thousands}'’ \u00a0\u202f]"
    integer_part = rf"(?:\d+|[1-9]\d{{0,2}}(?:{separator}\d{{2,3}})*{separator}\d{{3}})"
    number = rf"[+-]?(?:(?:{integer_part}(?:[{point}]\d*)?|[{point}]\d+)(?:e[+-]?\d+)?|inf|infinity)"
    digits = stripped.where(stripped.str.fullmatch(number, case=False)).str.replace(separator, "", regex=True)
    return digits.str.replace(point, ".").astype(float).to_numpy()


def _parse_yes_no(texts: pd.Series) -> Array:
    return np.array([YES_NO.get(text.casefold(), np.nan) for text in texts])


def _parse_dates(texts: pd.Series, day_first: bool) -> Array:
    """pandas ignores `dayfirst` for 25/03/2024, so the order is verified."""
    values = np.full(len(texts), np.nan)
    is_date, is_ambiguous = (texts.str.contains(pattern).to_numpy(bool) for pattern in (_HAS_YEAR, _DAY_OR_MONTH))
    values[is_date & ~is_ambiguous] = convert_to_days(
        _parse_timestamps(texts[is_date & ~is_ambiguous], day_first=False)
    )
    if (ambiguous_texts := texts[is_date & is_ambiguous]).size:
        times, first = (
            _parse_timestamps(ambiguous_texts, day_first),
            ambiguous_texts.str[:2].str.rstrip("-/.").astype(int),
        )
        values[is_date & is_ambiguous] = convert_to_days(
            times.where(first == (times.dt.day if day_first else times.dt.month))
        )
    return values


def _parse_timestamps(texts: pd.Series, day_first: bool) -> pd.Series:
    times = pd.to_datetime(texts, format="mixed", dayfirst=day_first, errors="coerce", utc=True)
    return times.where(times.dt.year > 1000)


def _parse_times_of_day(texts: pd.Series) -> Array:
    times = texts.where(texts.str.fullmatch(r"\d+:\d\d(?::\d\d(?:\.\d+)?)?"))
    return convert_to_days(pd.to_timedelta(times.str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True), errors="coerce"))


POINT, COMMA, DAY_FIRST, MONTH_FIRST = "a decimal point", "a decimal comma", "the day first", "the month first"
DATES = (DAY_FIRST, MONTH_FIRST)
WORDS = "yes or no"
NOTATIONS: dict[str, Callable[[pd.Series], Array]] = {
    POINT: partial(_parse_numbers, point=".", thousands=","),
    COMMA: partial(_parse_numbers, point=",", thousands="."),
    DAY_FIRST: partial(_parse_dates, day_first=True),
    MONTH_FIRST: partial(_parse_dates, day_first=False),
    "a time of day": _parse_times_of_day,
    WORDS: _parse_yes_no,
}
