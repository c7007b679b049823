"""The vocabulary, and the search for its phrases in a sequence of words.

Each table in vocabulary/*.toml is one category, with these keys:

- `signal`: the fitted weight that its phrases take, out of `SIGNAL_SIGNS`. A category without one is neutral.
- `reason`: completes the reason, as in "its name has `sex`, which names a fixed trait".
- `ignores_markers`: the category also counts in a column that has a time marker. Other topics do not.
- `is_ambiguous`: the category counts only if no other matches, so that `wt_change` is a change and `age_days` an age.
- `is_constant`: it is not measured twice, so a trailing number, as in `age2`, is not a time.
- `anywhere`: comma-separated phrases. `hospitali*` matches a prefix, `days|weeks to` either word, and plurals match.
- `names`: phrases that count only in a name, being abbreviations or too ambiguous in a sentence.

The longest phrase wins, so `post code` is a location and does not match `post`.
"""

import tomllib
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from importlib.resources import files
from itertools import product
from typing import Any

from attrs import field, frozen

SIGNAL_SIGNS = {"pre marker": -1, "trait": -1, "pre topic": -1, "post marker": 1, "event": 1, "post topic": 1}
MIN_ABBREVIATION_LENGTH = 5  # `indust` abbreviates `industry`, but `indu` is ambiguous


@frozen
class Category:
    name: str
    signal: str = ""
    reason: str = ""
    ignores_markers: bool = False
    is_ambiguous: bool = False
    is_constant: bool = False

    @property
    def sign(self) -> int:
        """-1 for pre-treatment, 1 for post-treatment and 0 for neutral."""
        return SIGNAL_SIGNS.get(self.signal, 0)

    @property
    def is_marker(self) -> bool:
        """Whether its phrases say when a column was measured, not what it measures."""
        return self.signal.endswith("marker")


type Entry = tuple[tuple[str, ...], Category]


@frozen(eq=False)
class Lexicon:
    """The phrases that count in names, or those that count in descriptions."""

    entries: dict[str, list[Entry]] = field(factory=dict)
    """Indexed by the first word of the phrase."""
    words: dict[str, Category] = field(factory=dict)
    """The one-word entries, without their `*`, and their plurals."""
    abbreviations: dict[str, str | None] = field(factory=dict)
    """The word that each prefix abbreviates; None if words of several categories have that prefix."""

    def find_phrases(self, words: Sequence[str]) -> Iterator[tuple[str, Category]]:
        """Match phrases in `words` from left to right, without overlap."""
        start = 0
        while start < len(words):
            stop = start + 1
            for phrase, category in _get_candidate_entries(self, words[start]):
                if _matches_phrase(phrase[1:], words[start + 1 : start + len(phrase)]):
                    stop = start + len(phrase)
                    yield " ".join(words[start:stop]), category
                    break
            start = stop

    def is_specific(self, word: str) -> bool:
        """False for a generic word such as `total`, which any two names may share."""
        return word not in self.words or self.words[word].name != "generic"

    def matches_word(self, word: str) -> bool:
        """Whether `word` matches a one-word entry: exactly, by prefix or as an abbreviation."""
        return any(len(phrase) == 1 for phrase, _ in _get_candidate_entries(self, word))


@lru_cache(maxsize=1 << 14)
def _get_candidate_entries(lexicon: Lexicon, word: str) -> list[Entry]:
    """The entries whose first word matches `word`, longest first."""
    keys = [word, *_get_singulars(word), *(f"{word[:length]}*" for length in range(len(word), 2, -1))]
    entries = [entry for key in keys for entry in lexicon.entries.get(key, ())]
    entries = entries or lexicon.entries.get(lexicon.abbreviations.get(word) or "", [])
    return sorted(entries, key=lambda entry: -len(entry[0]))


def _get_singulars(word: str) -> list[str]:
    if len(word) < 4 or not word.endswith("s"):
        return []
    return [word[:-1], word[:-3] + "y"] if word.endswith("ies") else [word[:-1]]


def _matches_phrase(phrase: Sequence[str], words: Sequence[str]) -> bool:
    return len(words) == len(phrase) and all(
        word.startswith(pattern[:-1]) if pattern.endswith("*") else pattern == word or pattern in _get_singulars(word)
        for pattern, word in zip(phrase, words, strict=True)
    )


@cache
def _read_vocabulary() -> dict[str, dict[str, Any]]:
    paths = sorted(files(__package__).joinpath("vocabulary").iterdir(), key=lambda path: path.name)
    return {name: table for path in paths for name, table in tomllib.loads(path.read_text("utf-8")).items()}


@cache
def load_lexicon(for_names: bool) -> Lexicon:
    lexicon = Lexicon()
    for name, table in _read_vocabulary().items():
        category = Category(name, **{key: value for key, value in table.items() if key not in ("anywhere", "names")})
        patterns = table.get("anywhere", "").split(",") + (table.get("names", "").split(",") if for_names else [])
        for pattern in filter(str.split, patterns):
            for phrase in product(*(word.split("|") for word in pattern.split())):
                lexicon.entries.setdefault(phrase[0], []).append((phrase, category))
    words = {
        word: category for word, entries in lexicon.entries.items() for phrase, category in entries if len(phrase) == 1
    }
    for word, category in words.items():
        lexicon.words[word.removesuffix("*")] = category
        if len(word) > 3:
            lexicon.words.setdefault(f"{word}s", category)
        if for_names and not category.is_marker:
            for length in range(max(MIN_ABBREVIATION_LENGTH, len(word) // 2), len(word)):
                other = lexicon.abbreviations.setdefault(word[:length], word)
                if other and words[other] is not category:
                    lexicon.abbreviations[word[:length]] = None
    return lexicon
