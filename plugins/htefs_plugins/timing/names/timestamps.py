"""Numbers that may give a time: years, elapsed times, waves, and the bare numbers that end names."""

from collections.abc import Sequence
from typing import Literal

from attrs import evolve, field, frozen

type Scale = Literal["year", "elapsed", "wave", "number"]

DAYS_PER_UNIT = {
    unit: days
    for units, days in (
        ("min mins minute minutes", 1 / 1440),
        ("h hr hrs hour hours", 1 / 24),
        ("d day days", 1),
        ("w wk wks week weeks", 7),
        ("m mo mos mon mth mths month months", 30.4),
        ("q qtr quarter quarters", 91.3),
        ("y yr yrs year years", 365),
    )
    for unit in units.split()
}
WAVE_WORDS = {"t", "v", "wv", "wave", "visit", "time", "timepoint", "round", "period", "phase", "session", "sweep"}
NUMBER_WORDS = {
    word: number
    for words in (
        "one two three four five six seven eight nine ten eleven twelve",
        "first second third fourth fifth sixth",
    )
    for number, word in enumerate(words.split(), 1)
}
ORDINAL_SUFFIXES = {"st", "nd", "rd", "th"}
# Beside these words, "12 months" is a look-back window, an age or a threshold.
LOOKBACK_WORDS = {"past", "last", "previous", "prev", "prior", "preceding", "pre", "before", "ago", "minus", "lag"}
DURATION_PREFIXES = {"age", "aged", "ages", "than", "under", "least", "per", "every"}
DURATION_SUFFIXES = LOOKBACK_WORDS | {"earlier", "old", "or", "per"}
MAX_DIGIT_COUNT = 4
MAX_YEAR_DIFFERENCE = 25


@frozen(order=True)
class Timestamp:
    scale: Scale = field(order=False)
    value: float
    """A year, a number of days, or the number as written. It is negative for a look-back window."""
    phrase: str = field(order=False)
    source: str = field(order=False)
    """Either "name" or "description"."""

    @property
    def is_calendar(self) -> bool:
        return self.scale == "year" or (self.scale == "number" and len(self.phrase) == 2 and self.value >= 50)

    def convert_scale(self, other: Timestamp) -> Timestamp | None:
        """`other` on this timestamp's scale, as 1982 is 82 beside 71; None if they are not comparable."""
        scales = {self.scale, other.scale}
        if "number" not in scales:
            return other if len(scales) == 1 else None
        bare, rest = (self, other) if self.scale == "number" else (other, self)
        if rest.scale == "year" and len(bare.phrase) == 2:
            difference = (other.value - self.value + 50) % 100 - 50
            return evolve(other, value=self.value + difference) if abs(difference) <= MAX_YEAR_DIFFERENCE else None
        if rest.scale == "wave":
            return other if len(bare.phrase) == 1 else None
        return other if rest.scale == "number" and len(bare.phrase) == len(rest.phrase) else None


def extract_name_timestamp(words: Sequence[str]) -> tuple[Timestamp | None, list[str]]:
    """The timestamp among the words of a name, and the other words."""

    def extract_span(scale: Scale, value: float, start: int, stop: int) -> tuple[Timestamp, list[str]]:
        return Timestamp(scale, value, "".join(words[start:stop]), "name"), [*words[:start], *words[stop:]]

    indices = [index for index, word in enumerate(words) if word.isdigit() and len(word) <= MAX_DIGIT_COUNT]
    for index in sorted(indices, key=lambda index: -int(words[index])):
        number, before, after = int(words[index]), _get_word(words, index - 1), _get_word(words, index + 1)
        if _is_year(words[index]):
            return extract_span("year", number, index, index + 1)
        if before in DURATION_PREFIXES or _get_word(words, index + 2) == "old":
            return None, list(words)
        signed = -number if before == "l" or LOOKBACK_WORDS.intersection(words) else number
        if after in DAYS_PER_UNIT:
            return extract_span("elapsed", signed * DAYS_PER_UNIT[after], index, index + 2)
        # `w2` is as often a wave as a week, and `q2` and `h2` are rarely times.
        if before in WAVE_WORDS or (before == "w" and number < 4):
            return extract_span("wave", signed, index - 1, index + 1)
        # Alone, `hours1` is more likely the hours at a first visit, and `y3` a third outcome.
        if before in DAYS_PER_UNIT.keys() - {"q", "h"} and (len(words) > 2 or (number > 2 and before != "y")):
            return extract_span("elapsed", signed * DAYS_PER_UNIT[before], index - 1, index + 1)
    if not indices or indices[-1] == 0 or LOOKBACK_WORDS.intersection(words):
        return None, list(words)
    # Of a range such as `wt82_71`, the later end counts.
    index = max((index for index in indices[-2:] if index >= indices[-1] - 1), key=lambda index: int(words[index]))
    return extract_span("number", int(words[index]), index, index + 1)


def find_description_timestamp(words: Sequence[str]) -> Timestamp | None:
    """The latest timestamp in a description, on the first scale that it uses."""
    timestamps = [timestamp for index in range(len(words)) if (timestamp := _parse_timestamp(words, index))]
    return max((timestamp for timestamp in timestamps if timestamp.scale == timestamps[0].scale), default=None)


def _parse_timestamp(words: Sequence[str], index: int) -> Timestamp | None:
    word = words[index]
    number = int(word) if word.isdigit() and len(word) <= MAX_DIGIT_COUNT else NUMBER_WORDS.get(word)
    if number is None:
        return None
    unit_index = index + 1 + (_get_word(words, index + 1) in ORDINAL_SUFFIXES)
    before, after = _get_word(words, index - 1), _get_word(words, unit_index)
    if _is_year(word):
        return None if after in ("dollars", "prices", "usd") else Timestamp("year", number, word, "description")
    is_duration = (LOOKBACK_WORDS | DURATION_PREFIXES).intersection(words[max(index - 3, 0) : index])
    if is_duration or _get_word(words, unit_index + 1) in DURATION_SUFFIXES:
        return None
    for unit, start, stop in ((after, index, unit_index + 1), (before, index - 1, index + 1)):
        # In "age in years (1 = ...)" the plural is the column's unit, and the number is a code.
        if len(unit) > 1 and not (start < index and unit.endswith("s")):
            phrase = " ".join(words[start:stop])
            if unit in DAYS_PER_UNIT:
                return Timestamp("elapsed", number * DAYS_PER_UNIT[unit], phrase, "description")
            if unit in WAVE_WORDS:
                return Timestamp("wave", number, phrase, "description")
    return None


def _get_word(words: Sequence[str], index: int) -> str:
    return words[index] if 0 <= index < len(words) else ""


def _is_year(word: str) -> bool:
    return len(word) == 4 and word.isdigit() and 1900 < int(word) < 2060
