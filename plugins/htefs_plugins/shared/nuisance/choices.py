"""The scikit-learn models that replace the default nuisance models: `outcome_model`, `propensity_model`, `nuisance`."""

from typing import Any

from attrs import Attribute

MODEL_NAMES = ("linear", "boosted", "forest")
# A first stage needs smooth predictions more than a close fit: extreme propensities inflate the variance.
BOOSTING: dict[str, Any] = {"num_leaves": 6, "max_bin": 63, "reg_lambda": 10, "n_jobs": 1, "verbosity": -1}


def check_nuisance(_: object, attribute: Attribute, value: Any) -> None:
    """The validator of a plugin's parameter `nuisance`."""
    if isinstance(value, str) and value in MODEL_NAMES:
        return
    from sklearn.base import BaseEstimator, is_regressor

    match value:
        case (BaseEstimator() as outcome, BaseEstimator() as treatment) if is_regressor(outcome):
            if hasattr(treatment, "predict_proba"):
                return
    raise ValueError(
        f"{attribute.name} must be 'boosted', 'linear', 'forest' or a pair of scikit-learn models (a regressor for the "
        f"outcome, a classifier with predict_proba for the treatment), but it is {value!r}."
    )


def check_optional_nuisance(instance: object, attribute: Attribute, value: Any) -> None:
    """As `check_nuisance`, but it also accepts None and "quick", which select the fit's own nuisance models."""
    if value not in (None, "quick"):
        check_nuisance(instance, attribute, value)


def split_nuisance(nuisance: Any) -> tuple[Any, Any]:
    """A value of `nuisance` as an `outcome_model` and a `propensity_model`."""
    if nuisance in (None, "quick"):
        return None, None
    return (nuisance, nuisance) if isinstance(nuisance, str) else (nuisance[0], nuisance[1])


def nuisance_models(nuisance: Any, seed: int) -> tuple[Any, Any]:
    """An unfitted regressor for the outcome, and an unfitted classifier for the treatment."""
    outcome_model, propensity_model = split_nuisance(nuisance)
    return build_outcome_model(outcome_model, seed), build_propensity_model(propensity_model, seed)


def build_outcome_model(model: Any, seed: int) -> Any:
    """The regressor that `model` names, or a seeded clone of it."""
    import numpy as np
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    from htefs_plugins.shared.sklearn_models import clone_with_seed

    match model:
        case "linear":
            from sklearn.linear_model import RidgeCV

            model = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-3, 5, 17)))
        case "boosted":
            from lightgbm import LGBMRegressor

            model = LGBMRegressor(**BOOSTING)
        case "forest":
            from sklearn.ensemble import RandomForestRegressor

            model = RandomForestRegressor(min_samples_leaf=5, max_features=0.5)
    return clone_with_seed(model, seed)


def build_propensity_model(model: Any, seed: int) -> Any:
    """The classifier that `model` names, or a seeded clone of it."""
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    from htefs_plugins.shared.sklearn_models import clone_with_seed

    match model:
        case "linear":
            from sklearn.linear_model import LogisticRegression

            model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
        case "boosted":
            from lightgbm import LGBMClassifier

            model = LGBMClassifier(learning_rate=0.05, **BOOSTING)
        case "forest":
            from sklearn.ensemble import RandomForestClassifier

            model = RandomForestClassifier(min_samples_leaf=20)
    return clone_with_seed(model, seed)
