from typing import Any, ClassVar

from attrs import field, frozen

from htefs_core import Effects, Problem, Selection, hookimpl
from htefs_plugins.shared.adapters.econml_effects import fit_metalearner
from htefs_plugins.shared.base_models import build_regressor, check_regressor
from htefs_plugins.shared.linear_arms import fit_linear_arms


@frozen
class TLearner:
    """One regression of the outcome per arm; the effect is their difference.

    Args:
        base: "linear", "boosted", "forest", "honest-tree" or a scikit-learn regressor.
    """

    citation: ClassVar = "Künzel, Sekhon, Bickel and Yu, PNAS 2019"
    offers: ClassVar = ("weights", "groups", "intervals")

    base: Any = field(default="linear", validator=check_regressor)

    def fit(self, problem: Problem, selection: Selection) -> Effects:
        if self.base == "linear":
            # EconML's numbers, but with closed-form intervals, in bounded memory and without seconds of imports.
            return fit_linear_arms(problem, selection.kept)
        from econml import metalearners

        models = build_regressor(self.base, problem)
        return fit_metalearner(metalearners.TLearner, problem, selection, self.base, models=models)


@hookimpl
def htefs_estimator() -> type[TLearner]:
    return TLearner
