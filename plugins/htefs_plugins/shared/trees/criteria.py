"""What a node of a tree is worth, from sums over its rows.

Rows fall into cells: one for a regression tree, the two arms for a causal tree, and each arm of the training and the
validation rows for Causal Tree Learn. `sums[cell, moment]` is a number inside the compiled split search, and an array
over all nodes when a tree is pruned, so each formula is written once. numba renews its cache only when kernels.py
changes, so a change here needs one there too.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from htefs_core import Array

# The moments. A row's mass is its sampling weight, and w is that over the probability of the row's arm.
COUNT, MASS, W, WY, W2, W2Y, W2Y2 = range(7)
MOMENTS = 7

CONTROL, TREATED, VALIDATION = 0, 1, 2
"""The cells. Validation rows are in the cell `VALIDATION + arm`."""

FIT, EFFECT, T_STATISTIC, R_PACKAGE_T_STATISTIC, VALIDATED_EFFECT = range(5)

inlined = register_jitable(forceinline=True, error_model="numpy")
"""Leaves a function as plain Python, and lets compiled code call it too."""


class Criterion(NamedTuple):
    kind: int
    variance_price: float = 0.0
    """What a leaf pays for the variance of its estimate."""
    gap_price: float = 0.0
    """Causal Tree Learn's λ: the price of the gap between the training and the validation effect."""

    def adjust_for_honesty(self, rows: int, honest_rows: int | None) -> Criterion:
        """The criterion on `rows` rows, if the leaves will be estimated on `honest_rows` others, or on the same."""
        return self._replace(variance_price=1 + rows / honest_rows if honest_rows else 0.0)


@inlined
def compute_mean(sums: Array, cell: int) -> Any:
    return sums[cell, WY] / sums[cell, W]


@inlined
def compute_effect(sums: Array) -> Any:
    return compute_mean(sums, TREATED) - compute_mean(sums, CONTROL)


@inlined
def compute_mean_variance(sums: Array, cell: int) -> Any:
    """S² / n, where the weights are equal."""
    centre, count = compute_mean(sums, cell), sums[cell, COUNT]
    squares = sums[cell, W2Y2] - 2 * centre * sums[cell, W2Y] + centre**2 * sums[cell, W2]
    return squares * count / (sums[cell, W] ** 2 * (count - 1))


@inlined
def compute_leaf_score(sums: Array, criterion: Criterion) -> Any:
    """A leaf's term in the criterion, times the number of rows. The t-statistic has none, and borrows the effect's."""
    if criterion.kind == FIT:
        total = 0.0
        for cell in range(len(sums)):
            total += sums[cell, MASS] * compute_mean(sums, cell) ** 2
            if criterion.variance_price:
                total -= criterion.variance_price * sums[cell, MASS] * compute_mean_variance(sums, cell)
        return total

    mass, difference = sums[CONTROL, MASS] + sums[TREATED, MASS], compute_effect(sums)
    total = mass * difference**2
    if criterion.kind == VALIDATED_EFFECT:
        gap = abs(difference - compute_mean(sums, VALIDATION + TREATED) + compute_mean(sums, VALIDATION + CONTROL))
        total = (1 - criterion.gap_price) * total - criterion.gap_price * mass * gap
    if criterion.variance_price:
        # With a constant propensity p, each term is S² over the share of the arm: S1² / p + S0² / (1 - p).
        for arm in (CONTROL, TREATED):
            total -= criterion.variance_price * sums[arm, W] * compute_mean_variance(sums, arm)
    return total


@inlined
def _compute_effect_variance(sums: Array, criterion: Criterion) -> float:
    variance = compute_mean_variance(sums, CONTROL) + compute_mean_variance(sums, TREATED)
    if criterion.kind == R_PACKAGE_T_STATISTIC:
        # Dividing by the size a second time favours splits near the middle.
        return variance / (sums[CONTROL, MASS] + sums[TREATED, MASS])
    return variance


@inlined
def split_scores(left: Array, right: Array, node_worth: float, criterion: Criterion) -> tuple[float, float]:
    """A split's score among the cuts of its feature, and its gain among the features. Only the R package has two."""
    gain = compute_leaf_score(left, criterion) + compute_leaf_score(right, criterion) - node_worth
    if criterion.kind != T_STATISTIC and criterion.kind != R_PACKAGE_T_STATISTIC:
        return gain, gain
    variance = _compute_effect_variance(left, criterion) + _compute_effect_variance(right, criterion)
    # The outcome is standardised, so the floor matters only where it has no noise.
    t_squared = (compute_effect(left) - compute_effect(right)) ** 2 / max(variance, 1e-15)
    return t_squared, t_squared if criterion.kind == T_STATISTIC else gain


def compute_held_out_score(held_out: Array, training: Array, criterion: Criterion) -> Array:
    """Each node's term in the cross-validation criterion.

    An honest tree is judged on the held-out rows alone, since its leaves will be estimated afresh. An adaptive one is
    judged by the squared error of its training estimates, less a part that no tree changes.
    """
    if criterion.variance_price:
        return compute_leaf_score(held_out, criterion)
    if criterion.kind == FIT:
        pairs = [
            (held_out[cell, MASS], compute_mean(held_out, cell), compute_mean(training, cell))
            for cell in range(len(training))
        ]
    else:
        pairs = [(held_out[:, MASS].sum(axis=0), compute_effect(held_out), compute_effect(training))]
    return np.sum([mass * (2 * seen - predicted) * predicted for mass, seen, predicted in pairs], axis=0)
