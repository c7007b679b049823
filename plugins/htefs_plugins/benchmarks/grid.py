"""Expands the lists in a config's table into their combinations."""

import itertools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from htefs_core.errors import InputError
from htefs_core.plugin_api.function_plugins import get_signature
from htefs_core.plugin_api.registry import find_entry
from htefs_core.plugin_api.specs import split_spec

from .class_specs import CLASS_KEY, import_class, is_class_spec, iterate_class_versions
from .identity import compute_digest

MAX_COMBINATIONS = 100_000

_COLLECTION_TYPE = re.compile(r"\b(Sequence|Iterable|Collection|list|tuple|set|frozenset)\b")


def list_grid_values(key: str, value: Any, takes_list: bool = False) -> list[Any]:
    """Return the values that `key` takes in turn. If `takes_list`, only a list of lists is a grid."""
    if not isinstance(value, list) or (takes_list and not (value and all(isinstance(v, list) for v in value))):
        return [value]
    if not value:
        raise InputError(f"The list of values for {key!r} is empty.")
    return value


def cross_axes(axes: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    count = math.prod(map(len, axes.values()))
    if count > MAX_COMBINATIONS:
        raise InputError(f"The lists cross to {count:,} combinations, and the limit is {MAX_COMBINATIONS:,}.")
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def sample_combinations(combinations: list[Any], count: int, seed: int) -> list[Any]:
    """Return `count` combinations in their order, or all for 0. A larger sample contains every smaller one."""
    if not count:
        return combinations
    indices = sorted(range(len(combinations)), key=lambda index: compute_digest(seed, combinations[index]))[:count]
    return [combinations[index] for index in sorted(indices)]


def expand_specs(kind: str, specs: Any) -> list[Any]:
    """Expand a spec or a list of specs into {"name": ..., **parameters}, class specs and objects, without grids."""
    expanded = []
    for spec in list_grid_values(kind, specs):
        if is_class_spec(spec) or not isinstance(spec, str | Mapping):
            expanded += _expand_classes(spec)
            continue
        name, parameters = split_spec(spec)
        entry = find_entry(kind, name)
        expanded += cross_axes({"name": [entry.name], **_build_axes(entry.factory(), parameters)})
    return expanded


def _build_axes(factory: Callable[..., Any], parameters: Mapping[str, Any]) -> dict[str, list[Any]]:
    types, axes = _get_parameter_types(factory), {}
    for key, value in parameters.items():
        values = list_grid_values(key, value, bool(_COLLECTION_TYPE.search(types.get(key, ""))))
        axes[key] = [expanded for item in values for expanded in _expand_classes(item)]
    return axes


def _expand_classes(value: Any) -> list[Any]:
    """Return a copy of `value` for each combination of the grids in its class specs."""
    if is_class_spec(value):
        parameters = {key: item for key, item in value.items() if key != CLASS_KEY}
        return cross_axes({CLASS_KEY: [value[CLASS_KEY]], **_build_axes(import_class(value[CLASS_KEY]), parameters)})
    if isinstance(value, list):
        axes = {str(index): _expand_classes(item) for index, item in enumerate(value)}
        return [list(combination.values()) for combination in cross_axes(axes)]
    return [value]


def flatten_class_parameters(key: str, value: Any) -> dict[str, Any]:
    """Return the innermost values of a spec that contains a class, by dotted path, and otherwise {key: value}."""
    if not isinstance(value, Mapping) or not any(iterate_class_versions(value)):
        return {key: value}
    children = (flatten_class_parameters(f"{key}.{name}", item) for name, item in value.items())
    return {path: item for child in children for path, item in child.items()}


def locate_files(kind: str, spec: Any, base_directory: Path) -> Any:
    """Return `spec` with each file parameter as a Path. A relative one starts at `base_directory`."""
    if not isinstance(spec, Mapping) or is_class_spec(spec):
        return spec
    types = _get_parameter_types(find_entry(kind, spec["name"]).factory())
    located = dict(spec)
    for key, value in spec.items():
        type_text = types.get(key, "")
        if isinstance(value, str | Path) and "Path" in type_text and f"Literal[{value!r}]" not in type_text:
            located[key] = _find_package_file(str(value)) or base_directory / Path(value).expanduser()
            if not located[key].exists():
                raise InputError(f"{key}: there is no file {located[key]}.")
    return located


def _find_package_file(text: str) -> Path | None:
    """Resolve `package:NAME/PATH` without importing the package."""
    if not (match := re.fullmatch(r"package:(\w+)/(.+)", text)):
        return None
    package = find_spec(match[1])
    if package is None or not package.submodule_search_locations:
        raise InputError(f"{text} needs the package {match[1]}, which is not installed.")
    return Path(package.submodule_search_locations[0], match[2])


def format_value(value: Any) -> str:
    """Format a value for a label: a plugin as on the command line, and a class spec as a constructor call."""
    if is_class_spec(value):
        return f"{value[CLASS_KEY].rpartition('.')[2]}({_format_parameters(value, CLASS_KEY)})"
    if isinstance(value, Mapping) and "name" in value:
        parameters = _format_parameters(value, "name")
        return f"{value['name']}:{parameters}" if parameters else value["name"]
    if isinstance(value, list) and any(isinstance(item, Mapping) for item in value):
        return f"[{','.join(map(format_value, value))}]"
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bool):
        return str(value).lower()
    if hasattr(value, "get_params"):
        return " ".join(repr(value).split())
    return str(value) if isinstance(value, str | int | float | list | tuple | Path) else type(value).__name__


def _format_parameters(spec: Mapping[str, Any], name_key: str) -> str:
    return ",".join(f"{key}={format_value(value)}" for key, value in spec.items() if key != name_key)


def _get_parameter_types(factory: Any) -> dict[str, str]:
    """Return each parameter's annotation and the type of its default, as text."""
    field_types = {field.alias: field.type for field in attrs.fields(factory)} if attrs.has(factory) else {}
    return {
        key: f"{field_types.get(key)} {parameter.annotation} {type(parameter.default)}"
        for key, parameter in get_signature(factory).parameters.items()
    }
