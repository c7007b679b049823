"""The state of a study whose outcome is a censored time."""

from collections.abc import Hashable

from attrs import evolve, frozen

from htefs_core import Array


@frozen(eq=False)
class FollowUp:
    """A censored time to an event."""

    time: Array
    event: Array
    """True where the time ended in the event, and False where it is censored."""
    label: Hashable = "event"
    """The name of the event column."""
    entry: Array | None = None
    """With delayed entry, the time after which each row is at risk; -inf if it is at risk from the start."""

    def take(self, rows: Array) -> FollowUp:
        entry = None if self.entry is None else self.entry[rows]
        return evolve(self, time=self.time[rows], event=self.event[rows], entry=entry)
