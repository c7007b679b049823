"""Out-of-fold predictions of the outcome and the treatment, cached on the problem."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import evolve, frozen

from htefs_core import Array, Problem

from .choices import split_nuisance
from .cross_fitting import CrossFittedNuisances
from .custom_models import replace_nuisance_models
from .overlap import propensity_bounds

# A scorer only ranks models, so its nuisances need the strongest terms alone, which this many rows show.
QUICK_SELECTION_ROWS = 1000


@frozen(eq=False)
class Nuisances:
    """Each row's predictions come from models that were fitted on neither it nor its group.

    `models` is None for the fit's own models, "quick" for those with their terms selected on few rows, "boosted",
    "linear", "forest", or a scikit-learn regressor and classifier as a pair.
    """

    problem: Problem
    adjusters: Sequence[int]
    models: Any = None

    @property
    def outcome(self) -> Array:
        """E[Y | x]."""
        control, treated = self._fitted.expected
        return control + self._fitted.propensity * (treated - control)

    @property
    def propensity(self) -> Array:
        """P(T = 1 | x), clipped to `propensity_bounds`."""
        return np.clip(self._fitted.propensity, *propensity_bounds(self.problem))

    def arm_outcome(self, arm: int) -> Array:
        """E[Y | x, T = arm]."""
        return self._fitted.expected[arm]

    @property
    def _fitted(self) -> CrossFittedNuisances:
        problem = self.problem
        if self.models == "quick":
            problem = problem.memo("quick nuisances", lambda: _limit_term_selection(self.problem))
        elif self.models is not None:
            outcome_model, propensity_model = split_nuisance(self.models)
            problem = replace_nuisance_models(problem, outcome_model, None if problem.randomized else propensity_model)
        return CrossFittedNuisances.from_problem(problem, self.adjusters)


def _limit_term_selection(problem: Problem) -> Problem:
    return evolve(problem, options={**problem.options, "term_selection_rows": QUICK_SELECTION_ROWS})
