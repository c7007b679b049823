"""What the choice of columns does to the average effect, by least squares on one Gram matrix.

Every effect here is the treatment's coefficient in a regression of the outcome on the treatment and some columns.
A column that adds nothing to the treatment and the other columns gets no coefficient, so the figure is always finite.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from attrs import frozen

from htefs_core import OUTCOME, TREATMENT, Array, LinearScore, Problem
from htefs_plugins.shared.regression.correlations import compute_problem_moments
from htefs_plugins.shared.regression.moments import split_row_chunks
from htefs_plugins.shared.variance import Mean, solve_score

NEGLIGIBLE_VARIANCE = 1e-10
FIRST_FEATURE = 2


def compute_effect_shifts(problem: Problem, kept: Sequence[int]) -> dict[int, float]:
    """How far adding each other column to the kept ones would move the effect, largest first."""
    gram = _compute_gram(problem)
    slopes = gram.compute_slopes(_get_feature_indices(problem, kept))
    unexplained = gram.correlations - gram.correlations @ slopes
    shifts = {}
    for node in sorted(problem.columns.keys() - set(kept)):
        added = _get_feature_indices(problem, [node])
        on_outcome = _solve_least_squares(unexplained[np.ix_(added, added)], unexplained[added, OUTCOME])
        shifts[node] = float(-slopes[TREATMENT, added] @ on_outcome * gram.effect_unit)
    return dict(sorted(shifts.items(), key=lambda item: -abs(item[1])))


def estimate_least_squares_effect(problem: Problem, columns: Iterable[int]) -> Mean:
    """The treatment's coefficient with its HC1 standard error, which is infinite if `columns` determine it."""
    gram, indices = _compute_gram(problem), _get_feature_indices(problem, columns)
    slopes, identity = gram.compute_slopes(indices)[:, OUTCOME], np.eye(len(gram.correlations))
    # Columns that give the outcome exactly leave an effect of 0, up to rounding.
    effect = 0.0 if abs(slopes[TREATMENT]) < NEGLIGIBLE_VARIANCE else float(slopes[TREATMENT] * gram.effect_unit)
    on_treatment = identity[TREATMENT].copy()
    on_treatment[indices] = -_solve_least_squares(
        gram.correlations[np.ix_(indices, indices)], gram.correlations[indices, TREATMENT]
    )
    variation = on_treatment @ gram.correlations @ on_treatment
    degrees_of_freedom = problem.n_rows - len(indices) - 2
    if variation < NEGLIGIBLE_VARIANCE or degrees_of_freedom <= 0:
        return Mean(effect, np.inf, 1)
    to_residuals = np.stack([on_treatment, identity[OUTCOME] - slopes]) / gram.spreads
    influence, on_features = np.empty(problem.n_rows), to_residuals[:, FIRST_FEATURE:]
    for rows in split_row_chunks(
        problem.n_rows, max(problem.features.shape[1], 400)
    ):  # few enough to stay in the cache
        residuals = to_residuals[:, :FIRST_FEATURE] @ (problem.treatment[rows], problem.outcome[rows])
        residuals += (on_features @ problem.features[rows].T if indices else 0) - (to_residuals @ gram.centres)[:, None]
        influence[rows] = residuals[0] * residuals[1]
    mean = solve_score(LinearScore.from_values(influence, problem.weights, problem.groups))
    scale = np.sqrt((problem.n_rows - 1) / degrees_of_freedom) * gram.effect_unit / variation
    return Mean(effect, float(mean.standard_error * scale), mean.freedom)


def compute_partial_r_squared(problem: Problem, columns: Sequence[int]) -> dict[int, tuple[float, float]]:
    """Each column's partial R² with the treatment, given the other columns, and with the outcome, given all.

    The column that would confound most comes first.
    """
    correlations, indices = _compute_gram(problem).correlations, _get_feature_indices(problem, columns)

    def compute_shares(target: int, given: list[int]) -> list[float]:
        # The small ridge lets a column that others duplicate come out as adding nothing.
        inverse = np.linalg.inv(correlations[np.ix_(given, given)] + NEGLIGIBLE_VARIANCE * np.eye(len(given)))
        slopes = inverse @ correlations[given, target]
        left = max(float(1 - slopes @ correlations[given, target]), NEGLIGIBLE_VARIANCE)
        ends = np.cumsum([0, *(len(problem.columns[node].positions) for node in columns)])
        blocks = [slice(start, stop) for start, stop in pairwise(ends)]
        added = [abs(slopes[block] @ np.linalg.lstsq(inverse[block, block], slopes[block])[0]) for block in blocks]
        return [float(gain / (gain + left)) for gain in added]

    pairs = zip(compute_shares(TREATMENT, indices), compute_shares(OUTCOME, [*indices, TREATMENT]), strict=True)
    return dict(sorted(zip(columns, pairs, strict=True), key=lambda item: -item[1][0] * item[1][1]))


@frozen(eq=False)
class _Gram:
    """Weighted correlations, means and standard deviations of the treatment, the outcome and then every feature."""

    correlations: Array
    centres: Array
    spreads: Array

    @property
    def effect_unit(self) -> float:
        return self.spreads[OUTCOME] / self.spreads[TREATMENT]

    def compute_slopes(self, indices: list[int]) -> Array:
        """Column j holds the coefficients of variable j on the treatment and the features at `indices`."""
        with_treatment = self.correlations[TREATMENT]
        rest = self.correlations[indices] - np.outer(with_treatment[indices], with_treatment)
        slopes = np.zeros_like(self.correlations)
        slopes[indices] = _solve_least_squares(rest[:, indices], rest)
        slopes[TREATMENT] = with_treatment - with_treatment[indices] @ slopes[indices]
        return slopes


def _compute_gram(problem: Problem) -> _Gram:
    moments = compute_problem_moments(problem, range(problem.features.shape[1]), weighted=True)
    return _Gram(moments.correlations, moments.means, moments.spreads)


def _get_feature_indices(problem: Problem, columns: Iterable[int]) -> list[int]:
    return [FIRST_FEATURE + position for position in problem.positions(columns)]


def _solve_least_squares(covariances: Array, targets: Array) -> Array:
    """Least squares on standardised variables, leaving out directions in which they do not vary."""
    variances, directions = np.linalg.eigh(covariances)
    real = variances > NEGLIGIBLE_VARIANCE
    return directions[:, real] / variances[real] @ (directions[:, real].T @ targets)
