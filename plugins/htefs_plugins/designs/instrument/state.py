"""The state of a study whose treatment was only offered."""

from collections.abc import Hashable

from attrs import evolve, frozen

from htefs_core import Array


@frozen(eq=False)
class TakeUp:
    """Who took a treatment that was only offered."""

    taken: Array
    """0.0 or 1.0."""
    offer_label: Hashable = "assigned"

    def take(self, rows: Array) -> TakeUp:
        return evolve(self, taken=self.taken[rows])
