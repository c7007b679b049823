from functools import partial
from typing import Any, ClassVar

from attrs import field, frozen

from htefs_core import Effects, Problem, Selection, adopt_nuisance_models, hookimpl
from htefs_plugins.shared.adapters.econml_effects import build_full_rank_featurizer, fit_on_shared_nuisances
from htefs_plugins.shared.base_models import build_regressor, check_regressor
from htefs_plugins.shared.nuisance import check_optional_nuisance
from htefs_plugins.shared.nuisance.choices import split_nuisance
from htefs_plugins.shared.sklearn_models import Weighted, is_user_model


@frozen
class DrLearner:
    """Regresses each row's doubly robust effect on the modifiers.

    Args:
        base: The effect model: "linear", "boosted", "forest", "honest-tree" or a scikit-learn regressor.
        nuisance: "boosted", "linear", "forest", a scikit-learn regressor and classifier as a pair, or None for the
            fit's own nuisance models.
    """

    citation: ClassVar = "Kennedy, 2020"
    offers: ClassVar = ("weights", "groups", "intervals", "controls", "population")
    bootstrap_draws: ClassVar = 50

    base: Any = field(default="linear", validator=check_regressor)
    nuisance: Any = field(default=None, validator=check_optional_nuisance)

    @property
    def nuisance_models(self) -> tuple[Any, Any]:
        return split_nuisance(self.nuisance)

    def fit(self, problem: Problem, selection: Selection) -> Effects:
        from econml.dr import DRLearner, LinearDRLearner

        if self.base == "linear" or not selection.modifiers:
            make = partial(LinearDRLearner, featurizer=build_full_rank_featurizer(problem, selection))
        else:
            make = partial(DRLearner, model_final=Weighted(build_regressor(self.base, problem)))
        problem = adopt_nuisance_models(problem, self)
        return fit_on_shared_nuisances(make, problem, selection, in_table_order=is_user_model(self.base), per_arm=True)


@hookimpl
def htefs_estimator() -> type[DrLearner]:
    return DrLearner
