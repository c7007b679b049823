"""Validators for the parameters of plugins."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

from attrs import Attribute, validators

type Check = Callable[[Any, Any, Any], Any]


def validate_fraction(_: object, attribute: Attribute[Any], value: Any) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{attribute.name} must be a number between 0 and 1, but it is {value!r}.")


def validate_positive(_: object, attribute: Attribute[Any], value: Any) -> None:
    if not isinstance(value, Real) or not float(value) > 0:
        raise ValueError(f"{attribute.name} must be a number above 0, but it is {value!r}.")


def require_integer(least: int, most: int | None = None) -> Check:
    """None passes too, where it is the default."""

    def validate_integer(_: object, attribute: Attribute[Any], value: Any) -> None:
        if value is None and attribute.default is None:
            return
        is_whole = isinstance(value, Integral) and not isinstance(value, bool)
        if not is_whole or value < least or (most is not None and value > most):
            span = f"from {least:,}" if most is None else f"from {least:,} to {most:,}"
            raise ValueError(f"{attribute.name} must be a whole number {span}, but it is {value!r}.")

    return validate_integer


bound: Check = validators.optional(require_integer(1))
node_bound: Check = validators.optional(require_integer(3))
