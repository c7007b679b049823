"""What the fitted effects of a dose have besides `predict`, which gives each row's slope."""

from typing import Protocol

from htefs_core import Array, Effects, HasAverage, HasAverageInterval, HasModifiers, HasRowIntervals

from .response import DoseResponse


class DoseModel(Effects, Protocol):
    """What every estimator that offers "dose" returns."""

    @property
    def response(self) -> DoseResponse: ...

    def predict_curves(self, features: Array, doses: Array) -> Array:
        """Doses by rows: each row's expected outcome at each of `doses`, up to a constant for the row."""

    def predict_support(self, features: Array) -> Array:
        """The lowest and the highest dose that rows like each receive, in two rows."""


class DoseContrastEffects(Effects, HasRowIntervals, Protocol):
    """Each row's effect between two doses."""


class HasDoseContrasts(Protocol):
    """Without it, the effect is linear in the dose, and the intervals are those of the slope."""

    def select_contrast(self, low_dose: float, high_dose: float) -> DoseContrastEffects:
        """Each row's effect of changing its dose from `low_dose` to `high_dose`."""


class DoseSurface(DoseModel, HasAverage, HasAverageInterval, HasModifiers, Protocol):
    """The default estimator's fit, which is the outcome model of every score."""

    def predict_increments(self, features: Array) -> Array:
        """Intervals by rows: each row's curve in `response.basis`."""

    def predict_derivatives(self, features: Array) -> Array:
        """Intervals by rows: the mean derivative of the basis over the doses that rows like each receive."""
