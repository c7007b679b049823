"""The steps into which the time up to the horizon is divided."""

import numpy as np
from attrs import frozen

from htefs_core import Array
from htefs_plugins.shared.sampling import subsample_rows

from .state import FollowUp

MAX_STEPS = 64


@frozen(eq=False)
class Grid:
    """In each step a row may first enter, then be censored, and then have the event."""

    start: float
    ends: Array
    first_step: Array
    """The step in which each row enters; `len(ends)` if it enters after the horizon."""
    last_step: Array
    """The step in which each row has its event or is censored; `len(ends)` if it is followed past the horizon."""
    has_event: Array
    """True for an event by the horizon."""
    is_exact: bool
    """Whether every distinct time ends a step."""

    @classmethod
    def from_follow_up(cls, follow_up: FollowUp, horizon: float, start: float = 0.0) -> Grid:
        time, has_event = follow_up.time, follow_up.event & (follow_up.time <= horizon)
        early_times = subsample_rows(time[time < horizon])
        ends = np.union1d(early_times, horizon)
        if not (is_exact := len(ends) <= MAX_STEPS):
            shares = np.linspace(0, 1, MAX_STEPS // 2 + 1)[1:]
            even_ends = horizon - (horizon - start) * (1 - shares)
            ends = np.union1d(np.quantile(early_times, shares[:-1], method="lower"), even_ends)
        # As in a life table, a row that is observed at the midpoint of a step counts as at risk in it.
        midpoints = (np.r_[start, ends[:-1]] + ends) / 2
        last_step = np.where(has_event, np.searchsorted(ends, time), np.searchsorted(midpoints, time, "right"))
        first_step = np.zeros_like(last_step)
        if follow_up.entry is not None:
            first_step = np.searchsorted(ends if is_exact else midpoints, follow_up.entry, "right")
        return cls(start, ends, np.minimum(first_step, last_step), last_step, has_event, is_exact)

    @property
    def is_censored(self) -> Array:
        """True for a row that is censored before the horizon."""
        return ~self.has_event & (self.last_step < len(self.ends))
