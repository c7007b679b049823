"""The gain of an allocation, as a linear score over all rows: the population that a budget is a share of."""

from functools import cached_property
from statistics import NormalDist

import numpy as np
from attrs import evolve, frozen

from htefs_core import Array, DesignScore, LinearScore, Result
from htefs_plugins.shared.decisions import compute_arm_scores, compute_effect_scores, compute_interval_widening
from htefs_plugins.shared.regression.moments import get_row_weights, take_features
from htefs_plugins.shared.variance import Mean, solve_score

Z_95 = NormalDist().inv_cdf(0.975)
# A row's weight in the average effect, relative to the mean row's, falls with its overlap and its compliance. Its
# score is too noisy to use below the first value, and is used in full from the second.
MIN_SUPPORT, FULL_SUPPORT = 0.25, 0.5


def get_population_weights(result: Result) -> Array:
    """The sampling weights. Under an instrument, `problem.weights` are multiplied by compliance."""
    state = result.problem.get_state(DesignScore)
    return get_row_weights(result.problem) if state is None else state.score.weights


@frozen(eq=False, slots=False)
class GainEstimator:
    """Doubly robust where the data compare the arms. Elsewhere it takes the model's effects, with their intervals."""

    result: Result
    effects: Array
    """Predicted, for each row and each arm but the control."""
    sign: int
    """-1 if lower is better."""
    costs: Array
    """What is subtracted from each row's gain under each arm."""

    @cached_property
    def weights(self) -> Array:
        return get_population_weights(self.result)

    @cached_property
    def extrapolation(self) -> Array:
        """For each row, from 0 to 1, how far the model's effect stands in for its score."""
        weights = compute_arm_scores(self.result).weights
        support = weights / np.where(self.weights > 0, self.weights, 1) * self.weights.sum() / weights.sum()
        return ((FULL_SUPPORT - support) / (FULL_SUPPORT - MIN_SUPPORT)).clip(0, 1)

    def solve_gain(self, allocation: Array, rows: Array | slice = slice(None)) -> Mean:
        """Per row, over treating nobody, with its sampling error alone. `allocation` is that of `rows`."""
        cluster_ids = compute_arm_scores(self.result).groups
        values = (allocation * self._benefits[rows]).sum(axis=1)
        return solve_score(
            LinearScore.from_values(values, self.weights[rows], None if cluster_ids is None else cluster_ids[rows])
        )

    def estimate_gain(self, allocation: Array, rows: Array | slice = slice(None)) -> Mean:
        """As `solve_gain`, with the errors that no score holds. A difference of allocations gives one of gains."""
        gain, weights = self.solve_gain(allocation, rows), self.weights[rows] / self.weights[rows].sum()
        allocation = np.broadcast_to(allocation, self._benefits[rows].shape)
        # The model was fitted to the same outcomes, so its errors are correlated across rows and with the scores'.
        model_error = weights @ (np.abs(allocation) * self._model_errors[rows]).sum(axis=1)
        shares = np.abs(weights @ allocation)
        widening = shares[shares > 1e-9] @ self._widenings[shares > 1e-9]
        return evolve(gain, standard_error=float(gain.standard_error + model_error + widening / Z_95))

    @cached_property
    def _benefits(self) -> Array:
        """Each row's score of each arm's net effect."""
        scores, benefits = compute_effect_scores(self.result), self.effects.copy()
        state = self.result.problem.get_state(DesignScore)
        expected = 1.0 if state is None else state.expected_denominator
        for arm, score in enumerate(scores):
            residuals = (1 - self.extrapolation) * (score.numerator - self.effects[:, arm] * score.denominator)
            benefits[:, arm] += np.divide(residuals, expected, out=np.zeros(len(residuals)), where=expected != 0)
        return self.sign * benefits - self.costs

    @cached_property
    def _model_errors(self) -> Array:
        """The standard error of each predicted effect, times the row's `extrapolation`."""
        errors, result = np.zeros(self.effects.shape), self.result
        if len(rows := np.flatnonzero(self.extrapolation)):
            low, high = result.scoring.intervals(take_features(result.problem, result.selection.kept, rows), 0.05)
            errors[rows] = self.extrapolation[rows, None] * (high - low) / (2 * Z_95)
        return errors

    @cached_property
    def _widenings(self) -> Array:
        """For each arm, what open timing and an uncertain first stage add to the margin of its average effect."""
        widenings = []
        for comparison, score in zip(self.result.comparisons, compute_effect_scores(self.result), strict=True):
            average = solve_score(score)
            excess = np.ptp(average.interval()) - np.ptp(evolve(average, denominator_error=0.0).interval())
            widenings.append(max(compute_interval_widening(comparison)) + max(excess, 0) / 2)
        return np.array(widenings)
