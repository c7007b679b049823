from typing import ClassVar

import numpy as np
from attrs import field, frozen, validators

from htefs_core import OUTCOME, Effects, Problem, Selection, hookimpl
from htefs_plugins.shared.adapters.causalml_effects import fit_causalml, import_causalml_module
from htefs_plugins.shared.nuisance import Nuisances
from htefs_plugins.shared.parameters import require_integer
from htefs_plugins.shared.regression.moments import get_row_weights


@frozen
class UpliftForest:
    """CausalML's uplift random forest for a 0/1 outcome, and its causal random forest for any other.

    Args:
        trees: The number of trees.
        max_depth: The greatest depth of a tree.
        min_leaf: The fewest rows in a leaf.
        criterion: The divergence that splits are chosen by with a 0/1 outcome: "KL", "ED" or "Chi".
        balance: Weight rows by inverse propensity. Without it the forests are right only in a randomized trial.
    """

    citation: ClassVar = "Rzepakowski and Jaroszewicz, 2012"
    offers: ClassVar = ("weights", "groups")
    extra: ClassVar = ("causalml", "causalml")
    bootstrap_draws: ClassVar = 30

    trees: int = field(default=50, validator=require_integer(1))
    max_depth: int = field(default=5, validator=require_integer(1))
    min_leaf: int = field(default=100, validator=require_integer(2))
    criterion: str = field(default="KL", validator=validators.in_(("KL", "ED", "Chi")))
    balance: bool = field(default=True, validator=validators.instance_of(bool))

    def fit(self, problem: Problem, selection: Selection) -> Effects:
        forests = import_causalml_module("inference.tree")
        shared = {
            "control_name": 0,
            "n_estimators": self.trees,
            "max_depth": self.max_depth,
            "min_samples_leaf": self.min_leaf,
            "random_state": problem.seed,
            "n_jobs": 1,
        }
        if problem.kind(OUTCOME) == "binary":
            model = forests.UpliftRandomForestClassifier(evaluationFunction=self.criterion, **shared)
        else:
            model = forests.CausalRandomForestRegressor(**shared)
        weights = problem.weights
        if self.balance and not problem.randomized:
            propensity = Nuisances(problem, selection.kept).propensity
            weights = get_row_weights(problem) / np.where(problem.treatment == 1, propensity, 1 - propensity)
        return fit_causalml(model, problem, selection, weights)


@hookimpl
def htefs_estimator() -> type[UpliftForest]:
    return UpliftForest
