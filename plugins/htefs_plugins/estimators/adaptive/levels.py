"""The effect of each level of a pooled column, partly pooled by a normal hierarchy of unknown spread."""

from collections.abc import Collection

import numpy as np
from attrs import frozen

from htefs_core import Array
from htefs_plugins.shared.basis_regression.terms import CONSTANT

from .effects import LevelEffects, Variation
from .likelihood import Likelihood
from .posterior import EffectPosterior

PRIOR_ODDS = 0.15
# Where the level's number lies among the features of a pooled column.
NUMBER = 2
# The levels' variance, as a multiple of the least that the data could show.
SPREADS = 2.0 ** np.arange(-1, 14)
SPREAD_PRIOR = 1 / np.maximum(np.arange(len(SPREADS)) - 3, 1)


@frozen(eq=False)
class LevelPosterior:
    effects: LevelEffects
    variation: Variation


def fit_level_posteriors(
    likelihood: Likelihood, effect_fit: EffectPosterior, modifiers: Collection[int]
) -> list[LevelPosterior]:
    """For each pooled column in turn, from what the terms and the earlier columns leave."""
    table, problem = likelihood.table, likelihood.table.problem
    pooled = [node for node in modifiers if problem.columns[node].pooled and len(problem.positions([node])) > NUMBER]
    if not pooled:
        return []
    residuals = likelihood.residuals.subtract_effects(
        likelihood.evaluate([CONSTANT, *effect_fit.terms], effect_fit.get_coefficients())
    )
    precision, posteriors = residuals.precision.astype(float) / residuals.unit**2, []
    for node in pooled:
        numbers = problem.features[:, problem.columns[node].positions[NUMBER]].astype(np.intp)
        scores = residuals.scores / residuals.unit + precision * residuals.origin
        if posterior := pool_levels(table.owners.index(node) + NUMBER, numbers, scores, precision):
            posteriors.append(posterior)
            residuals = residuals.subtract_effects(posterior.effects.means[numbers])
    return posteriors


def pool_levels(position: int, numbers: Array, scores: Array, precision: Array) -> LevelPosterior | None:
    """None if the evidence favours equal effects in all levels."""
    information, sums = np.bincount(numbers, precision), np.bincount(numbers, scores)
    information[0] = sums[0] = 0
    if np.count_nonzero(information) < 2:
        return None
    priors = SPREADS[:, None] / np.sqrt(information @ information / 2)
    variances = priors / (1 + priors * information)
    log_weights = (variances @ sums**2 - np.log1p(priors * information).sum(axis=1)) / 2
    log_weights += np.log(PRIOR_ODDS * SPREAD_PRIOR / SPREAD_PRIOR.sum())
    odds = float(np.exp(min(np.logaddexp.reduce(log_weights), 50)))
    if odds < PRIOR_ODDS / 2:
        return None
    weights = np.exp(log_weights - np.logaddexp.reduce(log_weights))
    probability = odds / (1 + odds)
    means = probability * (weights @ variances) * sums
    effects = LevelEffects(position, means, weights @ (variances + (variances * sums - means) ** 2))
    high = 1.4 * priors[np.cumsum(weights).searchsorted(0.95), 0]
    return LevelPosterior(effects, Variation(probability, np.sqrt(probability * weights @ priors[:, 0]), np.sqrt(high)))
