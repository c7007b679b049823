"""The factors on offer for each input, with their prior weights. Every cut point is rounded."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from math import ceil, factorial, floor, log, log10, sqrt

import numpy as np
from attrs import field, frozen

from htefs_core import Array

from .terms import Factor, Term

STEPS = 16
FINE_STEPS = 128
MIN_ROWS = 10
# This many rows at each end are ignored for a line's range, so that one outlier cannot set its scale.
TRIMMED_ROW_COUNT = 3
# The quantiles at which ramps begin and end, and their indices in `Scale.knots`.
KNOTS = np.array([0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99])
HINGES_UP, HINGES_DOWN, SOFT_STEPS = ((2, 6), (3, 6), (4, 6)), ((0, 2), (0, 3), (0, 4)), ((1, 5), (2, 4))
# The prior weight of each kind of shape within one input.
LINES, BENDS, CUTS = 0.4, 0.18, 0.42
# The share of the lines' weight that the trimmed one has.
TRIMMED = 0.8
# In a product, a factor is 0 below its ramp, or 0 above it, or centred. The rows are the weights of those three.
LINE_SIDES, STEP_SIDES, UP_SIDES, DOWN_SIDES = (0, 0, 1), (0.45, 0.45, 0.1), (1, 0, 0), (0, 1, 0)
FLAG_SIDES = (0.4, 0.4, 0.2)
# The prior weight of a term with one, two, three and four factors.
ORDERS = (0.62, 0.28, 0.09, 0.01)


@frozen(eq=False)
class Scale:
    """Where the values of an input lie."""

    ends: tuple[float, float]
    """The ends of a line: a little beyond all but the outermost rows."""
    knots: Sequence[float] = ()
    """Empty for an input with two values."""
    cuts: Array = field(factory=lambda: np.empty(0))
    """The positions of steps, on a fine grid of quantiles."""
    below: Array = field(factory=lambda: np.empty(0))
    """The share of rows below each cut."""

    @classmethod
    def from_sorted_values(cls, ordered: Array, trimmed: bool = True) -> Scale:
        count = len(ordered)
        first, last = float(ordered[0]), float(ordered[-1])
        if ordered[ordered.searchsorted(first, "right")] == last and (first, last) == (0, 1):
            return cls((first, last))
        trim = min(TRIMMED_ROW_COUNT, count // 100)
        low, high = (ordered[trim], ordered[-1 - trim]) if ordered[trim] < ordered[-1 - trim] else (first, last)
        spread = ordered[3 * count // 4] - ordered[count // 4] or (high - low) / 10
        grid, coarse = 10.0 ** floor(log10(spread / 50)), 10.0 ** floor(log10((high - low) / 10))
        # New rows may lie beyond a thin tail, but hardly beyond an end that many rows share.
        margins = [
            (high - low) / 3 * (ordered[index] != end)
            for index, end in ((count // 50, first), (-1 - count // 50, last))
        ]
        ends = floor((low - margins[0]) / coarse) * coarse, ceil((high + margins[1]) / coarse) * coarse

        above = ordered.searchsorted(ordered[np.arange(FINE_STEPS) * count // FINE_STEPS], "right")
        above = above[(above >= MIN_ROWS) & (above <= count - MIN_ROWS)]
        # Halfway along the grid, a cut is never the value of a cell that was recorded to that precision.
        cuts = np.unique((np.floor((ordered[above - 1] + ordered[above]) / (2 * grid) + 1e-6) + 0.5) * grid)
        knots = (np.floor(ordered[(KNOTS * count).astype(int)] / grid + 1e-6) + 0.5) * grid
        if knots[0] == knots[-1] or not trimmed:
            knots[[0, -1]] = ends
        return cls(ends, knots.tolist(), cuts, ordered.searchsorted(cuts, "right") / count)

    def list_shapes(self, rich: bool) -> list[tuple[float, float, float, tuple[float, float, float]]]:
        """The ends, the weight and the sides of each ramp on offer. The first is the line."""
        if not self.knots or not rich or len(self.cuts) < 2:
            return [(*self.ends, 1.0, LINE_SIDES if self.knots else FLAG_SIDES)]
        knots, trimmed = self.knots, (self.knots[0], self.knots[-1])
        bends = {
            (knots[a], knots[b]): sides
            for pairs, sides in ((HINGES_UP, UP_SIDES), (HINGES_DOWN, DOWN_SIDES), (SOFT_STEPS, STEP_SIDES))
            for a, b in pairs
            if knots[a] < knots[b] and (knots[a], knots[b]) != trimmed and len(self.cuts) > 3
        }
        chosen = self.select_coarse_cuts()
        balance = np.sqrt(self.below[chosen] * (1 - self.below[chosen]))
        steps = zip(self.cuts[chosen].tolist(), (CUTS * balance / balance.sum()).tolist(), strict=True)
        lines = {self.ends: 1.0} if trimmed == self.ends else {self.ends: 1 - TRIMMED, trimmed: TRIMMED}
        return [
            *((*ends, LINES * share, LINE_SIDES) for ends, share in lines.items()),
            *((*ends, BENDS / len(bends), sides) for ends, sides in bends.items()),
            *((cut, cut, weight, STEP_SIDES) for cut, weight in steps),
        ]

    def select_coarse_cuts(self) -> Array:
        if len(self.cuts) <= STEPS:
            return np.arange(len(self.cuts))
        return np.unique(np.abs(self.below - np.arange(1, STEPS)[:, None] / STEPS).argmin(axis=1))


@frozen(eq=False, slots=False)
class BasisDictionary:
    """Ramps of the inputs, with those of one input side by side."""

    scales: Mapping[int, Scale]
    inputs: Array
    ends: Array
    weights: Array
    """Each ramp's prior weight within its input."""
    sides: Array
    means: Array
    variances: Array

    @classmethod
    def fit(
        cls, values: Array, inputs: Sequence[int], plain: frozenset[int] = frozenset(), trimmed: bool = True
    ) -> BasisDictionary:
        """`values` has a row for each of `inputs`. `plain` inputs get only a line, and constant ones nothing."""
        ordered = np.sort(values, axis=1)
        varying = {j: row for j, row in zip(inputs, ordered, strict=True) if row[0] < row[-1]}
        scales = {j: Scale.from_sorted_values(row, trimmed) for j, row in varying.items()}
        shapes = [
            (j, *shape[:3], *shape[3]) for j, scale in scales.items() for shape in scale.list_shapes(j not in plain)
        ]
        table = np.array(shapes).reshape(-1, 7)
        owners, (low, high) = table[:, 0].astype(np.intp), table[:, 1:3].T[:, :, None]
        # The moments come from evenly spaced quantiles, but for a two-valued input, which may be rare.
        quantiles = {j: row[(2 * np.arange(256) + 1) * len(row) // 512] for j, row in varying.items()}
        probes = np.array([quantiles[j] for j in owners.tolist()]).reshape(-1, 256)
        ramps = np.clip((probes - low) / np.maximum(high - low, 1e-200), 0, 1)
        means, variances = ramps.mean(axis=1), ramps.var(axis=1)
        for index in np.flatnonzero(variances < 0.02).tolist():
            ramp = np.clip((varying[owners[index]] - low[index]) / max(high[index, 0] - low[index, 0], 1e-200), 0, 1)
            means[index], variances[index] = ramp.mean(), ramp.var()
        return cls(scales, owners, table[:, 1:3], table[:, 3], table[:, 4:], means.round(3), variances + 1e-12)

    def __add__(self, other: BasisDictionary) -> BasisDictionary:
        names = ("inputs", "ends", "weights", "sides", "means", "variances")
        joined = (np.concatenate([getattr(self, name), getattr(other, name)]) for name in names)
        return BasisDictionary({**self.scales, **other.scales}, *joined)

    def select_subset(self, inputs: Sequence[int]) -> BasisDictionary:
        kept, scales = np.isin(self.inputs, inputs), {j: self.scales[j] for j in self.scales if j in inputs}
        arrays = (self.inputs, self.ends, self.weights, self.sides, self.means, self.variances)
        return BasisDictionary(scales, *(array[kept] for array in arrays))

    @cached_property
    def indices(self) -> dict[int, range]:
        """Where each input's ramps lie."""
        starts = [*np.flatnonzero(np.diff(self.inputs, prepend=-1)).tolist(), len(self.inputs)]
        return {int(self.inputs[start]): range(start, end) for start, end in pairwise(starts)}

    @cached_property
    def centred(self) -> list[Factor]:
        return [*map(Factor, self.inputs.tolist(), *self.ends.T.tolist(), self.means.tolist(), strict=False)]

    def get_factor(self, index: int, side: int) -> Factor:
        centred = self.centred[index]
        return centred if side == 2 else Factor(*centred[:3], float(side))

    def get_line(self, j: int, trimmed: bool = False) -> Factor:
        """The centred line of an input. A trimmed one is level in the outermost hundredths."""
        indices = self.indices[j]
        return self.centred[indices[trimmed and len(indices) > 1 and not self.sides[indices[1], :2].any()]]

    def get_variance(self, line: Factor) -> float:
        return self.variances[self.centred.index(line, self.indices[line.input].start)]

    def list_curves(self, j: int) -> list[Term]:
        """A few terms that together follow most smooth bends of an input's line."""
        if len(self.indices[j]) == 1:
            return []
        knots, line = self.scales[j].knots, self.get_line(j, trimmed=True)
        ramps = dict.fromkeys((knots[a], knots[b]) for a, b in ((3, 6), (1, 5)) if knots[a] < knots[b])
        return [(line, line), *((Factor(j, *ends),) for ends in ramps if ends != line[1:3])]

    def list_pieces(self, j: int) -> list[Term]:
        """Ramps from each knot to the next, which make up any broken line. They are closer together in the tails."""
        scale = self.scales[j]
        if len(self.indices[j]) == 1:
            return []
        shares = (1 - np.cos(np.linspace(0, np.pi, STEPS + 1)[1:-1])) / 2
        knots = np.unique([*scale.ends, *scale.cuts[np.abs(scale.below - shares[:, None]).argmin(axis=1)]]).tolist()
        return [(Factor(j, low, high),) for low, high in pairwise(knots)]

    def compute_balance(self, j: int) -> float:
        """1 for an input that can split the rows evenly, and near 0 for a rare flag."""
        scale, index = self.scales[j], self.indices[j][0]
        if not len(scale.below):
            return 1.0 if scale.knots else 2 * sqrt(self.variances[index])
        return 2 * sqrt((scale.below * (1 - scale.below)).max())

    def __call__(self, inputs: Array) -> Array:
        """A row of values for each ramp, in single precision, which is enough for screening."""
        values = np.empty((len(self.inputs), inputs.shape[1]), np.float32)
        for j, origin, ramps, low, slope, steps, cuts in self._layout:
            row = np.clip(inputs[j] - origin, -1e30, 1e30).astype(np.float32)
            block = np.subtract(row, low, out=values[ramps])
            block *= slope
            block.clip(0, 1, out=block)
            np.greater(row, cuts, out=values[steps])
        return values

    @cached_property
    def _layout(self) -> list[tuple[int, float, slice, Array, Array, slice, Array]]:
        layout = []
        for j, indices in self.indices.items():
            origin = self.scales[j].ends[0]
            low, high = (self.ends[indices.start : indices.stop] - origin).T.astype(np.float32)[:, :, None]
            count = int(np.count_nonzero(low < high))
            ramps, steps = slice(indices.start, indices.start + count), slice(indices.start + count, indices.stop)
            layout.append((j, origin, ramps, low[:count], 1 / (high - low)[:count], steps, low[count:]))
        return layout


def compute_order_log_prior(order: int) -> float:
    """The log prior weight of terms with `order` factors, each of which can be drawn in any order."""
    return log(ORDERS[order - 1] * factorial(order))
