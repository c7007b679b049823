"""The dose-response curve within a subgroup."""

import numpy as np
from attrs import evolve

from htefs_core import Array, LinearScore
from htefs_plugins.shared.sampling import subsample_rows
from htefs_plugins.shared.variance import solve_score

from .likelihood import CurveRegression
from .response import Curve, DoseResponse
from .scores import DoseScores

# The curve is shown between these quantiles of the subgroup's doses.
SUPPORT_QUANTILES = (0.025, 0.975)


def estimate_subgroup_response(scores: DoseScores, mask: Array) -> DoseResponse:
    """The surface's mean curve over the rows of `mask`, corrected by a nonparametric fit to their residuals."""
    nuisances, response = scores.nuisances, scores.surface.response
    regression = CurveRegression(nuisances, nuisances.weights * mask, scores.residuals)
    correction = nuisances.prior.compute_posterior(*regression.build_likelihood(scores.residuals), nonparametric=True)

    rows = subsample_rows(np.flatnonzero(mask & (nuisances.weights > 0)))
    weights, doses = nuisances.weights[rows], nuisances.doses[rows]
    features = nuisances.problem.features[np.ix_(rows, nuisances.problem.positions(scores.columns))]
    increments = scores.surface.predict_increments(features) + correction.mean[:, None]
    ramps = response.basis.evaluate(doses)
    mean_ramps = ramps @ weights / weights.sum()
    baseline = nuisances.problem.outcome[rows] - np.einsum("ki,ki->i", increments, ramps - mean_ramps[:, None])
    cluster_ids = None if nuisances.cluster_ids is None else nuisances.cluster_ids[rows]
    level = solve_score(LinearScore.from_values(baseline, weights, cluster_ids))
    grid = response.build_grid()
    low, high = grid[np.abs(grid - np.quantile(doses, SUPPORT_QUANTILES)[:, None]).argmin(axis=1)].tolist()
    return evolve(
        response,
        curve=Curve.from_covariance(
            increments @ weights / weights.sum(), correction.covariance, correction.step_variances
        ),
        mean_ramps=mean_ramps,
        level=level.value,
        level_variance=level.standard_error**2,
        freedom=level.freedom,
        support=(low, high),
    )
