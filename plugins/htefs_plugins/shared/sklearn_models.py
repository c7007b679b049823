"""Copying, seeding and weighting any scikit-learn model, the user's own too."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from copy import deepcopy
from inspect import signature
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import has_fit_parameter

from htefs_core import Array, PluginError, Problem


def get_table_order(problem: Problem, columns: Iterable[int]) -> list[int]:
    """The order for a user's own model, whose settings and coefficients may refer to a column by position."""
    return sorted(columns, key=lambda node: (problem.columns[node].place, node))


def is_user_model(*models: Any) -> bool:
    """Whether any is an object. A model that is asked for by name gives one answer for any order of the columns."""
    return not all(isinstance(model, str) for model in models)


def use_default_sklearn_config() -> AbstractContextManager[None]:
    """Under metadata routing, weights reach only the models that request them; and EconML needs arrays, not frames."""
    return config_context(enable_metadata_routing=False, transform_output="default")


def clone_with_seed(model: Any, seed: int) -> Any:
    """An unfitted copy of a scikit-learn model, in which every seed that the user left open is `seed`."""
    copy = clone(model)
    parameters = copy.get_params()
    open_seeds = [name for name, value in parameters.items() if name.endswith("random_state") and value is None]
    return copy.set_params(**dict.fromkeys(open_seeds, seed))


def copy_learner_with_seed(learner: Any, seed: int) -> Any:
    """`clone_with_seed` for an EconML or CausalML estimator, which scikit-learn cannot always clone."""

    def apply_seed(part: Any) -> Any:
        if type(part) in (list, tuple):
            return type(part)(map(apply_seed, part))
        if isinstance(part, BaseEstimator):
            return clone_with_seed(part, seed)
        if getattr(part, "random_state", seed) is None:
            part.random_state = seed
        return part

    copy = deepcopy(learner)
    vars(copy).update({name: apply_seed(part) for name, part in vars(copy).items()})
    if getattr(copy, "random_state", seed) is None:
        copy.random_state = seed
    return copy


def fit_weighted(model: Any, features: Array, response: Array, weights: Array | None) -> Any:
    """Fit, and refuse weights that the model cannot take. In a pipeline they go to the last step."""
    # Penalties, leaf sizes and a forest's subsample go by the sum of the weights, so it must stay the number of rows.
    arguments = {} if weights is None else {_find_weight_parameter(model): weights / weights.mean()}
    with use_default_sklearn_config():
        return model.fit(features, response, **arguments)


def _find_weight_parameter(model: Any) -> str:
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return f"{name}__{_find_weight_parameter(last)}"
    if has_fit_parameter(model, "sample_weight"):
        return "sample_weight"
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature(model.fit).parameters.values()):
        raise PluginError(f"{type(model).__name__} takes no sample weights. Choose a model that does.")
    # A search, or another wrapper, hands its arguments on to the model inside.
    inner = getattr(model, "estimator", getattr(model, "regressor", None))
    return "sample_weight" if inner is None else _find_weight_parameter(inner)


class Weighted(BaseEstimator):
    """Gets sample weights through to a model that EconML fits.

    EconML's S-, T- and X-learners take no weights, so for them the weights are `carried` as the first feature.
    """

    def __init__(self, model: Any, carried: bool = False) -> None:
        self.model = model
        self.carried = carried

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        self.model_ = clone(self.model)
        fit_weighted(self.model_, self._drop_weights(X), y, X[:, 0] if self.carried else sample_weight)
        return self

    def predict(self, X: Array) -> Array:
        return self.model_.predict(self._drop_weights(X))

    @available_if(lambda self: hasattr(self.model, "predict_proba"))
    def predict_proba(self, X: Array) -> Array:
        return self.model_.predict_proba(self._drop_weights(X))

    def score(self, X: Array, y: Array, sample_weight: Array | None = None) -> float:
        return self.model_.score(self._drop_weights(X), y, sample_weight=sample_weight)

    def _drop_weights(self, X: Array) -> Array:
        return X[:, 1:] if self.carried else X


class PrecomputedPredictions(BaseEstimator):
    """A first-stage model for EconML that looks up out-of-fold predictions, by a feature that holds the row index.

    `predictions` has one column, or one for each arm. With `takes_treatment`, the treatment follows the index.
    """

    def __init__(self, predictions: Array, takes_treatment: bool = False) -> None:
        self.predictions = predictions
        self.takes_treatment = takes_treatment

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        return self

    def predict(self, X: Array) -> Array:
        if self.takes_treatment:
            return self.predictions[X[:, -2].astype(np.intp), X[:, -1].astype(np.intp)]
        return self.predictions[X[:, -1].astype(np.intp)]

    def score(self, X: Array, y: Array, sample_weight: Array | None = None) -> float:
        """EconML scores its first stage, but selects nothing by the score."""
        return 0.0


class PrecomputedPropensities(PrecomputedPredictions):
    def predict_proba(self, X: Array) -> Array:
        propensity = self.predict(X)
        return np.column_stack([1 - propensity, propensity])
