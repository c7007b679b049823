"""The estimator of the default recipe."""

from collections.abc import Mapping
from typing import Any, ClassVar

from attrs import field, frozen, validators

from htefs_core import Problem, Selection, hookimpl
from htefs_plugins.shared.dose import has_dose

from .dose.effects import DoseEffects
from .effects import AdaptiveEffects


@frozen
class Adaptive:
    """Averages over models of the effect by their evidence, on orthogonal residuals, and follows a clear graph's paths.

    Args:
        paths: Whether to use the mediators while fitting, where the graph is clear and the data agree with it.
    """

    offers: ClassVar = {"weights", "groups", "intervals", "controls", "population", "dose"}

    paths: bool = field(default=True, validator=validators.instance_of(bool))

    def fit(self, problem: Problem, selection: Selection) -> AdaptiveEffects | DoseEffects:
        if has_dose(problem):
            from .dose.fitting import fit_dose_effects

            return fit_dose_effects(problem, selection)
        from .fitting import fit_effects  # a saved model predicts without it

        return fit_effects(problem, selection, self.paths)

    @staticmethod
    def from_data(data: Mapping[str, Any]) -> AdaptiveEffects | DoseEffects:
        """The fitted effects whose `to_data` gave `data`."""
        return (DoseEffects if "dose_version" in data else AdaptiveEffects).from_data(data)


@hookimpl
def htefs_estimator() -> type[Adaptive]:
    return Adaptive
