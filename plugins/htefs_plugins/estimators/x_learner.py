from typing import Any, ClassVar

from attrs import field, frozen
from sklearn.dummy import DummyClassifier

from htefs_core import Effects, Problem, Selection, hookimpl
from htefs_plugins.shared.adapters.econml_effects import fit_metalearner
from htefs_plugins.shared.base_models import build_regressor, check_regressor
from htefs_plugins.shared.nuisance.choices import build_propensity_model


@frozen
class XLearner:
    """Imputes each row's effect from the other arm's regression, and blends the arms' fits by propensity.

    Args:
        base: "linear", "boosted", "forest", "honest-tree" or a scikit-learn regressor.
    """

    citation: ClassVar = "Künzel, Sekhon, Bickel and Yu, PNAS 2019"
    offers: ClassVar = ("weights", "groups")
    bootstrap_draws: ClassVar = 50

    base: Any = field(default="boosted", validator=check_regressor)

    def fit(self, problem: Problem, selection: Selection) -> Effects:
        from econml import metalearners

        models = {
            "models": build_regressor(self.base, problem),
            "propensity_model": DummyClassifier()
            if problem.randomized
            else build_propensity_model("linear", problem.seed),
        }
        return fit_metalearner(metalearners.XLearner, problem, selection, self.base, **models)


@hookimpl
def htefs_estimator() -> type[XLearner]:
    return XLearner
