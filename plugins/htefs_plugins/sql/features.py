"""A table's columns as the model's features. The codecs themselves say how each spelling is read."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress

import numpy as np
import pandas as pd
from attrs import frozen
from sqlglot import exp

from htefs_core import Array, InputError
from htefs_plugins.tables.encoding.codecs import Codec, LevelCodec, NumberCodec
from htefs_plugins.tables.missing_codes import NINES
from htefs_plugins.tables.notations import MISSING_MARKERS, POINT, WORDS, YES_NO

from .expressions import Expression, Layers, build_case, build_number

SOURCE = "source"
WHITESPACE = "\t\n\r\xa0"
JULIAN_EPOCH, SECONDS_PER_DAY = 2440587.5, 86400


@frozen
class Features:
    """Defines features in `layers`. As in `htefs predict`, a value that the fit never saw gets the fallback."""

    layers: Layers
    dialect: str

    def define_features(self, label: Hashable, codec: Codec) -> list[Expression]:
        if isinstance(codec, NumberCodec):
            return self._define_number_features(label, codec)
        level = self._define_level(label, codec)
        return [self.layers.define_value("feature", build_lookup(level, values)) for values in codec.table.T]

    def _define_number_features(self, label: Hashable, codec: NumberCodec) -> list[Expression]:
        if codec.notation not in (None, POINT, WORDS):
            raise InputError(
                f"The column {label!r} was fitted as text in a notation ({codec.notation}) that SQL does not parse. "
                f"Convert it to {'dates' if codec.is_date else 'numbers'}, and fit again."
            )
        parsed = self._read_days(label) if codec.is_date else self._read_coded_number(label, codec)
        value = self.layers.define_value("value", parsed)
        is_missing: Expression = value.is_(exp.null())
        if codec.is_bounded:
            low, high = sorted(codec.zero_and_one)
            is_missing = exp.or_(is_missing, value < build_number(low), value > build_number(high))
        codes = np.array([] if codec.is_date else sorted({*codec.gap_codes, *NINES}), float)
        if len(codes) and len(codes := codes[np.isnan(codec.read(pd.Series(codes))[0])]):
            is_missing = exp.or_(is_missing, value.isin(*map(build_number, codes)))
        missing = self.layers.define_value("missing", build_case([(is_missing, exp.convert(1))], exp.convert(0)))
        feature, (zero, one) = build_case([(missing.eq(1), build_number(codec.fill))], value), codec.zero_and_one
        if (zero, one) != (0, 1):
            feature = (feature - build_number(zero)) / build_number(one - zero)
        return [self.layers.define_value("feature", feature), missing][: len(codec.feature_names)]

    def _read_coded_number(self, label: Hashable, codec: NumberCodec) -> Expression:
        """A binary column may be a boolean, which PostgreSQL casts to text but not to a number."""
        is_binary, spellings = codec.kind == "binary", defaultdict[float, list[str]](list)
        for word in _list_spellings([*codec.aliases, *filter(str.isalpha, YES_NO if is_binary else ())]):
            with suppress(InputError):
                if np.isfinite(value := codec.read(pd.Series([word], dtype="str"))[0][0]):
                    spellings[value].append(word)
        text = exp.Trim(this=read_text(label))
        branches = [(text.isin(*words), build_number(value)) for value, words in spellings.items()]
        return build_case(branches, read_number(label, via_text=is_binary))

    def _read_days(self, label: Hashable) -> Expression:
        if self.dialect == "sqlite":
            # A Julian day has too few digits for a time of day, so it is rounded to the millisecond.
            days = exp.Anonymous(this="JULIANDAY", expressions=[_reference_column(label)]) - build_number(JULIAN_EPOCH)
            scale = build_number(1000 * SECONDS_PER_DAY)
            return exp.Round(this=days * scale) / scale
        # A time with no offset is in UTC, whatever the session's time zone.
        text = self.layers.define_value("text", exp.Nullif(this=read_text(label), expression=exp.convert("")))
        has_offset = exp.or_(*map(text.like, ["%:%+%", "%:%-%", "%Z"]))
        zoned, naive = (exp.TimeToUnix(this=exp.cast(text, kind)) for kind in ("TIMESTAMPTZ", "TIMESTAMP"))
        return exp.cast(build_case([(has_offset, zoned)], naive), "DOUBLE") / build_number(SECONDS_PER_DAY)

    def _define_level(self, label: Hashable, codec: LevelCodec) -> Expression:
        """The row's index in `codec.table`."""
        text = read_text(label)
        for old in [*(exp.Chr(expressions=[exp.convert(ord(char))]) for char in WHITESPACE), *["   ", "  "] * 2]:
            text = exp.Replace(this=text, expression=exp.convert(old), replacement=exp.convert(" "))
        text = self.layers.define_value("text", exp.Trim(this=text))
        known = [*(key for key in codec.places if key is not None), *codec.aliases, *sorted(MISSING_MARKERS)]
        spellings, by_level = _list_spellings(known), defaultdict[int, list[str]](list)
        fallback = len(codec.table) - 1 if codec.hidden_place is None else codec.hidden_place
        for spelling, index in zip(spellings, codec.read(pd.Series(spellings, dtype="str"))[0].tolist(), strict=True):
            by_level[index].append(spelling)
        branches: list[tuple[Expression, Expression]] = [(text.is_(exp.null()), exp.convert(codec.places[None]))]
        branches += [(text.isin(*texts), exp.convert(index)) for index, texts in by_level.items() if index != fallback]
        return self.layers.define_value("level", build_case(branches, exp.convert(fallback)))


def read_text(label: Hashable) -> Expression:
    return exp.cast(_reference_column(label), "TEXT")


def read_number(label: Hashable, via_text: bool = False) -> Expression:
    """NULL for NaN, and for text such as "n/a", which SQLite would cast to 0."""
    last_character = exp.Substring(this=exp.Trim(this=read_text(label)), start=_measure_length(label))
    number = exp.cast(read_text(label) if via_text else _reference_column(label), "DOUBLE")
    return build_case([(last_character.isin(*"0123456789"), number)], exp.null())


def build_lookup(index: Expression, values: Array) -> Expression:
    """`values[index]`."""
    default = Counter(values.tolist()).most_common(1)[0][0]
    branches = [(index.eq(position), build_number(value)) for position, value in enumerate(values) if value != default]
    return exp.cast(build_case(branches, build_number(default)), "DOUBLE")


def _measure_length(label: Hashable) -> Expression:
    return exp.Length(this=exp.Trim(this=read_text(label)))


def _reference_column(label: Hashable) -> Expression:
    """Qualified, since SQLite reads an unknown quoted name as a string."""
    return exp.Column(this=exp.to_identifier(str(label), quoted=True), table=exp.to_identifier(SOURCE))


def _list_spellings(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(spelling for text in texts for spelling in _vary_spelling(text)))


def _vary_spelling(text: str) -> Iterator[str]:
    """The ways in which a database may hold or cast `text`. SQLite's LOWER handles only ASCII."""
    for variant in (text, text.upper(), text.title(), text.capitalize()):
        yield from (variant, unicodedata.normalize("NFD", variant))
    with suppress(ValueError):
        if abs(number := float(text)) < 1e15:
            yield from (form for digits in range(5) if float(form := f"{number:.{digits}f}") == number)
