"""One arm's effects and intervals, which need none of the fitted rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from attrs import define

from ..errors import InputError
from .capabilities import CoversReadings, Detachable, supports
from .problem import Array

if TYPE_CHECKING:
    from ..plugin_api.inference import Intervals
    from ..plugin_api.protocols import Effects


class Predictor(ABC):
    """Features are laid out as `problem.matrix(selection.kept)`."""

    @property
    @abstractmethod
    def effects(self) -> Effects: ...

    @property
    @abstractmethod
    def intervals(self) -> Intervals: ...

    @property
    @abstractmethod
    def others(self) -> Sequence[Predictor]:
        """The effect under each other reading that the data allow."""

    @property
    def average(self) -> float:
        return self.intervals.average

    def predict(self, features: Array) -> Array:
        return self.effects.predict(features)

    def interval(self, features: Array, alpha: float) -> tuple[Array, Array]:
        """Each row's interval, wide enough for every reading."""
        intervals = self.intervals
        low, high = intervals.interval(features, checked_alpha(alpha))
        if supports(intervals, CoversReadings) and intervals.covers_readings:
            return low, high
        shifts = [0.0, *(other.average - self.average for other in self.others)]
        return low + min(shifts), high + max(shifts)

    def average_interval(self, alpha: float) -> tuple[float, float]:
        """The average's interval, wide enough for every reading."""
        ends = [end for predictor in (self, *self.others) for end in predictor.own_average_interval(alpha)]
        return min(ends), max(ends)

    def own_average_interval(self, alpha: float) -> tuple[float, float]:
        """The average's interval if the likeliest reading is the true one."""
        low, high = self.intervals.average_interval(checked_alpha(alpha))
        return float(low), float(high)

    def detached(self) -> StandalonePredictor:
        """An equivalent predictor that holds no rows."""
        intervals = self.intervals.detached() if supports(self.intervals, Detachable) else self.intervals
        return StandalonePredictor(self.effects, intervals, [other.detached() for other in self.others])


@define(eq=False)
class StandalonePredictor(Predictor):
    effects: Effects
    intervals: Intervals
    others: Sequence[StandalonePredictor]


def checked_alpha(alpha: float) -> float:
    """`alpha`, or an error that says how to give the level of an interval."""
    if not 0 < alpha < 1:
        raise InputError(f"alpha must lie between 0 and 1 (0.05 gives a 95% interval), but it is {alpha!r}.")
    return alpha
