"""The protocol of a study's metrics, and their input."""

from collections.abc import Callable, Hashable
from typing import Protocol

import pandas as pd
from attrs import field, frozen

from ..data.problem import Array, Problem
from ..data.result import Result


@frozen(eq=False)
class HeldOut:
    """The test or validation rows, which a run was not fitted on, with their ground truth if the dataset has it."""

    features: pd.DataFrame
    predictions: Array
    """The effect that the run predicts for each row."""
    _as_problem: Callable[[], Problem] = field(repr=False)
    effects: Array | None = None
    """Each row's true effect."""
    average_effect: float | None = None
    """The true average effect of the rows that the run was fitted on."""
    post: frozenset[Hashable] | None = None
    """The labels of the columns that truly follow the treatment."""
    _decouple: Callable[[], Array] | None = field(default=None, repr=False)

    @property
    def decoupled_predictions(self) -> Array:
        """`predictions`, made independent of each row's treatment and outcome given the `adjusters`.

        Use these in any comparison with observed outcomes. They differ only if the run kept a post-treatment column.
        """
        return self._decouple() if self._decouple else self.predictions

    @property
    def problem(self) -> Problem:
        """The same rows with their `treatment` and `outcome`. All the methods of a table share it, and its memos."""
        return self._as_problem()

    @property
    def adjusters(self) -> list[int]:
        """The columns of `problem` that are neither declared nor inferred to be post-treatment."""
        return sorted(self.problem.columns.keys() - self.problem.post)


class Metric(Protocol):
    """It may implement `HasDirection`, `MayBeSecondary` and `MayBeUnitless`.

    A parameter `level` gets the study's level of intervals unless it is given.
    """

    def measure(self, result: Result, test: HeldOut) -> float | None:
        """One number for a run, or None if the dataset does not know enough to give it."""


class HasDirection(Protocol):
    @property
    def higher_is_better(self) -> bool | None:
        """False by default. None for a figure that describes a run and ranks nothing."""


class MayBeSecondary(Protocol):
    @property
    def secondary(self) -> bool:
        """True to rank the methods only where no other metric does."""


class MayBeUnitless(Protocol):
    @property
    def unitless(self) -> bool:
        """True if values from different datasets can be averaged."""
