"""What an inference does: it gives a fitted effect model an average and intervals."""

import math
from functools import cached_property
from typing import Any, Protocol

from attrs import evolve, frozen

from ..data.capabilities import HasAverage, supports
from ..data.problem import Array, Problem
from ..data.selection import Selection
from .protocols import Effects, Estimator


@frozen
class Average:
    """An average effect that a design has estimated itself. It may be a ratio whose denominator is uncertain too."""

    value: float
    standard_error: float
    freedom: float
    denominator_error: float = 0.0
    """The denominator's standard error, as a share of it."""
    correlation: float = 0.0
    """Between the two errors."""
    limit: float = math.inf
    """The largest size that the effect can have."""


@frozen(eq=False, slots=False)
class Fit:
    """One arm's effect model, and what it came from."""

    problem: Problem
    selection: Selection
    estimator: Estimator
    effects: Effects
    designed: Average | None = None
    """The average as a design gave it, which stands in place of the estimator's."""
    n_jobs: int | None = None
    is_alternative: bool = False
    """True under another reading of the columns. No row's interval is asked for there."""

    @property
    def average(self) -> float | None:
        """The design's average, or else the estimator's. An inference must keep it, as it may describe a population."""
        if self.designed:
            return self.designed.value
        return self.effects.average if supports(self.effects, HasAverage) else None

    @cached_property
    def others(self) -> list[Fit]:
        """The fit under each other reading that the data allow."""
        return [
            evolve(
                self,
                selection=selection,
                effects=self.estimator.fit(self.problem, selection),
                designed=None,
                is_alternative=True,
            )
            for selection in map(self.selection.under, self.selection.readings)
        ]


class HasNuisanceModels(Protocol):
    """For an estimator that brings its own nuisance models, so that the analyses use the same ones."""

    @property
    def nuisance_models(self) -> tuple[Any, Any]:
        """Its `outcome_model` and its `propensity_model`. Either may be None."""


def adopt_nuisance_models(problem: Problem, estimator: object) -> Problem:
    """Fill the unset options `outcome_model` and `propensity_model` from `estimator`; in a trial, only the first."""
    if not supports(estimator, HasNuisanceModels):
        return problem
    outcome_model, propensity_model = estimator.nuisance_models
    models = {"outcome_model": outcome_model, "propensity_model": None if problem.randomized else propensity_model}
    adopted = {name: model for name, model in models.items() if model is not None and problem.options.get(name) is None}
    return evolve(problem, options={**problem.options, **adopted}) if adopted else problem


class Intervals(Protocol):
    """It must pickle, and should hold no rows. It may also have:

    - `covers_readings`: True if each row's interval covers its effect under the fit's `others`. Otherwise it is widened
      by as much as they move the average.
    - `detached()`: the same answers with no rows, for one that keeps them to compute its intervals on demand.
    - `to_data(store)`: itself as JSON values and arrays, for the model file; `store` gives that of an effect model. The
      inference's class then has `from_data(data, effects, restore)`, where `restore` undoes `store`.
    """

    @property
    def average(self) -> float: ...

    def interval(self, features: Array, alpha: float) -> tuple[Array, Array]:
        """The low and high ends for each row of `features`, which is laid out as for `fit.effects.predict`."""

    def average_interval(self, alpha: float) -> tuple[float, float]:
        """Under this reading alone. Users see the span of every reading's."""


class Inference(Protocol):
    """It is refused a fit with "weights", "groups" or a "designed" average, unless its `offers` names that."""

    def complete(self, fit: Fit) -> Intervals:
        """Every fit calls it, so leave slow work until an interval is asked for."""
