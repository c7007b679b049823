"""Out-of-fold predictions from known propensities, `propensity_model` and `outcome_model`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from attrs import evolve

from htefs_core import OUTCOME, Array, InputError, Problem
from htefs_plugins.shared.duplicate_rows import group_duplicate_rows
from htefs_plugins.shared.levels import get_arm_codes
from htefs_plugins.shared.regression.moments import split_row_chunks, take_features

from .choices import MODEL_NAMES, build_outcome_model, build_propensity_model
from .folds import nuisance_folds
from .known_propensities import get_known_propensities

# A classifier may predict exactly 0. The overlap rule gives such rows no weight, but their inverse must be finite.
MIN_PROPENSITY = 1e-6


def compute_custom_propensities(problem: Problem, columns: tuple[int, ...]) -> Array | None:
    """Arms by rows, or None if the default model applies."""
    values = get_known_propensities(problem)
    if values is None and problem.options.get("propensity_model") is not None:
        values = _compute_jointly(problem, columns, _cross_fit_propensities)
    if values is None:
        return None
    values = np.maximum(values, MIN_PROPENSITY)
    return values / values.sum(axis=0)


def compute_custom_outcomes(problem: Problem, columns: tuple[int, ...]) -> Array | None:
    """Arms by rows, or None if the default model applies."""
    return (
        None
        if problem.options.get("outcome_model") is None
        else _compute_jointly(problem, columns, _cross_fit_outcomes)
    )


def _compute_jointly(
    problem: Problem, columns: tuple[int, ...], cross_fit: Callable[[Problem, Sequence[int]], Array | None]
) -> Array | None:
    """Run `cross_fit` once on the rows of all arms; a comparison takes its rows and its two arms from that."""
    if not columns:
        return None
    if problem.parent is None:
        return problem.memo((cross_fit, columns), lambda: cross_fit(problem, columns))
    parent, arm = problem.parent
    values = _compute_jointly(parent, columns, cross_fit)
    return None if values is None else values[np.ix_([0, arm], parent.rows_of(arm))]


def _cross_fit_propensities(problem: Problem, columns: Sequence[int]) -> Array:
    model, arm_codes = (
        build_propensity_model(_get_model(problem, "propensity_model"), problem.seed),
        get_arm_codes(problem),
    )
    all_rows = np.ones(problem.n_rows, bool)
    if hasattr(model, "predict_proba"):
        return _cross_fit(problem, columns, "propensity_model", model, arm_codes, all_rows)
    indicators = np.eye(arm_codes.max() + 1)[1:, arm_codes]
    treated = np.vstack([_cross_fit(problem, columns, "propensity_model", model, y, all_rows) for y in indicators])
    return np.vstack([1 - treated.sum(axis=0), treated]).clip(0, 1)


def _cross_fit_outcomes(problem: Problem, columns: Sequence[int]) -> Array | None:
    model, arm_codes = build_outcome_model(_get_model(problem, "outcome_model"), problem.seed), get_arm_codes(problem)
    if hasattr(model, "predict_proba") and problem.kind(OUTCOME) != "binary":
        if problem.recorded_kind is not None:
            return None  # a classifier cannot fit a design's pseudo-outcome
        raise InputError(
            f"outcome_model is a classifier ({type(model).__name__}), but the outcome {problem.outcome_label!r} is "
            "not 0/1. Give a regressor."
        )
    arms = range(arm_codes.max() + 1)
    return np.array(
        [_cross_fit(problem, columns, "outcome_model", model, problem.outcome, arm_codes == arm)[-1] for arm in arms]
    )


def _get_model(problem: Problem, parameter: str) -> Any:
    from sklearn.base import BaseEstimator, is_regressor

    model = problem.options[parameter]
    if isinstance(model, BaseEstimator):
        if is_regressor(model) or hasattr(model, "predict_proba"):
            return model
    elif isinstance(model, str) and model in MODEL_NAMES:
        return model
    raise InputError(
        f"{parameter} must be {', '.join(map(repr, MODEL_NAMES))}, a scikit-learn regressor, or a classifier with "
        f"predict_proba, but it is {model!r}."
    )


def _cross_fit(
    problem: Problem, columns: Sequence[int], parameter: str, model: Any, target: Array, training_mask: Array
) -> Array:
    """Out-of-fold predictions for all rows: one row of values for a regressor, and one per class for a classifier."""
    from sklearn.base import clone

    from htefs_plugins.shared.sklearn_models import fit_weighted, get_table_order, use_default_sklearn_config

    # A named model must give the same answer for any order of the columns.
    ordered = columns if isinstance(problem.options[parameter], str) else get_table_order(problem, columns)
    folds, is_classifier = nuisance_folds(group_duplicate_rows(problem)), hasattr(model, "predict_proba")
    predictions = np.empty((int(target.max()) + 1 if is_classifier else 1, problem.n_rows))
    for fold in range(folds.max() + 1):
        training, held_out = np.flatnonzero(training_mask & (folds != fold)), np.flatnonzero(folds == fold)
        if np.ptp(target[training]) == 0:  # as take-up is among rows with no offer; a classifier refuses one class
            predictions[:, held_out] = target[training[0]]
            continue
        weights = None if problem.weights is None else problem.weights[training]
        fitted = fit_weighted(clone(model), take_features(problem, ordered, training), target[training], weights)
        with use_default_sklearn_config():
            for chunk in split_row_chunks(len(held_out), len(problem.positions(columns))):
                features = take_features(problem, ordered, held_out[chunk])
                values = fitted.predict_proba(features).T if is_classifier else fitted.predict(features).ravel()
                predictions[:, held_out[chunk]] = values
    if not np.isfinite(predictions).all():
        raise InputError(f"{parameter} ({type(model).__name__}) predicted NaN or infinity.")
    return predictions


def replace_nuisance_models(problem: Problem, outcome_model: Any, propensity_model: Any) -> Problem:
    """The problem with these values of the two options. It is cached, so that its predictions are too."""
    models = {"outcome_model": outcome_model, "propensity_model": propensity_model}
    # The cached problem keeps the models alive, so no other object can take their ids.
    key = ("nuisance models", *(model if isinstance(model, str) else id(model) for model in models.values()))
    return problem.memo(key, lambda: evolve(problem, options={**problem.options, **models}))
