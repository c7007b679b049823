"""A validated study: its datasets, methods and metrics as built plugins, each with the hash that identifies it."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from attrs import frozen

from htefs_core import supports
from htefs_core.data.capabilities import HasInstanceCount
from htefs_core.pipeline.assembly import assemble_parts, get_recipe_slots
from htefs_core.plugin_api.parts import Origin, Parts
from htefs_core.plugin_api.protocols import Dataset
from htefs_core.plugin_api.registry import Entry, build, installed, list_entries, list_named_entries
from htefs_core.plugin_api.significance import Significance
from htefs_core.plugin_api.specs import normalize_name, split_spec

from .class_specs import instantiate_classes, iterate_class_versions
from .grid import format_value
from .identity import compute_digest, derive_seed, describe_installed_plugins, describe_plugin
from .measures import Measure
from .schema import PriorKnowledge


class _DeclaresSlots(Protocol):
    slots: Sequence[str]


class _UsesTimingSources(Protocol):
    sources: Sequence[str] | None


def list_fit_entries(parts: Parts) -> list[Origin]:
    """Return the plugins of `parts`, and the designs and timing sources that a fit uses without naming them."""
    entries = [*parts.entries, *list_entries("design")]
    for stage in parts.stages:
        if supports(stage, _UsesTimingSources):
            names = next(names for names in (parts.timing, stage.sources, installed("timing")) if names is not None)
            # A source that is given as an object is not in the registry.
            entries += [
                next(iter(list_named_entries("timing", name)), Origin("timing", name, "(object)", "")) for name in names
            ]
    return entries


@frozen(eq=False)
class Method:
    label: str
    key: str
    parts: Parts
    preparation_key: str
    """Methods with the same key share the encoded training rows."""
    stage_keys: tuple[str, ...]
    """One for each stage. Methods with the same key there have the same selection after that stage."""
    knowledge: PriorKnowledge
    uses_true_graph: bool
    slot_labels: Mapping[str, str]
    """The recipe and the plugin in each of its slots, as text."""
    entries: tuple[Origin, ...]
    """Every plugin and named class that a fit uses."""

    @classmethod
    def from_specs(
        cls, label: str, recipe: Any, specs: Mapping[str, Any], knowledge: PriorKnowledge, timing: list[Any] | None
    ) -> Method:
        built_recipe = build("recipe", recipe)
        slots = get_recipe_slots(built_recipe) | dict(specs)
        choices = instantiate_classes(specs)
        uses_true_graph = _is_missing_graph(slots.get("discoverer"))
        if uses_true_graph:
            import networkx as nx  # slow to import, and every worker imports this module

            choices["discoverer"] = {"name": "known", "graph": nx.DiGraph()}
        parts = assemble_parts(recipe, timing=timing, **choices)
        descriptions = {
            slot: "the true graph" if slot == "discoverer" and uses_true_graph else describe_plugin(slot, spec)
            for slot, spec in slots.items()
        }
        preparation_key = compute_digest(
            knowledge.pre, knowledge.post, knowledge.randomized, descriptions["featurizer"]
        )
        timing_sources = describe_installed_plugins("timing") + [
            describe_plugin("timing", spec) for spec in timing or ()
        ]
        keys = [compute_digest(preparation_key, describe_installed_plugins("design"))]
        for spec, stage in zip(built_recipe.stages, parts.stages, strict=True):
            used = {slot: descriptions[slot] for slot in (stage.slots if supports(stage, _DeclaresSlots) else slots)}
            keys.append(compute_digest(keys[-1], describe_plugin("stage", spec), used, timing_sources, timing is None))
        classes = [Origin("class", *description) for description in iterate_class_versions(specs)]
        return cls(
            label,
            compute_digest(keys, descriptions, parts.entries[0].version),
            parts,
            preparation_key,
            tuple(keys[1:]),
            knowledge,
            uses_true_graph,
            {slot: format_value(spec) for slot, spec in {"recipe": recipe, **slots}.items()},
            (*list_fit_entries(parts), *classes),
        )


def _is_missing_graph(discoverer: Any) -> bool:
    if not isinstance(discoverer, str | Mapping):
        return False
    name, parameters = split_spec(discoverer)
    return normalize_name(name) == "known" and "graph" not in parameters


@frozen(eq=False)
class DatasetSetting:
    """A dataset with one value for each of its parameters."""

    label: str
    key: str
    dataset: Dataset
    entry: Entry
    parameters: Mapping[str, Any]
    """As written in the config, so that seeds do not change when the study moves to another directory."""
    repeats: int

    def derive_seed(self, study_seed: int, repeat: int) -> int:
        parameters = {key: v.as_posix() if isinstance(v, Path) else v for key, v in self.parameters.items()}
        if not supports(self.dataset, HasInstanceCount):
            return derive_seed(study_seed, self.entry.name, parameters, repeat)
        # The remainder selects the instance. The seed does not depend on where the files are.
        count = self.dataset.instance_count
        return max(derive_seed(study_seed, self.entry.name, repeat) // count - 1, 0) * count + repeat


@frozen(eq=False)
class Draw:
    """One sample of a dataset. Every method runs on it."""

    setting: DatasetSetting
    repeat: int
    seed: int
    key: str

    def get_run_key(self, method: Method) -> str:
        return f"{self.key}-{method.key}"


@frozen
class SplitShares:
    test: float
    """Of all rows, unless the dataset sets its own test rows aside."""
    validation: float = 0.0
    """Of the rows that are not test rows."""


@frozen(eq=False)
class Study:
    title: str
    seed: int
    datasets: tuple[DatasetSetting, ...]
    methods: tuple[Method, ...]
    baseline: str
    """The label of the method that paired differences refer to."""
    metrics: tuple[Measure, ...]
    scorers: tuple[Measure, ...]
    """Each selects a method on the validation rows."""
    significance: Significance
    significance_entry: Entry
    shares: SplitShares
    time_limit: float
    input_files: tuple[Path, ...]
    registered: Mapping[tuple[str, str], Entry]
    """The plugins that no package provides, which are sent to the workers."""

    def iterate_draws(self) -> Iterator[Draw]:
        """Yield repeat by repeat, so that an interrupted study has covered its datasets evenly."""
        # Without validation rows, the keys are those of stores that have no such share.
        shares = [share for share in (self.shares.test, self.shares.validation) if share]
        for repeat in range(max(setting.repeats for setting in self.datasets)):
            for setting in self.datasets:
                if repeat < setting.repeats:
                    seed = setting.derive_seed(self.seed, repeat)
                    yield Draw(setting, repeat, seed, compute_digest(setting.key, seed, repeat, *shares))

    @property
    def run_count(self) -> int:
        return sum(setting.repeats for setting in self.datasets) * len(self.methods)

    @property
    def measures(self) -> list[Measure]:
        """The metrics and scorers that workers compute."""
        return [measure for measure in (*self.metrics, *self.scorers) if measure.metric]

    @property
    def entries(self) -> list[Origin]:
        """The plugins of the datasets, methods and measures, with repetitions."""
        entries: list[Origin] = [setting.entry for setting in self.datasets]
        entries += [entry for method in self.methods for entry in method.entries]
        return entries + [measure.entry for measure in self.measures if measure.entry]
