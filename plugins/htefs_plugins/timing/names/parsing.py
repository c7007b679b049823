"""Parses one column's name and description, without the rest of the table."""

import re
from functools import lru_cache

from attrs import frozen

from htefs_plugins.shared.names import tokenize_text

from .lexicon import Category, load_lexicon
from .splitting import split_compound
from .timestamps import Timestamp, extract_name_timestamp, find_description_timestamp

MONEY_AMOUNT = re.compile(r"[$£€] ?[\d,.]+")
VALUE_CODES = re.compile(r"(?<=[^=:]{8})\b\d{1,2} ?[:=].*", re.DOTALL)  # "Income in 1971. 1: under 2000, 2: ..."
MAX_TEXT_LENGTH = 400


@frozen
class Mention:
    """A vocabulary phrase in a name or a description."""

    category: Category
    phrase: str
    source: str


@frozen
class ParsedText:
    label: str
    stem: tuple[str, ...]
    """The words of the name, without time markers and timestamps."""
    mentions: tuple[Mention, ...]
    timestamps: tuple[Timestamp, ...]
    """That of the name, then that of the description."""
    is_informative: bool
    """False for a placeholder name, such as `x7`, without a description."""

    @property
    def markers(self) -> list[Mention]:
        return [mention for mention in self.mentions if mention.category.is_marker]

    @property
    def marker_sign(self) -> int:
        """-1 or 1 if all time markers are on one side of the treatment, and otherwise 0."""
        return sum({marker.category.sign for marker in self.markers})

    @property
    def name_timestamp(self) -> Timestamp | None:
        return self.timestamps[0] if self.timestamps and self.timestamps[0].source == "name" else None

    @property
    def is_dated(self) -> bool:
        return bool(self.marker_sign or self.name_timestamp)


@lru_cache(maxsize=1 << 13)
def parse_text(label: str, description: str, is_placeholder: bool) -> ParsedText:
    tokens = [] if is_placeholder else tokenize_text(label[:MAX_TEXT_LENGTH])
    name_timestamp, name_words = extract_name_timestamp([word for token in tokens for word in split_compound(token)])
    description = "" if description == label else MONEY_AMOUNT.sub("", description[:MAX_TEXT_LENGTH])
    description_timestamp = find_description_timestamp(tokenize_text(VALUE_CODES.sub("", description)))
    mentions = tuple(
        Mention(category, phrase, source)
        for source, words in (("name", name_words), ("description", tokenize_text(description)))
        for phrase, category in load_lexicon(for_names=source == "name").find_phrases(words)
        if category.sign
    )
    markers = [mention.phrase for mention in mentions if mention.category.is_marker and mention.source == "name"]
    return ParsedText(
        label,
        stem=tuple(word for word in name_words if word not in " ".join(markers).split()),
        mentions=mentions,
        timestamps=tuple(filter(None, (name_timestamp, description_timestamp))),
        is_informative=bool(tokens or description),
    )
