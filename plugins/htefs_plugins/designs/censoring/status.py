"""Recognises the column that says whether an outcome that is a time ended in the event."""

import re

import numpy as np

from htefs_core import OUTCOME, Array, InputError, Problem
from htefs_plugins.shared.levels import is_constant_within
from htefs_plugins.shared.names import extract_words
from htefs_plugins.shared.sampling import subsample_rows

from .state import FollowUp

TIME_UNITS = r"days?|weeks?|wks|months?|mos|years?|yrs"
_TIME = re.compile(
    rf"\w{{0,4}}time\w{{0,3}}|tte|surv\w*|follow\w*|duration|tenure|lifetime|aval|os|[pdre]fs|{TIME_UNITS}"
)
# A name made of these alone says that the time is one of follow-up, and not, say, a length of stay.
_PLAIN_TIME = re.compile(
    rf"(fu|s|surv|obs)?time|tte|surv(ival)?|follow(up)?|up|fu|t|to|until|in|of|observed|{TIME_UNITS}"
)
# In `spend_30_days` and `day_charge` the unit is a window, and the outcome an amount.
_WINDOW = re.compile(rf"(?i)\d+[\W_]*({TIME_UNITS})|(per|last|past|next|first)[\W_]*({TIME_UNITS})")
_AMOUNT = re.compile(
    r"charges?|spend|spent|costs?|revenue|sales|income|earnings|wages?|calls|visits|orders|count|score"
)
_STATUS = re.compile(r"\w{0,3}status|\w{1,4}stat|cens(or\w*)?|cnsr|delta|observed|alive|event")
_EVENT = re.compile(r"event|dead|death|died|deceased|fail(ed|ure)?|relapsed?|recur(red|rence)?|churn(ed)?|progressed")
_NO_EVENT = re.compile(r"censored|cnsr|alive|living")
# These mark a censored outcome whatever it is called. In CDISC's CNSR, 0 is the event and other values are censored.
_CENSORING_FLAG = re.compile(r"censored|cnsr")
# Beside a lifetime, a flag with one of these names says whether it has ended. Beside another outcome it is ordinary.
_LIFETIME = re.compile(r"tenure|lifetime|surv\w*|tte|duration|to|until|employed|subscribed|retained|membership")
_LIFETIME_STATUS = re.compile(
    r"(in)?active|retained|subscribed|unsubscribed|ongoing|current(ly)?|still|employed|enrolled|stayed|cancell?ed|left"
    r"|exit(ed)?|quit|terminated|attrition|default(ed)?|dropout|ended|closed|resolved|converted|sold|lapsed"
)
_PLAIN_STATUS = re.compile(
    r"is|has|was|vital|event|indicator|flag|observed|occurred|final|last|patient|customer|user|member|employee|account|subscription|surv(ival)?|follow|up|fu|os|[pdre]fs"
)
_CENSORING = re.compile(r"(?i)censor|event indicator|vital status")
MIN_DISTINCT_TIMES = 6
MIN_ROWS_AT_END = 10


def detect_follow_up(problem: Problem) -> FollowUp | None:
    """The follow-up if its meaning is evident, and an InputError if there is a status whose meaning is not."""
    time = problem.outcome
    if time.min() < 0 or problem.kind(OUTCOME) == "binary":
        return None
    time_words = extract_words(problem.outcome_label)
    is_amount = _matches_any(_AMOUNT, time_words) and not time_words & {"to", "until"}
    is_time = _matches_any(_TIME, extract_words(_WINDOW.sub(" ", str(problem.outcome_label)))) and not is_amount
    is_time = is_time or bool(re.search(r"(?i)censor|time (to|until)", problem.outcome_description))
    is_lifetime = is_time and (_matches_any(_LIFETIME, time_words) or all(map(_PLAIN_TIME.fullmatch, time_words)))
    is_nameless = time_words <= {"outcome", "y"} and not problem.outcome_description
    at_end = time == time.max()
    may_be_time = is_time or (is_nameless and _resembles_waiting_times(subsample_rows(time, 1000)))
    labels = (column.label for column in problem.columns.values())
    may_be_time = may_be_time or any(_matches_any(_CENSORING_FLAG, extract_words(label)) for label in labels)
    if not may_be_time and not _has_mass_at_end(time, at_end):
        return None
    if len(np.unique(subsample_rows(time, 1000))) < MIN_DISTINCT_TIMES:
        return None
    evident, suspects = [], []
    for node in problem.columns.keys() - problem.pre:
        if problem.kind(node) == "continuous" and len(np.unique(subsample_rows(problem.values(node), 200))) > 4:
            continue
        is_named = _is_named_as_status(problem, node, is_time, is_lifetime)
        censored = _find_value_at_end(time, problem.values(node), at_end)
        has_end_mass = censored is not None and (is_time or is_named or _is_mixed_before_end(problem, node, at_end))
        if not (has_end_mass or (may_be_time and is_named)):
            continue
        suspects.append((not is_named, censored is None, problem.columns[node].place, node))
        event = _infer_event_from_names(problem, node) if censored is None else problem.values(node) != censored
        is_binary = problem.kind(node) == "binary"
        if str(problem.label(node)).casefold() == "cnsr" and problem.kind(node) != "categorical":
            is_coded = " = " not in problem.columns[node].feature_names[0] and problem.values(node).min() == 0
            event, is_binary = (problem.values(node) == 0, True) if is_coded else (event, is_binary)
        if event is not None and is_time and is_binary and not problem.gaps(node).any():
            evident.append(FollowUp(time, event, problem.label(node)))
    if len(suspects) == len(evident) == 1:
        return evident[0]
    if suspects:
        names = " or ".join(repr(problem.label(suspect[-1])) for suspect in sorted(suspects)[:3])
        raise InputError(
            f"The outcome {problem.outcome_label!r} looks like a time that is censored, with {names} as its status. "
            "Name the event column with --event or event=, and the value that marks the event, if it is not 1, with "
            "--event-value or event_value=. If the outcome is not censored, leave that column out, or declare it as "
            "pre if it came before."
        )
    return None


def check_event_coding(problem: Problem, follow_up: FollowUp) -> None:
    """Raise InputError if the rows tied at the end of the study, which are censored, are all declared as events."""
    at_end = follow_up.time == follow_up.time.max()
    if _has_mass_at_end(follow_up.time, at_end) and _find_value_at_end(follow_up.time, follow_up.event, at_end) == 1:
        raise InputError(
            f"The event {follow_up.label!r} marks all {np.count_nonzero(at_end):,} rows at the last value of "
            f"{problem.outcome_label!r}, as a censoring flag would. Name the value that marks the event with "
            "--event-value or event_value=: 0 if the column marks censoring, 1 if it marks the event."
        )


def _has_mass_at_end(time: Array, at_end: Array) -> bool:
    """A value that whole clusters share is tied at its maximum too, but no more than elsewhere."""
    if np.count_nonzero(at_end) < MIN_ROWS_AT_END:
        return False
    ties = np.unique(subsample_rows(time), return_counts=True)[1]
    return bool(ties[-1] > 2 * np.quantile(ties[:-1], 0.9)) if len(ties) > 1 else False


def _resembles_waiting_times(values: Array) -> bool:
    """Times to an event reach down towards 0, as few measurements do, but have no point mass there as amounts do."""
    lowest, early, median = np.quantile(values, [0.02, 0.1, 0.5])
    return bool(lowest > 0 and early < 0.35 * median)


def _matches_any(pattern: re.Pattern[str], words: frozenset[str]) -> bool:
    return any(map(pattern.fullmatch, words))


def _is_named_as_status(problem: Problem, node: int, is_time: bool, is_lifetime: bool) -> bool:
    """True for `status`, `os_event` and `died`, and not for `marital_status`."""
    if _CENSORING.search(problem.description(node)):
        return True
    words = extract_words(problem.label(node))
    patterns = (_STATUS, _EVENT, _NO_EVENT, *[_LIFETIME_STATUS] * is_lifetime)
    status_words = {word for word in words if any(pattern.fullmatch(word) for pattern in patterns)}
    rest = words - status_words - extract_words(problem.outcome_label)
    if status_words and all(map(_PLAIN_STATUS.fullmatch, rest)):
        return True
    levels = extract_words(
        " ".join(name.rpartition(" = ")[2] for name in problem.columns[node].feature_names if " = " in name)
    )
    return is_time and any(_matches_any(pattern, levels) for pattern in patterns[1:])


def _infer_event_from_names(problem: Problem, node: int) -> Array | None:
    """Where the event happened, if the names of the time and of the status leave no doubt."""
    label, _, level = problem.columns[node].feature_names[0].partition(" = ")
    words = extract_words(label if level.casefold() in ("", "yes", "true") else level)
    rest = extract_words(problem.outcome_label) - extract_words(label)
    if words & {"no", "not", "free"} or not all(_PLAIN_TIME.fullmatch(w) or _PLAIN_STATUS.fullmatch(w) for w in rest):
        return None
    is_event, is_no_event = _matches_any(_EVENT, words), _matches_any(_NO_EVENT, words)
    return None if is_event == is_no_event else problem.values(node) == is_event


def _find_value_at_end(time: Array, values: Array, at_end: Array) -> float | None:
    """The value that all rows tied at the last time share, if the rows just before them clearly do not."""
    values, count = values.astype(float), np.count_nonzero(at_end)
    if count < MIN_ROWS_AT_END or np.ptp(values[at_end]) or count > len(time) - 2 * MIN_ROWS_AT_END:
        return None
    value, time = values[at_end][0], time[~at_end]
    nearest = np.argpartition(-time, 2 * MIN_ROWS_AT_END - 1)[: 2 * MIN_ROWS_AT_END]
    # Fisher's exact test that all at the end have the value, given how many of the nearest do.
    others = np.count_nonzero(values[~at_end][nearest] != value)
    p_value = np.prod((len(nearest) - np.arange(others)) / (count + len(nearest) - np.arange(others)))
    return float(value) if p_value < 1e-5 else None


def _is_mixed_before_end(problem: Problem, node: int, at_end: Array) -> bool:
    """Whether some rows are censored early. A flag of a score's top range is a function of the score, and no status."""
    is_early = problem.outcome < np.median(problem.outcome[~at_end])
    early_censored_count = np.count_nonzero(problem.values(node)[is_early] == problem.values(node)[at_end][0])
    return bool(
        early_censored_count >= MIN_ROWS_AT_END
        and len(np.unique(subsample_rows(problem.outcome, 1000))) > 4 * MIN_DISTINCT_TIMES
    )


def find_event_copies(problem: Problem, follow_up: FollowUp) -> dict[int, str]:
    """The columns that only repeat the event."""
    levels = follow_up.event.astype(np.intp)
    binary = (node for node in problem.columns if problem.kind(node) == "binary")
    return {node: "the event itself" for node in binary if is_constant_within(problem.values(node), levels)}
