"""What a monitor does: it tells whether new rows are like the fitted ones, a chunk at a time."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from ..data.problem import Array, Problem


class Monitor(Protocol):
    """Every model file holds a profile by each installed monitor. Scoring builds it by name, with no parameters.

    One that fails is left out, with a warning.
    """

    def profile(self, problem: Problem, kept: Sequence[int]) -> Mapping[str, Any]:
        """What to store of `problem.matrix(kept)`, as JSON values and arrays. It must give away no row."""

    def sums(self, profile: Mapping[str, Any], features: Array) -> Array:
        """Totals over some new rows. Those of all the chunks are added up."""

    def warnings(self, profile: Mapping[str, Any], sums: Array) -> Sequence[str]:
        """Sentences for the user; none if the rows are alike."""
