"""Robinson's transformation: the outcome's residual is the effect times the treatment's residual, plus noise."""

from collections.abc import Callable

import numpy as np
from attrs import evolve, frozen

from htefs_core import OUTCOME, Array
from htefs_plugins.shared.basis_regression.dictionary import BasisDictionary
from htefs_plugins.shared.basis_regression.model import Kind, Sample, fit_ridge, list_smooth_terms
from htefs_plugins.shared.basis_regression.terms import Term
from htefs_plugins.shared.chunking import join_chunks
from htefs_plugins.shared.nuisance import Scores
from htefs_plugins.shared.nuisance.design_matrix import NuisanceDesignMatrix

# No row's noise is taken to be less than the first, or more than the second, times the usual size.
SIZE_BOUNDS = (0.5, 5.0)
# Nor the variance of a 0/1 outcome less than this share of the usual one.
MIN_VARIANCE = 0.15
# Rows count for less beyond this many standard deviations times the root of the number of rows.
HUBER, MIN_BOUND = 0.03, 1.5
# The most of an amount's total that those rows may hold.
TAIL_SHARE = 0.1
# The chi-square at which the arms are taken to differ in their tails.
TAIL_CHI_SQUARE_THRESHOLD = 5.0


@frozen(eq=False)
class Residuals:
    """The log likelihood of effects `tau` is the sum of `scores * tau - precision * tau**2 / 2`.

    The arrays are in single precision, and so `tau` is the effect less `origin`, over `unit`.
    """

    scores: Array
    precision: Array
    noise: Array
    """The scores less what the nuisances' own effect explains of them, for sandwich variances."""
    origin: float
    unit: float

    @classmethod
    def from_scores(cls, table: NuisanceDesignMatrix, scores: Scores, sample: Sample, prognosis: Array) -> Residuals:
        """`sample` has the modifiers' dictionary, with the prognosis as its last input."""
        problem, sizes = table.problem, _fit_noise_sizes(table, scores, sample, prognosis)
        unit = float(problem.outcome[table.sampled].std() or problem.outcome.std()) or 1.0
        origin = float(np.diff(scores.expected[table.sampled].mean(axis=0))[0])

        def standardised(rows: slice) -> Array:
            effects = scores.expected[rows, 1] - scores.expected[rows, 0] - origin
            noise, treatment_residual = scores.residuals[rows] / unit, problem.treatment[rows] - scores.propensity[rows]
            size = sizes(rows)
            return np.array([noise / size, treatment_residual / size, effects / unit], np.float32)

        noise, precision, effects = join_chunks(standardised, problem.n_rows, 50)
        weights = table.weights.astype(np.float32)
        if problem.kind(OUTCOME) != "binary":
            weights *= compute_huber_weights(noise, precision, weights, problem.outcome)
            noise -= np.average(noise, weights=weights)
        weights *= precision
        noise *= weights
        precision *= weights
        # An outcome with no noise at all still needs a scale.
        variance = max(np.square(noise).sum(dtype=float) / precision.sum(dtype=float), 1e-7)
        noise /= variance
        precision /= variance
        effects *= precision
        effects += noise
        return cls(effects, precision, noise, origin, unit)

    def subtract_effects(self, effects: Array) -> Residuals:
        """`effects` are in the outcome's units."""
        return evolve(self, scores=self.scores - self.precision * (effects / self.unit).astype(np.float32))


def _fit_noise_sizes(
    table: NuisanceDesignMatrix, scores: Scores, sample: Sample, prognosis: Array
) -> Callable[[slice], Array | float]:
    """The standard deviation of some rows' noise over the usual one. It must not depend on a row's own arm."""
    if table.problem.kind(OUTCOME) == "binary":

        def variances(rows: slice | Array) -> Array:
            risk = ((scores.expected[rows, 0] + scores.expected[rows, 1]) / 2).clip(0, 1)
            return risk * (1 - risk) + 1e-12

        typical = variances(table.sampled).mean()
        return lambda rows: np.sqrt(MIN_VARIANCE + (1 - MIN_VARIANCE) * variances(rows) / typical)
    return fit_noise_scale(table, scores.residuals, sample, prognosis)


def fit_noise_scale(
    table: NuisanceDesignMatrix, residuals: Array, sample: Sample, prognosis: Array
) -> Callable[[slice], Array | float]:
    """A regression of the absolute `residuals`, relative to their mean, on the modifiers and the prognosis."""
    sizes, weights = np.abs(residuals[table.sampled]), table.weights[table.sampled]
    if not (usual := np.average(sizes, weights=weights)) or not len(sample.dictionary.inputs):
        return lambda rows: 1.0
    target = np.minimum(sizes / usual, 2 * SIZE_BOUNDS[1]) - 1
    noise = np.var(target) * table.compute_design_effect(target) + 1e-12
    regression = fit_ridge(sample, _list_noise_terms(sample.dictionary, table.arm), target, weights, noise).prune_terms(
        0.1
    )
    coefficients = regression.ridge.coefficients.astype(np.float32)
    return lambda rows: (1 + coefficients @ regression.basis.evaluate_float32(table.get_inputs(rows, prognosis))).clip(
        *SIZE_BOUNDS
    )


def _list_noise_terms(dictionary: BasisDictionary, prognosis: int) -> dict[Term, int]:
    terms = list_smooth_terms(dictionary)
    if prognosis in dictionary.indices:
        terms |= dict.fromkeys([(dictionary.get_line(prognosis),), *dictionary.list_curves(prognosis)], Kind.CARRIED)
    return terms


def compute_huber_weights(
    residuals: Array, treatment_residuals: Array, weights: Array, outcome: Array
) -> Array | float:
    """Less for rows beyond a bound that grows with the rows, unless the arms differ in their tails."""
    spread = np.sqrt(np.average(residuals**2, weights=weights))
    bound = float(max(HUBER * np.sqrt(np.count_nonzero(weights)), MIN_BOUND) * spread)
    tails = np.flatnonzero(np.abs(residuals) > bound)
    if outcome.min() >= 0:
        # The effect on an amount is usually a ratio, so the rows that are cut may hold only a little of the total.
        tails = tails[np.argsort(-np.abs(residuals[tails]))]
        allowed = np.cumsum(weights[tails] * outcome[tails]) <= TAIL_SHARE * np.einsum("i,i", weights, outcome)
        bound, tails = max(bound, float(np.abs(residuals[tails[~allowed]]).max(initial=0))), tails[allowed]
    contributions = weights[tails] * treatment_residuals[tails] * np.sign(residuals[tails])
    if contributions.sum() ** 2 >= TAIL_CHI_SQUARE_THRESHOLD * contributions @ contributions:
        return 1.0
    bound = max(bound, 1e-30)
    return bound / np.maximum(np.abs(residuals), bound)
