from inspect import signature
from typing import Any, ClassVar

from attrs import Attribute, field, frozen

from htefs_core import Effects, Problem, Selection, hookimpl
from htefs_plugins.shared.adapters.causalml_effects import fit_causalml, import_causalml_module
from htefs_plugins.shared.base_models import build_regressor
from htefs_plugins.shared.sklearn_models import copy_learner_with_seed


def _check_model(_: object, attribute: Attribute, model: Any) -> None:
    if model is None:
        return
    if not all(hasattr(model, name) for name in ("fit", "predict", "control_name")):
        raise ValueError(f"{attribute.name} must be a CausalML estimator of each row's effect, but it is {model!r}.")
    if "assignment" in signature(model.fit).parameters:
        raise ValueError(f"{type(model).__name__} needs an instrument, and htefs has none to give it.")


@frozen(slots=False)
class CausalmlModel:
    """Any CausalML estimator. Pass the object itself as the estimator; a copy of it is fitted.

    Args:
        model: The estimator. The default is BaseTRegressor on boosted trees.
    """

    citation: ClassVar = "Chen, Harinen, Lee, Yung and Zhao, 2020"
    offers: ClassVar = ("groups",)
    extra: ClassVar = ("causalml", "causalml")
    bootstrap_draws: ClassVar = 50

    model: Any = field(default=None, validator=_check_model)

    def __attrs_post_init__(self) -> None:
        if self.model is not None and "sample_weight" in signature(self.model.fit).parameters:
            object.__setattr__(self, "offers", (*self.offers, "weights"))

    def fit(self, problem: Problem, selection: Selection) -> Effects:
        if self.model is None:
            model = import_causalml_module("inference.meta").BaseTRegressor(build_regressor("boosted", problem))
        else:
            model = copy_learner_with_seed(self.model, problem.seed)
        return fit_causalml(model, problem, selection, problem.weights, in_table_order=self.model is not None)


@hookimpl
def htefs_estimator() -> type[CausalmlModel]:
    return CausalmlModel
