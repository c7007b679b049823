from typing import Any, ClassVar

import numpy as np
from attrs import Attribute, field, frozen
from sklearn.base import BaseEstimator, is_regressor

from htefs_core import Array, Effects, Problem, Selection, adopt_nuisance_models, build, hookimpl
from htefs_plugins.shared.adapters.econml_effects import Layout, fit_econml, get_fit_parameters
from htefs_plugins.shared.dose import has_dose
from htefs_plugins.shared.dose.econml_effects import check_continuous_treatment, fit_slopes
from htefs_plugins.shared.effects import get_effect_limit
from htefs_plugins.shared.sklearn_models import copy_learner_with_seed, get_table_order

# EconML's names for the model of the outcome, and for that of the treatment.
FIRST_STAGE_ATTRIBUTES = ("model_y", "model_Y", "model_regression"), ("model_t", "model_propensity", "propensity_model")


@frozen(eq=False)
class GrfEffects:
    """A fitted forest of `econml.grf`, whose interface is scikit-learn's and not that of EconML's other estimators."""

    model: Any
    limit: float
    layout: Layout

    def predict(self, features: Array) -> Array:
        return np.clip(self.model.predict(self.layout(features)).ravel(), -self.limit, self.limit)


class GrfInference(GrfEffects):
    def interval(self, features: Array, alpha: float) -> tuple[Array, Array]:
        ends = self.model.predict_interval(self.layout(features), alpha=alpha)
        low, high = np.clip(np.reshape(ends, (2, -1)), -self.limit, self.limit)
        return low, high


def _check_model(_: object, attribute: Attribute, model: Any) -> None:
    if model is None:
        return
    from econml.grf import CausalForest

    if not isinstance(model, CausalForest) and (isinstance(model, type) or not hasattr(model, "effect")):
        raise ValueError(f"{attribute.name} must be an EconML estimator of effects, but it is {model!r}.")
    if "Z" in get_fit_parameters(model):
        raise ValueError(f"{type(model).__name__} needs an instrument, and htefs has none to give it.")


@frozen(slots=False)
class EconmlModel:
    """Any EconML estimator. Pass the object itself as the estimator; a copy of it is fitted.

    Args:
        model: The estimator. The default is LinearDML, as `r-learner` sets it up.
    """

    citation: ClassVar = "Battocchi and others, EconML, 2019"
    offers: ClassVar = ("weights", "groups", "intervals", "controls", "population", "dose")
    bootstrap_draws: ClassVar = 50

    model: Any = field(default=None, validator=_check_model)

    def __attrs_post_init__(self) -> None:
        if self.model is not None:
            needed = {"weights": "sample_weight", "controls": "W", "population": "W"}
            lacking = {offer for offer, name in needed.items() if name not in get_fit_parameters(self.model)}
            object.__setattr__(self, "offers", tuple(offer for offer in self.offers if offer not in lacking))

    @property
    def nuisance_models(self) -> tuple[Any, Any]:
        """The estimator's first-stage models, where they are scikit-learn objects."""
        attributes = vars(self.model) if self.model is not None else {}
        models = {name: model for name, model in attributes.items() if isinstance(model, BaseEstimator)}
        usable = {
            name: model for name, model in models.items() if is_regressor(model) or hasattr(model, "predict_proba")
        }
        outcome_model, propensity_model = (
            next((usable[name] for name in names if name in usable), None) for names in FIRST_STAGE_ATTRIBUTES
        )
        return outcome_model, propensity_model

    def fit(self, problem: Problem, selection: Selection) -> Effects:
        if self.model is None:
            return build("estimator", "r-learner").fit(problem, selection)
        if has_dose(problem):
            check_continuous_treatment(self.model)
            return fit_slopes(lambda own: self._fit_model(own, selection), problem, selection)
        return self._fit_model(problem, selection)

    def _fit_model(self, problem: Problem, selection: Selection) -> Effects:
        model = copy_learner_with_seed(self.model, problem.seed)
        if hasattr(model, "effect"):
            groups: dict[str, Any] = {"groups": problem.groups} if "groups" in get_fit_parameters(model) else {}
            return fit_econml(model, adopt_nuisance_models(problem, self), selection, in_table_order=True, **groups)
        layout = Layout(problem.positions_within(get_table_order(problem, selection.kept), selection.kept))
        features = layout(problem.matrix(selection.kept))
        model.fit(features, problem.treatment, problem.outcome, sample_weight=problem.weights)
        kind = GrfInference if model.inference and problem.groups is None else GrfEffects
        return kind(model, get_effect_limit(problem), layout)


@hookimpl
def htefs_estimator() -> type[EconmlModel]:
    return EconmlModel
