"""Fits the effect model on the cross-fitted nuisances."""

import numpy as np
from attrs import evolve

from htefs_core import Array, Problem, Selection
from htefs_plugins.shared.chunking import join_chunks
from htefs_plugins.shared.effects import get_effect_limit
from htefs_plugins.shared.intervals import compute_student_quantile
from htefs_plugins.shared.nuisance import Mean, Scores, doubly_robust
from htefs_plugins.shared.nuisance.cross_fitting import CrossFittedNuisances
from htefs_plugins.shared.nuisance.design_matrix import NuisanceDesignMatrix
from htefs_plugins.shared.rounding import find_roundest_number

from .effects import AdaptiveEffects, RowEffects
from .levels import LevelPosterior, fit_level_posteriors
from .likelihood import Likelihood
from .mediation import MediationPrior
from .posterior import EffectPosterior
from .prognosis import Prognosis, fit_proportional_shape
from .residuals import Residuals
from .search import Search
from .summary import compress_posterior, select_named_modifiers, summarize_variation

# The effect is said to vary when that is at least this probable.
MIN_VARIATION_PROBABILITY = 0.7
# The chi-square up to which a difference between two averages counts as sampling error.
GAP_CHI_SQUARE_THRESHOLD = 4.0
# Effects are held within their range in all but the outermost rows, widened at each end by a share of it.
TRIMMED_ROW_COUNT, RANGE_MARGIN = 1, 0.5
SCATTERED = "Many columns each move the effect a little. Only those that move it most are named as modifiers."


def fit_effects(problem: Problem, selection: Selection, follow_paths: bool) -> AdaptiveEffects:
    scores, fitted = doubly_robust(problem, selection.kept), CrossFittedNuisances.from_problem(problem, selection.kept)
    table, average, limit = fitted.table, scores.mean(), get_effect_limit(problem)
    weights = {j: weight for j, weight in table.input_weights.items() if table.owners[j] in selection.modifiers}
    prognosis = Prognosis.from_outcome_model(fitted.outcome_model, weights)
    mediation_prior = MediationPrior.fit(table, selection, average, weights) if follow_paths else None
    posterior, levels = _fit_posterior(table, selection, scores, prognosis, mediation_prior)

    probe = prognosis.sample.take_probe()
    rows = evolve(
        compress_posterior(posterior, mediation_prior.regression if mediation_prior else None, prognosis),
        levels=[level.effects for level in levels],
    )
    # The paths' average is independent of the doubly robust one. The residuals' is a more precise version of it.
    gap_variance = average.standard_error**2 + (1 if mediation_prior else -1) * posterior.moments.level_variance
    rows, effects = _shift_toward_average(rows, table, scores, average, gap_variance, posterior.moments.level_variance)
    effects.partition([TRIMMED_ROW_COUNT, -1 - TRIMMED_ROW_COUNT])
    low, high = effects[[TRIMMED_ROW_COUNT, -1 - TRIMMED_ROW_COUNT]]
    low, high = np.clip([low - RANGE_MARGIN * (high - low), high + RANGE_MARGIN * (high - low)], -limit, limit).tolist()
    variation = summarize_variation(
        posterior, probe, average.standard_error, levels, mediation_prior.variation if mediation_prior else None
    )
    result = AdaptiveEffects(
        rows=rows,
        owners=table.owners,
        bounds=(low, high),
        limit=limit if np.isfinite(limit) else None,
        average=float(np.clip(average.value, -limit, limit)),
        standard_error=average.standard_error,
        freedom=average.freedom,
        critical_value=float(compute_student_quantile(average.freedom)),
        variation=variation,
        modifiers=[],
        population=scores.population,
        notes=[*scores.notes, *([mediation_prior.note] if mediation_prior else [])],
        outcome_range=_compute_rounded_range(problem.outcome),
    )
    if variation.probability < MIN_VARIATION_PROBABILITY:
        return result
    named, is_scattered = select_named_modifiers(result.contributions(probe[:-1].T), posterior, table.owners)
    return evolve(result, modifiers=named, notes=[*result.notes, *([SCATTERED] if is_scattered else [])])


def _compute_rounded_range(outcome: Array) -> float | None:
    """Rounded down by under 1%, so that a saved model does not disclose the extreme rows' values."""
    outcome_range = float(np.ptp(outcome))
    return find_roundest_number(0.99 * outcome_range, outcome_range) if outcome_range else None


def _fit_posterior(
    table: NuisanceDesignMatrix,
    selection: Selection,
    scores: Scores,
    prognosis: Prognosis,
    mediation_prior: MediationPrior | None,
) -> tuple[EffectPosterior, list[LevelPosterior]]:
    """The posterior of the effect or, with a `mediation_prior`, of its departure from that."""
    residuals = Residuals.from_scores(table, scores, prognosis.sample, prognosis.values)
    # Columns that an earlier screen left out were tried too, so those that are left count for less.
    left_out = len(selection.dropped_as_needless)
    odds = 1 - left_out / (len(selection.modifiers) + 1 + left_out)
    if mediation_prior:
        residuals, odds = (
            residuals.subtract_effects(mediation_prior.regression(prognosis.sample.inputs)),
            odds * mediation_prior.odds,
        )
    likelihood = Likelihood(table, prognosis.sample, prognosis.values, residuals, scores.groups)
    proportional = None if mediation_prior else fit_proportional_shape(table, scores, prognosis.sample)
    posterior = Search.from_likelihood(likelihood, prognosis.weights, odds, proportional, prognosis.found).run()
    if mediation_prior:
        posterior = evolve(posterior, moments=mediation_prior.shrink_level(posterior.moments))
    return posterior, fit_level_posteriors(likelihood, posterior, selection.modifiers)


def _shift_toward_average(
    rows: RowEffects,
    table: NuisanceDesignMatrix,
    scores: Scores,
    average: Mean,
    gap_variance: float,
    level_variance: float,
) -> tuple[RowEffects, Array]:
    """Shift the effects toward the AIPW average by the difference beyond sampling error. Also return the rows'.

    Their own level is the more precise, but only as far as the models of the variation and of the noise are right.
    """
    width = len(rows.effect.basis) + table.arm
    effects = join_chunks(
        lambda chunk: rows.compute_moments(table.get_inputs(chunk)[:-1].T, False)[0], len(table.weights), width
    )
    gap = average.value - effects @ scores.weights / scores.weights.sum()
    shift = gap * max(1 - GAP_CHI_SQUARE_THRESHOLD * max(gap_variance, 0) / (gap**2 + 1e-300), 0)
    uncertainty = max(average.standard_error**2 / 2 - level_variance, 0) + min(shift**2, average.standard_error**2)
    moved = evolve(rows, effect=rows.effect.add_constant(shift), variance=float(rows.variance + uncertainty))
    return moved, np.add(effects, shift, out=effects)
