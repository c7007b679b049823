"""The average dose-response curve with its band, as plain data that holds no rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from attrs import asdict, frozen

from htefs_core import Array, InputError
from htefs_plugins.shared.intervals import compute_student_quantile
from htefs_plugins.shared.variance import Mean

from .basis import DoseBasis

BAND_DRAW_COUNT = 4000


@frozen(eq=False)
class Curve:
    """A function of the dose, up to a constant, with a normal posterior."""

    increments: Array
    covariance_factor: Array
    """Its rows are independent errors of the increments."""
    step_variances: Array
    """For each interval, the expected square of a discontinuity whose position in it is unknown."""

    @classmethod
    def from_covariance(cls, increments: Array, covariance: Array, step_variances: Array) -> Curve:
        values, vectors = np.linalg.eigh(covariance)
        kept = values > 1e-10 * values.max()
        return cls(increments, (vectors[:, kept] * np.sqrt(values[kept])).T, step_variances)

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Curve:
        increments = np.asarray(data["increments"], float)
        factor = np.asarray(data["covariance_factor"], float).reshape(-1, len(increments))
        return cls(increments, factor, np.asarray(data["step_variances"], float))

    def compute_variance(self, contrasts: Array) -> Array:
        """Of `increments @ contrasts`, for each column of `contrasts`."""
        return np.square(self.covariance_factor @ contrasts).sum(axis=0)

    def compute_step_variance(self, ramps: Array) -> Array:
        """The variance from discontinuities inside the intervals, at doses where the basis has the values `ramps`."""
        return self.step_variances @ (ramps * (1 - ramps))


@frozen(eq=False)
class DoseResponse:
    """The mean outcome if every row had a given dose."""

    basis: DoseBasis
    curve: Curve
    mean_ramps: Array
    """The mean of the basis over the observed doses."""
    level: float
    """The mean of the curve over the observed doses."""
    level_variance: float
    freedom: float
    support: tuple[float, float]
    """The lowest and the highest dose that the data support."""
    excluded_ranges: Array
    """The ends of each wide range within the support in which no row has a dose, one range per row."""
    outcome_bounds: tuple[float, float] | None
    """For a probability."""

    def is_supported(self, doses: Array) -> Array:
        is_excluded = (self.excluded_ranges[:, :1] < doses) & (doses < self.excluded_ranges[:, 1:])
        return (self.support[0] <= doses) & (doses <= self.support[1]) & ~is_excluded.any(axis=0)

    def describe_support(self) -> str:
        exceptions = "".join(f", except between {low:,g} and {high:,g}" for low, high in self.excluded_ranges)
        return f"doses from {self.support[0]:,g} to {self.support[1]:,g}{exceptions}"

    def check_support(self, doses: Array) -> None:
        for dose in doses[~self.is_supported(doses)][:1]:
            raise InputError(
                f"doses holds {dose:g}, but the data support only {self.describe_support()}. Too few comparable rows "
                "received others."
            )

    def build_grid(self) -> Array:
        """The supported knots and the ends of the support."""
        return np.unique([*self.support, *self.basis.knots[self.is_supported(self.basis.knots)]])

    def predict(self, doses: Array) -> Array:
        return self._clip_to_bounds(self.level + self.curve.increments @ self._build_contrasts(doses))

    def estimate_difference(self, low_dose: float, high_dose: float) -> Mean:
        """The average effect of changing every row's dose from `low_dose` to `high_dose`."""
        ramps = self.basis.evaluate(np.array([low_dose, high_dose]))
        variance = self.curve.compute_variance(np.diff(ramps))[0] + self.curve.compute_step_variance(ramps).sum()
        return Mean(float(self.curve.increments @ np.diff(ramps)[:, 0]), float(np.sqrt(variance)), self.freedom)

    def compute_band(self, doses: Array, alpha: float) -> tuple[Array, Array]:
        """A band that holds the curve at all supported doses simultaneously with probability 1 - `alpha`."""
        variances = self.level_variance + self.curve.compute_variance(self._build_contrasts(doses))
        variances += self.curve.compute_step_variance(self.basis.evaluate(doses))
        means, margins = self.predict(doses), self._compute_critical_value(alpha) * np.sqrt(variances)
        return self._clip_to_bounds(means - margins), self._clip_to_bounds(means + margins)

    def _compute_critical_value(self, alpha: float) -> float:
        """The quantile of the supremum of the standardized error (Montiel Olea and Plagborg-Møller, 2019)."""
        errors = self.curve.covariance_factor @ self._build_contrasts(self.build_grid())
        errors = np.vstack([errors, np.full(errors.shape[1], np.sqrt(self.level_variance))])
        errors /= np.linalg.norm(errors, axis=0) + 1e-300
        rng = np.random.default_rng(0)
        suprema = np.abs(rng.standard_normal((BAND_DRAW_COUNT, len(errors))) @ errors).max(axis=1)
        suprema /= np.sqrt(rng.chisquare(self.freedom, BAND_DRAW_COUNT) / self.freedom)
        return max(float(np.quantile(suprema, 1 - alpha)), float(compute_student_quantile(self.freedom, alpha)))

    def _build_contrasts(self, doses: Array) -> Array:
        return self.basis.evaluate(doses) - self.mean_ramps[:, None]

    def _clip_to_bounds(self, values: Array) -> Array:
        return values if self.outcome_bounds is None else values.clip(*self.outcome_bounds)

    def to_data(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> DoseResponse:
        basis, bounds = data["basis"], data["outcome_bounds"]
        return cls(
            DoseBasis(np.asarray(basis["knots"], float), basis["has_point_mass"], basis["is_discrete"]),
            Curve.from_data(data["curve"]),
            np.asarray(data["mean_ramps"], float),
            data["level"],
            data["level_variance"],
            data["freedom"],
            tuple(data["support"]),
            np.asarray(data["excluded_ranges"], float).reshape(-1, 2),
            bounds and tuple(bounds),
        )
