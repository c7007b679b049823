"""Converts the pickles of htefs 0.1.0, with the effects and intervals that they gave.

Such a pickle names that release's modules, and holds the fitted rows. Its values become today's, in a Result.
"""

from contextlib import suppress
from typing import Any

import attrs

from htefs_core.data.estimate import Estimate
from htefs_core.data.prepared import Prepared
from htefs_core.data.result import Result
from htefs_core.model.estimator import HTEFS
from htefs_core.pipeline.fitting import assemble_from_options
from htefs_core.plugin_api.inference import Fit

from .fields import FieldCompletingUnpickler

SIGNATURE = b"htefs_core.inputs.prepare"
"""Only a fitted model of 0.1.0 names this module."""
_OLD, _NEW = "htefs_plugins.numerics.", "htefs_plugins.shared."
MOVED_MODULES = {
    "htefs_core.problem": "htefs_core.data.problem",
    "htefs_core.selection": "htefs_core.data.selection",
    "htefs_core.graph": "htefs_core.data.graph",
    "htefs_core.inputs.encoding": "htefs_plugins.tables.encoding.encoder",
    _OLD + "trees": _NEW + "trees",
    _OLD + "nets": _NEW + "nets.fitted",
    _OLD + "base_models": _NEW + "sklearn_models",
}
"""The current modules of the classes that have only gained fields."""
EFFECTS_MODULE = "htefs_plugins.migration.release_0_1_effects"
"""Holds the effect models that have changed since."""


def _convert_model(old: Any) -> HTEFS:
    model = HTEFS(**{name: value for name, value in vars(old).items() if not name.endswith("_")})
    options, prepared_state = model.get_params(deep=False), vars(old.prepared_)
    parts = assemble_from_options(options)

    def convert_fit(old: Any, is_alternative: bool = False) -> Fit:
        replicates = [(_remove_rows(guard.inner), average) for guard, average in vars(old).get("_replicates") or ()]
        effects = ReleasedEffects(_remove_rows(old.effects.inner), old.average, replicates)
        new = Fit(old.problem, old.selection, parts.estimator, effects, None, old.n_jobs, is_alternative)
        vars(new)["others"] = [convert_fit(other, is_alternative=True) for other in vars(old).get("others", ())]
        return new

    fitted = convert_fit(old.estimate_)
    prepared = Prepared(arms=(prepared_state.pop("control"), prepared_state.pop("treated")), **prepared_state)
    return model._set_fitted_attributes(Result(prepared, fitted.selection, (Estimate(fitted, parts),), options))


def _remove_rows(effects: Any) -> Any:
    """Without the rows, which must not pass into a new pickle."""
    if hasattr(effects, "forget_rows"):
        effects.forget_rows()
    return effects


class Unpickler(FieldCompletingUnpickler):
    def load(self) -> Any:
        legacy_model = super().load()
        if not isinstance(legacy_model, LegacyObject):
            return legacy_model
        return _convert_model(legacy_model)

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] not in ("htefs_core", "htefs_plugins"):
            return super().find_class(module, name)
        with suppress(AttributeError):
            if (legacy_class := super().find_class(EFFECTS_MODULE, name)).__module__ == EFFECTS_MODULE:
                return legacy_class
        for old_prefix, new_prefix in MOVED_MODULES.items():
            if module.startswith(old_prefix):
                new_module = (
                    "htefs_plugins.tables.encoding.codecs"
                    if name.endswith("Codec")
                    else new_prefix + module.removeprefix(old_prefix)
                )
                return super().find_class(new_module, name)
        return LegacyObject


class LegacyObject:
    """Any other object of 0.1.0, as its attributes."""


@attrs.frozen
class ReleasedEffects:
    """An effect model, with the average and any bootstrap that 0.1.0 kept beside it."""

    inner: Any
    average: float
    stored_replicates: list[tuple[Any, float]]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.inner, name)
