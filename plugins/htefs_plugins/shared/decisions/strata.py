"""The effect within the levels of a column, and the test that it differs between them."""

from functools import cached_property

import numpy as np
from attrs import evolve, frozen
from scipy.special import fdtrc

from htefs_core import Array, DesignScore, LinearScore, Problem, wording
from htefs_plugins.shared.nuisance import Scores, doubly_robust
from htefs_plugins.shared.variance import Mean, solve_score_by_level, solve_scores

# An arm of fewer rows, or clusters, gives no estimate: its variance is unknown, and its mean discloses a row.
MIN_UNIT_COUNT = 3
SMALL_LEVEL_ROW_COUNT = 200
# Propensities that span less than this are a trial's.
MAX_TRIAL_PROPENSITY_RANGE = 0.02
CONTROL, TREATED, EFFECT = (1, 0), (0, 1), (-1, 1)
NO_ESTIMATE = Mean(np.nan, np.nan, 1)


@frozen(eq=False)
class _Cells:
    """The residuals of each arm in each level. Arrays are levels by arms, except `deviations`."""

    corrections: Array
    """Their inverse-weighted mean."""
    unit_counts: Array
    """The effective number of rows, or of clusters."""
    unseen_variances: Array
    """The variance that one more row, of a kind that the level may have missed, would add."""
    deviations: Array
    """For each row, its inverse-weighted residual about its cell's correction."""


@frozen(eq=False, slots=False)
class Strata:
    """The effect's score, solved within each level of `codes`.

    That is a design's own score or else AIPW, with the inverse weights normalised in each level (Hájek). Without that,
    a small level's estimate would move with its chance share of treated rows.
    """

    problem: Problem
    adjusters: tuple[int, ...]
    codes: Array
    level_count: int

    @cached_property
    def effects(self) -> list[Mean]:
        """NaN for a level with too few rows of an arm or, under an instrument, with no evidence of compliers."""
        if (state := self.problem.get_state(DesignScore)) is None:
            return self.estimate_means(EFFECT)
        means = solve_score_by_level(evolve(state.score, cluster_ids=self._cluster_ids), self.codes, self.level_count)
        is_identified = self._has_both_arms & [np.isfinite(mean.interval()).all() for mean in means]
        if received := self.problem.get_vector("received"):
            taken_counts = self._sum_by_cell(received.values).sum(axis=1)
            is_identified &= (taken_counts > 0) & (taken_counts < np.bincount(self.codes, minlength=self.level_count))
        return [mean if is_valid else NO_ESTIMATE for mean, is_valid in zip(means, is_identified, strict=True)]

    def estimate_means(self, contrast: tuple[int, int]) -> list[Mean]:
        """For each level, by AIPW, the control's mean, the treated mean or their difference."""
        squares, units = np.square(contrast), self._cells.unit_counts
        means = solve_score_by_level(self._build_score(contrast), self.codes, self.level_count)
        errors = np.sqrt([mean.standard_error**2 for mean in means] + self._cells.unseen_variances @ squares)
        # Welch and Satterthwaite's degrees of freedom, from the sizes of the two arms.
        freedoms = (units**-1 @ squares) ** 2 / ((units**-2 / (units - 1)) @ squares)
        return [
            Mean(mean.value, float(error), float(degrees_of_freedom)) if is_valid else NO_ESTIMATE
            for mean, error, degrees_of_freedom, is_valid in zip(
                means, errors, freedoms, self._has_both_arms, strict=True
            )
        ]

    def test_interaction(self) -> float:
        """The p-value of Welch's test that all levels have the same effect."""
        state = self.problem.get_state(DesignScore)
        score = self._build_score(EFFECT) if state is None else evolve(state.score, cluster_ids=self._cluster_ids)
        return compute_interaction_p_value(self.effects, score, self.codes)

    def _build_score(self, contrast: tuple[int, int]) -> LinearScore:
        signs, cells = np.array(contrast, float), self._cells
        values = self._outcome_model[0] @ signs + (cells.corrections @ signs)[self.codes]
        values += signs[self._cell_codes % 2] * cells.deviations
        if self.problem.offset is not None:
            values += signs.sum() * self.problem.offset
        return LinearScore.from_values(values, self._scores.weights, self._cluster_ids)

    @cached_property
    def _scores(self) -> Scores:
        return doubly_robust(self.problem, self.adjusters)

    @cached_property
    def _has_both_arms(self) -> Array:
        unit_counts = self._row_counts
        if self._cluster_ids is not None:
            unit_counts = self._sum_over_clusters(self._scores.weights, np.sign)
        return (self._row_counts.sum(axis=1) >= wording.MIN_DISPLAYED_ROWS) & (unit_counts >= MIN_UNIT_COUNT).all(
            axis=1
        )

    @cached_property
    def _inverse_propensities(self) -> Array:
        return 1 / np.where(self.problem.treatment, self._scores.propensity, 1 - self._scores.propensity)

    @cached_property
    def _outcome_model(self) -> tuple[Array, Array]:
        """The expected outcomes and the residuals. In a trial, a small level uses the model as far as it fits there.

        The model only adds precision to a trial, and one that extrapolates would move a few rows far from their means.
        """
        scores, outcome = self._scores, self.problem.outcome
        is_small = self._row_counts.sum(axis=1) < SMALL_LEVEL_ROW_COUNT
        if not is_small.any() or np.ptp(scores.propensity) > MAX_TRIAL_PROPENSITY_RANGE:
            return scores.expected, scores.residuals
        weights, treated_share = (scores.weights * self._inverse_propensities) ** 2, scores.propensity.mean()
        prognosis = scores.expected @ [treated_share, 1 - treated_share]
        cell_means = self._sum_by_cell(weights * prognosis) / _replace_zeros(self._sum_by_cell(weights))
        prognosis -= cell_means.ravel()[self._cell_codes]
        covariance = self._sum_by_cell(weights * prognosis * outcome).sum(axis=1)
        variance = self._sum_by_cell(weights * prognosis**2).sum(axis=1)
        slope = np.where(is_small, covariance / _replace_zeros(variance), 1).clip(0, 1)[self.codes]
        return slope[:, None] * scores.expected, outcome - slope * (outcome - scores.residuals)

    @cached_property
    def _row_counts(self) -> Array:
        return self._sum_by_cell(self._scores.weights > 0)

    @cached_property
    def _cells(self) -> _Cells:
        residuals, weights, cell_codes = self._outcome_model[1], self._scores.weights, self._cell_codes
        totals = _replace_zeros(self._sum_by_cell(weights * self._inverse_propensities))
        shares = weights * self._inverse_propensities / totals.ravel()[cell_codes]
        corrections, concentration = self._sum_by_cell(shares * residuals), self._sum_by_cell(shares**2)
        unseen_variances = _estimate_unseen_square(self._scores.residuals, weights) * concentration**2
        if self._cluster_ids is not None:
            concentration = self._sum_over_clusters(shares, np.square)
        unit_counts = np.maximum(1 / _replace_zeros(concentration), 2)
        # Each cell's correction takes one degree of freedom.
        scales = self._sum_by_cell(weights).sum(axis=1, keepdims=True) / totals / np.sqrt(1 - 1 / unit_counts)
        deviations = scales.ravel()[cell_codes] * (residuals - corrections.ravel()[cell_codes])
        return _Cells(corrections, unit_counts, unseen_variances, deviations * self._inverse_propensities)

    @cached_property
    def _cluster_ids(self) -> Array | None:
        """None also where the levels are the clusters: each then has the variance of its own rows."""
        if (cluster_ids := self._scores.groups) is None:
            return None
        pairs = np.unique(cluster_ids * np.intp(self.level_count) + self.codes)
        cluster_counts = np.bincount(pairs % self.level_count)
        return None if np.median(cluster_counts[cluster_counts > 0]) == 1 else cluster_ids

    @cached_property
    def _cell_codes(self) -> Array:
        return 2 * self.codes.astype(np.intp) + (self.problem.treatment == 1)

    def _sum_by_cell(self, values: Array) -> Array:
        return np.bincount(self._cell_codes, values, 2 * self.level_count).reshape(-1, 2)

    def _sum_over_clusters(self, values: Array, function: np.ufunc) -> Array:
        """For each cell, the sum over clusters of `function` of the cluster's total of `values`."""
        assert self._cluster_ids is not None
        cell_count = np.intp(2 * self.level_count)
        pairs, indices = np.unique(self._cluster_ids * cell_count + self._cell_codes, return_inverse=True)
        return np.bincount(pairs % cell_count, function(np.bincount(indices, values)), cell_count).reshape(-1, 2)


def compute_interaction_p_value(means: list[Mean], score: LinearScore, codes: Array) -> float:
    """Welch's test that `means`, the solutions of `score` in the levels of `codes`, are equal."""
    estimates = np.array([(mean.value, mean.standard_error**2, mean.freedom) for mean in means])
    levels = np.flatnonzero(np.isfinite(estimates).all(axis=1))
    values, variances, freedoms = estimates[levels].T
    if (count := len(levels)) < 2 or not variances.all():
        return np.nan
    covariance = np.zeros((count, count))
    if score.cluster_ids is not None:
        covariance = solve_scores([score.scale_weights(codes == level) for level in levels]).covariance
    np.fill_diagonal(covariance, variances)
    precision = np.linalg.pinv(covariance, hermitian=True)
    departures = values - (precision @ values).sum() / precision.sum()
    correction = ((1 - 1 / variances / (1 / variances).sum()) ** 2 / freedoms).sum() / (count**2 - 1)
    statistic = departures @ precision @ departures / (count - 1) / (1 + 2 * (count - 2) * correction)
    denominator_freedom = 1 / (3 * correction)
    if score.cluster_ids is not None:
        # Hotelling's factor: a covariance of many levels from few clusters overstates their precision.
        cluster_count = int(score.cluster_ids.max()) + 1
        statistic *= max(cluster_count - count + 1, 0) / (cluster_count - 1)
        denominator_freedom = np.minimum(denominator_freedom, max(cluster_count - count, 1))
    return float(fdtrc(count - 1, denominator_freedom, statistic))


def _replace_zeros(totals: Array) -> Array:
    return np.where(totals > 0, totals, 1)


def _estimate_unseen_square(residuals: Array, weights: Array) -> float:
    """The squared residual of one more row in each arm, as large as those that make up most of the variance.

    A level that happens to hold no event, or no large purchase, would otherwise look certain. For rare events this is
    Agresti and Caffo's added row, and for normal noise it is an ordinary row.
    """
    squares = residuals**2
    if not (total := weights @ squares):
        return 0.0
    variance = total / weights.sum()
    return float(max((weights * squares) @ squares / total - 2 * variance, variance))
