"""Makes predictions that use post-treatment columns valid input for a scorer.

A scorer compares predictions with a noisy target built from each row's treatment and outcome. Its expectation is the
true error plus a constant only if the predictions are independent of that noise, given the pre-treatment columns. A
prediction that reads a post-treatment column is correlated with the noise, and can score better than the true effect.
"""

import numpy as np
from attrs import evolve

from htefs_core.data.problem import Array, Problem


def decouple_predictions(problem: Problem, predictions: Array) -> Array:
    """Keep the part of `predictions` that the pre-treatment columns explain, and permute the residual over the rows.

    The true effect is a function of the pre-treatment columns, so the residual is pure error in any row. The true mean
    squared error is thus preserved, up to the error of the regression.
    """
    from htefs_plugins.shared.nuisance import Nuisances

    if not np.ptp(predictions):
        return predictions
    adjusters = sorted(problem.columns.keys() - problem.post)
    explained = Nuisances(evolve(problem, outcome=predictions), adjusters, "boosted").outcome
    return explained + np.random.default_rng(problem.seed).permutation(predictions - explained)
