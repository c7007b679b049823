"""The time window in which every arm has enough rows at risk."""

import math

import numpy as np

from htefs_core import Array, InputError, Problem
from htefs_plugins.shared.levels import get_arm_codes

from .state import FollowUp

MIN_AT_RISK = 10
# The default horizon keeps the probability of being under observation above this share of its maximum.
MIN_OBSERVED_SHARE_AT_HORIZON = 0.2
# Inverse probability weights are capped at the inverse of this share.
MIN_OBSERVED_SHARE = 0.02


def split_by_arm(problem: Problem, follow_up: FollowUp) -> list[FollowUp]:
    arm_codes = get_arm_codes(problem)
    return [follow_up.take(arm_codes == arm) for arm in range(arm_codes.max() + 1)]


def count_at_risk(follow_up: FollowUp, times: Array) -> Array:
    """The number of rows with entry < t <= time, for each t in `times`."""
    entered = len(follow_up.time) if follow_up.entry is None else np.searchsorted(np.sort(follow_up.entry), times)
    return entered - np.searchsorted(np.sort(follow_up.time), times)


def choose_start(arms: list[FollowUp]) -> float:
    """The earliest time after which every arm has enough rows at risk, rounded up; 0 if none enters late."""
    starts = [0.0]
    for arm in arms:
        assert arm.entry is not None
        entry_times = np.unique(arm.entry)
        at_risk = count_at_risk(arm, np.nextafter(entry_times, np.inf))
        required = max(min(MIN_AT_RISK, at_risk.max()), MIN_OBSERVED_SHARE * at_risk.max())
        starts.append(float(entry_times[np.argmax(at_risk >= required)]))
    start, end = max(starts), min(arm.time.max() for arm in arms)
    return abs(_round_down(-start, min(start, abs(end - start) / 5)))


def choose_horizon(problem: Problem, follow_up: FollowUp, start: float) -> float:
    """The option `horizon` if the follow-up reaches it, or by default the last time that every arm observes well."""
    arms, horizon = split_by_arm(problem, follow_up), problem.options.get("horizon")
    if horizon is None:
        last_time = min(map(_find_last_observed_time, arms))
        return _round_down(last_time, abs(last_time - start)) or float(follow_up.time.max())
    # If an arm's last rows all had the event, its survival is 0 at any later time.
    limit = min(math.inf if arm.event[arm.time == arm.time.max()].all() else arm.time.max() for arm in arms)
    if horizon > limit:
        raise InputError(
            f"The horizon {horizon:,.10g} lies beyond the follow-up: in one arm no row is followed past "
            f"{problem.outcome_label!r} = {limit:,.10g}. Choose an earlier one."
        )
    return float(horizon)


def _find_last_observed_time(arm: FollowUp) -> float:
    times, time_codes = np.unique(arm.time, return_inverse=True)
    at_risk = count_at_risk(arm, times)
    survival_before = np.r_[1, np.cumprod(1 - np.bincount(time_codes, arm.event) / at_risk)[:-1]]
    is_populated = at_risk >= min(MIN_AT_RISK, len(arm.time) / 2, at_risk.max())
    # Proportional to the probability of being under observation.
    observed = np.where(is_populated & (survival_before > 0), at_risk / np.maximum(survival_before, 1e-300), 0)
    return float(times[observed >= MIN_OBSERVED_SHARE_AT_HORIZON * observed.max()][-1])


def _round_down(time: float, scale: float) -> float:
    """To the second significant digit of `scale`, so that no row's own time is disclosed."""
    decimals = 1 - math.floor(math.log10(scale or 1))
    return round(math.floor(time * 10**decimals + 1e-9) / 10**decimals, decimals)
