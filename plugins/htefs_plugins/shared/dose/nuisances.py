"""Robinson's transformation for a dose: the outcome and every basis function, less their conditional means."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from attrs import evolve, frozen

from htefs_core import Array, InputError, Problem, wording
from htefs_plugins.shared.basis_regression.model import (
    fit_ridge,
    list_smooth_terms,
)
from htefs_plugins.shared.chunking import compute_weighted_gram, join_chunks, sum_chunks
from htefs_plugins.shared.nuisance.cross_fitting import CrossFittedNuisances
from htefs_plugins.shared.nuisance.design_matrix import NuisanceDesignMatrix
from htefs_plugins.shared.nuisance.scores import list_nuisance_notes
from htefs_plugins.shared.regression.moments import get_row_weights

from . import get_doses
from .basis import DoseBasis
from .fixed_effects import FixedEffects
from .index import DoseIndex, fit_dose_index, transform_doses
from .shapes import ShapePrior

# With less of the dose's variance left by the covariates, errors of the nuisance models dominate the estimate.
MIN_UNEXPLAINED_SHARE = 0.02
# The conditional variance of the dose is held within these multiples of its mean, since scores divide by it.
VARIANCE_RATIO_BOUNDS = (0.2, 10.0)
ROWS_PER_CONTROL_KNOT, MAX_CONTROL_KNOT_COUNT = 150, 16


@frozen(eq=False, slots=False)
class DoseNuisances:
    """`outcome_residuals = increments(x) @ basis_residuals + noise`, where `increments(x)` is the curve at x."""

    problem: Problem
    outcome_nuisances: CrossFittedNuisances
    """Those of the outcome less a pilot curve, with the coarsened dose as the treatment."""
    basis: DoseBasis
    prior: ShapePrior
    pilot_curve: Array
    index: DoseIndex | None
    """Of the dose's location. None if the covariates do not predict it."""
    basis_residuals: Array
    """Intervals by rows, in single precision."""
    outcome_residuals: Array
    dose_variances: Array
    """The conditional variance of each row's dose."""
    fixed_effects: FixedEffects

    @property
    def table(self) -> NuisanceDesignMatrix:
        return self.outcome_nuisances.table

    @property
    def weights(self) -> Array:
        return self.table.weights

    @property
    def cluster_ids(self) -> Array | None:
        return self.outcome_nuisances.groups

    @property
    def doses(self) -> Array:
        return get_doses(self.problem)

    @cached_property
    def dose_residuals(self) -> Array:
        return self.residualize_curve(self.basis.widths)

    @cached_property
    def unexplained_share(self) -> float:
        """The share of the dose's variance that the covariates do not explain."""
        centred = self.doses - np.average(self.doses, weights=self.weights)
        return min(float(self.weights @ self.dose_residuals**2 / (self.weights @ centred**2)), 1.0)

    def check_identification(self) -> None:
        """Raise InputError if the covariates almost determine the dose."""
        if self.unexplained_share >= MIN_UNEXPLAINED_SHARE:
            return
        problem, rows = self.problem, self.table.sampled
        correlations = {
            problem.label(node): abs(np.corrcoef(problem.values(node)[rows], self.doses[rows])[0, 1])
            for node in (self.index.list_columns(self.table) if self.index else [])
        }
        labels = [*self.fixed_effects.codes, *sorted(correlations, key=lambda label: -correlations[label])]
        raise InputError(
            f"The covariates almost determine the dose {problem.treatment_label!r}: "
            f"{wording.names(labels, 5, '`')} explain{'s' * (len(labels) == 1)} {1 - self.unexplained_share:.1%} of "
            f"its variance, and the limit is {1 - MIN_UNEXPLAINED_SHARE:.0%}. Similar rows do not receive different "
            "doses, so its effect cannot be separated from theirs. If one of these columns was measured after the dose "
            "or is computed from it, declare it with --post or post=."
        )

    def list_notes(self) -> list[str]:
        labels = wording.names(self.fixed_effects.codes, quote="`")
        notes = [f"The levels of {labels} differ in their doses, so rows are compared only within a level."]
        return [*list_nuisance_notes(self.table.problem, self.outcome_nuisances), *(notes if labels else [])]

    def residualize_curve(self, increments: Array) -> Array:
        """A curve at each row's dose, less its conditional mean."""
        return join_chunks(lambda rows: increments @ self.basis_residuals[:, rows], len(self.weights), self.basis.size)

    def compute_gram(self, weights: Array) -> Array:
        """The weighted sums of products of `basis_residuals`."""

        def compute_sums(rows: slice) -> list[Array]:
            return [compute_weighted_gram(self.basis_residuals[:, rows].astype(float), weights[rows])]

        return sum_chunks(compute_sums, len(weights), self.basis.size)[0]

    def compute_links(self, values: Array) -> Array:
        """`basis_residuals @ values`, in double precision."""
        return sum_chunks(lambda rows: [self.basis_residuals[:, rows] @ values[rows]], len(values), self.basis.size)[0]


def fit_dose_nuisances(problem: Problem, adjusters: Iterable[int]) -> DoseNuisances:
    """The result is cached on `problem`."""
    columns = tuple(sorted(adjusters))
    return problem.memo(("dose nuisances", columns), lambda: _fit_nuisances(problem, columns))


def _fit_nuisances(problem: Problem, columns: Sequence[int]) -> DoseNuisances:
    doses = get_doses(problem)
    basis = DoseBasis.from_doses(doses)
    prior = ShapePrior.from_doses(basis, doses[:: 1 + len(doses) // 100_000])
    pilot = _fit_pilot_curve(NuisanceDesignMatrix(problem, columns, get_row_weights(problem)), basis, prior)
    detrended = problem.outcome - basis.interpolate(pilot, doses)
    # An estimator's own model of the dose is a regressor, which gives no propensity for the coarsened dose.
    coarsened = evolve(problem.with_outcome(detrended), options={**problem.options, "propensity_model": None})
    fitted = CrossFittedNuisances.from_problem(coarsened, columns)
    table, (lower, higher) = fitted.table, fitted.expected
    baseline = lower + fitted.propensity * (higher - lower)

    target = transform_doses(doses)
    fixed_effects = FixedEffects.from_table(table, target)
    location = fit_dose_index(table, target)
    controls = [np.ones(len(doses)), *fixed_effects.build_controls()]
    if location:
        controls += [*_build_ramps(location.values), *_build_ramps(baseline, 2)]
    location_controls = fixed_effects.demean(np.array(controls))
    deviations = np.abs(_partial_out(fixed_effects.demean(doses[None]), location_controls, table.weights)[0])
    spread = fit_dose_index(table, np.sqrt(deviations / (deviations.mean() or 1.0)), search=False)
    if spread:
        controls += _build_ramps(spread.values, 3)
    controls_matrix = fixed_effects.demean(np.array(controls))

    residuals = np.empty((basis.size, len(doses)), np.float32)
    block_size = max(10_000_000 // len(doses), 1)
    for start in range(0, basis.size, block_size):
        block = DoseBasis(basis.knots[start : start + block_size + 1], False, False).evaluate(doses)
        residuals[start : start + block_size] = _partial_out(
            fixed_effects.demean(block), controls_matrix, table.weights
        )
    # The pilot curve is added back, which `baseline` was fitted without.
    outcome = fixed_effects.demean((problem.outcome - baseline)[None])
    outcome_residuals = _partial_out(outcome, controls_matrix, table.weights)[0]
    variances = _fit_variances(deviations, [index.values for index in (location, spread) if index], table.weights)
    return DoseNuisances(
        problem, fitted, basis, prior, pilot, location, residuals, outcome_residuals, variances, fixed_effects
    )


def _fit_pilot_curve(table: NuisanceDesignMatrix, basis: DoseBasis, prior: ShapePrior) -> Array:
    """A first curve, by backfitting with a ridge regression. Removing it makes the outcome model more precise."""
    rows = table.sampled
    sample, weights = table.sample.select_subset(list(table.input_weights)), table.weights[rows]
    doses, outcome = get_doses(table.problem)[rows], table.problem.outcome[rows]
    terms = list_smooth_terms(sample.dictionary, curved=False)
    outcome = outcome - outcome.mean()
    fits = [fit_ridge(sample, terms, target, weights)(sample.inputs) for target in (transform_doses(doses), outcome)]
    dose_fit, outcome_fit = fits
    controls = np.array([np.ones(len(doses)), *(_build_ramps(dose_fit, 3) if np.ptp(dose_fit) else []), outcome_fit])
    values = _partial_out(np.vstack([basis.evaluate(doses), outcome]), controls, weights)
    gram = compute_weighted_gram(values, weights)
    gram /= gram[-1, -1] / len(doses) or 1.0
    return prior.compute_posterior(gram[:-1, :-1], gram[-1, :-1]).mean


def _build_ramps(values: Array, count: int | None = None) -> list[Array]:
    """A piecewise linear basis of `values` with `count` pieces, or as many as the rows allow."""
    count = count or int(np.clip(np.sqrt(len(values) / ROWS_PER_CONTROL_KNOT) + 2, 3, MAX_CONTROL_KNOT_COUNT))
    knots = np.unique(np.quantile(values, (1 - np.cos(np.linspace(0, np.pi, count + 1))) / 2))
    return list(DoseBasis(knots, False, False).evaluate(values))


def _partial_out(values: Array, controls: Array, weights: Array) -> Array:
    """The residuals of each row of `values` in a weighted regression on the rows of `controls`."""
    scales = np.sqrt(np.square(controls) @ weights) + 1e-12
    weighted = controls * weights / scales[:, None]
    coefficients = np.linalg.lstsq(weighted @ controls.T / scales, weighted @ values.T, rcond=1e-10)[0]
    return values - (coefficients.T / scales) @ controls


def _fit_variances(deviations: Array, indices: Sequence[Array], weights: Array) -> Array:
    controls = np.array([np.ones(len(deviations)), *(ramp for index in indices for ramp in _build_ramps(index, 2))])
    squares = np.square((deviations - _partial_out(deviations[None], controls, weights)[0]).clip(0))
    squares = (squares / (np.average(squares, weights=weights) or 1.0)).clip(*VARIANCE_RATIO_BOUNDS)
    return squares * np.average(deviations**2 / squares, weights=weights)
