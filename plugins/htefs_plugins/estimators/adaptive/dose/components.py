"""The search for how the curve varies: `adaptive`'s search for modifiers, along a few shapes in the dose."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from attrs import evolve, frozen
from scipy.special import softmax

from htefs_core import Array, Selection
from htefs_plugins.shared.basis_regression.terms import CONSTANT
from htefs_plugins.shared.chunking import join_chunks
from htefs_plugins.shared.dose.likelihood import (
    CurveRegression,
    Likelihood,
    build_polynomial_directions,
    orthonormalize,
)
from htefs_plugins.shared.dose.nuisances import DoseNuisances

from .. import likelihood as modifier_likelihood
from ..levels import LevelPosterior, fit_level_posteriors
from ..posterior import EffectPosterior
from ..prognosis import Prognosis
from ..residuals import Residuals, compute_huber_weights, fit_noise_scale
from ..search import Search

# Factors on the prior odds that the curve varies along the first shape, and along each further one.
FIRST_SHAPE_ODDS, FURTHER_SHAPE_ODDS = 1.0, 0.15
SHAPE_COUNT = 3
# A shape is searched only if the earlier ones leave this share of it.
MIN_NOVEL_SHARE = 0.1
# From this probability of variation, the shape is fitted to the modifier function.
MIN_REFIT_PROBABILITY = 0.5
# The search is repeated if refitting the shape changes the fit beyond both of these, or if the interaction exceeds the
# third as a share of the noise, which it then inflated in the first search.
MAX_RELATIVE_CHANGE, MAX_CHANGE_CHI_SQUARE, MAX_INTERACTION_SHARE = 0.03, 4.0, 0.1
# The prior odds that the modifiers scale the average curve, against their having a shape of their own.
PROPORTIONAL_ODDS = 1.0


@frozen(eq=False)
class FittedComponent:
    """The curve of each row departs from the average by its `values` times `shape`."""

    shape: Array
    shape_covariance: Array
    posterior: EffectPosterior
    levels: Sequence[LevelPosterior]
    values: Array
    """Their weighted mean is 0."""
    offset: float
    """What was subtracted from the modifier function to centre it."""
    residualized_shape: Array

    @property
    def probability(self) -> float:
        """That the curve varies along this shape."""
        odds = [1 - self.posterior.probabilities[0], *(level.variation.probability for level in self.levels)]
        return float(1 - np.prod(1 - np.array(odds)))


@frozen(eq=False, slots=False)
class ComponentSearch:
    nuisances: DoseNuisances
    selection: Selection
    prognosis: Prognosis
    regression: CurveRegression
    """With precision weights."""

    @classmethod
    def from_noise(
        cls, nuisances: DoseNuisances, selection: Selection, prognosis: Prognosis, noise: Array
    ) -> ComponentSearch:
        """With inverse variances as weights, times Huber's weights for outliers. `noise` holds a fit's residuals."""
        get_scale, weights = (
            fit_noise_scale(nuisances.table, noise, prognosis.sample, prognosis.values),
            nuisances.weights,
        )
        scales = join_chunks(lambda rows: get_scale(rows) * np.ones(len(noise[rows])), len(noise), 50)
        if not (problem := nuisances.problem).is_probability:
            weights = weights * compute_huber_weights(
                noise / scales, nuisances.dose_residuals, weights, problem.outcome
            )
        return cls(nuisances, selection, prognosis, CurveRegression(nuisances, weights / scales**2, noise))

    def run(self) -> tuple[Array, list[FittedComponent]]:
        """The average curve, and the components in which the rows depart from it."""
        outcome = self.nuisances.outcome_residuals
        curve = self.nuisances.prior.compute_posterior(*self.regression.build_likelihood(outcome)).mean
        components = self._fit_components(curve, [curve])
        if not (evident := self._list_evident(components)):
            return curve, components

        # Until the weights are refitted, they take the rows with the largest effects for outliers.
        noise = outcome - self.nuisances.residualize_curve(curve) - sum_components(evident[:1])
        search = self.from_noise(self.nuisances, self.selection, self.prognosis, noise)
        curve, shape, covariance = search._fit_shapes(evident[0], [])
        refined = search._replace_shape(evident[0], shape, covariance)
        if len(evident) == 1 and search._has_converged(curve, refined):
            return curve, [refined, *(component for component in components if component is not evident[0])]

        first, *others = search._fit_components(curve, [shape, curve])
        if not (evident := search._list_evident([first, *others])):
            return curve, [first, *others]

        noise = outcome - self.nuisances.residualize_curve(curve) - sum_components(evident)
        search = self.from_noise(self.nuisances, self.selection, self.prognosis, noise)
        curve, shape, covariance = search._fit_shapes(evident[0], evident[1:])
        refined = search._replace_shape(evident[0], shape, covariance)
        return curve, [refined if component is evident[0] else component for component in (first, *others)]

    @cached_property
    def _metric(self) -> Array:
        """The inner product of curves."""
        return self.nuisances.compute_gram(self.regression.weights / self.regression.weights.sum())

    def _has_converged(self, curve: Array, component: FittedComponent) -> bool:
        """Whether a second search would see nearly the same residuals as the fit that gave `regression.noise`."""
        weights, noise, interaction = self.regression.weights, self.regression.noise, sum_components([component])
        change = self.nuisances.outcome_residuals - self.nuisances.residualize_curve(curve) - interaction - noise
        change_size, interaction_size, noise_size = (weights @ np.square(part) for part in (change, interaction, noise))
        tolerance = max(MAX_RELATIVE_CHANGE * interaction_size, MAX_CHANGE_CHI_SQUARE * noise_size / len(noise))
        return bool(interaction_size < MAX_INTERACTION_SHARE * noise_size and change_size < tolerance)

    def _replace_shape(self, component: FittedComponent, shape: Array, covariance: Array) -> FittedComponent:
        """The new shape keeps the old one's scale, and so does not undo the shrinkage of the modifier function."""
        direction = self._metric @ component.shape / (component.shape @ self._metric @ component.shape)
        if (scale := direction @ shape) <= 0:
            return component
        # The error of that scale is the modifier function's, which has a variance of its own.
        projection = (np.eye(len(shape)) - np.outer(shape / scale, direction)) / scale
        return evolve(
            component,
            shape=shape / scale,
            shape_covariance=projection @ covariance @ projection.T,
            residualized_shape=self.nuisances.residualize_curve(shape / scale),
        )

    def _fit_components(self, curve: Array, shapes: list[Array]) -> list[FittedComponent]:
        """Along `shapes` and then along polynomials, each orthogonal to the earlier ones."""
        outcome = self.nuisances.outcome_residuals - self.nuisances.residualize_curve(curve)
        shapes = [*shapes, *build_polynomial_directions(self.nuisances, self._metric, 2)]
        shapes = orthonormalize(shapes, self._metric, MIN_NOVEL_SHARE)[:SHAPE_COUNT]
        # The strongest goes first: with the dose's causes as modifiers, a weaker shape could absorb its signal.
        components: dict[int, FittedComponent] = {}
        for index in sorted(range(len(shapes)), key=lambda index: -self._screen_shape(shapes[index], outcome)):
            odds = FURTHER_SHAPE_ODDS if index else FIRST_SHAPE_ODDS
            components[index] = self._fit_component(
                shapes[index], outcome - sum_components([*components.values()]), odds
            )
        return [components[index] for index in range(len(shapes))]

    def _screen_shape(self, shape: Array, outcome: Array) -> float:
        """The largest chi-square of a single ramp as the modifier of `shape`."""
        ramps = self.prognosis.sample.ramps
        scores = (self.regression.weights * outcome * self.nuisances.residualize_curve(shape))[
            self.nuisances.table.sampled
        ]
        scores = (scores - scores.mean()) / (np.linalg.norm(scores) or 1.0)
        return float(np.max((ramps @ scores.astype(ramps.dtype)) ** 2 / (ramps.var(axis=1) + 1e-6), initial=0))

    def _fit_component(self, shape: Array, outcome: Array, odds: float) -> FittedComponent:
        nuisances, prognosis, selection = self.nuisances, self.prognosis, self.selection
        regressor, weights = nuisances.residualize_curve(shape), self.regression.weights
        unit = float(np.sqrt(np.average(self.regression.noise**2, weights=weights))) or 1.0
        scores, precision = weights * regressor * outcome / unit, weights * regressor**2
        noise = weights * regressor * self.regression.noise / unit
        variance = max(noise @ noise / precision.sum(), 1e-7)
        scores, precision, noise = ((values / variance).astype(np.float32) for values in (scores, precision, noise))
        residuals = Residuals(scores, precision, noise, 0.0, unit)
        likelihood = modifier_likelihood.Likelihood(
            nuisances.table, prognosis.sample, prognosis.values, residuals, nuisances.cluster_ids
        )
        # Columns that an earlier screen dropped were tried too.
        odds *= (len(selection.modifiers) + 1) / (len(selection.modifiers) + 1 + len(selection.dropped_as_needless))
        posterior = Search.from_likelihood(likelihood, prognosis.weights, odds, None, prognosis.found).run()
        levels = fit_level_posteriors(likelihood, posterior, selection.modifiers)
        values = likelihood.evaluate([CONSTANT, *posterior.terms], posterior.get_coefficients())
        for level in levels:
            position = nuisances.problem.positions(nuisances.table.columns)[level.effects.input]
            values = values + level.effects.means[nuisances.problem.features[:, position].astype(np.intp)]
        offset = float(np.average(values, weights=nuisances.weights))
        return FittedComponent(
            shape, np.zeros((len(shape),) * 2), posterior, levels, values - offset, offset, regressor
        )

    def _list_evident(self, components: Sequence[FittedComponent]) -> list[FittedComponent]:
        """The components that probably vary, the largest first."""
        evident = [
            component
            for component in components
            if component.probability >= MIN_REFIT_PROBABILITY and np.ptp(component.values)
        ]
        return sorted(evident, key=lambda component: -self.regression.weights @ np.square(component.values))

    def _fit_shapes(self, largest: FittedComponent, others: Sequence[FittedComponent]) -> tuple[Array, Array, Array]:
        """The average curve, the shape that the largest component's modifier scales, and that shape's covariance.

        It averages two models: the shape is a multiple of the curve, so that both inform one estimate; or it is free.
        """
        regression, prior = self.regression, self.nuisances.prior
        outcome, modifier = self.nuisances.outcome_residuals, largest.values
        # About its precision-weighted mean, the modifier's regression is orthogonal to the curve's.
        centre = np.average(modifier, weights=regression.weights * self.nuisances.dose_residuals**2)
        # A modifier that also predicts the dose would otherwise pass for curvature.
        controls = [
            (modifier - centre) * largest.residualized_shape,
            *(sum_components([component]) for component in others),
        ]
        main = regression.build_likelihood(outcome, controls=controls)
        curve = prior.compute_posterior(*main)
        residuals = outcome - self.nuisances.residualize_curve(curve.mean) - sum_components(others)
        interaction = regression.build_likelihood(residuals, modifier - centre)
        shape = prior.compute_posterior(*interaction)

        # The direction in which the two share a shape, as an angle between the standardized estimates.
        scale = np.sqrt(np.trace(main.gram) / np.trace(interaction.gram))
        estimates = np.array([curve.mean, shape.mean / scale])
        vectors = np.linalg.eigh(estimates @ main.gram @ estimates.T)[1][:, -1] * [1, scale]
        joint = Likelihood(
            vectors[0] ** 2 * main.gram + vectors[1] ** 2 * interaction.gram,
            vectors[0] * main.links + vectors[1] * interaction.links,
        )
        shared = prior.compute_posterior(*joint)
        angle_penalty = np.log1p(np.pi / 2 * shared.mean @ joint.gram @ shared.mean) / 2
        free_evidence = np.logaddexp(0, curve.log_odds) + shape.log_odds
        probability = softmax([np.log(PROPORTIONAL_ODDS) + shared.log_odds - angle_penalty, free_evidence])[0]
        mean_shape = probability * vectors[1] * shared.mean + (1 - probability) * shape.mean
        mean_curve = probability * vectors[0] * shared.mean + (1 - probability) * curve.mean
        difference = vectors[1] * shared.mean - shape.mean
        covariance = probability * vectors[1] ** 2 * shared.covariance + (1 - probability) * shape.covariance
        covariance += probability * (1 - probability) * np.outer(difference, difference)
        return mean_curve - centre * mean_shape, mean_shape, covariance


def sum_components(components: Sequence[FittedComponent]) -> Array:
    """The components' part of the outcome's residuals."""
    return sum((component.values * component.residualized_shape for component in components), np.zeros(1))
