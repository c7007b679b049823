"""Reads the columns that say how a study was run: weights, counts, groups, the event and the offer."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from htefs_core.data.prepared import Identifiers
from htefs_core.data.problem import Array
from htefs_core.errors import InputError, suggest_choices
from htefs_plugins.shared.names import extract_words

from ..notations import YES_NO
from ..values import Labels, convert_to_labels, convert_to_numbers, format_value, interpret_column, is_plain_number
from .arms import find_first_ordered_label, find_negative_label

MAX_COUNTED_ROWS = 10_000_000_000
# A column whose first rows are all different repeats too seldom to matter.
SCREEN_ROWS = 100_000

_CENSORED = re.compile(r"(right )?censor.*|(no|not|non|never|lost)\b.*|alive|living|survived|active|ongoing|none")
_EVENT = re.compile(r"event|dead|died|death|deceased|fail(ed|ure)|relapsed?|recurr.*|progress.*|churn(ed)?")
# In a column of one of these names, 1 usually means that the event did not happen. In "cens" it usually did.
_NO_EVENT_NAME = re.compile(r"censor\w*|cnsr|alive|living|surviv(ed|or)|active|ongoing|retained|still|stayed|free|not?")
_NOT_OFFERED = re.compile(r"(control|ctrl|placebo|comparison|hold ?out|wait ?list|usual care|no|not|lost)\b.*|inel.*")
_OFFERED = re.compile(r"(offer|invit|assign|encourag|eligib|treat|intervention|won|winner|selected).*")


def read_weights(series: pd.Series, used: Array) -> Array:
    weights = convert_to_numbers(series).values
    _check_nonnegative("weight", series, "Weights must be zero or positive.", np.isnan(weights) & used, weights < 0)
    return weights


def read_counts(series: pd.Series, used: Array) -> Array:
    """How many times each row stands in the long table; 0 for those that are not `used`."""
    counts = np.where(used, convert_to_numbers(series).values, 0)
    _check_nonnegative("count", series, "Counts must be zero or positive.", np.isnan(counts), counts < 0)
    if (is_fractional := counts % 1 != 0).any():
        raise InputError(
            f"The count {series.name!r} is not a whole number in row {is_fractional.argmax() + 1:,}. "
            "If it is a sampling weight, give it as the weight."
        )
    if counts.sum() > MAX_COUNTED_ROWS:
        raise InputError(f"The counts {series.name!r} come to {counts.sum():,.0f}. The limit is {MAX_COUNTED_ROWS:,}.")
    return counts.astype(np.intp)


def _check_nonnegative(role: str, series: pd.Series, rule: str, missing: Array, negative: Array) -> None:
    for bad, what in ((missing, "missing"), (negative, "negative")):
        if bad.any():
            raise InputError(f"The {role} {series.name!r} is {what} in row {bad.argmax() + 1:,}. {rule}")


def read_groups(series: pd.Series, rows: Array) -> Array:
    codes = pd.factorize(series)[0] if is_plain_number(series) else convert_to_labels(series).codes
    if (missing := rows[codes[rows] < 0]).size:
        raise InputError(f"The group {series.name!r} is missing in row {missing[0] + 1:,}. Every row needs a group.")
    # Numbered as they first appear, so that folds are the same whether groups are named by numbers or by text.
    return pd.factorize(codes[rows])[0]


def collect_identifiers(candidates: Iterable[pd.Series], groups: pd.Series | None, rows: Array) -> Identifiers:
    """The values on `rows` of `groups`, and of those `candidates` that have several values, some of them repeated."""
    columns = [series for series in candidates if 2 < (head := series.iloc[:SCREEN_ROWS]).nunique() < head.count()]
    factorized = {series.name: pd.factorize(series) for series in columns + ([] if groups is None else [groups])}
    return Identifiers({label: (codes[rows], values) for label, (codes, values) in factorized.items()})


def read_event(series: pd.Series, event_value: Any = None) -> Array:
    """1 for the event, 0 for a censored time, and NaN if missing. `event_value` is the value that marks the event."""
    if event_value is not None:
        return _match_event_value(series, event_value)
    coding = "1 where the event happened and 0 where the time is censored"
    remedy = "Name the value that marks the event with --event-value or event_value="
    return _read_flag(series, "event", coding, _CENSORED, _EVENT, remedy)


def check_event_name(series: pd.Series, table: pd.DataFrame) -> None:
    """Raise InputError if the event has the name of a censoring flag, unless its labels or `table` fix the coding."""
    if not any(map(_NO_EVENT_NAME.fullmatch, extract_words(series.name))) or isinstance(
        interpret_column(series), Labels
    ):
        return
    # `1 - table.censored` keeps the name of the column that it negates.
    if series.name in table and not table[series.name].array.equals(series.array):
        return
    low, high = np.nanmin(values := convert_to_numbers(series).values), np.nanmax(values)
    raise InputError(
        f"The event column {series.name!r} has the name of a flag for rows without the event. Name the value that "
        f"marks the event with --event-value or event_value=: {low:g} if the name is to be believed, as for CDISC's "
        f"CNSR, or {high:g} if the column marks the event."
    )


def _match_event_value(series: pd.Series, event_value: Any) -> Array:
    parsed, text = interpret_column(series), format_value(event_value).casefold()
    if not isinstance(parsed, Labels):
        parsed, text = convert_to_labels(pd.Series(parsed.values)), format_value(YES_NO.get(text, text))
    texts = [label.casefold() for label in parsed.texts]
    if text not in texts:
        choices = suggest_choices(text, parsed.texts)
        raise InputError(f"The event column {series.name!r} has no value {event_value!r}. {choices}")
    return np.where(parsed.codes < 0, np.nan, parsed.codes == texts.index(text))


def read_offer(series: pd.Series) -> Array:
    """1 where the treatment was offered, 0 where it was not, and NaN if missing."""
    return _read_flag(series, "offer", "1 where the treatment was offered and 0 elsewhere", _NOT_OFFERED, _OFFERED)


def read_numbers(series: pd.Series) -> Array:
    return convert_to_numbers(series).values


VECTOR_READERS: dict[str, Callable[[pd.Series], Array]] = {
    "entry": read_numbers,
}
"""Further per-row arguments of `fit`, which plugins get from `Problem.get_vector`. A reader returns NaN if missing."""


def read_vector(name: str, series: pd.Series, is_used: Array) -> Array:
    values = VECTOR_READERS[name](series)
    if (is_missing := np.isnan(values) & is_used).any():
        raise InputError(f"The {name} {series.name!r} is missing in row {is_missing.argmax() + 1:,}.")
    return values


def _read_flag(
    series: pd.Series, role: str, coding: str, no: re.Pattern[str], yes: re.Pattern[str], remedy: str = "Recode it"
) -> Array:
    parsed = interpret_column(series)
    if isinstance(parsed, Labels):
        absent = find_negative_label(parsed.texts, no, yes)
        absent = find_first_ordered_label(series, parsed) if absent is None else absent
        if len(parsed.texts) == 2 and absent is not None:
            return np.where(parsed.codes < 0, np.nan, parsed.codes != absent)
        shown = [repr(text) for text in parsed.texts[:6]]
    else:
        numbers = {number for number in pd.unique(parsed.values).tolist() if not np.isnan(number)}
        # As in R's survival package, and for a treatment, 1 and 2 stand for 0 and 1.
        if numbers <= {0, 1} or numbers == {1, 2}:
            return parsed.values - (2 in numbers)
        shown = [f"{number:g}" for number in sorted(numbers)[:6]]
    listed = ", ".join(shown[:5]) + (", ..." if len(shown) > 5 else "")
    raise InputError(f"The {role} {series.name!r} must be {coding}, but it has {listed}. {remedy}.")
