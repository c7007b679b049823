"""Tells an outcome that is blank for a reason that another column states from one that was not recorded."""

import math
import re
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from attrs import frozen

from htefs_core import Array, InputError
from htefs_plugins.shared.names import extract_words
from htefs_plugins.shared.sampling import subsample_rows

from ..limits import MIN_NAMED_ROWS
from ..values import factorize_texts, format_value, is_plain_number

DROPOUT = "dropout"
# A value marks blanks if at least this share of its rows are blank, which allows for a few errors.
MIN_BLANK_SHARE = 0.98
MAX_LEVELS = 10
Z_THRESHOLD = 3.0

_ATTRITION_WORD = re.compile(
    r"attrit\w*|drop(ped)?(out)?|withdr\w*|lost|ltfu|miss(ing)?|follow\w*|fu|endline|censor\w*|observed|measured"
    r"|(re)?interview\w*|(re)?survey\w*|tracked|assessed|recorded|nonrespon\w*|refused"
)
# In a shop, "completed" and "responded" mean a purchase.
_RESPONSE_WORD = re.compile(r"complete\w*|finished|respon\w*|answered|found|present|retained|sample|wave|panel")
_AMOUNT_WORD = re.compile(r"revenue|spend|spent|sales?|amount|value|purchases?|orders?|donat\w*|paid|price|profit|gmv")


@frozen(eq=False)
class _Marker:
    """The values of one column under which the outcome is blank."""

    label: Hashable
    value: str
    is_marked: Array
    is_flag: bool
    """False for levels of a category, such as a site."""


def fill_blank_outcomes(outcome: Array, blank_outcome: Any) -> Array:
    """`outcome` with NaN replaced by `blank_outcome`, unless that is None or "dropout"."""
    if blank_outcome is None or blank_outcome == DROPOUT:
        return outcome
    try:
        value = float(blank_outcome)
    except TypeError, ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"blank_outcome must be a finite number or {DROPOUT!r}, but it is {blank_outcome!r}.")
    return np.where(np.isnan(outcome), value, outcome)


def check_blank_times(time: pd.Series, is_blank: Array, event: pd.Series, events: Array) -> None:
    """Raise InputError if the time is blank far more often in censored rows than in the others, or the reverse."""
    is_known = ~np.isnan(events)
    is_blank, is_censored = is_blank[is_known], events[is_known] == 0
    if is_blank.sum() < MIN_NAMED_ROWS or _compute_association(is_blank, is_censored) < Z_THRESHOLD:
        return
    raise InputError(
        f"The time {time.name!r} is blank in {is_blank[is_censored].mean():.0%} of the rows that {event.name!r} marks "
        f"as censored, and in {is_blank[~is_censored].mean():.0%} of the others. A censored row needs the time at "
        "which its follow-up ended. Fill that in, or give one time for all with --blank-outcome TIME or "
        f"blank_outcome=. If the blanks are unrelated to survival, use --blank-outcome {DROPOUT}."
    )


def check_blank_outcomes(
    columns: Mapping[Hashable, pd.Series], outcome_label: Hashable, rows: Array, is_blank: Array, treatment: Array
) -> None:
    """Raise InputError if one of `columns` marks the blank outcomes, and is not named as a flag of dropout.

    `is_blank` and `treatment` have a value for each of `rows`.
    """
    if np.count_nonzero(is_blank) < MIN_NAMED_ROWS:
        return
    sample = subsample_rows(np.arange(len(rows)))
    rows, is_blank, treatment = rows[sample], is_blank[sample], treatment[sample]
    markers = [marker for series in columns.values() for marker in _find_marker(series.iloc[rows], is_blank)]
    if any(_is_named_as_dropout(marker, outcome_label) for marker in markers):
        return
    for marker in sorted(markers, key=lambda marker: (not marker.is_flag, -np.count_nonzero(marker.is_marked))):
        # A level that the treatment does not affect only narrows the population, which the result states.
        if marker.is_flag or _compute_association(marker.is_marked, treatment == 1) > Z_THRESHOLD:
            raise InputError(
                f"The outcome {outcome_label!r} is blank where {marker.label!r} is {marker.value}, so the blanks may "
                "not be dropout. If a blank stands for a number, such as no revenue or the end of follow-up, give it "
                "with --blank-outcome 0 or blank_outcome=0. If the outcome is undefined there, as a ratio with a "
                "denominator of 0 is, name the ratio's two columns, as in -y spend/visits. If it exists but was "
                f'not recorded, use --blank-outcome {DROPOUT} or blank_outcome="{DROPOUT}".'
            )


def _find_marker(series: pd.Series, is_blank: Array) -> Iterator[_Marker]:
    """Yield a marker if some values of `series` are blank in nearly all their rows, and hold most of the blanks."""
    codes, values = pd.factorize(series) if is_plain_number(series) else factorize_texts(series)
    sizes, blank_counts = (np.bincount(codes + 1, weights, len(values) + 1) for weights in (None, is_blank))
    is_marker = (sizes >= MIN_NAMED_ROWS) & (blank_counts >= MIN_BLANK_SHARE * sizes)
    # A column that is missing together with the outcome states no reason, unless it is a tick box.
    is_marker[0] &= len(values) == 1
    is_count = len(values) > 2 and is_plain_number(series)
    if is_count:
        is_marker[1:] &= np.asarray(values == 0)
    is_marked = is_marker[codes + 1]
    if (len(values) > MAX_LEVELS and not is_count) or is_marked.all() or not is_marked.any():
        return
    if is_marked[is_blank].mean() >= 0.5 >= is_blank[~is_marked].mean():
        names = [repr(format_value(values[code - 1])) if code else "blank" for code in np.flatnonzero(is_marker)]
        yield _Marker(series.name, " or ".join(names), is_marked, is_count or len(values) <= 2)


def _is_named_as_dropout(marker: _Marker, outcome_label: Hashable) -> bool:
    words = extract_words(marker.label) | extract_words(marker.value)
    is_amount = any(map(_AMOUNT_WORD.fullmatch, extract_words(outcome_label)))
    return any(map(_ATTRITION_WORD.fullmatch, words)) or (not is_amount and any(map(_RESPONSE_WORD.fullmatch, words)))


def _compute_association(first: Array, second: Array) -> float:
    """The absolute z statistic of the independence of two masks."""
    spread = first.std() * second.std()
    return abs(np.mean(first & second) - first.mean() * second.mean()) / spread * len(first) ** 0.5 if spread else 0.0
