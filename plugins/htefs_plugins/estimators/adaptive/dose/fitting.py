"""From the nuisances of a dose to the fitted surface."""

from collections.abc import Sequence

import numpy as np
from attrs import evolve

from htefs_core import Array, LinearScore, Problem, Selection
from htefs_plugins.shared.chunking import sum_chunks
from htefs_plugins.shared.dose.likelihood import CurveRegression
from htefs_plugins.shared.dose.nuisances import DoseNuisances, fit_dose_nuisances
from htefs_plugins.shared.dose.response import Curve, DoseResponse
from htefs_plugins.shared.dose.scores import DoseScores
from htefs_plugins.shared.variance import solve_score

from ..fitting import MIN_VARIATION_PROBABILITY, RANGE_MARGIN
from ..prognosis import Prognosis
from ..summary import compress_posterior, select_named_modifiers
from .components import ComponentSearch, FittedComponent, sum_components
from .distribution import find_dose_support, find_empty_ranges, fit_dose_distribution
from .effects import Component, DoseEffects

# The squared distance in standard errors that chance explains between the precision-weighted and unweighted curves.
CHANCE_SQUARED_DISTANCE = 4.0
# After the first, a component is kept only if the curve varies along its shape with this probability.
MIN_COMPONENT_PROBABILITY = 0.1


def fit_dose_effects(problem: Problem, selection: Selection) -> DoseEffects:
    """The result is cached on `problem`, since the analyses use it as their outcome model."""
    key = ("dose effects", selection.kept, selection.modifiers, len(selection.dropped_as_needless))
    return problem.memo(key, lambda: _fit_effects(problem, selection))


def _fit_effects(problem: Problem, selection: Selection) -> DoseEffects:
    nuisances = fit_dose_nuisances(problem, selection.kept)
    nuisances.check_identification()
    table, outcome = nuisances.table, nuisances.outcome_residuals
    input_weights = {j: weight for j, weight in table.input_weights.items() if table.owners[j] in selection.modifiers}
    prognosis = Prognosis.from_outcome_model(nuisances.outcome_nuisances.outcome_model, input_weights)

    noise = outcome - nuisances.residualize_curve(nuisances.pilot_curve)
    curve, fitted = ComponentSearch.from_noise(nuisances, selection, prognosis, noise).run()
    fitted = [fitted[0], *(component for component in fitted[1:] if component.probability > MIN_COMPONENT_PROBABILITY)]

    components = [_build_component(component, prognosis) for component in fitted]
    effects = DoseEffects(
        response=_build_response(nuisances, curve, fitted),
        components=components,
        distribution=fit_dose_distribution(nuisances),
        owners=table.owners,
        average=np.nan,
        standard_error=np.nan,
        freedom=np.nan,
        variation_probability=float(1 - np.prod([1 - component.probability for component in fitted])),
        modifiers=_name_modifiers(fitted, components, prognosis, table.owners),
        notes=nuisances.list_notes(),
    )
    average = solve_score(DoseScores(nuisances, effects, selection.kept).slope)
    response = evolve(effects.response, freedom=min(effects.response.freedom, average.freedom))
    return evolve(
        effects,
        response=response,
        average=average.value,
        standard_error=average.standard_error,
        freedom=average.freedom,
    )


def _build_component(fitted: FittedComponent, prognosis: Prognosis) -> Component:
    rows = compress_posterior(fitted.posterior, None, prognosis)
    # The level's error belongs to the average curve.
    variance = max(rows.variance - fitted.posterior.moments.level_variance, 0.0)
    levels = [level.effects for level in fitted.levels]
    rows = evolve(rows, effect=rows.effect.add_constant(-fitted.offset), levels=levels, variance=float(variance))
    low, high = np.partition(fitted.values, [1, -2])[[1, -2]].tolist()
    shape = Curve.from_covariance(fitted.shape, fitted.shape_covariance, np.zeros(len(fitted.shape)))
    return Component(rows, (low - RANGE_MARGIN * (high - low), high + RANGE_MARGIN * (high - low)), shape)


def _build_response(nuisances: DoseNuisances, curve: Array, components: Sequence[FittedComponent]) -> DoseResponse:
    """The band comes from the unweighted, nonparametric fit, which holds if the models of noise and shape are wrong."""
    problem, basis, weights, doses = nuisances.problem, nuisances.basis, nuisances.weights, nuisances.doses
    outcome = nuisances.outcome_residuals - sum_components(components)
    noise = outcome - nuisances.residualize_curve(curve)
    regression = CurveRegression(nuisances, weights, noise)
    likelihood = regression.build_likelihood(outcome)
    difference = nuisances.prior.compute_posterior(*likelihood).mean - curve
    squared_distance = difference @ likelihood.gram @ difference + 1e-300
    curve = curve + difference * max(1 - CHANCE_SQUARED_DISTANCE / squared_distance, 0)

    # A slope that varies with the expected dose would pass for curvature, whether or not the search detected it.
    expected_doses = doses - nuisances.dose_residuals
    tilt = (expected_doses - np.average(expected_doses, weights=weights)) * nuisances.dose_residuals
    controls = [tilt] if nuisances.index or nuisances.fixed_effects.codes else []
    flexible = nuisances.prior.compute_posterior(
        *regression.build_likelihood(outcome, controls=controls), nonparametric=True
    )
    covariance = flexible.covariance + np.outer(flexible.mean - curve, flexible.mean - curve)
    baseline = problem.outcome.copy()
    for component in components:
        shape_values = basis.interpolate(component.shape, doses)
        baseline -= component.values * (shape_values - np.average(shape_values, weights=weights))
        # The mean of the modifier function over the population is itself estimated.
        mean = solve_score(LinearScore.from_values(component.values, weights, nuisances.cluster_ids))
        covariance += mean.standard_error**2 * np.outer(component.shape, component.shape)
    level = solve_score(
        LinearScore.from_values(baseline - basis.interpolate(curve, doses), weights, nuisances.cluster_ids)
    )
    # That variation also moves the level, since a common dose is a larger change for some rows than for others.
    shifts = tilt * noise / np.average(nuisances.dose_residuals**2, weights=weights)
    shift = solve_score(LinearScore.from_values(shifts, weights, nuisances.cluster_ids))
    (ramp_sums,) = sum_chunks(lambda rows: [basis.evaluate(doses[rows]) @ weights[rows]], len(doses), basis.size)
    support = find_dose_support(nuisances)
    return DoseResponse(
        basis=basis,
        curve=Curve.from_covariance(curve, covariance, flexible.step_variances),
        mean_ramps=ramp_sums / weights.sum(),
        level=float(np.average(baseline, weights=weights)),
        level_variance=level.standard_error**2 + shift.standard_error**2 + shift.value**2,
        freedom=level.freedom,
        support=support,
        excluded_ranges=find_empty_ranges(nuisances, support),
        outcome_bounds=(0.0, 1.0) if problem.is_probability else None,
    )


def _name_modifiers(
    fitted: Sequence[FittedComponent], components: Sequence[Component], prognosis: Prognosis, owners: Sequence[int]
) -> list[int]:
    features, owner_array, nodes = prognosis.sample.take_probe()[:-1].T, np.array(owners), []
    for fit, component in zip(fitted, components, strict=True):
        if fit.probability >= MIN_VARIATION_PROBABILITY:
            shares = component.modifier.compute_contributions(features)
            used = {owners[j] for j in component.modifier.find_used_inputs() if j < len(owners)}
            contributions = {node: shares[owner_array == node].sum(axis=0) for node in sorted(used)}
            nodes += select_named_modifiers(contributions, fit.posterior, owners)[0]
    return list(dict.fromkeys(nodes))
