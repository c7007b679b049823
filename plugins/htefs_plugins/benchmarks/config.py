"""Reads a study's config and validates all of it before any run starts."""

import tomllib
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from htefs_core import supports
from htefs_core.data.capabilities import HasInstanceCount
from htefs_core.errors import HtefsError, InputError, suggest_choices
from htefs_core.plugin_api import registry
from htefs_core.plugin_api.function_plugins import get_signature
from htefs_core.plugin_api.hookspecs import KINDS, SLOTS
from htefs_core.plugin_api.specs import split_spec
from htefs_core.plugin_api.validation import wrap_plugin

from .class_specs import instantiate_classes
from .grid import (
    cross_axes,
    expand_specs,
    flatten_class_parameters,
    format_value,
    list_grid_values,
    locate_files,
    sample_combinations,
)
from .identity import compute_digest, describe_plugin
from .local_plugins import register_local_plugins
from .measures import build_measures, build_validation_measures
from .plan import DatasetSetting, Method, SplitShares, Study
from .schema import (
    DEFAULT_REPEATS,
    DEFAULT_VALIDATION_SHARE,
    DatasetKeys,
    GridKeys,
    PriorKnowledge,
    TopLevelKeys,
    build_unknown_key_error,
    validate_keys,
)

MAX_RUNS = 10_000_000
METHOD_KEYS = (*GridKeys.model_fields, "recipe", "timing", *SLOTS, *PriorKnowledge.model_fields)


class HasMembers(Protocol):
    @property
    def members(self) -> Mapping[str, Mapping[str, Any]]:
        """If the dataset stands for several: the name of each, and the parameters that select it."""


def read_study(config: str | Path | Mapping[str, Any], repeats: int | None = None) -> Study:
    """Read a TOML file or a dict of the same shape. `repeats` overrides every `repeats` in it."""
    if repeats is not None:
        validate_keys(DatasetKeys, {"repeats": repeats})
    if isinstance(config, Mapping):
        return _ConfigReader(config, Path.cwd(), repeats).build_study()
    path = Path(config)
    with _prefix_errors(str(path)):
        try:
            table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise InputError(f"This is not TOML in UTF-8: {error}") from error
        reader = _ConfigReader({"title": path.stem, **table}, path.absolute().parent, repeats)
        reader.input_files.append(path)
        return reader.build_study()


class _ConfigReader:
    def __init__(self, config: Mapping[str, Any], base_directory: Path, repeats: int | None) -> None:
        self.keys, self.base_directory, self.repeats = validate_keys(TopLevelKeys, config), base_directory, repeats
        self.input_files: list[Path] = []

    def build_study(self) -> Study:
        keys = self.keys
        with register_local_plugins(dict.fromkeys(self.base_directory / path.expanduser() for path in keys.plugins)):
            with _prefix_errors("metrics"):
                metrics = build_measures(keys.metrics, keys.level)
            with _prefix_errors("scorers"):
                scorers = build_validation_measures(keys.scorers, keys.level)
            with _prefix_errors("significance"):
                significance_entry, significance = registry.resolve_plugin("significance", keys.significance)
            methods = _read_tables("methods", keys.methods, self._read_methods)
            labels = [method.label for method in methods]
            if keys.baseline and keys.baseline not in labels:
                advice = suggest_choices(keys.baseline, labels)
                raise InputError(f"baseline must be the label of a method, but it is {keys.baseline!r}. {advice}")
            validation_share = keys.validation_share or (DEFAULT_VALIDATION_SHARE if scorers else 0.0)
            study = Study(
                title=keys.title,
                seed=keys.seed,
                datasets=_read_tables("datasets", keys.datasets, self._read_datasets),
                methods=methods,
                baseline=keys.baseline or labels[0],
                metrics=metrics,
                scorers=scorers,
                significance=wrap_plugin(significance_entry, significance),
                significance_entry=significance_entry,
                shares=SplitShares(keys.test_share, validation_share),
                time_limit=keys.time_limit,
                input_files=tuple(self.input_files),
                registered=dict(registry.registered),
            )
        if study.run_count > MAX_RUNS:
            raise InputError(f"The study has {study.run_count:,} runs, and the limit is {MAX_RUNS:,}.")
        return study

    def _read_datasets(self, table: Mapping[str, Any]) -> Iterator[DatasetSetting]:
        spec = dict(table)
        keys = validate_keys(DatasetKeys, {key: spec.pop(key) for key in DatasetKeys.model_fields if key in spec})
        axes = {key: list_grid_values(key, value) if key == "name" else [value] for key, value in spec.items()}
        combinations = expand_specs("dataset", cross_axes(axes))
        varying = _list_varying_keys(combinations)
        for spec in sample_combinations(combinations, keys.sample, self.keys.seed):
            scalars = [key for key, value in spec.items() if not isinstance(value, list | tuple | Mapping)]
            shown = varying if keys.label else [key for key in spec if key in (*scalars, *varying) and key != "name"]
            located = self._locate_files("dataset", spec)
            setting = self._build_setting(_format_label(keys.label or spec["name"], spec, shown), spec, located, keys)
            members = setting.dataset.members if supports(setting.dataset, HasMembers) else {}
            if not members:
                yield setting
            for member, parameters in members.items():
                label = _format_label(f"{keys.label} {member}".lstrip(), spec, varying)
                with _prefix_errors(member):
                    located_member = self._locate_files("dataset", located | parameters)
                    yield self._build_setting(label, spec | {"member": member}, located_member, keys)

    def _build_setting(self, label: str, spec: Any, located: Any, keys: DatasetKeys) -> DatasetSetting:
        entry = registry.find_entry("dataset", located["name"])
        for name, parameter in get_signature(entry.factory()).parameters.items():
            is_variadic = parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
            if parameter.default is parameter.empty and not is_variadic and name not in located:
                raise InputError(f"The {entry} needs the parameter {name!r}. See `htefs plugins {entry.name}`.")
        dataset = wrap_plugin(entry, registry.build("dataset", instantiate_classes(located)))
        repeats = self.repeats or keys.repeats or self.keys.repeats
        if supports(dataset, HasInstanceCount):
            repeats = min(repeats or dataset.instance_count, dataset.instance_count)
        key = compute_digest(describe_plugin("dataset", located))
        return DatasetSetting(label, key, dataset, entry, split_spec(spec)[1], repeats or DEFAULT_REPEATS)

    def _read_methods(self, table: Mapping[str, Any]) -> Iterator[Method]:
        for key in table:
            if str(key).casefold() not in METHOD_KEYS:
                raise build_unknown_key_error(key, METHOD_KEYS)
        given = {"recipe": "auto"} | {key.casefold(): value for key, value in table.items()}
        keys = validate_keys(GridKeys, {key: given.pop(key) for key in GridKeys.model_fields if key in given})
        combinations = cross_axes({key: self._expand_axis(key, value) for key, value in given.items()})
        varying = _list_varying_keys(list(map(_flatten_values, combinations)))
        for values in sample_combinations(combinations, keys.sample, self.keys.seed):
            if keys.label:
                flat_values = _flatten_values(values)
                label = _format_label(keys.label, flat_values, [key for key in flat_values if key in varying])
            else:
                label = _format_label(
                    format_value(values["recipe"]), values, [key for key in values if key != "recipe"]
                )
            specs = {slot: self._locate_files(slot, values[slot]) for slot in SLOTS if slot in values}
            timing = [self._locate_files("timing", spec) for spec in values["timing"]] if "timing" in values else None
            knowledge = {key: values[key] for key in PriorKnowledge.model_fields if key in values}
            yield Method.from_specs(label, values["recipe"], specs, validate_keys(PriorKnowledge, knowledge), timing)

    def _expand_axis(self, key: str, value: Any) -> list[Any]:
        if key in PriorKnowledge.model_fields:
            return list_grid_values(key, value, takes_list=key != "randomized")
        with _prefix_errors(key):
            if key == "timing":
                return list(_expand_timing_sources(value))
            specs = expand_specs(key, value)
            for spec in specs:
                if spec != {"name": "known"}:  # its graph comes with each draw
                    registry.build(key, instantiate_classes(self._locate_files(key, spec)))
            return specs

    def _locate_files(self, kind: str, spec: Any) -> Any:
        located = locate_files(kind, spec, self.base_directory)
        if isinstance(located, Mapping):
            self.input_files += [value for value in located.values() if isinstance(value, Path)]
        return located


def _read_tables[T: (Method, DatasetSetting)](
    key: str, tables: Collection[Mapping[str, Any]], read_table: Callable[[Mapping[str, Any]], Iterator[T]]
) -> tuple[T, ...]:
    items: list[T] = []
    for number, table in enumerate(tables, 1):
        with _prefix_errors(f"[[{key}]] number {number}"):
            items += read_table(table)
    for label, count in Counter(item.label for item in items).items():
        if count > 1:
            raise InputError(f"{count} of the [[{key}]] are called {label!r}. Remove one, or give it a `label`.")
    return tuple(items)


def _expand_timing_sources(value: Any) -> Iterator[list[Any]]:
    """Yield lists of specs. A method has a list of sources, so only a list of lists is a grid over them."""
    for specs in list_grid_values("timing", value if isinstance(value, list) else [value], takes_list=True):
        axes = {str(index): expand_specs("timing", spec) for index, spec in enumerate(specs)}
        yield from (list(combination.values()) for combination in cross_axes(axes))


def _format_label(prefix: str, values: Mapping[str, Any], shown_keys: Collection[str]) -> str:
    """A plugin's name implies its slot, unless it is "none"."""
    texts = {key: format_value(values[key]) for key in shown_keys}
    parts = [
        text if key in KINDS and text != "none" else f"{key.rpartition('.')[2]}={text}" for key, text in texts.items()
    ]
    return f"{prefix} ({', '.join(parts)})" if parts else prefix


def _flatten_values(values: Mapping[str, Any]) -> dict[str, Any]:
    return {path: item for key, value in values.items() for path, item in flatten_class_parameters(key, value).items()}


def _list_varying_keys(combinations: list[dict[str, Any]]) -> list[str]:
    keys, first = dict.fromkeys(key for values in combinations for key in values), combinations[0]
    return [key for key in keys if any(values.get(key) is not first.get(key) for values in combinations)]


@contextmanager
def _prefix_errors(location: str) -> Iterator[None]:
    try:
        yield
    except HtefsError as error:
        raise type(error)(f"{location}: {error}") from error
