"""The posterior of the effect: constant, in proportion to the baseline, or as one of the searched models has it."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from attrs import frozen
from scipy.special import softmax

from htefs_core import Array
from htefs_plugins.shared.basis_regression.averaging import Posterior
from htefs_plugins.shared.basis_regression.model import BasisRegression
from htefs_plugins.shared.basis_regression.terms import Term

from .likelihood import Moments

# The prior odds of a proportional effect against a constant one.
PROPORTIONAL = 0.3


@frozen(eq=False, slots=False)
class EffectPosterior:
    terms: Sequence[Term]
    moments: Moments
    posterior: Posterior
    proportional_shape: BasisRegression | None

    @cached_property
    def _proportional(self) -> tuple[float, Array]:
        """The log odds and the slopes of the shape's best multiple, which like a constant has one parameter."""
        shape, moments, slopes = self.proportional_shape, self.moments, np.zeros(len(self.terms))
        if shape is None:
            return -np.inf, slopes
        slopes[[self.terms.index(term) for term in shape.terms[1:]]] = shape.ridge.coefficients[1:]
        mean = shape.ridge.coefficients[0] + slopes @ moments.centres
        flat, link = mean**2 * moments.total, mean * moments.level * moments.total + slopes @ moments.links
        information = flat + slopes @ moments.gram @ slopes + 1e-300
        inflation = moments.inflation[slopes != 0].max(initial=moments.level_variance * moments.total)
        gain = (link**2 / information - moments.level**2 * moments.total) / inflation
        return np.log(PROPORTIONAL) + (gain + np.log(flat / information + 1e-300)) / 2, slopes * link / information

    @cached_property
    def probabilities(self) -> Array:
        """The posterior probabilities of a constant effect, a proportional one, and the searched models."""
        return softmax([0, self._proportional[0], self.posterior.log_odds])

    @property
    def alternatives(self) -> Array:
        """The slopes under each of those."""
        return np.array([np.zeros(len(self.terms)), self._proportional[1], self.posterior.mean])

    @property
    def slopes(self) -> Array:
        return self.probabilities @ self.alternatives

    @cached_property
    def covariance(self) -> Array:
        """About the `slopes`, given that the effect varies: finding no sign of that does not rule it out."""
        away = self.posterior.mean - self.slopes
        return self.posterior.compute_covariance() + np.outer(away, away)

    def get_coefficients(self) -> Array:
        """The coefficients of the constant and of the terms."""
        return np.append(self.moments.level - self.slopes @ self.moments.centres, self.slopes)
