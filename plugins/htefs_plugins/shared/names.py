"""The words of a column's name or description."""

import re
import unicodedata
from collections.abc import Hashable
from functools import lru_cache

_TOKEN = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[^\W\dA-Za-z_]+")


def tokenize_text(text: str) -> list[str]:
    """The words and numbers of a text in lower case and without accents, split at capitals too."""
    if not text.isascii():
        text = "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    return [token.lower() for token in _TOKEN.findall(text)]


@lru_cache(4096)
def extract_words(text: Hashable) -> frozenset[str]:
    """The words of a name such as `schoolID` or `os_months2`, without its numbers."""
    return frozenset(token for token in tokenize_text(str(text)) if not token.isdigit())
