"""What a plugin says of itself, read from its signature, docstring and attributes."""

import inspect
import re
from collections.abc import Mapping
from typing import Literal

from attrs import evolve, field, frozen

from htefs_core.errors import PluginError, suggest_choices
from htefs_core.plugin_api.declarations import get_declarations
from htefs_core.plugin_api.function_plugins import get_signature
from htefs_core.plugin_api.hookspecs import KINDS
from htefs_core.plugin_api.registry import BLOCK_VARIABLE, Entry, Factory, find_entry, list_entries
from htefs_core.plugin_api.specs import normalize_name
from htefs_plugins.benchmarks.grid import format_value

_ARGUMENTS = re.compile(r"^(?:Args|Attributes):\n((?: {4}.*\n?)+)", re.MULTILINE)
_ARGUMENT = re.compile(r"^ {4}(\w+): (.*(?:\n {5,}.*)*)", re.MULTILINE)


@frozen
class Parameter:
    name: str
    default: str | None
    """As Python writes it; None if the parameter must be given."""
    meaning: str


@frozen
class Description:
    kind: str
    name: str
    distribution: str
    version: str
    status: Literal["ready", "needs an extra", "blocked", "broken"] = "ready"
    error: str | None = None
    install: str | None = None
    """The command that brings the extra, if that is absent."""
    purpose: str = ""
    details: str = ""
    parameters: tuple[Parameter, ...] = ()
    citation: str | None = None
    offers: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    extra: str | None = None
    stages: tuple[str, ...] = ()
    slots: Mapping[str, str] = field(factory=dict)
    """Only a recipe has stages and slots."""

    @property
    def obstacle(self) -> str | None:
        """Why the plugin cannot be used, if it cannot."""
        return {
            "needs an extra": f"needs an extra: {self.install}",
            "blocked": f"blocked by {BLOCK_VARIABLE}",
            "broken": f"broken: {self.error}",
        }.get(self.status)

    @property
    def facts(self) -> dict[str, str]:
        facts = {
            "Stages": ", ".join(self.stages),
            "Slots": ", ".join(f"{slot} = {plugin}" for slot, plugin in self.slots.items()),
            "Offers": ", ".join(self.offers),
            "Needs": ", ".join(self.needs),
            "Extra": self.extra,
            "Citation": self.citation,
        }
        return {label: value for label, value in facts.items() if value}


def find_matching_entries(name: str | None) -> tuple[list[Entry], bool]:
    """The plugins with this name, or else of this kind or distribution; and whether it was their own name."""
    index = {kind: i for i, kind in enumerate(KINDS)}
    known = sorted(list_entries(with_blocked=True), key=lambda entry: (index.get(entry.kind, len(index)), entry.name))
    if name is None:
        return known, False
    expected = normalize_name(name)
    if own := [entry for entry in known if expected in map(normalize_name, (entry.name, f"{entry.kind}.{entry.name}"))]:
        return own, True
    if group := [entry for entry in known if expected in map(normalize_name, (entry.kind, entry.distribution))]:
        return group, False
    raise PluginError(
        f"There is no plugin called {name!r}. {suggest_choices(name, [*KINDS, *(e.name for e in known)])}"
    )


def describe_plugin(entry: Entry) -> Description:
    """Import the plugin and describe it. One that cannot be used is described by its error."""
    listed = Description(entry.kind, entry.name, entry.distribution, entry.version)
    if entry.blocked:
        return evolve(listed, status="blocked")
    try:
        factory = find_entry(entry.kind, entry.name).factory()
        install = entry.missing_extra()
        prose, meanings = split_docstring(factory)
        purpose, _, details = prose.partition("\n")
        parameters = _list_parameters(factory, meanings)
        declarations = get_declarations(factory)
        described = evolve(
            listed,
            status="needs an extra" if install else "ready",
            install=install,
            purpose=purpose,
            details=details.strip(),
            parameters=parameters,
            citation=declarations.citation,
            offers=tuple(sorted(declarations.offers or ())),
            needs=tuple(sorted(declarations.needs)),
            extra=next(iter(declarations.extra), None),
        )
        if entry.kind != "recipe" or install or any(parameter.default is None for parameter in parameters):
            return described
        plan = entry.build({})
        slots = {slot: format_value(spec) for slot, spec in plan.slots.items()}
        return evolve(described, stages=tuple(map(format_value, plan.stages)), slots=slots)
    except Exception as error:
        message = str(error) if isinstance(error, PluginError) else f"The {entry} cannot be described: {error!r}"
        return evolve(listed, status="broken", error=message)


def split_docstring(documented: object) -> tuple[str, dict[str, str]]:
    """A docstring without its `Args:` and `Attributes:` sections, and what they say of each name."""
    text = inspect.cleandoc(documented.__doc__ or "")
    listed = _ARGUMENT.findall("".join(_ARGUMENTS.findall(text)))
    return _ARGUMENTS.sub("", text).strip(), {name: " ".join(words.split()) for name, words in listed}


def _list_parameters(factory: Factory, meanings: dict[str, str]) -> tuple[Parameter, ...]:
    return tuple(
        Parameter(name, None if result.default is result.empty else repr(result.default), meanings.get(name, ""))
        for name, result in get_signature(factory).parameters.items()
        if result.kind not in (result.VAR_KEYWORD, result.VAR_POSITIONAL)
    )
