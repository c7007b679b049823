"""Decides whether a text column holds numbers or dates, and in which notation."""

import re
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from htefs_core.data.problem import Array
from htefs_core.errors import InputError

from .missing_codes import is_nonresponse
from .notations import COMMA, DATES, MISSING_MARKERS, NOTATIONS, NUMERIC_MISSING_MARKERS, POINT, WORDS, YES_NO

SAMPLE_SIZE = 200
MAX_CATEGORY_VALUES = 30
"""A column with at most this many distinct values can be a category, whatever their form."""
MIN_MEAN_LEVEL_ROWS = 4
MAX_UNPARSED_TEXTS, MAX_UNPARSED_SHARE = 5, 0.01
MAX_VERSION_COUNT = 100
_NUMBER_WITH_UNIT = re.compile(r"[+-]?[\d.,]+( \D+|[a-zµ°]\D*)")
_NUMBER_PREFIX = re.compile(r"[\W_]*(\d|inf)|[a-z]{3,9}[.,]?[ -](\d|[a-z]+ \d)", re.IGNORECASE)
_VERSION = re.compile(r"\d+(\.(0|[1-9]\d*))?")


@frozen(eq=False)
class ParsedTexts:
    values: Array
    """The number for each text; NaN if it is a missing value marker or does not parse."""
    notation: str | None = None
    texts: Sequence[str] = ()
    """The texts that parsed."""
    unparsed_indices: Sequence[int] = ()
    fits_either_order: bool = False
    is_order_assumed: bool = False


def are_version_numbers(texts: Sequence[str]) -> bool:
    """Return True for distinct `texts` such as "2.9" and "2.10", whose trailing zero is significant.

    A number format either pads all fractions or pads none, and a measurement has fractions such as .05.
    """
    if len(texts) > MAX_VERSION_COUNT:
        return False
    texts = [text for text in texts if text.casefold() not in NUMERIC_MISSING_MARKERS]
    fractions = [text.partition(".")[2] for text in texts if "." in text]
    padded_width = max((len(fraction) for fraction in fractions if fraction.endswith("0")), default=0)
    return any(len(fraction) < padded_width for fraction in fractions) and all(map(_VERSION.fullmatch, texts))


def parse_texts(label: Hashable, texts: list[str], counts: Array) -> ParsedTexts | None:
    """Parse the distinct `texts`, which have the row counts `counts`. Return None if they are labels."""
    values = np.full(len(texts), np.nan)
    indices = np.flatnonzero([text.casefold() not in NUMERIC_MISSING_MARKERS for text in texts])
    if not len(indices):
        return ParsedTexts(values) if all(text.casefold() in MISSING_MARKERS for text in texts) else None
    present = [texts[index] for index in indices]
    if not (parses := select_best_parses(_parse_in_each_notation(present))):
        _reject_units(label, present)
        return None
    is_parsed = ~np.isnan(next(iter(parses.values())))
    if not is_parsed.all() and not _is_measurement(label, present, counts[indices], is_parsed, parses):
        return None
    parsed = ParsedTexts(
        values,
        texts=[present[index] for index in np.flatnonzero(is_parsed)],
        unparsed_indices=indices[~is_parsed].tolist(),
    )
    if set(parses) == set(DATES):
        is_assumed = not np.array_equal(parses[DATES[0]], parses[DATES[1]], equal_nan=True)
        notation = _infer_date_order(parses) if is_assumed else DATES[0]
        if notation is None and counts.sum() >= MIN_MEAN_LEVEL_ROWS * len(present):
            return None  # Labels are valid under both orders.
        parsed = evolve(parsed, fits_either_order=True, is_order_assumed=is_assumed)
        notation = notation or choose_notation(label, present, parses)
    else:
        notation = choose_notation(label, present, parses)
    values[indices] = parses[notation]
    return evolve(parsed, notation=notation)


def select_best_parses(parses: dict[str, Array]) -> dict[str, Array]:
    """Return the parses, by notation, that leave the fewest texts unparsed."""
    failure_counts = {name: np.isnan(values).sum() for name, values in parses.items()}
    return {name: values for name, values in parses.items() if failure_counts[name] == min(failure_counts.values())}


def choose_notation(label: Hashable, texts: list[str], parses: dict[str, Array]) -> str:
    """Return the first notation of `parses`. Raise InputError if another one gives different values."""
    (first, values), *others = parses.items()
    for name, other_values in others:
        # Decimals would not all have exactly three digits or none, so "950" beside "1,200" means thousands.
        is_thousands = name == COMMA and any(text.isdigit() and int(text) for text in texts)
        differs = (values != other_values) & ~np.isnan(values + other_values)
        if differs.any() and not is_thousands:
            remedy = "Write dates as 2024-12-31." if name in DATES else "Write numbers as 1234.5."
            text = texts[int(differs.argmax())]
            raise InputError(f"In the column {label!r}, {text!r} could have {first} or {name}. {remedy}")
    return first


def find_unparsed_texts(texts: list[str]) -> list[str]:
    """Return the texts that prevent a column from being numeric."""
    texts = [text for text in texts if text.casefold() not in NUMERIC_MISSING_MARKERS] or texts
    values = next(iter(select_best_parses(_parse_in_each_notation(texts)).values()), np.full(len(texts), np.nan))
    return [texts[index] for index in np.flatnonzero(np.isnan(values))] or texts


def _parse_in_each_notation(texts: list[str]) -> dict[str, Array]:
    """Return the values under each notation that parses most of `texts`."""
    sampled_texts = texts[:: len(texts) // SAMPLE_SIZE + 1]
    if all(text.casefold() in YES_NO for text in texts):
        return {WORDS: NOTATIONS[WORDS](pd.Series(texts))}
    if 2 * sum(bool(_NUMBER_PREFIX.match(text)) for text in sampled_texts) < len(sampled_texts):
        return {}
    sample, series = pd.Series(sampled_texts, dtype="str"), pd.Series(texts, dtype="str")
    parses = {}
    for name, parse in NOTATIONS.items():
        if name != WORDS and np.isnan(values := parse(sample)).mean() <= 0.5:
            parses[name] = values if len(sample) == len(series) else parse(series)
            if name == POINT and not np.isnan(parses[name]).any() and not series.str.contains(",").any():
                break
    return parses


def _is_measurement(
    label: Hashable, texts: list[str], counts: Array, is_parsed: Array, parses: dict[str, Array]
) -> bool:
    """Return True if the unparsed texts are exceptions in a numeric column, and False if all texts are levels."""
    unparsed, parsed_count = [texts[index] for index in np.flatnonzero(~is_parsed)], int(is_parsed.sum())
    are_rare = counts[~is_parsed].sum() <= max(2, MAX_UNPARSED_SHARE * counts.sum())
    if parsed_count > 2 and all(map(is_nonresponse, unparsed)):
        return True
    if parsed_count <= MAX_CATEGORY_VALUES:
        is_sparse = counts[is_parsed].sum() < MIN_MEAN_LEVEL_ROWS * parsed_count
        return len(unparsed) <= 2 and parsed_count > MAX_UNPARSED_TEXTS and (is_sparse or are_rare)
    if len(unparsed) > max(MAX_UNPARSED_TEXTS, 0.05 * len(texts)):
        return False
    # As missing values, "<5" and ">100" would be indistinguishable.
    bound_count = sum(any(map(str.isdigit, text)) for text in unparsed)
    if are_rare or (len(unparsed) <= MAX_UNPARSED_TEXTS and bound_count <= 1):
        return True
    kind = "dates" if set(parses) & set(DATES) else "numbers"
    raise InputError(
        f"The column {label!r} holds {kind}, but {counts[~is_parsed].sum():,} rows have values such as "
        f"{unparsed[0]!r} and {unparsed[-1]!r}. Correct them, or leave those cells empty."
    )


def _infer_date_order(parses: dict[str, Array]) -> str | None:
    """Return the likelier order of day and month if both sort the dates alike or the years dominate; otherwise None."""
    day_first, month_first = (parses[name][~np.isnan(parses[DATES[0]] + parses[DATES[1]])] for name in DATES)
    are_sorted_alike = (np.diff(month_first[np.argsort(day_first)]) >= 0).all()
    max_dates_per_year = pd.to_datetime(day_first, unit="D").year.value_counts().max()
    if len(day_first) > 2 and not are_sorted_alike and 3 * max_dates_per_year > len(day_first):
        return None
    # Monthly dates fall on the first. Otherwise the order with the smaller range is likelier.
    is_monthly = [(pd.to_datetime(days, unit="D").day == 1).all() for days in (day_first, month_first)]
    return DATES[int(is_monthly[1] if any(is_monthly) else np.ptp(month_first) < np.ptp(day_first))]


def _reject_units(label: Hashable, texts: list[str]) -> None:
    matches = [_NUMBER_WITH_UNIT.fullmatch(text) for text in texts[:SAMPLE_SIZE]]
    if len(texts) > MAX_CATEGORY_VALUES and all(matches) and len({match[1] for match in matches if match}) <= 3:
        raise InputError(f"The column {label!r} holds numbers with a unit, such as {texts[0]!r}. Remove the unit.")
