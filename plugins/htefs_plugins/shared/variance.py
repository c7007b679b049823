"""Solves linear scores: estimates, cluster-robust covariance, degrees of freedom and intervals."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from attrs import frozen
from numpy.typing import ArrayLike

from htefs_core import Array, Average, LinearScore
from htefs_plugins.shared.intervals import compute_fieller_interval

# That of two equal clusters, the fewest that an arm may have. Within a subgroup, inverse weights can exceed it.
MAX_ARM_SHARE = 0.5


@frozen
class Mean(Average):
    """The solution of one score, with its standard error on `freedom` degrees of freedom."""

    def interval(self, alpha: float = 0.05) -> tuple[float, float]:
        """Student's interval, or Fieller's if the denominator is uncertain."""
        return compute_fieller_interval(self, alpha)

    @property
    def p_value(self) -> float:
        """Two-sided, for a true value of 0. It agrees with `interval` wherever that is bounded."""
        from scipy.special import stdtr  # slow to import, and a saved model seldom needs it

        shift = self.value * self.denominator_error
        null_variance = self.standard_error**2 + shift**2
        if shift:
            null_variance += 2 * self.correlation * self.standard_error * shift
        return float(2 * stdtr(self.freedom, -abs(self.value) / max(null_variance, np.finfo(float).tiny) ** 0.5))


@frozen(eq=False)
class ScoreSolution:
    """The joint solution of stacked scores."""

    means: tuple[Mean, ...]
    """One for each score."""
    influence: Array
    """Scores by clusters: each cluster's leverage-corrected contribution to each estimate's error."""

    @property
    def estimates(self) -> Array:
        return np.array([mean.value for mean in self.means])

    @property
    def covariance(self) -> Array:
        return self.influence @ self.influence.T

    def combine_estimates(self, gradient: ArrayLike, value: float | None = None) -> Mean:
        """The contrast `gradient @ estimates`; or, by the delta method, a function with that `value` and `gradient`."""
        gradient = np.asarray(gradient, dtype=float)
        indices = np.flatnonzero(gradient)
        value = float(gradient[indices] @ self.estimates[indices]) if value is None else value
        if not all(np.isfinite(self.means[index].standard_error) for index in indices):
            return Mean(value, np.inf, 1)
        influence = gradient[indices] @ self.influence[indices]
        # Welch and Satterthwaite's formula, which is exact for estimates from disjoint clusters.
        variances = np.array([(gradient[index] * self.means[index].standard_error) ** 2 for index in indices])
        shares = variances / (variances.sum() or 1.0)
        degrees_of_freedom = 1 / max(float(shares**2 @ [1 / self.means[index].freedom for index in indices]), 1e-12)
        cluster_count = int(np.count_nonzero(self.influence[indices].any(axis=0)))
        return Mean(
            value,
            float(np.linalg.norm(influence)),
            min(degrees_of_freedom, _estimate_freedom(influence, cluster_count)),
        )


def solve_scores(scores: Sequence[LinearScore]) -> ScoreSolution:
    """Solve scores that share their rows and `cluster_ids`. Their weights may differ.

    The variance is Bell and McCaffrey's CR2. An estimate is NaN if its denominator sums to 0, and its standard error is
    infinite if fewer than two clusters have weight.
    """
    means, influences = zip(*map(_solve_with_influence, scores), strict=True)
    return ScoreSolution(means, np.array(influences))


def solve_score(score: LinearScore) -> Mean:
    """`solve_scores` for a single score."""
    return _solve_with_influence(score)[0]


def solve_score_by_level(score: LinearScore, codes: Array, level_count: int) -> list[Mean]:
    """`solve_score` on the rows of each code from 0 to `level_count` - 1. Rows with a negative code are excluded."""
    order = np.argsort(codes.astype(np.int16) if level_count < 2**15 else codes, kind="stable")
    ends = np.cumsum(np.bincount(np.maximum(codes + 1, 0), minlength=level_count + 1))
    return [solve_score(score.take_rows(order[start:end])) for start, end in pairwise(ends[: level_count + 1])]


def _solve_with_influence(score: LinearScore) -> tuple[Mean, Array]:
    sizes = np.asarray(score.weights, dtype=float)
    numerators, denominators = sizes * score.numerator, sizes * score.denominator
    if score.cluster_ids is not None:
        numerators, denominators, sizes = (
            np.bincount(score.cluster_ids, values) for values in (numerators, denominators, sizes)
        )
    total_size, total_denominator = float(sizes.sum()), float(denominators.sum())
    cluster_count = int(np.count_nonzero(sizes))
    value = float(numerators.sum()) / total_denominator if total_denominator else np.nan
    if cluster_count < 2 or not total_denominator:
        return Mean(value, np.inf, 1), np.full(len(sizes), np.nan)

    leverage = sizes / total_size
    max_freedom = 1 / float(leverage @ leverage) - 1
    if score.cluster_ids is not None and score.representer is not None:
        arm_shares = np.bincount(score.cluster_ids, score.weights * score.representer) / total_size
        max_freedom = min(max_freedom, _compute_welch_freedom(arm_shares))
    scale = 1 / (total_denominator * np.sqrt(np.maximum(1 - leverage, 1e-12)))
    influence = (numerators - value * denominators) * scale
    standard_error = float(np.linalg.norm(influence))
    degrees_of_freedom = min(_estimate_freedom(influence, cluster_count), max(max_freedom, 1))
    if np.ptp(score.denominator) == 0:
        return Mean(value, standard_error, degrees_of_freedom), influence
    denominator_influence = (denominators - leverage * total_denominator) * scale
    denominator_error = float(np.linalg.norm(denominator_influence))
    correlation = float(influence @ denominator_influence) / (standard_error * denominator_error or 1.0)
    return Mean(
        value, standard_error, degrees_of_freedom, denominator_error, min(max(correlation, -1.0), 1.0)
    ), influence


def _compute_welch_freedom(arm_shares: Array) -> float:
    """Welch's degrees of freedom on Kish's effective number of clusters in each arm.

    `arm_shares` is each cluster's share of its arm, negative in the reference arm. It is near 0 for a cluster that
    holds both arms, which sets no limit.
    """
    variances = np.bincount(arm_shares > 0, arm_shares**2, 2).clip(1e-12, MAX_ARM_SHARE)
    return float(variances.sum() ** 2 / (variances**2 @ (1 / (1 / variances - 1))))


def _estimate_freedom(influence: Array, cluster_count: int) -> float:
    """Satterthwaite's degrees of freedom from the kurtosis of `influence`: few if a few clusters dominate it."""
    if cluster_count < 2:
        return 1.0
    shares = influence**2
    shares /= shares.sum() or 1.0
    return 2 / max(float(shares @ shares) - 1 / cluster_count, 2 / (cluster_count - 1))
