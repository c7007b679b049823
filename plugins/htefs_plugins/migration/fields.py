"""Gives an unpickled attrs instance the defaults of the fields that its class has gained since."""

import pickle
from typing import Any

import attrs


class FieldCompletingUnpickler(pickle.Unpickler):
    def load(self) -> Any:
        result = super().load()
        for value in self.memo.copy().values():
            _add_missing_fields(value)
        return result


def _add_missing_fields(value: Any) -> None:
    for field in attrs.fields(type(value)) if attrs.has(type(value)) else ():
        if field.default is not attrs.NOTHING and not hasattr(value, field.name):
            is_factory = isinstance(field.default, attrs.Factory)  # type: ignore[arg-type]
            object.__setattr__(value, field.name, field.default.factory() if is_factory else field.default)
