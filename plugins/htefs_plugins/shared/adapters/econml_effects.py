"""Fits EconML's estimators to a Problem."""

import warnings
from collections.abc import Callable
from inspect import signature
from typing import Any

import numpy as np
from attrs import define
from sklearn.pipeline import Pipeline, make_pipeline

from htefs_core import Array, Problem, Selection
from htefs_plugins.shared.effects import ensure_one_feature, get_effect_limit
from htefs_plugins.shared.nuisance import Mean, Nuisances, doubly_robust
from htefs_plugins.shared.row_removal import Deferred, forget_rows
from htefs_plugins.shared.sklearn_models import (
    PrecomputedPredictions,
    PrecomputedPropensities,
    Weighted,
    get_table_order,
    is_user_model,
    use_default_sklearn_config,
)

MAX_CONDITION = 1e8


@define(eq=False)
class Layout:
    """Turns the kept columns' features into EconML's X."""

    places: list[int]
    optional: bool = False
    """Whether the estimator takes None where there is no feature."""
    carries_weights: bool = False

    def __call__(self, features: Array, weights: Array | None = None) -> Array | None:
        if self.optional and not self.places:
            return None
        is_whole = self.places == list(range(features.shape[1]))
        chosen = ensure_one_feature(features if is_whole else features[:, self.places])
        if self.carries_weights:
            return np.column_stack([np.ones(len(features)) if weights is None else weights, chosen])
        return chosen


@define(eq=False)
class EconmlEffects:
    """`model` is the fitted EconML estimator."""

    model: Any
    layout: Layout
    limit: float

    def predict(self, features: Array) -> Array:
        with use_default_sklearn_config():
            return self._broadcast_effects(self.model.effect(self.layout(features)), len(features))

    def _broadcast_effects(self, effects: Array, n_rows: int) -> Array:
        """With no X, EconML gives one value for all rows."""
        return np.clip(np.broadcast_to(np.ravel(effects), n_rows), -self.limit, self.limit)


@define(eq=False)
class EconmlAipwEffects(EconmlEffects):
    """With the AIPW average that the analyses share: unless the model is linear, `stderr_mean` is only a bound."""

    mean: Deferred[Mean]
    population_label: Deferred[str] | None = None
    """None in a pickle of 0.2.0."""

    @property
    def average(self) -> float:
        return float(self._broadcast_effects(np.array(self.mean.value.value), 1)[0])

    @property
    def population(self) -> str:
        return self.population_label.value if self.population_label else "all rows"

    def average_interval(self, alpha: float) -> tuple[float, float]:
        low, high = self._broadcast_effects(np.array(self.mean.value.interval(alpha)), 2)
        return float(low), float(high)


@define(eq=False)
class EconmlInference(EconmlAipwEffects):
    """With EconML's own interval for each row."""

    def interval(self, features: Array, alpha: float) -> tuple[Array, Array]:
        with use_default_sklearn_config():
            low, high = self.model.effect_interval(self.layout(features), alpha=alpha)
        return self._broadcast_effects(low, len(features)), self._broadcast_effects(high, len(features))


def get_fit_parameters(model: Any) -> set[str]:
    return set(signature(model.fit).parameters)


def _has_linear_effect(model: Any) -> bool:
    from econml.sklearn_extensions.linear_model import StatsModelsLinearRegression

    final = vars(model).get("model_final")
    return hasattr(model, "fit_cate_intercept") or isinstance(final, StatsModelsLinearRegression)


def _has_intervals(model: Any, row: Array | None) -> bool:
    """Request an interval: EconML accepts any final model, and fails only here if it has no standard errors."""
    try:
        with warnings.catch_warnings(action="ignore"), use_default_sklearn_config():
            model.effect_interval(row)
    except AttributeError, NotImplementedError:
        return False
    return True


def fit_econml(
    model: Any,
    problem: Problem,
    selection: Selection,
    *,
    in_table_order: bool,
    **options: Any,
) -> EconmlEffects:
    """Give the modifiers as X and the other adjusters as W, or their union as X if the estimator has no W.

    With `in_table_order`, both have their columns in the table's order. `options` are further arguments of `model.fit`.
    """
    features, accepted = problem.matrix(selection.kept), get_fit_parameters(model)
    ordered = get_table_order(problem, selection.kept) if in_table_order else selection.kept
    modifiers = [node for node in ordered if node in selection.modifiers or "W" not in accepted]
    indices = problem.positions_within(modifiers, selection.kept)
    if not any(np.ptp(features[:, index]) for index in indices):
        indices = []
    layout = Layout(
        indices,
        optional=_has_linear_effect(model),
        carries_weights=problem.weights is not None and "sample_weight" not in accepted,
    )
    arguments = {"X": layout(features, problem.weights), **options}
    if "W" in accepted and "W" not in options and (not indices or len(indices) < features.shape[1]):
        others = [index for index in problem.positions_within(ordered, selection.kept) if index not in indices]
        arguments["W"] = ensure_one_feature(features[:, others])
    if "sample_weight" in accepted:
        arguments["sample_weight"] = problem.weights
    with use_default_sklearn_config():
        model.fit(problem.outcome, problem.treatment, **arguments)
    forget_rows(model)
    # EconML's intervals assume independent, unweighted rows. Otherwise the inference plugin supplies them.
    has_intervals = problem.groups is None and problem.weights is None and _has_intervals(model, layout(features[:1]))
    if not has_intervals and "W" not in accepted:
        return EconmlEffects(model, layout, get_effect_limit(problem))

    def compute_average() -> Mean:
        scores = doubly_robust(problem, selection.kept)
        is_same_population = problem.parent is None and scores.population == "all rows" and scores.weights.all()
        if not (has_intervals and layout.optional and is_same_population) or "W" in options:
            return scores.mean()
        # The user's own linear model has an exact standard error, so it keeps its numbers.
        with use_default_sklearn_config():
            inference = model.ate_inference(layout(problem.matrix(selection.kept)))
        return Mean(np.ravel(inference.mean_point)[0], np.ravel(inference.stderr_mean)[0], np.inf)

    mean, population = Deferred(compute_average), Deferred(lambda: doubly_robust(problem, selection.kept).population)
    effects_type = EconmlInference if has_intervals else EconmlAipwEffects
    return effects_type(model, layout, get_effect_limit(problem), mean, population)


def fit_metalearner(
    make: Callable[..., Any], problem: Problem, selection: Selection, base: Any, **models: Any
) -> EconmlEffects:
    """For the S-, T- and X-learners, which `make` builds from `models`. `base` is as the user gave it."""
    if problem.weights is not None:
        models = {name: Weighted(model, carried=True) for name, model in models.items()}
    return fit_econml(make(**models), problem, selection, in_table_order=is_user_model(base))


def fit_on_shared_nuisances(
    make: Callable[..., Any], problem: Problem, selection: Selection, *, in_table_order: bool, per_arm: bool = False
) -> EconmlEffects:
    """Fit the final stage of the estimator that `make` builds, on the problem's own out-of-fold nuisances.

    That is a doubly robust learner if `per_arm`, and otherwise a residual-on-residual one.
    """
    nuisances = Nuisances(problem, selection.kept)
    propensities = PrecomputedPropensities(nuisances.propensity)
    if per_arm:
        expected = np.column_stack([nuisances.arm_outcome(0), nuisances.arm_outcome(1)])
        first_stage = {"model_regression": PrecomputedPredictions(expected, True), "model_propensity": propensities}
    else:
        first_stage = {"model_y": PrecomputedPredictions(nuisances.outcome), "model_t": propensities}
    model = make(**first_stage, cv=1, random_state=problem.seed)
    effects = fit_econml(
        model, problem, selection, in_table_order=in_table_order, W=np.arange(problem.n_rows, dtype=float)[:, None]
    )
    vars(model).update(dict.fromkeys(first_stage))  # they hold a value for each row
    return effects


def build_full_rank_featurizer(problem: Problem, selection: Selection) -> Pipeline | None:
    """A featurizer with the same span, where collinear or ill-scaled modifiers would spoil EconML's intervals."""
    terms = np.column_stack([np.ones(problem.n_rows), problem.matrix(selection.modifiers)])
    if np.linalg.cond(terms.T @ terms) < MAX_CONDITION:
        return None
    from sklearn.decomposition import PCA
    from sklearn.preprocessing import StandardScaler

    return make_pipeline(StandardScaler(), PCA(1 - 1e-12, svd_solver="covariance_eigh"))
