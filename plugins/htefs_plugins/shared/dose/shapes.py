"""Bayesian model averaging over the shape of a curve in the dose.

The candidates are the parametric models of MCP-Mod (Bretz, Pinheiro and Branson, 2005), hinges, steps and their sums,
and Gaussian processes of several length scales.
"""

from collections.abc import Sequence

import numpy as np
from attrs import frozen
from scipy.special import expit

from htefs_core import Array
from htefs_plugins.shared.basis_regression.averaging import Family, Sparsity, average_models

from .basis import DoseBasis

# The prior probability of each kind of parametric term, and the prior odds of a second term.
LINE, QUADRATIC, EXPONENTIAL, EMAX, LOGISTIC, HINGE, STEP, JUMP = 0.3, 0.1, 0.1, 0.08, 0.06, 0.08, 0.06, 0.3
FIRST_TERM_ODDS, FURTHER_TERM_ODDS, MAX_TERM_COUNT = 2.0, 0.3, 4
# The length scales of the Gaussian processes in standard deviations of the dose, and their prior odds.
LENGTH_SCALES = {2.5: 0.2, 1.2: 0.12, 0.5: 0.04}
SPLINE_ODDS = 0.08
FORCED_ODDS = 1e6
BEAM_WIDTH = 6


@frozen(eq=False)
class ShapePosterior:
    """The posterior of a curve's increments."""

    mean: Array
    covariance: Array
    log_odds: float
    """Against a flat curve."""
    step_variances: Array
    """For each interval, the expected square of a discontinuity inside it."""


@frozen(eq=False)
class ShapePrior:
    terms: Array
    """Terms by intervals: the increments of each parametric term."""
    log_weights: Array
    processes: Sequence[tuple[Array, float]]
    """The loadings of each Gaussian process on the increments, and its prior odds. The first is a cubic spline's."""
    has_point_mass: bool

    @classmethod
    def from_doses(cls, basis: DoseBasis, doses: Array) -> ShapePrior:
        continuous = doses[basis.is_differentiable(doses)]
        clipped = continuous.clip(*np.quantile(continuous, [0.01, 0.99]))
        centre, scale = clipped.mean(), clipped.std() or continuous.std()
        knots = (basis.knots - centre) / scale
        deciles = (np.quantile(continuous, np.linspace(0.1, 0.9, 9))[:, None] - centre) / scale
        excess = knots - knots[0]
        rates = np.array([0.3, 0.6, 1.0, 1.5])[:, None]
        kinds = [
            (LINE, knots[None]),
            (QUADRATIC, (knots - np.linspace(-3, 3, 25)[:, None]) ** 2),
            (EXPONENTIAL, np.exp((np.vstack([rates, -rates]) * knots).clip(max=6))),
            (EMAX, np.vstack([excess / (excess + 2.0 ** np.arange(-2, 3)[:, None]), np.log(excess + rates / 2)])),
            (LOGISTIC, np.vstack([expit((knots - deciles) / width) for width in (0.15, 0.4)])),
            (HINGE, np.vstack([np.maximum(knots, deciles), np.minimum(knots, deciles)])),
        ]
        # The steps come first, so that term k is the ramp of interval k. The line follows.
        terms = np.vstack([np.eye(basis.size), *(np.diff(values) for _, values in kinds)])
        weights = np.concatenate([np.full(len(v), p / len(v)) for p, v in [(STEP, basis.widths), *kinds]])
        weights[0] += JUMP * basis.has_point_mass
        # A skewed dose's curve usually changes fastest where the doses are dense.
        ranks = np.sort(clipped).searchsorted(basis.knots) / len(clipped)
        positions = (knots + np.sqrt(12) * ranks) / 2
        processes = [(_build_spline_loadings(knots, positions), SPLINE_ODDS)]
        processes += [
            (_build_kernel_loadings(knots, positions, length), odds) for length, odds in LENGTH_SCALES.items()
        ]
        terms /= np.maximum(np.abs(terms).max(axis=1, keepdims=True), 1e-300)
        return cls(terms, np.log(weights), processes, basis.has_point_mass)

    def compute_posterior(self, gram: Array, links: Array, nonparametric: bool = False) -> ShapePosterior:
        """For the log likelihood `links @ increments - increments @ gram @ increments / 2`.

        With `nonparametric`, every model holds the line, the spline and any point mass's jump, so no smooth curve
        is ruled out.
        """
        size = len(links)
        processes = self.processes[:1] if nonparametric else self.processes
        families = [
            Family(np.arange(size), loadings, FORCED_ODDS if nonparametric else odds) for loadings, odds in processes
        ]
        terms, log_weights = self.terms, self.log_weights
        if nonparametric:
            terms, log_weights = terms[: size + 1], np.append(log_weights[:size], np.log(FORCED_ODDS))
            log_weights[0] += np.log(FORCED_ODDS) * self.has_point_mass
        sparsity = Sparsity(log_weights, FIRST_TERM_ODDS, FURTHER_TERM_ODDS, MAX_TERM_COUNT)
        posterior = average_models(
            terms @ gram @ terms.T, terms @ links, np.ones(len(terms)), sparsity, families, BEAM_WIDTH
        )
        mean = posterior.mean @ terms
        # The covariance is that given a non-flat curve: no evidence of an effect does not rule one out.
        shrinkage = (1 - posterior.probability) * mean
        covariance = terms.T @ posterior.compute_covariance() @ terms + np.outer(shrinkage, shrinkage)
        is_step = (posterior.members[:, :, None] == np.arange(size)).any(axis=1)
        step_variances = posterior.probability * posterior.weights @ (is_step * posterior.means[:, :size] ** 2)
        return ShapePosterior(mean - shrinkage, covariance, posterior.log_odds, step_variances)


def _build_spline_loadings(knots: Array, positions: Array) -> Array:
    """A slope of mean 0 that follows a Brownian motion along `positions`. The line is a separate term."""
    middles = (positions[:-1] + positions[1:]) / 2
    innovations = np.tril(np.ones((len(middles), len(middles))), -1) * np.sqrt(np.append(np.diff(middles), 0))
    return np.diff(knots)[:, None] * (innovations - innovations.mean(axis=0))


def _build_kernel_loadings(knots: Array, positions: Array, length_scale: float) -> Array:
    """A line, and a squared exponential kernel along `positions`."""
    values, vectors = np.linalg.eigh(np.exp(-((positions[:, None] - positions) ** 2) / (2 * length_scale**2)))
    kept = values > 1e-9 * values.max()
    return np.column_stack([np.diff(knots) / 4, np.diff(vectors[:, kept] * np.sqrt(values[kept]), axis=0)])
