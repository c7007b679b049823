"""Turns a censored time into a pseudo-outcome whose mean is the restricted mean survival time."""

from functools import partial
from typing import ClassVar

import numpy as np
from attrs import evolve, frozen

from htefs_core import OUTCOME, Array, InputError, Parts, Problem, Recast, Selection, Vector, hookimpl, wording
from htefs_plugins.shared.levels import get_arm_codes
from htefs_plugins.shared.sampling import subsample_rows

from .entry import add_entry_times, check_risk_sets, check_undeclared_entry
from .grid import Grid
from .horizon import MIN_AT_RISK, choose_horizon, choose_start, split_by_arm
from .pseudo_values import compute_pseudo_values
from .state import FollowUp
from .status import check_event_coding, detect_follow_up, find_event_copies

MIN_EVENTS = 5


@frozen
class Survival:
    """Estimates the difference in restricted mean survival time, with censoring and delayed entry.

    It also recognises a status column beside an outcome that is a time.
    """

    order: ClassVar = 40
    offers: ClassVar = ("event", "entry", "dose")
    citation: ClassVar = "Rubin and van der Laan (2007); Cui, Kosorok, Sverdrup, Wager and Zhu (2023)"

    def recast(self, problem: Problem, parts: Parts) -> Recast | None:
        event, entry, time_label = problem.get_vector("event"), problem.get_vector("entry"), problem.outcome_label
        follow_up = FollowUp(problem.outcome, event.values == 1, event.label) if event else detect_follow_up(problem)
        if follow_up is None:
            if entry or problem.options.get("horizon") is not None:
                subject = "An entry time" if entry else "A horizon"
                raise InputError(f"{subject} is for a time to an event. Name the event column with --event or event=.")
            return None
        if "dose" in problem.states:
            raise InputError(
                f"{time_label!r} is a censored time, with the status {follow_up.label!r}, which is not supported with "
                "a dose. Use survival to a fixed time as the outcome, or divide the dose into arms."
            )
        _check_times(problem, follow_up)
        notes, rows, start = [], None, 0.0
        if event is None:
            notes.append(
                f"{follow_up.label!r} was taken to say whether {time_label!r} ended in the event. --event overrules."
            )
        elif problem.options.get("event_value") is None:
            check_event_coding(problem, follow_up)
        if entry is None:
            check_undeclared_entry(problem, follow_up)
        else:
            follow_up = add_entry_times(problem, follow_up, entry)
            start = choose_start(split_by_arm(problem, follow_up))
            threshold = np.maximum(entry.values, start)
            if not (is_at_risk := (follow_up.time > threshold) | (threshold == 0)).all():
                _check_arms_remain(problem, is_at_risk, start)
                rows, problem, follow_up = is_at_risk, problem.take(is_at_risk), follow_up.take(is_at_risk)
                left_out = wording.count(int(np.count_nonzero(~is_at_risk)), "row")
                notes.append(f"Left out {left_out} with no time at risk after {time_label!r} = {start:,.10g}.")
            notes.append(f"Each row is at risk only after {entry.label!r}, which must not depend on its prognosis.")
        horizon = choose_horizon(problem, follow_up, start)
        if entry:
            check_risk_sets(problem, follow_up, start, horizon)
        notes.append(_describe_events(problem, follow_up, horizon))
        problem = evolve(problem, options={**problem.options, "horizon": horizon})
        window = f"up to {horizon:,.10g}" + (f", given survival to {start:,.10g}" if start else "")
        return Recast(
            problem.with_state(follow_up).with_state(Vector(follow_up.label, 1.0 * follow_up.event), "event"),
            tuple(notes),
            then=partial(_replace_outcome, start=start, horizon=horizon),
            rows=rows,
            unusable=find_event_copies(problem, follow_up),
            quantity=f"the restricted mean of {time_label} ({window})",
        )


def _check_times(problem: Problem, follow_up: FollowUp) -> None:
    prefix = f"With the event {follow_up.label!r} the outcome is a time, but {problem.outcome_label!r}"
    if problem.outcome.min() < 0:
        raise InputError(f"{prefix} is negative.")
    if problem.kind(OUTCOME) == "binary":
        raise InputError(f"{prefix} is only 0 and 1.")


def _check_arms_remain(problem: Problem, is_at_risk: Array, start: float) -> None:
    if np.bincount(get_arm_codes(problem), is_at_risk).min() < MIN_AT_RISK:
        raise InputError(
            f"With delayed entry, every arm has rows at risk only from {problem.outcome_label!r} = {start:,.10g}, but "
            f"one arm has fewer than {MIN_AT_RISK} rows that are followed past that time."
        )


def _describe_events(problem: Problem, follow_up: FollowUp, horizon: float) -> str:
    """Raise InputError if there are too few events by `horizon`."""
    if (early_count := np.count_nonzero(follow_up.event & (follow_up.time <= horizon))) < MIN_EVENTS:
        raise InputError(
            f"The event {follow_up.label!r} happens in only {early_count} rows by {problem.outcome_label!r} = "
            f"{horizon:,.10g}, and at least {MIN_EVENTS} are needed."
        )
    event_count = int(follow_up.event.sum())
    return (
        f"{wording.count(event_count, 'time')} ended in the event, and {problem.n_rows - event_count:,} are censored. "
        "The effect is right if the arm and the columns explain whose follow-up ends early."
    )


def _replace_outcome(problem: Problem, selection: Selection, start: float, horizon: float) -> Recast:
    follow_up = problem.get_state(FollowUp)
    assert follow_up
    grid, sampled_rows = Grid.from_follow_up(follow_up, horizon, start), subsample_rows(np.arange(problem.n_rows))
    values = compute_pseudo_values(problem, selection.kept, grid, sampled_rows)
    return Recast(problem.with_outcome(values.restricted_mean), facts={"survival": (grid, values, sampled_rows)})


@hookimpl
def htefs_design() -> type[Survival]:
    return Survival
