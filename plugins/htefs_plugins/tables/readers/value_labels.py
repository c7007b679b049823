"""Decides from a column's value labels whether it is a category, an ordinal scale or a measurement."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import pandas as pd

from ..missing_codes import CODES, find_nonresponse_labels, is_nonresponse
from ..values import format_value

MAX_UNLABELLED_SHARE = 0.02
_DEGREES = [
    (0, r"neither|neutral|undecided|fair|moderate(ly)?|medium|middle|average|some(times)?|several|occasionally|same"),
    (0, r"unchanged|no change"),
    (-1, r"never|none|not|no|rarely|seldom|hardly|poor|bad|low(er)?|worse|less|mild|little|slight|few"),
    (-1, r"dis(agree|satisfied|approve|like)|un(likely|happy|important|satisfied|favou?rable)|oppose"),
    (1, r"agree|approve|good|excellent|high(er)?|better|improved|often|always|usually|severe|very|extremely|lot|much"),
    (
        1,
        r"satisfied|likely|important|happy|favou?r(able)?|support|more|most(ly)?|quite|somewhat|every|great|completely",
    ),
]


def apply_value_labels(
    column: pd.Series, labels: Mapping[Any, str], is_missing: pd.Series, is_ordinal: bool, keep_codes: bool
) -> tuple[pd.Series, pd.Series, dict[str, str | None]]:
    """Return the cells, the cells with NaN for missing value codes, and the label of each code (None if missing)."""
    missing_codes, observed = set(column[is_missing]), column[~is_missing].dropna()
    keep_codes = keep_codes and len(set(observed) - _find_nonresponse_codes(observed, labels)) > 2
    if labels and not keep_codes and _is_category(observed, labels):
        column = _convert_to_category(column, labels, missing_codes, is_ordinal)
    elif labels:
        missing_codes |= _find_nonresponse_codes(observed, labels)
        is_missing = column.isin(missing_codes)
    texts = {format_value(code): None if code in missing_codes else labels[code] for code in {*labels, *missing_codes}}
    return column, column.mask(is_missing) if missing_codes else column, texts


def _is_category(observed: pd.Series, labels: Mapping[Any, str]) -> bool:
    """A measurement has labels on a few values, such as the ends of a scale. A category has few unlabelled codes."""
    codes = [
        code
        for code, text in labels.items()
        if not is_nonresponse(text) and isinstance(code, str) == _is_text(observed)
    ]
    unlabelled = observed[~observed.isin(list(labels))]
    unlabelled_count = unlabelled.nunique()
    if len(codes) < 2 or unlabelled_count >= len(codes):
        return not unlabelled_count and len(codes) == 1 < observed.nunique() == 2
    if not unlabelled.between(min(codes), max(codes)).any():
        return True
    return 3 * unlabelled_count <= len(codes) or len(unlabelled) <= MAX_UNLABELLED_SHARE * len(observed)


def _is_text(column: pd.Series) -> bool:
    return column.dtype.kind not in "fiu"


def _convert_to_category(
    column: pd.Series, labels: Mapping[Any, str], missing_codes: set[Any], is_ordinal: bool
) -> pd.Series:
    """The category is ordered only for a scale, or for two levels of which code 0 is the control."""
    texts = {code: labels.get(code) or format_value(code) for code in sorted(column.dropna().unique())}
    nonresponse = find_nonresponse_labels(list(texts.values()))
    levels = {code: text for code, text in texts.items() if text not in nonresponse and code not in missing_codes}
    if len(levels) <= 2:
        is_ordered = list(levels)[:1] == [0]
    else:
        is_ordered = not _is_text(column) and set(levels) <= set(labels) and (is_ordinal or _is_scale(levels))
    return column.map(texts).astype(pd.CategoricalDtype(list(dict.fromkeys(texts.values())), is_ordered))


def _find_nonresponse_codes(observed: pd.Series, labels: Mapping[Any, str]) -> set[Any]:
    """Return the codes with a nonresponse label, or with a label without digits and outside the measured range."""
    codes = {code for code, text in labels.items() if is_nonresponse(text)}
    measured = observed[~observed.isin(list(labels))]
    if _is_text(observed) or measured.empty:
        return codes
    candidates = {
        code for code, text in labels.items() if not isinstance(code, str) and not any(map(str.isdigit, text))
    }
    low, high = measured.min(), measured.max()
    return codes | {code for code in candidates if code < -1 < 0 <= low or (code in CODES and code > max(7, high + 1))}


def _is_scale(labels: Mapping[float, str]) -> bool:
    """Return True if the codes are equally spaced, and the labels' degrees or numbers are monotone in them."""
    if len({following - code for code, following in pairwise(labels)}) > 1:
        return False
    rankings = [[parse(text) for text in labels.values()] for parse in (_parse_degree, _parse_first_number)]
    return any(_is_monotone([rank for rank in ranks if rank is not None], len(labels)) for ranks in rankings)


def _is_monotone(ranks: list[float], expected_count: int) -> bool:
    return len(ranks) == expected_count and ranks[0] != ranks[-1] and sorted(ranks) in (ranks, ranks[::-1])


def _parse_degree(text: str) -> float | None:
    return next((degree for degree, words in _DEGREES if re.search(rf"\b({words})\b", text.casefold())), None)


def _parse_first_number(text: str) -> float | None:
    """A number that only repeats the code, as in "2. Married", is ignored."""
    match = re.search(r"\d+", re.sub(r"^\W*\d+\s*[.):=_]\s*(?=\D)", "", text).replace(",", ""))
    return float(match[0]) if match else 0.0 if _parse_degree(text) == -1 else None
