"""Intervals from the design, the estimator or the bootstrap, whichever comes first."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from statistics import NormalDist
from typing import Any, ClassVar, Protocol

import numpy as np
from attrs import asdict, define

from htefs_core import Array, Average, Effects, Fit, HasAverageInterval, HasRowIntervals, supports
from htefs_plugins.shared.intervals import compute_fieller_interval

from .resampling import Replicate, compute_fit_average, draw_replicates

LINE_ROWS = 50_000


class _HasStoredReplicates(Protocol):
    """For effects from a pickle of an earlier release, whose intervals came from these replicates."""

    @property
    def stored_replicates(self) -> Sequence[tuple[Effects, float]]: ...


class _Intervals(ABC):
    covers_readings: ClassVar = True
    effects: Effects
    designed: Average | None

    @property
    @abstractmethod
    def average(self) -> float: ...

    @property
    @abstractmethod
    def replicates(self) -> Sequence[Replicate]: ...

    @property
    @abstractmethod
    def shift_lines(self) -> Array:
        """How each other reading moves a row's effect, as a line in this one's features: new rows have only those."""

    def interval(self, features: Array, alpha: float) -> tuple[Array, Array]:
        if supports(self.effects, HasRowIntervals):
            low, high = self.effects.interval(features, alpha)
        else:
            refitted = [replicate.effects.predict(features) for replicate in self.replicates]
            low, high = _compute_normal_interval(self.effects.predict(features), refitted, alpha)
        if self.designed:
            # No row's effect is known better than the average, whose uncertainty the estimator may miss.
            below, above = np.array(compute_fieller_interval(self.designed, alpha)) - self.designed.value
            centre, limit = self.effects.predict(features), self.designed.limit
            low, high = np.minimum(low, centre + below).clip(-limit), np.maximum(high, centre + above).clip(None, limit)
        if not self.shift_lines.size:
            return low, high
        shifts = self.shift_lines[0] + features @ self.shift_lines[1:]
        return low + shifts.min(axis=1, initial=0), high + shifts.max(axis=1, initial=0)

    def average_interval(self, alpha: float) -> tuple[float, float]:
        if self.designed:
            return compute_fieller_interval(self.designed, alpha)
        if supports(self.effects, HasAverageInterval):
            return self.effects.average_interval(alpha)
        return _compute_normal_interval(self.average, [replicate.average for replicate in self.replicates], alpha)


class OnDemand(_Intervals):
    """Computes from the rows whatever is first asked for."""

    def __init__(self, fit: Fit, draws: int) -> None:
        self.fit, self.draws, self.effects, self.designed = fit, draws, fit.effects, fit.designed
        self._average_intervals: dict[float, tuple[float, float]] = {}

    @cached_property
    def average(self) -> float:
        return compute_fit_average(self.fit)

    @cached_property
    def replicates(self) -> list[Replicate]:
        stored = self.effects.stored_replicates if supports(self.effects, _HasStoredReplicates) else ()
        return [Replicate(*replicate) for replicate in stored] or draw_replicates(self.fit, self.draws)

    @cached_property
    def shift_lines(self) -> Array:
        problem, others = self.fit.problem, self.fit.others
        rows = slice(None, None, 1 + problem.n_rows // LINE_ROWS)
        features = problem.matrix(self.fit.selection.kept, rows)
        if not others:
            return np.empty((features.shape[1] + 1, 0))
        other_effects = [other.effects.predict(problem.matrix(other.selection.kept, rows)) for other in others]
        shifts = np.column_stack(other_effects) - self.effects.predict(features)[:, None]
        return np.linalg.lstsq(np.column_stack([np.ones(len(features)), features]), shifts)[0]

    def average_interval(self, alpha: float) -> tuple[float, float]:
        if alpha not in self._average_intervals:
            self._average_intervals[alpha] = super().average_interval(alpha)
        return self._average_intervals[alpha]

    def detached(self) -> Drawn:
        """Any bootstrap that would be needed later is drawn now."""
        has_row_intervals = self.fit.is_alternative or supports(self.effects, HasRowIntervals)
        replicates = () if has_row_intervals and supports(self.effects, HasAverageInterval) else self.replicates
        return Drawn(self.effects, self.designed, self.average, replicates, self.shift_lines)


@define(eq=False)
class Drawn(_Intervals):
    """Holds no rows."""

    effects: Effects
    designed: Average | None
    average: float
    replicates: Sequence[Replicate]
    shift_lines: Array

    def to_data(self, store: Callable[[Effects], Any]) -> dict[str, Any]:
        return {
            "average": self.average,
            "replicates": [(store(replicate.effects), replicate.average) for replicate in self.replicates],
            "shift_lines": self.shift_lines,
            "designed": self.designed and asdict(self.designed),
        }


def _compute_normal_interval(centre: Any, replicated: Sequence[Any], alpha: float) -> tuple[Any, Any]:
    margin = NormalDist().inv_cdf(1 - alpha / 2) * np.std(replicated, axis=0, ddof=1)
    return centre - margin, centre + margin
