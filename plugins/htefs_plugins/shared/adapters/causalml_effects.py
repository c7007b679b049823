"""Fits CausalML's estimators to a Problem."""

import logging
from importlib import import_module
from inspect import signature
from types import ModuleType
from typing import Any

import numpy as np
from attrs import frozen

from htefs_core import OUTCOME, Array, InputError, Problem, Selection
from htefs_plugins.shared.effects import ensure_one_feature, get_effect_limit
from htefs_plugins.shared.row_removal import forget_rows
from htefs_plugins.shared.sklearn_models import get_table_order, use_default_sklearn_config


def import_causalml_module(name: str) -> ModuleType:
    # One of CausalML's dependencies logs an error for want of an optional citation tracker.
    logging.getLogger("duecredit").setLevel(logging.CRITICAL)
    return import_module(f"causalml.{name}")


@frozen(eq=False)
class CausalmlEffects:
    """`model` is the fitted CausalML estimator."""

    model: Any
    limit: float
    places: list[int]
    """The order in which it takes the features."""

    def predict(self, features: Array) -> Array:
        with use_default_sklearn_config():
            predictions = np.reshape(
                self.model.predict(ensure_one_feature(features[:, self.places])), (len(features), -1)
            )
        # An uplift tree gives each arm's rate, the control's first. All the others give the effect.
        effects = predictions[:, 0] if predictions.shape[1] == 1 else predictions[:, 1] - predictions[:, 0]
        return np.clip(effects, -self.limit, self.limit)


def fit_causalml(
    model: Any, problem: Problem, selection: Selection, weights: Array | None, in_table_order: bool = False
) -> CausalmlEffects:
    """With `in_table_order`, the model gets the columns in the table's order."""
    name, control = type(model).__name__, model.control_name
    if any("Classifier" in kind.__name__ for kind in type(model).__mro__) and problem.kind(OUTCOME) != "binary":
        raise InputError(f"CausalML's {name} needs a 0/1 outcome, and {problem.outcome_label!r} has other values.")
    treated = f"not {control}" if isinstance(control, str) else control + 1
    rows: Array | slice = slice(None)
    if weights is not None and type(model).__module__.startswith("causalml.inference.tree"):
        # These trees weight a leaf's sum but not its count, so their weighted rates are wrong.
        rows, weights = _repeat_rows_by_weight(weights, problem.seed), None
    accepted = signature(model.fit).parameters
    options = {key: value for key, value in [("sample_weight", weights), ("seed", problem.seed)] if key in accepted}
    ordered = get_table_order(problem, selection.kept) if in_table_order else selection.kept
    features, arms = ensure_one_feature(problem.matrix(ordered)), np.where(problem.treatment, treated, control)
    with use_default_sklearn_config():
        model.fit(features[rows], treatment=arms[rows], y=problem.outcome[rows].copy(), **options)
    forget_rows(model)
    return CausalmlEffects(model, get_effect_limit(problem), problem.positions_within(ordered, selection.kept))


def _repeat_rows_by_weight(weights: Array, seed: int) -> Array:
    """Row numbers, each repeated by its weight over the mean weight, rounded up or down at random."""
    edges = np.floor(np.random.default_rng(seed).random() + np.r_[0, np.cumsum(weights / weights.mean())])
    return np.repeat(np.arange(len(weights)), np.diff(edges).astype(int))
