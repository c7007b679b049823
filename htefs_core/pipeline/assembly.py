"""Builds a recipe's plugins, with the user's choices put in."""

from collections.abc import Mapping, Sequence
from typing import Any

from attrs import evolve

from ..errors import PluginError, suggest_choices
from ..plugin_api.declarations import get_declarations, get_offers
from ..plugin_api.hookspecs import DEFAULTS, SLOTS
from ..plugin_api.parts import Parts, Recipe
from ..plugin_api.registry import Entry, resolve_plugin
from ..plugin_api.validation import wrap_plugin


def assemble_parts(recipe: Any, timing: Sequence[Any] | None = None, **choices: Any) -> Parts:
    """Build a recipe's plugins, with `choices` in place of its defaults. A combination that cannot work is refused."""
    recipe_entry, plan = resolve_plugin("recipe", recipe)
    plan = _validate_recipe(recipe_entry, plan)
    chosen = {slot: spec for slot, spec in choices.items() if spec is not None}
    defaults = get_recipe_slots(plan)
    for slot in sorted(chosen.keys() - defaults.keys()):
        raise PluginError(f"The {recipe_entry} has no {slot}. Its slots are: {', '.join(defaults)}.")
    stages = [resolve_plugin("stage", spec) for spec in plan.stages]
    implied = {other: spec for slot in chosen for other, spec in plan.implied.get(slot, {}).items()}
    slots = {slot: resolve_plugin(slot, spec) for slot, spec in {**defaults, **implied, **chosen}.items()}
    for slot in sorted({"estimator"}.union(*(get_declarations(stage).slots for _, stage in stages)) - slots.keys()):
        raise PluginError(f"The {recipe_entry} must name a plugin for the slot {slot!r}.")
    built = [*stages, *slots.values()]
    offered = set().union(*(get_offers(entry.kind, plugin) for entry, plugin in built))
    for entry, plugin in built:
        for need in sorted(set(get_declarations(plugin).needs) - offered):
            others = ", ".join(str(other) for other, _ in slots.values() if other is not entry)
            raise PluginError(f"The {entry} needs {need!r}, which none of these offers: {others}.")
    if timing is not None and "timing" not in offered:
        raise PluginError(
            f"The {recipe_entry} has no stage that uses timing= or language_model=. The recipe 'auto' has."
        )
    notes = [
        f"The {slots[slot][0]} had no effect, because the {entry} does not use one."
        for entry, plugin in built
        for slot in sorted(chosen.keys() & set(get_declarations(plugin).ignores))
        if slots[slot][0].name != "none"
    ]
    sources = [resolve_plugin("timing", spec) for spec in timing or ()]
    return Parts(
        notes=tuple(notes),
        chosen_slots=frozenset(chosen),
        timing=None if timing is None else {entry.name: wrap_plugin(entry, source) for entry, source in sources},
        stages=tuple(wrap_plugin(*stage) for stage in stages),
        entries=(recipe_entry, *(entry for entry, _ in built)),
        **{slot: wrap_plugin(*part) for slot, part in slots.items()},
    )


def select_dose_estimator(parts: Parts) -> Parts:
    """Replace a recipe's own estimator with the default recipe's if it does not support a dose."""
    if "estimator" in parts.chosen_slots or "dose" in get_offers("estimator", parts.estimator):
        return parts
    default, replaced = assemble_parts("auto"), parts.entry("estimator")
    note = f"The recipe's {replaced} does not support a dose, so the {default.entry('estimator')} was used."
    entries = tuple(default.entry("estimator") if entry is replaced else entry for entry in parts.entries)
    return evolve(parts, estimator=default.estimator, entries=entries, notes=(*parts.notes, note))


def get_recipe_slots(plan: Recipe) -> dict[str, Any]:
    """The recipe's plugin for each slot, and the default for those that it need not name."""
    return {**plan.slots, **{slot: name for slot, name in DEFAULTS.items() if slot not in plan.slots}}


def _validate_recipe(entry: Entry, plan: Any) -> Recipe:
    if not isinstance(plan.stages, list | tuple) or not isinstance(getattr(plan, "slots", None), Mapping):
        raise PluginError(f"The {entry} must return a Recipe with a list of stages and a dict of slots, not {plan!r}.")
    for slot in plan.slots.keys() - set(SLOTS):
        raise PluginError(f"The {entry} has the unknown slot {slot!r}. {suggest_choices(slot, SLOTS)}")
    return plan if isinstance(plan, Recipe) else Recipe(plan.stages, plan.slots)
