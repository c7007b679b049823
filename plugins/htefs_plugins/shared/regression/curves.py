"""A column as a straight term and a few smooth curved ones, all uncorrelated and of unit variance."""

import numpy as np
from attrs import frozen

from htefs_core import Array
from htefs_plugins.shared.compilation import compile_cached

MAX_CURVES = 4
# So many rows at each end lie where the curves are level, lest a curve be spent on one outlier.
OUTERMOST = 4
NORMAL_QUARTILE_GAP = 1.349


@compile_cached(fastmath=True)
def _evaluate_shapes(values: Array, centre: float, scale: float, low: float, high: float) -> Array:
    """A constant, a line, a soft V, a soft step, a bump and a wiggle. Curves are level beyond `low` and `high`."""
    shapes = np.empty((2 + MAX_CURVES, len(values)))
    for i in range(len(values)):
        u = (min(max(values[i], low), high) - centre) / scale
        radius = np.sqrt(1.0 + 0.6 * u * u)
        inverse = 1.0 / radius
        shapes[0, i] = 1.0
        shapes[1, i] = (values[i] - centre) / scale
        shapes[2, i] = radius
        shapes[3, i] = u * inverse
        shapes[4, i] = inverse * inverse
        shapes[5, i] = u * inverse * inverse * inverse
    return shapes


@frozen(eq=False)
class Curves:
    """The terms of one column: none if it is constant, and the straight one alone if it has two values."""

    centre: float
    scale: float
    low: float
    high: float
    mixing: Array

    @classmethod
    def fit(cls, values: Array) -> Curves:
        ordered = np.sort(values)
        first, median, third = (float(ordered[len(values) * quarter // 4]) for quarter in (1, 2, 3))
        scale = max((third - first) / NORMAL_QUARTILE_GAP, 0.3 * float(values.std())) or 1.0
        low, high = (
            float(ordered[min(OUTERMOST, len(values) // 200)]),
            float(ordered[-1 - min(OUTERMOST, len(values) // 200)]),
        )
        if low == first or high == third:
            low, high = float(ordered[0]), float(ordered[-1])
        shapes = _evaluate_shapes(np.array(values, float), median, scale, low, high)
        return cls(median, scale, low, high, _orthonormalize_shapes(shapes @ shapes.T / len(values))[1:])

    def __len__(self) -> int:
        return len(self.mixing)

    def __call__(self, values: Array, count: int | None = None) -> Array:
        """The first `count` terms, one to a row."""
        if count == 1 or len(self) == 1:
            level, slope = self.mixing[0, :2]
            return ((values - self.centre) * (slope / self.scale) + level)[None]
        shapes = _evaluate_shapes(np.array(values, float).ravel(), self.centre, self.scale, self.low, self.high)
        return (self.mixing[:count] @ shapes).reshape(-1, *values.shape)


@compile_cached()
def _orthonormalize_shapes(moments: Array) -> Array:
    """Gram-Schmidt on the shapes, up to the first that adds nothing."""
    mixing = np.eye(len(moments))
    for k in range(len(moments)):
        for earlier in range(k):
            mixing[k] -= (mixing[earlier] * moments[k]).sum() * mixing[earlier]
        variance = (moments * np.outer(mixing[k], mixing[k])).sum()
        if variance <= 1e-7 * moments[k, k]:
            return mixing[:k].copy()
        mixing[k] /= np.sqrt(variance)
    return mixing
