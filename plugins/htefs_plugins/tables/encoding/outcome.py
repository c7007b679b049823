"""Converts the outcome to numbers."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from htefs_core.data.problem import Array
from htefs_core.errors import InputError, suggest_choices
from htefs_plugins.shared.plurals import count

from ..limits import MAX_ARMS, MIN_NAMED_ROWS
from ..missing_codes import is_nonresponse
from ..notations import WORDS, YES_NO
from ..type_inference import find_unparsed_texts
from ..values import (
    Labels,
    Numbers,
    check_finite,
    convert_to_labels,
    format_value,
    generate_parsing_notes,
    get_value_labels,
    interpret_column,
)
from .arms import find_first_ordered_label, find_negative_label, mask_nonresponses

_NO_EVENT = re.compile(r"(no|not|non|never)\b.*|none|false|fail(ure|ed)?|negative|absent|alive|survived")
_EVENT = re.compile(r"yes|true|success|pass(ed)?|positive|present|dead|died")


@frozen(eq=False)
class Outcome:
    values: Array
    """NaN for a missing value."""
    event: str | None = None
    """The label that counts as 1, if it is other than yes."""
    notes: tuple[str, ...] = ()


def read_outcome(outcome: pd.Series, event: Any = None) -> Outcome:
    """`event` is the value that counts as 1, where the user named one."""
    column = interpret_column(outcome, detect_versions=False)
    if isinstance(column, Numbers):
        result = _read_numbers(outcome, column)
        if event is None:
            return result
        if column.notation != WORDS and outcome.dtype.kind != "b":
            named_event = _encode_event(outcome, convert_to_labels(pd.Series(result.values)), event)
            return evolve(named_event, notes=result.notes + named_event.notes)
        is_event = YES_NO.get(format_value(event).casefold(), event)
        return evolve(
            _encode_event(outcome, convert_to_labels(pd.Series(result.values)), is_event), event=format_value(event)
        )
    named = None if event is None else column.texts[_find_event_index(outcome, column, event)]
    if (answered := mask_nonresponses(outcome, column, named)) is not None:
        result, rows = read_outcome(answered, named), count(answered.isna().sum() - outcome.isna().sum(), "row")
        note = f'In the outcome {outcome.name!r}, labels such as "don\'t know" were read as missing, in {rows}.'
        return evolve(result, notes=(note, *result.notes))
    return _read_labels(outcome, column) if named is None else _encode_event(outcome, column, named)


def _read_numbers(outcome: pd.Series, column: Numbers) -> Outcome:
    # In a covariate, a missing value gets an indicator. Here "<5" or "died" would remove its rows from the fit.
    if words := [text for text in column.unparsed_counts if not is_nonresponse(text) and text.casefold() != "none"]:
        raise InputError(
            f"The outcome {outcome.name!r} holds numbers, but also {words[0]!r}. Correct that value, or leave the cell "
            "empty if the outcome is not known."
        )
    check_finite(outcome.name, column.values)
    return Outcome(column.values, notes=tuple(generate_parsing_notes(outcome.name, column)))


def _read_labels(outcome: pd.Series, column: Labels) -> Outcome:
    if len(column.texts) == 1:
        return Outcome(np.where(column.codes < 0, np.nan, 0))
    if len(column.texts) == 2:
        absent = find_negative_label(column.texts, _NO_EVENT, _EVENT)
        absent = find_first_ordered_label(outcome, column) if absent is None else absent
        if absent is not None:
            return _encode_event(outcome, column, column.texts[1 - absent])
    codes = {label: code for code, label in get_value_labels(outcome).items()}
    if (
        len(column.texts) > 2
        and find_first_ordered_label(outcome, column) is not None
        and all(map(codes.get, column.texts))
    ):
        return _read_scale(outcome, column, np.array([float(codes[text]) for text in column.texts]))
    remedy = "Name the one that counts as 1, with --event or event="
    if len(column.texts) > MAX_ARMS:
        remedy = "Recode it"
    elif len(column.texts) > 2:
        remedy += ". Labels imply no order: if they are a scale, " + (
            "read their codes with --unlabelled or unlabelled=" if codes else "write them as numbers"
        )
    examples = _format_texts(find_unparsed_texts(column.texts))
    raise InputError(f"The outcome {outcome.name!r} must be numbers, or yes and no, but it has {examples}. {remedy}.")


def _read_scale(outcome: pd.Series, column: Labels, codes: Array) -> Outcome:
    counts = np.bincount(column.codes + 1)[1:]
    named = [
        f"{codes[index]:g} is {column.texts[index]!r}" for index in codes.argsort() if counts[index] >= MIN_NAMED_ROWS
    ]
    ends = f": {named[0]} and {named[-1]}" if len(named) > 1 else ""
    note = f"The outcome {outcome.name!r} is a labelled scale, and was read as its codes{ends}."
    return Outcome(np.append(codes, np.nan)[column.codes], notes=(note,))


def _encode_event(outcome: pd.Series, column: Labels, event: Any) -> Outcome:
    index = _find_event_index(outcome, column, event)
    label, others = column.texts[index], len(column.texts) - 1
    notes = (f"In the outcome {outcome.name!r}, {others} other values all count as no event.",) if others > 1 else ()
    return Outcome(np.where(column.codes < 0, np.nan, column.codes == index), label, notes)


def _find_event_index(outcome: pd.Series, column: Labels, event: Any) -> int:
    start = f"The event {event!r} is no column of the table, and"
    if len(column.texts) > MAX_ARMS:
        raise InputError(f"{start} the outcome {outcome.name!r} has too many values for it to be one of its labels.")
    text, folded = format_value(event), [candidate.casefold() for candidate in column.texts]
    for candidate in (text, get_value_labels(outcome).get(text) or text):
        if candidate in column.texts:
            return column.texts.index(candidate)
        if folded.count(candidate.casefold()) == 1:
            return folded.index(candidate.casefold())
    raise InputError(f"{start} no value of the outcome {outcome.name!r}. {suggest_choices(text, column.texts)}")


def _format_texts(texts: Sequence[str]) -> str:
    return ", ".join(map(repr, texts[:5])) + (", ..." if len(texts) > 5 else "")
