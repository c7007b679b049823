"""The paths' effect as the starting point of the search.

A wrong edge, or a hidden cause of a mediator and the outcome, biases the paths but not the residuals. So the paths'
effect is taken out of those, and whatever the search still finds puts the bias right.
"""

from collections.abc import Mapping

import numpy as np
from attrs import evolve, frozen
from scipy.special import expit

from htefs_core import Selection
from htefs_plugins.shared.basis_regression.model import (
    BasisRegression,
    Sample,
    add_selected_terms,
    fit_ridge,
    list_smooth_terms,
)
from htefs_plugins.shared.basis_regression.proposals import Proposer
from htefs_plugins.shared.nuisance import Mean
from htefs_plugins.shared.nuisance.design_matrix import NuisanceDesignMatrix

from .effects import Variation
from .likelihood import Moments
from .paths import Paths

# The prior odds that the paths have the average wrong, and the factor on those that they have its variation wrong.
WRONG_AVERAGE, WRONG_VARIATION = 0.3, 0.05
# In standard errors of the average.
USUAL_BIAS = 5.0
# In standard deviations of the outcome: an effect that varies by less is of no practical use.
NEGLIGIBLE = 0.015


@frozen(eq=False)
class MediationPrior:
    regression: BasisRegression
    """The paths' effect, in the terms that every effect is stored in."""
    variation: Variation

    odds = WRONG_VARIATION
    note = "The effect was followed through its mediators, and checked against the direct estimate."

    @classmethod
    def fit(
        cls, table: NuisanceDesignMatrix, selection: Selection, average: Mean, weights: Mapping[int, float]
    ) -> MediationPrior | None:
        paths = None if table.is_sampled else Paths.fit(table, selection)
        if paths is None:
            return None
        sample = Sample(table.sample.take_probe(), table.sample.dictionary.select_subset(list(weights)))
        effects, equal = paths(sample.inputs), np.ones(sample.n_rows)
        # A term is selected if it removes about a hundredth of the average's sampling variance.
        noise = sample.n_rows * (average.standard_error**2 + 1e-12 * table.problem.outcome.var()) / 1000
        regression = fit_ridge(sample, list_smooth_terms(sample.dictionary), effects, equal, noise)
        if weights:
            regression = add_selected_terms(
                sample, regression, effects, equal, Proposer(sample.dictionary, weights), noise=noise
            )
        spread = float(regression(sample.inputs).std())
        varies = paths.modifies and spread > NEGLIGIBLE * table.problem.outcome.std()
        return cls(regression, Variation(0.99 * varies, spread, spread))

    def shrink_level(self, moments: Moments) -> Moments:
        """Replace the level's departure from the paths by its posterior mean under a spike-and-slab prior."""
        kept, chi_square = USUAL_BIAS**2 / (1 + USUAL_BIAS**2), moments.level**2 / moments.level_variance
        probability = expit(np.log(WRONG_AVERAGE) + (kept * chi_square + np.log(1 - kept)) / 2)
        return evolve(moments, level=probability * kept * moments.level)
