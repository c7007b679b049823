from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from attrs import field, frozen

from htefs_core import Problem, WeightedTarget, hookimpl
from htefs_plugins.shared.nuisance import Nuisances, check_optional_nuisance
from htefs_plugins.shared.regression.moments import get_row_weights


@frozen
class Cfcv:
    """Counterfactual cross-validation: squared distance from each row's doubly robust effect.

    Args:
        nuisance: "boosted", "linear", "forest", a scikit-learn regressor and classifier as a pair, None for the fit's
            own models, or "quick" for those with their terms selected on few rows.
    """

    citation: ClassVar = "Saito and Yasui, ICML 2020"
    offers: ClassVar = ("weights", "groups")

    nuisance: Any = field(default="quick", validator=check_optional_nuisance)

    def prepare(self, problem: Problem, adjusters: Sequence[int]) -> WeightedTarget:
        fitted = Nuisances(problem, adjusters, self.nuisance)
        control, treated, propensity = fitted.arm_outcome(0), fitted.arm_outcome(1), fitted.propensity
        residual = problem.outcome - np.where(problem.treatment, treated, control)
        correction = residual * (problem.treatment - propensity) / (propensity * (1 - propensity))
        return WeightedTarget(treated - control + correction, get_row_weights(problem))


@hookimpl
def htefs_scorer() -> type[Cfcv]:
    return Cfcv
