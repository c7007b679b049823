"""Tables such as `{class = "sklearn.linear_model.Ridge", alpha = 2}`, which stand for an instance of that class."""

import pkgutil
import sys
from collections.abc import Iterator, Mapping
from typing import Any, TypeGuard

from htefs_core.errors import InputError, describe_error

CLASS_KEY = "class"
MODEL_METHODS = ("fit", "get_params", "split")
"""A class must have one of these, so that a config cannot run a program through an arbitrary constructor."""


def is_class_spec(value: Any) -> TypeGuard[Mapping[str, Any]]:
    return isinstance(value, Mapping) and CLASS_KEY in value and "name" not in value


def import_class(qualified_name: Any) -> type:
    try:
        model_class = pkgutil.resolve_name(qualified_name)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InputError(f"Cannot import class = {qualified_name!r}: {error}") from error
    if not isinstance(model_class, type) or not any(hasattr(model_class, name) for name in MODEL_METHODS):
        raise InputError(f"class = {qualified_name!r} must be a class with one of {', '.join(MODEL_METHODS)}.")
    return model_class


def instantiate_classes(value: Any) -> Any:
    """Return `value` with each class spec, at any depth, replaced by a new instance."""
    if isinstance(value, list):
        return [instantiate_classes(item) for item in value]
    if not isinstance(value, Mapping):
        return value
    parameters = {key: instantiate_classes(item) for key, item in value.items()}
    if not is_class_spec(value):
        return parameters
    model_class = import_class(parameters.pop(CLASS_KEY))
    try:
        # TOML has no null.
        return model_class(**{key: None if _is_none_literal(item) else item for key, item in parameters.items()})
    except Exception as error:
        raise InputError(f"Cannot instantiate {value[CLASS_KEY]}: {describe_error(error)}") from error


def iterate_class_versions(value: Any) -> Iterator[tuple[str, str, str]]:
    """Yield the qualified name, the library and the library's version of each class spec in `value`."""
    if is_class_spec(value):
        library = import_class(value[CLASS_KEY]).__module__.partition(".")[0]
        yield value[CLASS_KEY], library, str(vars(sys.modules[library]).get("__version__", ""))
    if isinstance(value, list | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from iterate_class_versions(item)


def _is_none_literal(value: Any) -> bool:
    return isinstance(value, str) and value == "None"
