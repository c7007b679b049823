"""Encodes one column as features, identically at fitting and at prediction. Field names are keys of the model file."""

import math
from collections.abc import Hashable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from attrs import asdict, evolve, field, fields, frozen

from htefs_core.data.problem import Array, Kind
from htefs_core.errors import InputError, suggest_choices

from ..limits import MAX_MAGNITUDE
from ..missing_codes import is_nonresponse, mask_nines_outside
from ..notations import DATES, MISSING_MARKERS, NOTATIONS, NUMERIC_MISSING_MARKERS, POINT, WORDS
from ..type_inference import choose_notation, select_best_parses
from ..values import (
    Numbers,
    factorize_texts,
    format_value,
    get_value_labels,
    interpret_column,
    is_plain_number,
    normalize_spelling,
)

_PRIVATE_VALUES_NOTE = "A saved model does not keep the values that few fitted rows had, so it counts as one of those."


@frozen(eq=False)
class InvalidValues:
    """The new rows whose value is invalid for the fitted codec."""

    rows: Array
    message: str
    may_have_been_seen: bool = False


@frozen(eq=False)
class NumberCodec:
    """Encodes a number or date as itself, or as 0/1 if it has two values. A second feature indicates missing values."""

    kind: Kind
    feature_names: tuple[str, ...]
    fill: float
    zero_and_one: tuple[float, float] = (0.0, 1.0)
    is_date: bool = False
    notation: str | None = None
    is_bounded: bool = False
    """True if no value can lie outside `zero_and_one`."""
    gap_codes: tuple[float, ...] = ()
    usual: tuple[float, float] | None = None
    """Outside this range, a value such as -99 or 999 is invalid."""
    strays: tuple[str, ...] = ()
    """The texts that the fit read as missing values."""
    aliases: Mapping[str, str] = field(factory=dict)
    """Maps a value label to its code, or the reverse."""
    private: frozenset[str] = frozenset()
    """The spellings that too few rows had for them to be stored."""
    has_hidden: bool = False

    def read(self, series: pd.Series) -> tuple[Array, InvalidValues | None]:
        """Return the numbers, with NaN for each invalid value."""
        is_typed = is_plain_number(series) or series.dtype.kind in "cmM" or isinstance(series.dtype, pd.PeriodDtype)
        is_recoded = self.aliases and self.notation and series.dtype.kind in "fiu"
        values, invalid_texts = (
            self._read_texts(series) if is_recoded or not is_typed else (self._read_typed(series), None)
        )
        if self.gap_codes:
            values = np.where(np.isin(values, self.gap_codes), np.nan, values)
        invalid_mask = self._mask_invalid_numbers(values)
        if invalid_mask is None:
            return values, invalid_texts
        row = int(invalid_mask.argmax())
        low, high = map(format_value, sorted(self.zero_and_one))
        reason = f"it had only {low} and {high}" if self.is_bounded and not self.is_date else "it had nothing near that"
        message = (
            f"The column {series.name!r} has the value {format_value(series.iloc[row])}, but at fitting {reason}. "
            "Correct it, or leave the cell empty if it is a missing value."
        )
        return np.where(invalid_mask, np.nan, values), InvalidValues(
            invalid_mask if invalid_texts is None else invalid_mask | invalid_texts.rows, message
        )

    def write(self, values: Array, out: Array) -> None:
        missing_mask = np.isnan(values)
        out[:, 0] = values
        if missing_mask.any():
            out[missing_mask, 0] = self.fill
        if self.zero_and_one != (0, 1):
            zero, one = self.zero_and_one
            out[:, 0] = (out[:, 0] - zero) / (one - zero)
        if out.shape[1] > 1:
            out[:, 1] = missing_mask

    def drop_private_values(self) -> NumberCodec:
        strays = tuple(text for text in self.strays if normalize_spelling(text) not in self.private)
        return evolve(self, strays=strays, private=frozenset(), has_hidden=self.has_hidden or bool(self.private))

    def _read_typed(self, series: pd.Series) -> Array:
        result = interpret_column(series)
        assert isinstance(result, Numbers)
        if result.is_date != self.is_date and not np.isnan(result.values).all():
            fitted_type, new_type = ("dates", "numbers") if self.is_date else ("numbers", "dates")
            raise InputError(f"The column {series.name!r} held {fitted_type} at fitting, but here it holds {new_type}.")
        return result.values

    def _read_texts(self, series: pd.Series) -> tuple[Array, InvalidValues | None]:
        codes, texts = factorize_texts(series)
        codes_by_label = (
            {} if self.notation else {label: code for code, label in get_value_labels(series).items() if label}
        )
        texts = [codes_by_label.get(text) or self.aliases.get(text, text) for text in texts]
        values = self._parse_numbers(series, texts)
        known_keys = set(map(normalize_spelling, self.strays))
        is_word = np.zeros(len(texts) + 1, dtype=bool)
        for index in np.flatnonzero(np.isnan(values)):
            text = texts[index]
            is_word[index] = not (
                text.casefold() in NUMERIC_MISSING_MARKERS
                or normalize_spelling(text) in known_keys
                or is_nonresponse(text)
            )
        if not is_word.any():
            return np.append(values, np.nan)[codes], None
        message = f"The column {series.name!r} must hold numbers or dates, but it has {texts[is_word.argmax()]!r}."
        invalid_values = InvalidValues(
            is_word[codes], f"{message} {_PRIVATE_VALUES_NOTE}" if self.has_hidden else message, self.has_hidden
        )
        return np.append(values, np.nan)[codes], invalid_values

    def _parse_numbers(self, series: pd.Series, texts: list[str]) -> Array:
        """Parse in the notation of the fit, unless another one parses more of `texts`."""
        if not texts:
            return np.empty(0)
        notation, text_series = self.notation or (None if self.is_date else POINT), pd.Series(texts, dtype="str")
        if notation and not np.isnan(values := NOTATIONS[notation](text_series)).any():
            return values
        names = [
            name for name in NOTATIONS if (name in DATES) == self.is_date and (name != WORDS or self.kind == "binary")
        ]
        parses = select_best_parses({name: NOTATIONS[name](text_series) for name in names})
        if notation in parses:
            return parses[notation]
        if notation in DATES:
            raise InputError(
                f"The dates in {series.name!r} had {notation} at fitting, but not here. Write them as 2024-12-31."
            )
        return parses[choose_notation(series.name, texts, parses)]

    def _mask_invalid_numbers(self, values: Array) -> Array | None:
        low, high = sorted(self.zero_and_one) if self.is_bounded else self.usual or (-MAX_MAGNITUDE, MAX_MAGNITUDE)
        if not len(values) or not (np.fmin.reduce(values) < low or np.fmax.reduce(values) > high):
            return None
        if self.is_bounded:
            return (values < low) | (values > high)
        invalid_mask = (np.abs(values) > MAX_MAGNITUDE) | mask_nines_outside(values, (low, high))
        return invalid_mask if invalid_mask.any() else None


@frozen(eq=False, slots=False)
class LevelCodec:
    """Encodes each level of a category as a row of `table`."""

    kind: Kind
    feature_names: tuple[str, ...]
    levels: tuple[str, ...]
    """The name of each level, in the order of `Column.codes`."""
    places: Mapping[str | None, int]
    """The level of each known spelling, and under None that of a missing value."""
    table: Array
    """A row of features per level, and a last row, their average, for a value that no fitted row had."""
    pooled: bool = False
    aliases: Mapping[str, str] = field(factory=dict)
    """The label of each code."""
    private: frozenset[str] = frozenset()
    """The spellings that too few rows had for them to be stored."""
    hidden_place: int | None = None
    """The level of the spellings that were not stored."""

    @cached_property
    def requires_text(self) -> bool:
        """True if parsing new cells as numbers could change their level: "2.10" would become "2.1"."""
        keys = [key for key in self.places if key is not None]
        return any(_parse_number(key) is None or ("." in key and key.endswith("0")) for key in keys)

    def read(self, series: pd.Series) -> tuple[Array, InvalidValues | None]:
        """Return each row's index in `table`."""
        codes, texts = factorize_texts(series)
        if is_plain_number(series):
            self._reject_ambiguous_numbers(series.name, texts)
        result = [self._find_index(text) for text in texts]
        is_unseen = np.array([*(index is None for index in result), False])
        fallback = len(self.table) - 1 if self.hidden_place is None else self.hidden_place
        indices = np.array([*(fallback if index is None else index for index in result), self.places[None]])[codes]
        if not is_unseen.any():
            return indices, None
        text, is_hidden = texts[is_unseen.argmax()], self.hidden_place is not None
        start = f"The column {series.name!r} has the value {text!r}, which"
        advice = f"{suggest_choices(text, self.levels)} An empty cell stands for an average row."
        message = (
            f"{start} the model does not know. {_PRIVATE_VALUES_NOTE}"
            if is_hidden
            else f"{start} was never seen in fitting. {advice}"
        )
        return indices, InvalidValues(is_unseen[codes], message, is_hidden)

    def write(self, codes: Array, out: Array) -> None:
        for position in range(out.shape[1]):
            out[:, position] = self.table[:, position][codes]

    def drop_private_values(self) -> LevelCodec:
        return evolve(
            self,
            places={key: index for key, index in self.places.items() if key not in self.private},
            aliases={code: text for code, text in self.aliases.items() if normalize_spelling(text) not in self.private},
            private=frozenset(),
            hidden_place=min((self.places[key] for key in self.private), default=self.hidden_place),
        )

    @cached_property
    def _indices_by_number(self) -> dict[float | None, int]:
        """The codes "01" and "2.50" become 1 and 2.5 when a spreadsheet saves them."""
        return {
            number: index for key, index in self.places.items() if key and (number := _parse_number(key)) is not None
        }

    def _reject_ambiguous_numbers(self, label: Hashable, texts: list[str]) -> None:
        for text in texts:
            if "." in text and self.places.get(f"{text}0", self.places.get(text)) != self.places.get(text) is not None:
                raise InputError(
                    f"The column {label!r} had the levels {text!r} and '{text}0' at fitting, but here it is numeric, "
                    "so they are indistinguishable. Pass it as text."
                )

    def _find_index(self, text: str) -> int | None:
        for item in (text, self.aliases.get(text, text)):
            if (key := normalize_spelling(item)) in self.places:
                return self.places[key]
        return (
            self.places[None]
            if item.casefold() in MISSING_MARKERS
            else self._indices_by_number.get(_parse_number(text))
        )


Codec = NumberCodec | LevelCodec
_CODECS: dict[str, Any] = {"numbers": NumberCodec, "levels": LevelCodec}


def serialize_codec(codec: Codec) -> dict[str, Any]:
    data = asdict(codec.drop_private_values(), recurse=False)
    del data["private"]
    if isinstance(codec, LevelCodec):
        data["places"] = [[key, int(index)] for key, index in data["places"].items()]
    values = {name: list(value) if isinstance(value, tuple) else value for name, value in data.items()}
    return {"codec": "levels" if isinstance(codec, LevelCodec) else "numbers", **values}


def deserialize_codec(data: Mapping[str, Any]) -> Codec:
    kind = _CODECS[data["codec"]]
    arguments = {item.name: data[item.name] for item in fields(kind) if item.name in data}
    if "places" in arguments:
        arguments["places"] = dict(arguments["places"])
    return kind(**{name: tuple(value) if isinstance(value, list) else value for name, value in arguments.items()})


def _parse_number(text: str) -> float | None:
    """Return None also for numbers with more digits than a float holds."""
    with suppress(ValueError):
        return number if math.isfinite(number := float(text)) and abs(number) < 1e15 else None
    return None
