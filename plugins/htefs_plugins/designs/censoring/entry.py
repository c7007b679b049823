"""Delayed entry (left truncation): validates a declared entry time, and detects an undeclared one."""

import re

import numpy as np
from attrs import evolve

from htefs_core import Array, InputError, Problem, Vector
from htefs_plugins.shared.names import extract_words
from htefs_plugins.shared.sampling import subsample_rows

from .horizon import count_at_risk, split_by_arm
from .state import FollowUp
from .status import TIME_UNITS

_ENTRY_WORD = re.compile(r"ent(ry|er|ered)|t?start|begin|enroll?(ed|ment)?|recruit\w*|join(ed)?|l?trunc\w*|delay(ed)?")
# The name of a time, or a name that says nothing, such as x3.
_TIME_WORD = re.compile(rf"\w*time|age|tenure|{TIME_UNITS}|[tvx]|var|col")
# The rows in which the column would exceed the time if the two were independent. Finding none is then no coincidence.
MIN_EXPECTED_VIOLATIONS = 10
# A duration that is measured during follow-up, such as the time to relapse, often equals the time.
MAX_TIED_SHARE = 0.02


def add_entry_times(problem: Problem, follow_up: FollowUp, entry: Vector) -> FollowUp:
    for is_invalid, cause in ((entry.values < 0, "negative"), (entry.values > follow_up.time, "later than the time")):
        if is_invalid.any():
            raise InputError(
                f"The entry {entry.label!r} is {cause} in {np.count_nonzero(is_invalid):,} of the rows. It must have "
                f"the same origin and units as {problem.outcome_label!r}, and be 0 for rows observed from the start."
            )
    return evolve(follow_up, entry=np.where(entry.values > 0, entry.values, -np.inf))


def check_risk_sets(problem: Problem, follow_up: FollowUp, start: float, horizon: float) -> None:
    """Raise InputError if the hazard is not identified somewhere between `start` and `horizon`."""
    is_identified = start < horizon
    for arm in split_by_arm(problem, follow_up):
        assert arm.entry is not None
        is_identified &= bool(count_at_risk(arm, arm.entry[(start < arm.entry) & (arm.entry < horizon)]).all())
    if not is_identified:
        raise InputError(
            f"With delayed entry, every arm needs rows at risk throughout, from {problem.outcome_label!r} = "
            f"{start:,.10g} to the horizon {horizon:,.10g}, but one has none for a time. Choose another horizon, or "
            "leave out the rows that exit before the gap."
        )


def check_undeclared_entry(problem: Problem, follow_up: FollowUp) -> None:
    """Raise InputError if a column is a lower bound of the time in every row, as an entry time is."""
    rows = subsample_rows(np.arange(problem.n_rows))
    for node in sorted(problem.columns.keys() - problem.post):
        words = extract_words(problem.label(node))
        is_named = any(map(_ENTRY_WORD.fullmatch, words))
        may_be_entry = is_named or (node not in problem.pre and (not words or any(map(_TIME_WORD.fullmatch, words))))
        if not may_be_entry or problem.kind(node) != "continuous":
            continue
        values = np.where(problem.gaps(node), 0, problem.values(node))[rows]
        is_tied = (values == follow_up.time[rows]) & (values > 0)
        if _is_lower_bound(values, follow_up.time[rows]) and (is_named or is_tied.mean() <= MAX_TIED_SHARE):
            raise InputError(
                f"{problem.label(node)!r} never exceeds the time {problem.outcome_label!r}, which suggests delayed "
                "entry. If it is the time at which each row came under observation, name it with --entry or entry=. "
                "If it was measured during follow-up, declare it with --post or post=."
            )


def _is_lower_bound(values: Array, time: Array) -> bool:
    if values.min() < 0 or (values > time).any():
        return False
    return bool(np.searchsorted(np.sort(time), values).mean() >= MIN_EXPECTED_VIOLATIONS)
