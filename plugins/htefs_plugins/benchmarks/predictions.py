"""What is stored of a fit, so that a new metric or scorer needs no refit."""

import io
import json
import zipfile
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
from attrs import frozen

from htefs_core.data.prepared import Prepared
from htefs_core.data.problem import Array
from htefs_core.data.result import Result

FORMAT_VERSION = 1
SELECTION_ATTRIBUTES = ("adjusters", "modifiers", "kept", "dropped_as_later")


@frozen(eq=False)
class Predictions:
    test: Array
    validation: Array
    summary: Mapping[str, Any]
    """The ATE and the selected columns, as JSON values."""

    @classmethod
    def from_result(cls, result: Result, prepared: Prepared, test: Array, validation: Array) -> Predictions:
        indices = {label: index for index, label in enumerate(prepared.labels)}
        problem, original = result.problem, prepared.problem
        is_original = problem.columns.keys() == original.columns.keys() and np.array_equal(
            problem.outcome, original.outcome
        )
        summary = {
            "version": FORMAT_VERSION,
            "ate": float(result.ate),
            "features": [indices[label] for label in result.features],
            "modifiers": [indices[label] for label in result.modifiers],
            "selection": {
                name: [int(node) for node in getattr(result.selection, name)] for name in SELECTION_ATTRIBUTES
            },
            "is_recast": not is_original,
        }
        return cls(test, validation, summary)

    @classmethod
    def from_bytes(cls, content: bytes) -> Predictions | None:
        """Return None for a damaged file or another version, so that the method is refitted."""
        try:
            with np.load(io.BytesIO(content)) as arrays:
                predictions = cls(arrays["test"], arrays["validation"], json.loads(arrays["summary"].item()))
        except ValueError, KeyError, EOFError, zipfile.BadZipFile:
            return None
        return predictions if predictions.summary["version"] == FORMAT_VERSION else None

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez(buffer, test=self.test, validation=self.validation, summary=json.dumps(self.summary).encode())
        return buffer.getvalue()

    def get_labels(self, key: str, prepared: Prepared) -> list[Hashable]:
        return [prepared.labels[index] for index in self.summary[key]]

    def build_result_proxy(self, prepared: Prepared, refit: Callable[[], Result]) -> Any:
        """Return a substitute for the Result that calls `refit` only for an attribute that is not stored."""
        nodes = {name: tuple(values) for name, values in self.summary["selection"].items()}
        attributes = {
            "ate": self.summary["ate"],
            "features": self.get_labels("features", prepared),
            "modifiers": self.get_labels("modifiers", prepared),
            "selection": _LazyProxy(
                nodes | {"dropped_as_later": list(nodes["dropped_as_later"])}, lambda: refit().selection
            ),
        }
        return _LazyProxy(
            attributes if self.summary["is_recast"] else attributes | {"problem": prepared.problem}, refit
        )


class _LazyProxy:
    def __init__(self, attributes: Mapping[str, Any], load_target: Callable[[], Any]) -> None:
        vars(self).update(attributes)
        self._load_target = load_target

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._load_target(), name)
