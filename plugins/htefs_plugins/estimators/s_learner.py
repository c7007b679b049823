from typing import Any, ClassVar

from attrs import field, frozen

from htefs_core import Effects, Problem, Selection, build, hookimpl
from htefs_plugins.shared.adapters.econml_effects import fit_metalearner
from htefs_plugins.shared.base_models import build_regressor, check_regressor
from htefs_plugins.shared.sampling import subsample_problem


@frozen
class SLearner:
    """One regression of the outcome, with the treatment as one more feature.

    If the regression makes no use of that feature, every row gets the doubly robust average effect.

    Args:
        base: "linear", "boosted", "forest", "honest-tree" or a scikit-learn regressor. A linear one gives a constant.
    """

    citation: ClassVar = "Künzel, Sekhon, Bickel and Yu, PNAS 2019"
    offers: ClassVar = ("weights", "groups")

    base: Any = field(default="boosted", validator=check_regressor)

    def fit(self, problem: Problem, selection: Selection) -> Effects:
        from econml import metalearners

        model = build_regressor(self.base, problem)
        effects = fit_metalearner(metalearners.SLearner, problem, selection, self.base, overall_model=model)
        if effects.predict(subsample_problem(problem, 10_000).matrix(selection.kept)).any():
            return effects
        # The model never used the treatment. Its bootstrap would call the effect exactly 0, with no doubt at all.
        return build("estimator", "dr-learner").fit(problem, Selection(selection.kept, ()))


@hookimpl
def htefs_estimator() -> type[SLearner]:
    return SLearner
