from collections.abc import Sequence
from typing import Any, ClassVar

from attrs import field, frozen

from htefs_core import Problem, WeightedTarget, hookimpl
from htefs_plugins.shared.nuisance import Nuisances, check_optional_nuisance
from htefs_plugins.shared.regression.moments import get_row_weights


@frozen
class PlugIn:
    """Squared distance from a second estimate of the effect: the difference of the arms' outcome models.

    Args:
        nuisance: "boosted", "linear", "forest", a scikit-learn regressor and classifier as a pair, None for the fit's
            own models, or "quick" for those with their terms selected on few rows.
    """

    citation: ClassVar = "Saito and Yasui, ICML 2020"
    offers: ClassVar = ("weights", "groups")

    nuisance: Any = field(default="quick", validator=check_optional_nuisance)

    def prepare(self, problem: Problem, adjusters: Sequence[int]) -> WeightedTarget:
        fitted = Nuisances(problem, adjusters, self.nuisance)
        return WeightedTarget(fitted.arm_outcome(1) - fitted.arm_outcome(0), get_row_weights(problem))


@hookimpl
def htefs_scorer() -> type[PlugIn]:
    return PlugIn
