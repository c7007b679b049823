"""The regressors that a learner's parameter `base` can name."""

from typing import Any

from attrs import Attribute
from sklearn.base import BaseEstimator, is_regressor
from sklearn.pipeline import make_pipeline

from htefs_core import Problem

from .sklearn_models import clone_with_seed

REGRESSORS = ("linear", "boosted", "forest", "honest-tree")
LEAVES_PER_ARM = 8


def check_regressor(_: object, attribute: Attribute, value: Any) -> None:
    """The validator of a plugin's parameter `base`."""
    if not (is_regressor(value) if isinstance(value, BaseEstimator) else value in REGRESSORS):
        names = ", ".join(map(repr, REGRESSORS))
        raise ValueError(f"{attribute.name} must be {names} or a scikit-learn regressor, but it is {value!r}.")


def build_regressor(base: Any, problem: Problem) -> Any:
    """A fresh regressor for one of the names, or a copy of the user's."""
    seed = problem.seed
    # A tree cannot set an arm apart, or adjust within it, unless the arm has room for several leaves.
    room = max(int(min(problem.treatment.sum(), problem.n_rows - problem.treatment.sum())) // LEAVES_PER_ARM, 1)
    match base:
        case "linear":
            from sklearn.linear_model import LinearRegression
            from sklearn.preprocessing import StandardScaler

            # Unscaled, a feature in small units beside one in large units is taken for rounding error.
            return make_pipeline(StandardScaler(), LinearRegression())
        case "boosted":
            from lightgbm import LGBMRegressor

            minimum: dict[str, Any] = {"min_child_samples": min(room, 20), "min_data_in_bin": min(room, 3)}
            return LGBMRegressor(num_leaves=8, max_bin=63, n_jobs=1, verbosity=-1, random_state=seed, **minimum)
        case "forest":
            from sklearn.ensemble import RandomForestRegressor

            sizes = {"min_samples_leaf": min(max(room // 2, 1), 5), "max_samples": 0.5 if room >= 10 else None}
            return RandomForestRegressor(max_features=0.5, random_state=seed, **sizes)
        case "honest-tree":
            from htefs_plugins.shared.trees import HonestRegressionTree

            return clone_with_seed(HonestRegressionTree(min_leaf_rows=min(max(room // 2, 2), 10)), seed)
    return clone_with_seed(base, seed)
