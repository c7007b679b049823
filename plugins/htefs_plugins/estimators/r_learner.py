from functools import partial
from typing import Any, ClassVar

from attrs import field, frozen

from htefs_core import Effects, Problem, Selection, adopt_nuisance_models, hookimpl
from htefs_plugins.shared.adapters.econml_effects import build_full_rank_featurizer, fit_on_shared_nuisances
from htefs_plugins.shared.base_models import build_regressor, check_regressor
from htefs_plugins.shared.dose import has_dose
from htefs_plugins.shared.dose.econml_effects import fit_on_dose_residuals
from htefs_plugins.shared.nuisance import check_optional_nuisance
from htefs_plugins.shared.nuisance.choices import split_nuisance
from htefs_plugins.shared.sklearn_models import Weighted, is_user_model


@frozen
class RLearner:
    """Fits the effect to the residuals of the outcome and of the treatment (double machine learning).

    Args:
        base: The effect model: "linear", "boosted", "forest", "honest-tree" or a scikit-learn regressor.
        nuisance: "boosted", "linear", "forest", a scikit-learn regressor and classifier as a pair, or None for the
            fit's own nuisance models.
    """

    citation: ClassVar = "Nie and Wager, Biometrika 2021"
    offers: ClassVar = ("weights", "groups", "intervals", "controls", "population", "dose")
    bootstrap_draws: ClassVar = 50

    base: Any = field(default="linear", validator=check_regressor)
    nuisance: Any = field(default=None, validator=check_optional_nuisance)

    @property
    def nuisance_models(self) -> tuple[Any, Any]:
        return split_nuisance(self.nuisance)

    def fit(self, problem: Problem, selection: Selection) -> Effects:
        from econml.dml import LinearDML, NonParamDML

        if self.base == "linear" or not selection.modifiers:
            make = partial(LinearDML, featurizer=build_full_rank_featurizer(problem, selection))
        else:
            make = partial(NonParamDML, model_final=Weighted(build_regressor(self.base, problem)))
        make, problem = partial(make, discrete_treatment=True), adopt_nuisance_models(problem, self)
        fit = fit_on_dose_residuals if has_dose(problem) else fit_on_shared_nuisances
        return fit(make, problem, selection, in_table_order=is_user_model(self.base))


@hookimpl
def htefs_estimator() -> type[RLearner]:
    return RLearner
