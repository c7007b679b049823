"""The probability of having an outcome, and the calibrated weights that follow from it."""

from collections.abc import Sequence

import numpy as np
from attrs import evolve, frozen

from htefs_core import Array, Problem
from htefs_plugins.shared.levels import get_arm_codes
from htefs_plugins.shared.nuisance import Nuisances
from htefs_plugins.shared.regression.moments import get_row_weights

from .state import get_dropouts

MIN_DROPOUTS = 10
# No row can stand for a dropout whose response probability is under this share of its arm's.
MIN_RELATIVE_RESPONSE = 0.05
MAX_NEWTON_STEPS = 50
FOLD_COUNT, PRIOR_ROWS = 10, 2


@frozen(eq=False)
class ResponseModel:
    """The rows with an outcome, and then the dropouts."""

    columns: Sequence[int]
    problem: Problem
    """Its treatment is 1 in the rows with an outcome."""
    arms: Array
    response: Array
    """The probability of having an outcome."""
    has_overlap: Array

    @classmethod
    def from_problem(cls, problem: Problem, columns: Sequence[int]) -> ResponseModel:
        parts = (problem, get_dropouts(problem))
        has_outcome = np.repeat([1.0, 0.0], [part.n_rows for part in parts])
        outcome = np.r_[problem.outcome, np.resize(problem.outcome, get_dropouts(problem).n_rows)]
        unpooled_columns = [node for node in columns if not problem.columns[node].pooled]
        features = np.vstack([_build_features(part, unpooled_columns) for part in parts])
        for node in sorted({*columns} - {*unpooled_columns}):
            levels = np.concatenate([part.matrix([node])[:, -1] for part in parts]).astype(np.intp)
            unit_weights = np.ones(len(levels))
            means = (
                _cross_fit_level_means(levels, has_outcome, unit_weights),
                _cross_fit_level_means(levels, outcome, has_outcome),
            )
            features = np.column_stack([features, *means])
        weights = None if problem.weights is None else np.concatenate([get_row_weights(part) for part in parts])
        stacked = Problem.from_arrays(features, has_outcome, outcome, weights=weights, seed=problem.seed)
        arms = np.concatenate([get_arm_codes(part) for part in parts])
        response, has_overlap = np.empty(len(arms)), np.ones(len(arms), bool)
        for arm in range(arms.max() + 1):
            rows = arms == arm
            response[rows] = response_rate = has_outcome[rows].mean()
            if np.count_nonzero(has_outcome[rows] == 0) >= MIN_DROPOUTS:
                response[rows] = Nuisances(stacked.take(rows), list(stacked.columns)).propensity
                has_overlap[rows] = response[rows] > MIN_RELATIVE_RESPONSE * response_rate
                response[rows] = np.maximum(response[rows], MIN_RELATIVE_RESPONSE * response_rate)
        return cls(columns, stacked, arms, response, has_overlap | (has_outcome == 1))

    def exclude_dropouts(self, dropouts: Array) -> ResponseModel:
        """The same model, with no overlap for the dropouts in the mask `dropouts`."""
        return evolve(self, has_overlap=self.has_overlap & ~np.pad(dropouts, (len(self.arms) - len(dropouts), 0)))

    @property
    def no_overlap_share(self) -> float:
        return float(np.average(~self.has_overlap, weights=self.problem.weights))

    def compute_calibrated_weights(self) -> Array:
        """Each row with an outcome stands for itself, and for a part of its arm's dropouts."""
        stacked, weights, has_outcome = self.problem, get_row_weights(self.problem), self.problem.treatment == 1
        arms = [self.arms == arm for arm in range(self.arms.max() + 1)]
        models = (
            Nuisances(evolve(stacked, treatment=1.0 * (arm & has_outcome)), list(stacked.columns)) for arm in arms
        )
        expected = np.column_stack([model.arm_outcome(1) for model in models])
        # In units of the outcome's spread, so that a prediction that hardly varies moves no weight.
        expected = (expected - expected.mean(axis=0)) / stacked.outcome.std()
        odds, total = weights * (1 - self.response) / self.response, weights.copy()
        for arm in arms:
            is_observed, is_dropout = arm & has_outcome, arm & ~has_outcome & self.has_overlap
            if is_dropout.any():
                target = np.average(expected[is_dropout], axis=0, weights=weights[is_dropout])
                shares = _compute_entropy_weights(
                    odds[is_observed] + 1e-12, expected[is_observed] - target, 1 / np.count_nonzero(is_dropout)
                )
                total[is_observed] += weights[is_dropout].sum() * shares
        return total[has_outcome]


def _build_features(problem: Problem, columns: Sequence[int]) -> Array:
    matrix, received = problem.matrix(columns), problem.get_vector("received")
    return matrix if received is None else np.column_stack([matrix, received.values])


def _cross_fit_level_means(levels: Array, values: Array, weights: Array) -> Array:
    """For a column of many levels: the shrunken mean of each row's level, among the rows of the other folds."""
    folds, count = np.random.default_rng(0).integers(FOLD_COUNT, size=len(levels)), levels.max() + 1
    sums, sizes = (
        np.bincount(levels * FOLD_COUNT + folds, values_to_sum, count * FOLD_COUNT).reshape(count, FOLD_COUNT)
        for values_to_sum in (weights * (values - np.average(values, weights=weights)), weights)
    )
    return ((sums.sum(axis=1)[:, None] - sums) / (sizes.sum(axis=1)[:, None] - sizes + PRIOR_ROWS))[levels, folds]


def _compute_entropy_weights(weights: Array, values: Array, penalty: float) -> Array:
    """The shares nearest to `weights` in entropy under which `values` average 0, as far as a ridge lets them."""
    from scipy.special import logsumexp, softmax

    start, slopes = np.log(weights), np.zeros(values.shape[1])

    def compute_dual(slopes: Array) -> float:
        return logsumexp(start + values @ slopes) + penalty * slopes @ slopes / 2

    # Newton's method on a few slopes takes less time than importing scipy.optimize.
    for _ in range(MAX_NEWTON_STEPS):
        shares = softmax(start + values @ slopes)
        mean = shares @ values
        gradient = mean + penalty * slopes
        step = np.linalg.solve(((values - mean).T * shares) @ (values - mean) + penalty * np.eye(len(mean)), gradient)
        if gradient @ step < 1e-12:
            break
        while compute_dual(slopes - step) > compute_dual(slopes):
            step /= 2
        slopes = slopes - step
    return shares
