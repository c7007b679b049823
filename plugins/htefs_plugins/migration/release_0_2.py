"""Maps the classes that a pickle of htefs 0.2.0 names to the current ones."""

from collections.abc import Mapping
from typing import Any

from htefs_core.plugin_api.validation import VALIDATORS, ProtocolGuard

from .fields import FieldCompletingUnpickler

MOVED_MODULES = {
    "htefs_core.contracts": "htefs_core.plugin_api.protocols",
    "htefs_core.graph": "htefs_core.data.graph",
    "htefs_core.inference": "htefs_core.plugin_api.inference",
    "htefs_core.parts": "htefs_core.plugin_api.parts",
    "htefs_core.selection": "htefs_core.data.selection",
    "htefs_plugins.shared.linear.moments": "htefs_plugins.shared.regression.moments",
    "htefs_plugins.shared.nuisance.quick_models": "htefs_plugins.migration.release_0_1_effects",
    "htefs_plugins.shared.released": "htefs_plugins.migration.release_0_1_effects",
    "htefs_plugins.shared.rowless": "htefs_plugins.shared.row_removal",
    "htefs_plugins.stages.leaks": "htefs_plugins.timing.leaks",
    "htefs_plugins.stages.timing": "htefs_plugins.timing.stage",
}
MOVED_CLASSES = {
    "htefs_core.guards._Effects": (__name__, "EffectsGuard"),
    "htefs_core.guards._Intervals": (__name__, "IntervalsGuard"),
    "htefs_plugins.shared.nuisance.means.Mean": ("htefs_plugins.shared.variance", "Mean"),
    "htefs_plugins.estimators.causal_forest.ForestEffects": (
        "htefs_plugins.shared.adapters.econml_effects",
        "EconmlInference",
    ),
    "htefs_plugins.shared.sklearn_models.PerArm": ("htefs_plugins.migration.release_0_1_effects", "LegacyState"),
    "htefs_core.migration._Released": ("htefs_plugins.migration.release_0_1", "ReleasedEffects"),
}


class Unpickler(FieldCompletingUnpickler):
    """A pickle of the current release passes through unchanged."""

    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(*MOVED_CLASSES.get(f"{module}.{name}", (MOVED_MODULES.get(module, module), name)))


class EffectsGuard(ProtocolGuard):
    _protocol_name = "effects"

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        ProtocolGuard.__init__(self, state["inner"], state["who"], VALIDATORS[self._protocol_name], self._protocol_name)


class IntervalsGuard(EffectsGuard):
    _protocol_name = "intervals"
