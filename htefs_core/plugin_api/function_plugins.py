"""A plain function as a plugin: it stands for the one method of its kind's contract."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from functools import partial, update_wrapper
from typing import Any

from attrs import frozen


def get_signature(function: Callable[..., Any]) -> inspect.Signature:
    """Keep annotations as strings: they may name types that are imported only under TYPE_CHECKING."""
    return inspect.signature(function, annotation_format=Format.STRING)


class FunctionFactory:
    """Builds the plugin. The function's keyword-only arguments, and those with a default, are its parameters."""

    def __init__(self, function: Callable[..., Any], method: str) -> None:
        update_wrapper(self, function, updated=())
        self._function, self._method = function, method

    def __call__(self, **parameters: Any) -> FunctionPlugin:
        self.__signature__.bind(**parameters)
        return FunctionPlugin(self._function, self._method, parameters)

    @property
    def __signature__(self) -> inspect.Signature:
        arguments = get_signature(self._function).parameters.values()
        named = [
            argument
            for argument in arguments
            if argument.kind is argument.KEYWORD_ONLY or argument.default is not argument.empty
        ]
        return inspect.Signature([item.replace(kind=item.KEYWORD_ONLY) for item in named])

    def __getattr__(self, name: str) -> Any:
        return _get_function_attribute(self, name)


@frozen(eq=False)
class FunctionPlugin:
    _function: Callable[..., Any]
    _method: str
    _parameters: Mapping[str, Any]

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and name == self._method:
            return partial(self._function, **self._parameters)
        return _get_function_attribute(self, name)


def _get_function_attribute(holder: FunctionFactory | FunctionPlugin, name: str) -> Any:
    """What the author set on the function, such as `offers`, even after registering it."""
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(holder._function, name)
