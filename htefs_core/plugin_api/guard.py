"""The proxy through which the core calls a plugin, or an object that a plugin returned."""

import reprlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from attrs import frozen

from ..data.problem import Array
from ..errors import HtefsError, PluginError

type Validator = Callable[..., Any]
"""Takes the guard, a member's value and the call's arguments. Returns the value to pass on, or raises PluginError."""

_ATTRIBUTE_NAMES = ("average",)
_NOTE_PREFIX = "Raised inside the "


@frozen
class Guard:
    """Validates the members of `inner` that have a validator, and forwards all others."""

    inner: Any
    plugin_name: str
    _validators: Mapping[str, Validator]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # pickle and copy must act on the guard itself
            raise AttributeError(name)
        member, validator = getattr(self.inner, name), self._validators.get(name)
        if validator is None:
            return member
        is_method = callable(member) and name not in _ATTRIBUTE_NAMES
        return partial(self._call_method, member, validator) if is_method else validator(self, member)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._call_method(self.inner, self._validators["__call__"], *arguments, **keywords)

    def _call_method(
        self, method: Callable[..., Any], validator: Validator, /, *arguments: Any, **keywords: Any
    ) -> Any:
        try:
            value = method(*arguments, **keywords)
        except Exception as error:
            is_attributed = any(note.startswith(_NOTE_PREFIX) for note in vars(error).get("__notes__", ()))
            if not is_attributed and not isinstance(error, HtefsError):
                error.add_note(f"{_NOTE_PREFIX}{self.plugin_name}.")
            raise
        return validator(self, value, *arguments, **keywords)


def require_return(guard: Guard, condition: object, expected: str, value: object) -> None:
    if not condition:
        raise PluginError(f"The {guard.plugin_name} must return {expected}, but it returned {reprlib.repr(value)}.")


def require_array(guard: Guard, values: Any, shape: tuple[int, ...], name: str, allow_infinity: bool = False) -> Array:
    """Convert `values` to floats of `shape`; raise PluginError for another type or shape, NaN or infinity."""
    try:
        array = np.asarray(values, dtype=float)
    except TypeError, ValueError:
        array = None
    require_return(guard, array is not None and values is not None, f"numbers as its {name}", values)
    assert array is not None
    if array.shape != shape:
        raise PluginError(
            f"The {guard.plugin_name} returned shape {array.shape} as its {name}, where {shape} was expected."
        )
    if np.isnan(array).any() if allow_infinity else not np.isfinite(array).all():
        raise PluginError(f"The {guard.plugin_name} returned NaN or infinity in its {name}.")
    return array
