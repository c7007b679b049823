"""Keeps the training rows out of a fitted model, which may be saved and passed on."""

from collections.abc import Callable
from typing import Any

# What the libraries keep of each row, and the first-stage models, which may hold rows. Predicting needs none of it.
_PER_ROW = {
    "sklearn": {"_sample_weight"},
    "econml": {"_models_nuisance", "_ortho_learner_model_nuisance", "_oob_preds", "cv"},
    "causalml": {"propensity"},
}


class Deferred[T]:
    """A summary of the rows, computed when it is first read. A pickle holds the summary alone."""

    def __init__(self, compute: Callable[[], T]) -> None:
        self._compute: Callable[[], T] | None = compute

    @property
    def value(self) -> T:
        if self._compute is not None:
            self._value, self._compute = self._compute(), None
        return self._value

    def __getstate__(self) -> dict[str, Any]:
        return {"_value": self.value, "_compute": None}


def forget_rows(model: Any) -> None:
    """Clear what a fitted estimator of these libraries, or any model within it, has kept of its rows."""
    waiting, seen = [model], set()
    while waiting:
        part = waiting.pop()
        if id(part) in seen or isinstance(part, type):
            continue
        seen.add(id(part))
        if isinstance(part, list | tuple | dict):
            waiting += part.values() if isinstance(part, dict) else part
        elif hasattr(part, "predict") or hasattr(part, "fit"):
            held = getattr(part, "__dict__", {})
            for library in {base.__module__.partition(".")[0] for base in type(part).__mro__}:
                held.update(dict.fromkeys(_PER_ROW.get(library, set()) & held.keys()))
            waiting += held.values()
