"""Splits a token of concatenated words, such as `prevmi`."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby

from .lexicon import Lexicon, load_lexicon

MAX_TOKEN_LENGTH = 32
MAX_WORD_LENGTH = 16
SEGMENT_PENALTY = 2.0
# Short words and abbreviations that are often concatenated, and that few other words begin or end with.
PREFIX = re.compile(
    "pre|prev|init|base|hist|surv|cens|age|sex|mom|dad|mum|edu|dth|marr|hisp|unemp|fam|hh|num|days|time"
)
SUFFIX = re.compile("pre|base|hx|fu|edu|dth|sex|bmi|time|days|chg|diff|cost")
# Vocabulary entries that are also common endings of English words.
WORD_ENDING = re.compile(
    "ed|el|ly|to|in|per|the|os|ell|ast|ends?|ini|ante|ses|wards?|ability|ht|rt|rent|side|man|men|evers?"
)


@lru_cache(maxsize=1 << 14)
def split_compound(token: str) -> tuple[str, ...]:
    """The words that `token` consists of, or `token` itself if the split is ambiguous."""
    lexicon = load_lexicon(for_names=True)
    if not 3 < len(token) <= MAX_TOKEN_LENGTH or token.isdigit() or token in lexicon.words:
        return (token,)
    segments = _find_best_segments(token, lexicon)
    unknown_length = sum(len(segment) for segment in segments if segment not in lexicon.words)
    if WORD_ENDING.fullmatch(segments[-1]):
        return (token,)
    # `employment` is one word, but `earny` is `earn` and a unit.
    if unknown_length and lexicon.matches_word(token) and (len(segments), len(segments[-1])) != (2, 1):
        return (token,)
    if not unknown_length or (unknown_length == 1 and len(segments) > 2 and min(map(len, segments[1:])) > 2):
        return segments
    is_word = [_is_reliable_word(segments, index, unknown_length) for index in range(len(segments))]
    groups = groupby(range(len(segments)), key=lambda index: is_word[index] and index + 1)
    return tuple("".join(segments[index] for index in indices) for _, indices in groups)


def _is_reliable_word(segments: Sequence[str], index: int, unknown_length: int) -> bool:
    """Beside `unknown_length` unmatched letters, an abbreviation or a short word is probably a chance match."""
    segment, is_first, is_last = segments[index], index == 0, index == len(segments) - 1
    if (is_first and PREFIX.fullmatch(segment)) or (is_last and SUFFIX.fullmatch(segment)):
        return True
    min_length = 4 if is_first or unknown_length == 1 else 5
    return segment in load_lexicon(for_names=False).words and len(segment) >= min_length


def _find_best_segments(token: str, lexicon: Lexicon) -> tuple[str, ...]:
    """Dynamic programming: a known word scores superlinearly in its length, and each segment is penalized."""
    best: list[tuple[float, tuple[str, ...]]] = [(0.0, ())]
    best_unknown_start = (0.0, 0)
    for stop in range(1, len(token) + 1):
        score, start = best_unknown_start
        for index in range(max(stop - MAX_WORD_LENGTH, 0), stop - 1):
            if token[index:stop] in lexicon.words:
                score, start = max((score, start), (best[index][0] + (stop - index) ** 1.2, index))
        best.append((score - SEGMENT_PENALTY, (*best[start][1], token[start:stop])))
        best_unknown_start = max(best_unknown_start, (best[stop][0], stop))
    return best[-1][1]
