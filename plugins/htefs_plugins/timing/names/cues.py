"""Timing cues in each column's text, read beside the treatment's, the outcome's and those of its series."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from htefs_core import OUTCOME, TREATMENT, Problem

from .lexicon import SIGNAL_SIGNS, Category
from .parsing import ParsedText
from .table import Texts, group_series, parse_table
from .timestamps import Timestamp

CUE_SIGNALS = (*SIGNAL_SIGNS, "time", "series", "undated twin")
ROLES = (TREATMENT, OUTCOME)


class Cue(NamedTuple):
    signal: str
    """One of `CUE_SIGNALS`, each of which has one fitted weight."""
    value: float
    """Negative for pre-treatment and positive for post-treatment; 1 at full strength."""
    reason: str


type Cues = Mapping[int, Sequence[Cue]]


def find_cues(problem: Problem) -> Cues:
    return problem.memo("cues", lambda: _find_cues(parse_table(problem)))


def _find_cues(texts: Texts) -> Cues:
    timestamps = [timestamp for text in texts.values() for timestamp in text.timestamps]
    starts = {end: min(filter(None, map(end.convert_scale, timestamps))).value for end in texts[OUTCOME].timestamps}
    cues = {
        node: [cue for timestamp in text.timestamps for cue in _find_time_cues(timestamp, texts, starts)]
        for node, text in texts.items()
        if node not in ROLES
    }
    for series in group_series(texts):
        for node, cue in [*_find_twin_cues(series, texts, cues), *_find_series_cues(series, texts)]:
            if node in cues:
                cues[node].append(cue)
    for node, column_cues in cues.items():
        text = texts[node]
        if text.marker_sign and not any(timestamp.is_calendar for timestamp in text.timestamps):
            # The marker is more reliable than the number in `walk_6min_baseline` or `followup1`.
            column_cues[:] = [cue for cue in column_cues if cue.value * text.marker_sign > 0]
        is_dated = bool(text.markers) or any(cue.signal == "time" for cue in column_cues)
        column_cues += _find_vocabulary_cues(text, is_dated)
    return {node: _discount_cues(column_cues) for node, column_cues in cues.items()}


def _discount_cues(cues: Sequence[Cue]) -> list[Cue]:
    """Cues of one sign are largely redundant, as a name and its description are."""
    counts = Counter(cue.value > 0 for cue in cues)
    return [cue._replace(value=cue.value / counts[cue.value > 0] ** 0.5) for cue in cues]


def _find_vocabulary_cues(text: ParsedText, is_dated: bool) -> Iterator[Cue]:
    for source in ("name", "description"):
        phrases: dict[Category, str] = {}
        for mention in text.mentions:
            category = mention.category
            if mention.source == source and (category.is_marker or category.ignores_markers or not is_dated):
                phrases.setdefault(category, mention.phrase)
        categories = [category for category in phrases if not category.is_ambiguous] or list(phrases)
        for index, category in enumerate(categories):
            # A description names its subject first, and then its codes and comments.
            rank = sum(other.is_marker == category.is_marker for other in categories[:index]) * (source != "name")
            reason = f"its {source} has `{phrases[category]}`, which {category.reason}"
            yield Cue(category.signal, category.sign / (1 + rank), reason)


def _find_time_cues(timestamp: Timestamp, texts: Texts, starts: Mapping[Timestamp, float]) -> Iterator[Cue]:
    """`starts` has, for each timestamp of the outcome, the table's earliest time on that scale."""

    def make_cue(value: float, explanation: str) -> Cue:
        return Cue("time", value, f"its {timestamp.source} has `{timestamp.phrase}`, {explanation}")

    def compute_difference(other: Timestamp) -> float:
        return timestamp.value - (timestamp.convert_scale(other) or timestamp).value

    start, end = (next(filter(timestamp.convert_scale, texts[node].timestamps), None) for node in ROLES)
    if timestamp.value < 0:
        yield make_cue(-1, "which looks back in time")
    elif timestamp.value == 0 and timestamp.phrase != "00":
        yield make_cue(-1, "which marks the start")
    elif end and compute_difference(end) >= 0:
        yield make_cue(1, f"no earlier than the outcome's `{end.phrase}`")
    # In "a 12-week course" or `arm2`, the treatment's number is not its start.
    elif start and (start.is_calendar or start.scale == "wave"):
        sign, relation = (1, "later") if compute_difference(start) > 0 else (-1, "no later")
        yield make_cue(sign, f"{relation} than the treatment's `{start.phrase}`")
    elif timestamp.scale == "elapsed":
        yield make_cue(1, "which reads as a time since the start")
    elif timestamp.scale == "wave":
        yield make_cue(-1, "the first wave") if timestamp.value == 1 else make_cue(1, "a later wave")
    # From -1 at the table's earliest time to 1 at the outcome's.
    elif end and (value := 1 + 2 * compute_difference(end) / max(end.value - starts[end], -compute_difference(end))):
        yield make_cue(value, f"{'shortly before' if value > 0 else 'before'} the outcome's `{end.phrase}`")


def _find_series_cues(series: Sequence[int], texts: Texts) -> Iterator[tuple[int, Cue]]:
    """Of numbered measurements of one variable, all but the first are probably post-treatment."""
    timestamps = {node: timestamp for node in series if (timestamp := texts[node].name_timestamp)}
    if len(timestamps) < 2:
        return
    first = min(timestamps, key=timestamps.__getitem__)
    start = timestamps[first]
    if start.value < 0 or start.scale == "elapsed" or start.is_calendar:
        return
    # Beside `health`, even the first of `health12` and `health30` is a repeat.
    undated = [node for node in series if not texts[node].is_dated and node != OUTCOME and start.value > 1]
    reason = f"its name is that of `{texts[undated[0] if undated else first].label}` with a later number"
    for node, timestamp in timestamps.items():
        if undated or timestamp.value > start.value:
            yield node, Cue("series", 1, reason)


def _find_twin_cues(series: Sequence[int], texts: Texts, time_cues: Cues) -> Iterator[tuple[int, Cue]]:
    """`bmi` is the later measurement beside `bmi_baseline`, and the earlier one beside `bmi_6m`."""
    totals = {node: sum(cue.value for cue in time_cues[node]) for node in series if node != OUTCOME}
    signs = {node: texts[node].marker_sign or (total > 0) - (total < 0) for node, total in totals.items()}
    signs[OUTCOME] = 1
    if dated := [node for node in series if signs[node] and texts[node].is_dated]:
        twin = min(dated, key=signs.__getitem__)
        reason = (
            f"`{texts[twin].label}` reads as the same variable measured {'later' if signs[twin] > 0 else 'earlier'}"
        )
        yield from ((node, Cue("undated twin", -signs[twin], reason)) for node in series if not texts[node].is_dated)
