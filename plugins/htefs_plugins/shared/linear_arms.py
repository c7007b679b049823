"""One least-squares regression per arm, and robust intervals for their difference."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from attrs import evolve, frozen

from htefs_core import Array, LinearScore, Problem
from htefs_plugins.shared.effects import get_effect_limit
from htefs_plugins.shared.intervals import compute_student_quantile
from htefs_plugins.shared.levels import get_arm_codes
from htefs_plugins.shared.regression.moments import Design, NormalEquations, get_row_weights
from htefs_plugins.shared.row_removal import Deferred
from htefs_plugins.shared.variance import MAX_ARM_SHARE, Mean, solve_scores

COLLINEAR = 1e-11
SIGNS = np.array([-1.0, 1.0])


@frozen(eq=False)
class LinearArms:
    """The difference between the arms' regressions: a constant, and a slope for each feature about its `centre`."""

    centre: Array
    coefficients: Array
    limit: float
    notes: tuple[str, ...]

    def predict(self, features: Array) -> Array:
        return self._clip_effects(self.predict_unclipped(features))

    def predict_unclipped(self, features: Array) -> Array:
        return self.coefficients[0] + (features - self.centre) @ self.coefficients[1:]

    def _clip_effects(self, effects: Array) -> Array:
        return np.clip(effects, -self.limit, self.limit)


class Sandwich(NamedTuple):
    covariance: Array
    """The covariance of the effect's coefficients and, last, its average."""
    freedom: float


@frozen(eq=False)
class RobustLinearArms(LinearArms):
    """With sandwich intervals (HC3), clustered by group where the problem has groups."""

    mean: Deferred[float]
    sandwich: Deferred[Sandwich]

    def interval(self, features: Array, alpha: float) -> tuple[Array, Array]:
        covariance, degrees_of_freedom = self.sandwich.value
        terms, effects = np.column_stack([np.ones(len(features)), features - self.centre]), self.predict(features)
        variance = np.einsum("ij,ij->i", terms @ covariance[:-1, :-1], terms)
        margin = compute_student_quantile(degrees_of_freedom, alpha) * np.sqrt(np.maximum(variance, 0))
        return self._clip_effects(effects - margin), self._clip_effects(effects + margin)

    @property
    def average(self) -> float:
        return self.mean.value

    def average_interval(self, alpha: float) -> tuple[float, float]:
        covariance, degrees_of_freedom = self.sandwich.value
        low, high = self._clip_effects(
            np.array(Mean(self.average, np.sqrt(covariance[-1, -1]), degrees_of_freedom).interval(alpha))
        )
        return float(low), float(high)


@frozen(eq=False)
class _Regressions:
    """The first axis of each array is the arm."""

    design: Design
    coefficients: Array
    inverse_grams: Array

    def compute_average(self) -> float:
        problem, line = self.design.problem, SIGNS @ self.coefficients
        effects = np.concatenate([terms @ line for _, terms in self.design.chunks()])
        return float(
            np.average(effects.clip(-get_effect_limit(problem), get_effect_limit(problem)), weights=problem.weights)
        )

    def compute_sandwich(self) -> Sandwich:
        problem = self.design.problem
        weights = get_row_weights(problem)
        mean_terms = sum(weights[rows] @ terms for rows, terms in self.design.chunks()) / weights.sum()
        influences = (
            (rows, self._compute_influence(rows, terms, weights, mean_terms)) for rows, terms in self.design.chunks()
        )
        if problem.groups is None:
            # The rows are summed chunk by chunk, because their influences would take as much memory as the table.
            return Sandwich(np.asarray(sum(influence.T @ influence for _, influence in influences)), problem.n_rows - 1)
        sums = np.zeros((problem.groups.max() + 1, self.coefficients.shape[1] + 1))
        for rows, influence in influences:
            np.add.at(sums, problem.groups[rows], influence)
        arm_codes = get_arm_codes(problem)
        arm_shares = np.bincount(problem.groups, weights * (SIGNS / np.bincount(arm_codes, weights))[arm_codes])
        # These residuals are not cross-fitted, so a cluster's share of its own arm shrinks them.
        sums /= np.sqrt(1 - np.abs(arm_shares).clip(max=MAX_ARM_SHARE))[:, None]
        # Each cluster is one row of a score whose mean has these influences.
        ones = np.ones(len(sums))
        score = LinearScore(ones, ones, ones, np.arange(len(sums)), len(sums) * arm_shares)
        solution = solve_scores([evolve(score, numerator=len(sums) * column) for column in sums.T])
        return Sandwich(solution.covariance, solution.means[-1].freedom)

    def _compute_influence(self, rows: slice, terms: Array, weights: Array, mean_terms: Array) -> Array:
        """How far the coefficients and, last, the average move when each row is left out."""
        problem, weight = self.design.problem, weights[rows]
        changes = np.empty_like(terms)
        for arm, sign in enumerate(SIGNS):
            inside = problem.treatment[rows] == arm
            influence = weight[inside, None] * (terms[inside] @ self.inverse_grams[arm])
            leverage = np.einsum("ij,ij->i", influence, terms[inside])
            residual = problem.outcome[rows][inside] - terms[inside] @ self.coefficients[arm]
            # A row that alone fixes a coefficient has leverage 1 and no residual.
            changes[inside] = sign * influence * (residual / np.maximum(1 - leverage, 1e-4))[:, None]
        spread = weight * ((terms - mean_terms) @ (SIGNS @ self.coefficients)) / weights.sum()
        return np.column_stack([changes, changes @ mean_terms + spread])


def fit_linear_arms(problem: Problem, columns: Sequence[int]) -> LinearArms:
    """Weighted least squares in each arm. Collinear features share their slope."""
    design = Design.from_problem(problem, columns)
    equations = NormalEquations.from_grams(
        design.compute_grams(problem.outcome, get_row_weights(problem), problem.treatment, 2)
    )
    inverse = np.linalg.pinv(equations.correlation, rtol=COLLINEAR, hermitian=True)
    # Maps an arm's standardised slopes to coefficients of the design's terms.
    slopes = equations.scale[:, :, None] * np.eye(len(design.centre))
    to_terms = np.concatenate([-(equations.means * equations.scale)[:, None, :], slopes], axis=1)
    coefficients = (to_terms @ (inverse @ equations.association[..., None]))[..., 0]
    coefficients[:, 0] += equations.response_mean
    inverse_grams = to_terms @ inverse @ to_terms.mT
    inverse_grams[:, 0, 0] += 1
    inverse_grams /= equations.total[:, None, None]

    ranks = 1 + np.rint(np.einsum("aij,aij->a", inverse, equations.correlation))
    line = design.centre, SIGNS @ coefficients, get_effect_limit(problem)
    if (np.bincount(problem.treatment.astype(int)) > ranks).all():
        fitted = _Regressions(design, coefficients, inverse_grams)
        return RobustLinearArms(*line, (), Deferred(fitted.compute_average), Deferred(fitted.compute_sandwich))
    note = "An arm has no more rows than its regression has terms, so it is fitted exactly and the effects are unsafe."
    return LinearArms(*line, (note,))
