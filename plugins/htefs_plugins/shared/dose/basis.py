"""The piecewise linear basis in the dose. A curve is the vector of its increments from knot to knot."""

from math import floor, log10

import numpy as np
from attrs import frozen

from htefs_core import Array

# Knots at equally spaced quantiles locate a threshold; intervals wider than 1 / MIN_SPAN_INTERVAL_COUNT of the central
# range are subdivided, so that the band widens where doses are sparse.
QUANTILE_KNOT_COUNT, MIN_SPAN_INTERVAL_COUNT = 28, 12
TAIL_QUANTILE = 0.01
# The share of rows at the lowest dose from which the curve may be discontinuous there.
MIN_POINT_MASS_SHARE = 0.05


@frozen(eq=False)
class DoseBasis:
    knots: Array
    has_point_mass: bool
    """Whether the first interval is the gap between a point mass, such as 0 cigarettes, and the next dose."""
    is_discrete: bool
    """Whether every observed dose is a knot."""

    @classmethod
    def from_doses(cls, doses: Array) -> DoseBasis:
        values, counts = np.unique(doses, return_counts=True)
        # In a few equally frequent levels, the lowest is no point mass.
        has_point_mass = bool(counts[0] >= max(MIN_POINT_MASS_SHARE * len(doses), 3 * np.median(counts)))
        if len(values) <= QUANTILE_KNOT_COUNT:
            return cls(values, has_point_mass, True)
        continuous = doses[doses > values[0]] if has_point_mass else doses
        probabilities = np.r_[TAIL_QUANTILE, np.linspace(0, 1, QUANTILE_KNOT_COUNT)[1:-1], 1 - TAIL_QUANTILE]
        inner = np.unique(np.quantile(continuous, probabilities, method="inverted_cdf"))
        span = np.ptp(inner) or np.ptp(continuous)
        piece_counts = np.ceil(np.diff(inner) / span * MIN_SPAN_INTERVAL_COUNT).astype(int)
        inner = np.concatenate([*map(np.linspace, inner[:-1], inner[1:], piece_counts + 1, strict=True), inner])
        # Knots are stored in the model file, so they are rounded: none is an individual's exact dose.
        decimals = -floor(log10(np.median(np.diff(np.unique([*inner, values[-1] + span]))) / 5))
        step = 10.0**-decimals
        first, last = np.floor(continuous.min() / step + 1e-9) * step, np.ceil(values[-1] / step - 1e-9) * step
        knots = np.unique(np.r_[first, inner, last].round(decimals))
        if has_point_mass:
            knots = np.r_[values[0], knots[0] if knots[0] > values[0] else values[1], knots[knots > values[1]]]
        return cls(np.unique(knots), has_point_mass, False)

    @property
    def size(self) -> int:
        return len(self.knots) - 1

    @property
    def widths(self) -> Array:
        """The increments of the identity curve."""
        return np.diff(self.knots)

    def evaluate(self, doses: Array) -> Array:
        """Intervals by doses: the share of each interval that lies below each dose."""
        return ((doses - self.knots[:-1, None]) / self.widths[:, None]).clip(0, 1)

    def interpolate(self, increments: Array, doses: Array) -> Array:
        """`increments @ evaluate(doses)`, without the matrix."""
        return np.interp(doses, self.knots, np.append(0, np.cumsum(increments)))

    def evaluate_derivatives(self, doses: Array) -> Array:
        """The derivative of `evaluate`. At a knot it is the mean of both sides; a point mass's jump is excluded."""
        derivatives, columns = np.zeros((self.size, len(doses))), np.arange(len(doses))
        for side in ("left", "right"):
            intervals = (self.knots.searchsorted(doses, side) - 1).clip(self.has_point_mass, self.size - 1)
            derivatives[intervals, columns] += 0.5 / self.widths[intervals]
        return derivatives

    def is_differentiable(self, doses: Array) -> Array:
        """False at the point mass."""
        return doses > (self.knots[0] if self.has_point_mass else -np.inf)
