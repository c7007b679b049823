"""Proportional hazards on a grid of steps, for each arm: of the event, of censoring or of entry."""

from collections.abc import Sequence

import numpy as np
from attrs import frozen

from htefs_core import Array, Problem
from htefs_plugins.shared.levels import get_arm_codes
from htefs_plugins.shared.nuisance import Nuisances
from htefs_plugins.shared.regression.moments import split_row_chunks
from htefs_plugins.shared.sampling import subsample_rows

from ..utilities import Regressors

MAX_NEWTON_STEPS = 20
MIN_FAILURES_FOR_NONLINEAR_TERM = 30
MAX_LOG_RISK = 8


@frozen(eq=False)
class CountingProcess:
    """Each row is at risk in the steps `start` to `stop` - 1, and fails in the last of them if `fails` is True."""

    start: Array
    stop: Array
    fails: Array
    weights: Array
    step_count: int

    def take(self, rows: Array) -> CountingProcess:
        return CountingProcess(self.start[rows], self.stop[rows], self.fails[rows], self.weights[rows], self.step_count)

    def sum_at_risk(self, values: Array) -> Array:
        """The weighted sum of `values` over the rows at risk in each step."""
        weighted, length = self.weights * values, self.step_count + 1
        changes = np.bincount(self.stop, weighted, length) - np.bincount(self.start, weighted, length)
        return changes[:0:-1].cumsum()[::-1]

    def sum_failures(self, values: Array | float = 1.0) -> Array:
        """The weighted sum of `values` over the rows that fail in each step."""
        return np.bincount(self.stop, self.weights * self.fails * values, self.step_count + 1)[1:]

    def estimate_baseline_hazards(self, risk: Array) -> Array:
        """Breslow's estimator. With equal risks it gives the Kaplan-Meier hazards."""
        return self.sum_failures() / np.maximum(self.sum_at_risk(risk), 1e-300)

    def estimate_cumulative_hazards(self, risk: Array) -> Array:
        """Each row's hazard, summed over its steps at risk."""
        cumulative = np.r_[0, self.estimate_baseline_hazards(risk).cumsum()]
        return risk * (cumulative[self.stop] - cumulative[self.start])


def fit_relative_risks(problem: Problem, columns: Sequence[int], process: CountingProcess) -> Array:
    """A Cox model in each arm, on the columns and on a cross-fitted prediction of its martingale residuals."""
    regressors, arm_codes = Regressors.from_problem(problem, columns), get_arm_codes(problem)
    arm_rows = [np.flatnonzero(arm_codes == arm) for arm in range(arm_codes.max() + 1)]

    def fit_risks(extra_terms: list[Array]) -> Array:
        def build_features(rows: Array) -> Array:
            return np.column_stack([regressors.get_rows(rows), *(values[rows] for values in extra_terms)])

        risk = np.empty(problem.n_rows)
        for rows in arm_rows:
            sample = subsample_rows(rows)
            coefficients = fit_cox_coefficients(build_features(sample), process.take(sample))
            for chunk in split_row_chunks(len(rows), len(coefficients)):
                risk[rows[chunk]] = _compute_risk(build_features(rows[chunk]), coefficients)
        return risk

    received = problem.get_vector("received")
    received_terms = [] if received is None else [2 * received.values - 1]
    risk = fit_risks(received_terms)
    if not columns or np.count_nonzero(process.fails) < MIN_FAILURES_FOR_NONLINEAR_TERM:
        return risk
    residuals = process.fails.astype(float)
    for rows in arm_rows:
        residuals[rows] -= process.take(rows).estimate_cumulative_hazards(risk[rows])
    nuisances = Nuisances(problem.with_outcome(residuals), columns)
    predicted = np.where(problem.treatment == 1, nuisances.arm_outcome(1), nuisances.arm_outcome(0))
    # Divided by the share that fails, a mean martingale residual approximates a log hazard ratio.
    return fit_risks([*received_terms, 3 * predicted / process.fails.mean()])


def fit_cox_coefficients(features: Array, process: CountingProcess) -> Array:
    """Newton's method on the partial likelihood. The ridge prior gives the log risk a standard deviation of 2."""
    feature_count, failures = features.shape[1], process.sum_failures()
    coefficients, penalty = np.zeros(feature_count), feature_count / 4
    if not feature_count or not failures.any():
        return coefficients
    for _ in range(MAX_NEWTON_STEPS):
        risk = _compute_risk(features, coefficients)
        expected = process.weights * process.estimate_cumulative_hazards(risk)
        total_risk = np.maximum(process.sum_at_risk(risk), 1e-300)
        sums = np.array([process.sum_at_risk(risk * feature) for feature in features.T])
        means = np.divide(sums, total_risk, out=np.zeros_like(sums), where=failures > 0)
        gradient = (process.weights * process.fails - expected) @ features - penalty * coefficients
        hessian = (features.T * expected) @ features - (means * failures) @ means.T + penalty * np.eye(feature_count)
        step = np.linalg.solve(hessian, gradient)
        coefficients += step / max(1, (features @ step).std())
        if gradient @ step < 0.01:
            break
    return coefficients


def _compute_risk(features: Array, coefficients: Array) -> Array:
    return np.exp(np.clip(features @ coefficients, -MAX_LOG_RISK, MAX_LOG_RISK))
