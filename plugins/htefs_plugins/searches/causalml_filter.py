import warnings
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import pandas as pd
from attrs import field, frozen, validators

from htefs_core import OUTCOME, InputError, Problem, SubsetScorer, hookimpl
from htefs_plugins.shared.adapters.causalml_effects import import_causalml_module
from htefs_plugins.shared.parameters import require_integer
from htefs_plugins.shared.regression.moments import Standardiser

TESTS = ("F", "LR")


@frozen
class CausalmlFilter:
    """Ranks the columns one at a time by CausalML's filter for effect modifiers. It uses no scorer.

    Args:
        method: "F" tests a product with the treatment in a linear regression. With a 0/1 outcome, "LR" does so in a
            logistic one, and "KL", "ED" and "Chi" measure a divergence between the arms over bins.
        alpha: With "F" or "LR", keep the columns whose p-value is below this.
        keep: Keep this many of the best columns instead. The divergences need it.
    """

    citation: ClassVar = "Zhao, Zhang, Harinen and Yung, 2020"
    extra: ClassVar = ("causalml", "causalml")

    method: str = field(default="F", validator=validators.in_((*TESTS, "KL", "ED", "Chi")))
    alpha: float = field(default=0.05, converter=float, validator=[validators.gt(0), validators.le(1)])
    keep: int | None = field(default=None, validator=require_integer(1))

    def __attrs_post_init__(self) -> None:
        if self.keep is None and self.method not in TESTS:
            raise ValueError(f"method {self.method!r} gives no p-value, so keep must say how many columns to keep.")

    def select(self, candidates: Sequence[int], score_subsets: SubsetScorer) -> list[int]:
        problem = score_subsets.problem
        if self.method != "F" and problem.kind(OUTCOME) != "binary":
            raise InputError(f"The filter {self.method!r} needs a 0/1 outcome. For {problem.outcome_label!r} use 'F'.")
        rated = {node: self._score_column(problem, node) for node in candidates}
        if self.keep is None:
            return [node for node, (_, p_value) in rated.items() if p_value < self.alpha]
        return sorted(rated, key=lambda node: -rated[node][0])[: self.keep]

    def _score_column(self, problem: Problem, node: int) -> tuple[float, float]:
        """The score of the column's best feature, and its p-value times the number of features."""
        features = problem.matrix([node])
        # A feature that is constant within an arm says nothing of how the effect varies, and breaks the tests.
        varies = np.all([np.ptp(features[problem.treatment == arm], axis=0) > 0 for arm in (0, 1)], axis=0)
        if not varies.any():
            return -np.inf, np.inf
        table = pd.DataFrame(Standardiser.from_features(features)(features)[:, varies]).add_prefix("x")
        names = list(table)
        table["y"], table["treatment_group_key"] = problem.outcome, np.where(problem.treatment, "treatment", "control")
        with warnings.catch_warnings(action="ignore"):  # statsmodels warns of each rare level that separates the arms
            ranked = (
                import_causalml_module("feature_selection")
                .FilterSelect()
                .get_importance(table, names, "y", self.method)
            )
        return ranked.score.max(), ranked.p_value.astype(float).min() * len(names)


@hookimpl
def htefs_search() -> type[CausalmlFilter]:
    return CausalmlFilter
