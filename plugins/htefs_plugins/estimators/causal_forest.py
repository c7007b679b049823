from functools import partial
from typing import Any, ClassVar

from attrs import Attribute, field, frozen, validators

from htefs_core import Effects, Problem, Selection, adopt_nuisance_models, build, hookimpl
from htefs_plugins.shared.adapters.econml_effects import fit_on_shared_nuisances
from htefs_plugins.shared.dose import has_dose
from htefs_plugins.shared.dose.econml_effects import fit_on_dose_residuals
from htefs_plugins.shared.nuisance import check_optional_nuisance
from htefs_plugins.shared.nuisance.choices import split_nuisance
from htefs_plugins.shared.parameters import require_integer


def _check_tree_count(_: object, attribute: Attribute, value: Any) -> None:
    if not isinstance(value, int) or value < 8 or value % 4:
        raise ValueError(f"{attribute.name} must be a multiple of 4, and at least 8, but it is {value!r}.")


@frozen
class CausalForest:
    """EconML's honest causal forest on the residuals of the outcome and of the treatment.

    Args:
        trees: The number of trees. They grow in fours, which give the intervals.
        min_leaf: The fewest rows in a leaf.
        max_depth: The greatest depth of a tree, or None for no limit.
        nuisance: "boosted", "linear", "forest", a scikit-learn regressor and classifier as a pair, or None for the
            fit's own nuisance models.
        n_jobs: Threads for the trees; -1 takes every core.
    """

    citation: ClassVar = "Athey, Tibshirani and Wager, Annals of Statistics 2019"
    offers: ClassVar = ("weights", "groups", "intervals", "controls", "population", "dose")
    bootstrap_draws: ClassVar = 30

    trees: int = field(default=100, validator=_check_tree_count)
    min_leaf: int = field(default=5, validator=require_integer(1))
    max_depth: int | None = field(default=None, validator=require_integer(1))
    nuisance: Any = field(default=None, validator=check_optional_nuisance)
    n_jobs: int = field(default=1, validator=validators.instance_of(int))

    @property
    def nuisance_models(self) -> tuple[Any, Any]:
        return split_nuisance(self.nuisance)

    def fit(self, problem: Problem, selection: Selection) -> Effects:
        from econml.dml import CausalForestDML

        if not selection.modifiers:
            # With nothing to split on, the doubly robust average is the whole answer.
            name = "r-learner" if has_dose(problem) else "dr-learner"
            return build("estimator", {"name": name, "nuisance": self.nuisance}).fit(problem, selection)
        make = partial(
            CausalForestDML,
            n_estimators=self.trees,
            min_samples_leaf=self.min_leaf,
            max_depth=self.max_depth,
            n_jobs=self.n_jobs,
            discrete_treatment=True,
            drate=False,
        )
        fit = fit_on_dose_residuals if has_dose(problem) else fit_on_shared_nuisances
        return fit(make, adopt_nuisance_models(problem, self), selection, in_table_order=False)


@hookimpl
def htefs_estimator() -> type[CausalForest]:
    return CausalForest
