from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from attrs import field, frozen

from htefs_core import Problem, WeightedTarget, hookimpl
from htefs_plugins.shared.dose import has_dose
from htefs_plugins.shared.nuisance import Nuisances, check_optional_nuisance
from htefs_plugins.shared.regression.moments import get_row_weights


@frozen
class TauRisk:
    """The R-loss: how well effect times treatment residual explains the outcome's residual.

    Args:
        nuisance: "boosted", "linear", "forest", a scikit-learn regressor and classifier as a pair, None for the fit's
            own models, or "quick" for those with their terms selected on few rows.
    """

    citation: ClassVar = "Nie and Wager, Biometrika 2021"
    offers: ClassVar = ("weights", "groups", "dose")

    nuisance: Any = field(default="quick", validator=check_optional_nuisance)

    def prepare(self, problem: Problem, adjusters: Sequence[int]) -> WeightedTarget:
        if has_dose(problem):
            from htefs_plugins.shared.dose.nuisances import fit_dose_nuisances  # the default fit builds this scorer

            nuisances = fit_dose_nuisances(problem, adjusters)
            residuals = np.where(nuisances.dose_residuals == 0, 1e-100, nuisances.dose_residuals)
            return WeightedTarget(nuisances.outcome_residuals / residuals, nuisances.weights * residuals**2)
        fitted = Nuisances(problem, adjusters, self.nuisance)
        treatment_residual = problem.treatment - fitted.propensity
        return WeightedTarget(
            (problem.outcome - fitted.outcome) / treatment_residual, get_row_weights(problem) * treatment_residual**2
        )


@hookimpl
def htefs_scorer() -> type[TauRisk]:
    return TauRisk
