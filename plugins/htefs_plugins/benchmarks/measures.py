"""The columns of a study's results: metrics, scorers used as metrics, and the built-in time and rank."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from attrs import evolve, frozen

from htefs_core import supports
from htefs_core.data.result import Result
from htefs_core.errors import InputError, suggest_choices
from htefs_core.plugin_api.declarations import get_offers
from htefs_core.plugin_api.function_plugins import get_signature
from htefs_core.plugin_api.hookspecs import SLOTS
from htefs_core.plugin_api.metric import HasDirection, HeldOut, MayBeSecondary, MayBeUnitless, Metric
from htefs_core.plugin_api.protocols import Scorer
from htefs_core.plugin_api.registry import Entry, find_entry, list_entries, list_named_entries, resolve_plugin
from htefs_core.plugin_api.specs import normalize_name, split_spec
from htefs_core.plugin_api.validation import wrap_plugin
from htefs_plugins.shared.dose import has_dose

from .class_specs import instantiate_classes
from .grid import expand_specs, format_value
from .identity import compute_digest, describe_installed_plugins, describe_plugin

DRAW_COLUMNS = ["dataset", "repeat"]
STATUS_COLUMNS = ["status", "error", "seed"]
SLOT_COLUMNS = ["recipe", *SLOTS]
RANK_NAMES = ["rank", "average-rank"]
BUILT_IN_NAMES = ["time", *RANK_NAMES]
RESERVED_NAMES = [*DRAW_COLUMNS, "method", *BUILT_IN_NAMES, *STATUS_COLUMNS, *SLOT_COLUMNS, "failures"]
VALIDATION_PREFIX = "validation "


@frozen(eq=False)
class Measure:
    """One item of a config's `metrics` or `scorers`. The time and the rank have only a name."""

    name: str
    key: str = ""
    """The key of its value in a stored run."""
    metric: Metric | None = None
    entry: Entry | None = None
    higher_is_better: bool | None = None
    secondary: bool = False
    unitless: bool = False
    uses_validation_rows: bool = False


@frozen
class _ScorerMetric:
    """A scorer used as a metric. Its nuisance models are cross-fitted on the held-out rows alone."""

    scorer: Scorer
    key: str

    def measure(self, result: Result, test: HeldOut) -> float:
        if has_dose(test.problem) and "dose" not in get_offers("scorer", self.scorer):
            raise InputError("The scorer compares two arms, and the treatment is a dose.")
        loss = test.problem.memo(("metric", self.key), lambda: self.scorer.prepare(test.problem, test.adjusters))
        return float(loss(test.decoupled_predictions))


def build_measures(specs: Iterable[Any], level: float) -> tuple[Measure, ...]:
    measures: dict[str, Measure] = {}
    for measure in (measure for spec in specs for measure in _expand_measure(spec, level)):
        if measure.metric and normalize_name(measure.name) in map(normalize_name, RESERVED_NAMES):
            raise InputError(f"The {measure.entry} has the name of a column that every study has. Rename it.")
        if measures.setdefault(measure.name, measure).key != measure.key:
            raise InputError(f"Two different metrics are called {measure.name!r}. Register them under two names.")
    return tuple(measures.values())


def build_validation_measures(specs: Iterable[Any], level: float) -> tuple[Measure, ...]:
    """Build the config's `scorers`, which select a method on the validation rows."""
    measures = build_measures(specs, level)
    for measure in measures:
        if measure.higher_is_better is None:
            raise InputError(f"{measure.name!r} cannot select a method. Name a scorer, or a metric with a direction.")
    prefix = VALIDATION_PREFIX
    return tuple(evolve(m, name=prefix + m.name, key=prefix + m.key, uses_validation_rows=True) for m in measures)


def _expand_measure(spec: Any, level: float) -> Iterator[Measure]:
    if not isinstance(spec, str | Mapping):
        yield _build_measure(_infer_kind(spec), spec, {})
        return
    name, parameters = split_spec(spec)
    kind = _find_kind(name)
    if kind is None:
        yield _get_built_in_measure(name, parameters)
        return
    takes_level = kind == "metric" and "level" in get_signature(find_entry(kind, name).factory()).parameters
    for expanded in expand_specs(kind, spec):
        yield _build_measure(kind, {"level": level} | expanded if takes_level else expanded, expanded)


def _build_measure(kind: str, spec: Any, label_parameters: Mapping[str, Any]) -> Measure:
    entry, plugin = resolve_plugin(kind, instantiate_classes(spec))
    label = format_value({**label_parameters, "name": entry.name})
    # The timing sources determine `HeldOut.adjusters` where the dataset does not.
    key = f"{label}@{compute_digest(describe_plugin(kind, spec), describe_installed_plugins('timing'))[:8]}"
    if kind == "scorer":
        return Measure(label, key, _ScorerMetric(wrap_plugin(entry, plugin), key), entry, higher_is_better=False)
    return Measure(
        label,
        key,
        wrap_plugin(entry, plugin),
        entry,
        higher_is_better=plugin.higher_is_better if supports(plugin, HasDirection) else False,
        secondary=supports(plugin, MayBeSecondary) and plugin.secondary,
        unitless=supports(plugin, MayBeUnitless) and plugin.unitless,
    )


def _find_kind(name: str) -> str | None:
    entries = [entry for kind in ("metric", "scorer") for entry in list_named_entries(kind, name, with_blocked=True)]
    usable = [entry for entry in entries if not entry.blocked] or entries[:1]
    if len({entry.kind for entry in usable}) > 1:
        owners = " and ".join(f"the {entry} of {entry.distribution}" for entry in usable)
        raise InputError(f"{name!r} could mean {owners}. Rename one of them.")
    return usable[0].kind if usable else None


def _infer_kind(plugin: Any) -> str:
    """A function is a scorer if it has a scorer's parameter names."""
    if inspect.isfunction(plugin):
        return "scorer" if {"problem", "adjusters"} & get_signature(plugin).parameters.keys() else "metric"
    return "scorer" if supports(plugin, Scorer) else "metric"


def _get_built_in_measure(config_name: str, parameters: Mapping[str, Any]) -> Measure:
    name = next((name for name in BUILT_IN_NAMES if normalize_name(name) == normalize_name(config_name)), None)
    if name is None:
        choices = [*(entry.name for kind in ("metric", "scorer") for entry in list_entries(kind)), *BUILT_IN_NAMES]
        raise InputError(f"There is no metric called {config_name!r}. {suggest_choices(config_name, choices)}")
    if parameters:
        raise InputError(f"The metric {name!r} has no parameter {next(iter(parameters))!r}.")
    return Measure(name)
