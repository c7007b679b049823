"""The effects of estimators that assume a shape. Their average, curve and support are the default estimator's."""

from attrs import frozen

from htefs_core import Array, Effects, HasRowIntervals, supports

from .protocols import DoseSurface
from .response import DoseResponse


@frozen(eq=False)
class SurfaceBackedEffects:
    surface: DoseSurface

    @property
    def response(self) -> DoseResponse:
        return self.surface.response

    @property
    def average(self) -> float:
        return self.surface.average

    def average_interval(self, alpha: float) -> tuple[float, float]:
        return self.surface.average_interval(alpha)

    def predict_support(self, features: Array) -> Array:
        return self.surface.predict_support(features)


@frozen(eq=False)
class LinearDoseEffects(SurfaceBackedEffects):
    """Each row's effect is linear in the dose."""

    slopes: Effects

    def predict(self, features: Array) -> Array:
        return self.slopes.predict(features)

    def predict_curves(self, features: Array, doses: Array) -> Array:
        return doses[:, None] * self.predict(features)


@frozen(eq=False)
class LinearDoseInference(LinearDoseEffects):
    def interval(self, features: Array, alpha: float) -> tuple[Array, Array]:
        assert supports(self.slopes, HasRowIntervals)
        return self.slopes.interval(features, alpha)


def wrap_slopes(slopes: Effects, surface: DoseSurface) -> LinearDoseEffects:
    return (LinearDoseInference if supports(slopes, HasRowIntervals) else LinearDoseEffects)(surface, slopes)
