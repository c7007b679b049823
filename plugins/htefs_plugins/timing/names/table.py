"""Parses all names of a table, resolving the numbers that only the other names can explain."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

import numpy as np
from attrs import evolve

from htefs_core import OUTCOME, TREATMENT, Problem
from htefs_plugins.shared.names import tokenize_text

from .parsing import ParsedText, parse_text
from .timestamps import Timestamp

type Texts = Mapping[int, ParsedText]

PLACEHOLDER = re.compile(
    r"(?:[a-z]|var|variable|col|column|feat|feature|cov|covariate|field|attr|item|unnamed|pc|dim|emb)?"
    r"(?:[\W_]*\d[\d\W_]*[a-z]?)?",
    re.IGNORECASE,
)
MONTH_NAMES = "january february march april may june july august september october november december"
MONTHS = {name[:length]: index for index, name in enumerate(MONTH_NAMES.split()) for length in (3, 4, None)}
CALENDAR_UNITS = {"date", "day", "week", "month", "quarter", "year", "period", "wave", "round", "phase"}
MAX_WAVE_COUNT, MAX_TIME_COUNT = 4, 12
DUMMY_CHECK_ROW_COUNT = 1000


def parse_table(problem: Problem) -> Texts:
    """The parsed text of every node, sorted by name so that ties do not depend on the column order."""
    return problem.memo("parsed names", lambda: _parse_table(problem))


def _parse_table(problem: Problem) -> Texts:
    labels = {node: str(problem.label(node)) for node in problem.nodes}
    placeholders = _find_placeholders(labels)
    texts = {
        node: parse_text(labels[node], problem.description(node), node in placeholders)
        for node in sorted(labels, key=labels.__getitem__)
    }
    texts |= _resolve_months(texts)
    for series in group_series(texts):
        if OUTCOME not in series and _has_serial_numbers(problem, {node: texts[node] for node in series}):
            texts |= {node: _replace_timestamp(texts[node]) for node in series if texts[node].name_timestamp}
    texts |= _resolve_centuries(texts)
    return {**texts, **_remove_isolated_numbers(texts)}


def group_series(texts: Texts) -> list[list[int]]:
    """The sets of nodes whose names differ only in a time or a number.

    If the outcome's name is only a time, such as `week8`, then `base` and `week4` are in its series.
    """
    groups: defaultdict[tuple[str, ...], list[int]] = defaultdict(list)
    is_outcome_only_a_time = not texts[OUTCOME].stem and texts[OUTCOME].is_dated
    for node, text in texts.items():
        if node != TREATMENT and (text.stem or (text.is_dated and is_outcome_only_a_time)):
            groups[text.stem].append(node)
    return [series for series in groups.values() if len(series) > 1]


def may_be_stratum(text: ParsedText) -> bool:
    """Whether it names a trait, a site, a design variable or a calendar period, by which allocation may vary."""
    is_period = len(text.stem) == 1 and text.stem[0] in CALENDAR_UNITS and not text.is_dated
    signals = {mention.category.signal for mention in text.mentions}
    return is_period or ("trait" in signals and signals <= {"trait", "pre topic", "pre marker"})


def _find_placeholders(labels: Mapping[int, str]) -> set[int]:
    """The nodes whose names only number them. `y0` is meaningful beside the outcome `y1`, but `x0` not beside `x1`."""
    defaults = {(TREATMENT, "treatment"), (OUTCOME, "outcome")}
    nodes = {node for node, label in labels.items() if PLACEHOLDER.fullmatch(label) or (node, label) in defaults}
    letter = labels[OUTCOME][:1].lower()
    if PLACEHOLDER.fullmatch(labels[OUTCOME]) and letter.isalpha() and letter not in "xv":
        series = {node for node in nodes if tokenize_text(labels[node])[:1] == [letter]}
        if 1 < len(series) <= (MAX_TIME_COUNT if letter == "y" else MAX_WAVE_COUNT):
            return nodes - series
    return nodes


def _resolve_months(texts: Texts) -> Texts:
    """Read months only in the outcome's series, since elsewhere `mar` and `sep` are often married and separated."""
    stems = {node: tuple(word for word in text.stem if word not in MONTHS) for node, text in texts.items()}
    words = {
        node: word
        for node, text in texts.items()
        for word in text.stem
        if word in MONTHS and node != TREATMENT and stems[node] == stems[OUTCOME]
    }
    if OUTCOME not in words or len(words) < 2:
        return {}
    # Without years, the series starts after its longest break, so that November can precede January.
    months = sorted({MONTHS[word] for word in words.values()})
    first_month = months[max(range(len(months)), key=lambda index: (months[index] - months[index - 1]) % 12)]
    resolved = {}
    for node, word in words.items():
        text = texts[node]
        year = text.name_timestamp.value if text.name_timestamp else 2000 + (MONTHS[word] < first_month)
        timestamp = Timestamp("year", year + MONTHS[word] / 12, word, "name")
        resolved[node] = _replace_timestamp(evolve(text, stem=stems[node]), timestamp)
    return resolved


def _resolve_centuries(texts: Texts) -> Texts:
    """Beside `earn04`, `earn99` is five years earlier."""
    years = {node: timestamp for node, timestamp in _get_bare_numbers(texts).items() if len(timestamp.phrase) == 2}
    if not years or min(years.values()).value >= 10 or max(years.values()).value < 80:
        return {}
    return {
        node: _replace_timestamp(texts[node], evolve(year, scale="year", value=1950 + (year.value + 50) % 100))
        for node, year in years.items()
    }


def _has_serial_numbers(problem: Problem, series: Texts) -> bool:
    """Whether the numbers count the items of a scale or the dummies of a category."""
    timestamps = _get_bare_numbers(series)
    numbers = sorted(timestamp.value for timestamp in timestamps.values())
    if len(numbers) < 2:
        return False
    are_spaced_times = numbers[0] == 0 and len(numbers) <= min(numbers[-1], MAX_TIME_COUNT)
    return (len(numbers) > MAX_WAVE_COUNT and not are_spaced_times) or _are_dummies(problem, timestamps)


def _are_dummies(problem: Problem, nodes: Collection[int]) -> bool:
    if any(problem.kind(node) != "binary" for node in nodes):
        return False
    step = -(-problem.n_rows // DUMMY_CHECK_ROW_COUNT)
    return bool(np.sum([problem.values(node)[::step] for node in nodes], axis=0).max() <= 1)


def _remove_isolated_numbers(texts: Texts) -> Texts:
    """Remove a number that occurs in no other name (`sf36`), or that is a power or a level (`age2`)."""
    timestamps = _get_bare_numbers(texts)
    counts = Counter(timestamp.value for timestamp in timestamps.values())
    in_series = {node for series in group_series(texts) for node in series}
    resolved = {}
    for node, timestamp in timestamps.items():
        text = texts[node]
        is_isolated = timestamp.value > 1 and counts[timestamp.value] == 1 and node not in in_series
        is_constant = len(text.stem) == 1 and any(m.category.is_constant and m.source == "name" for m in text.mentions)
        if node not in (TREATMENT, OUTCOME) and not timestamp.is_calendar and (is_isolated or is_constant):
            resolved[node] = _replace_timestamp(text)
    return resolved


def _get_bare_numbers(texts: Texts) -> dict[int, Timestamp]:
    timestamps = {node: text.name_timestamp for node, text in texts.items()}
    return {node: timestamp for node, timestamp in timestamps.items() if timestamp and timestamp.scale == "number"}


def _replace_timestamp(text: ParsedText, *replacement: Timestamp) -> ParsedText:
    """Replace the timestamp of the name, or remove it."""
    return evolve(text, timestamps=(*replacement, *text.timestamps[bool(text.name_timestamp) :]))
