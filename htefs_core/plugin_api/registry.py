"""Finds plugins by name. The list comes from package metadata, and a module is imported only when it is chosen."""

import inspect
import os
from collections.abc import Callable, Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from typing import Any

import pluggy
from attrs import frozen

from ..errors import PluginError, suggest_choices
from . import hookspecs
from .declarations import get_declarations
from .function_plugins import FunctionFactory, get_signature
from .hookspecs import KINDS
from .specs import normalize_name, split_spec

type Factory = Callable[..., Any]

BLOCK_VARIABLE = "HTEFS_BLOCK"

_manager = pluggy.PluginManager("htefs")
_manager.add_hookspecs(hookspecs)


@frozen
class Origin:
    """A plugin's name, and where it came from."""

    kind: str
    name: str
    distribution: str
    version: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name!r}"


@frozen
class Entry(Origin):
    """A plugin that can be asked for by name."""

    source: EntryPoint | Factory

    @property
    def blocked(self) -> bool:
        """Whether the environment's block list names this plugin, as `kind.name`, or its distribution."""
        listed = os.environ.get(BLOCK_VARIABLE)
        names = {self.distribution, f"{self.kind}.{self.name}"}
        return bool(listed and set(map(normalize_name, names)) & set(map(normalize_name, listed.split(","))))

    def factory(self) -> Factory:
        """Import the plugin. Whatever goes wrong there breaks only this plugin."""
        if not isinstance(self.source, EntryPoint):
            return self.source
        try:
            if callable(factory := _call_hook(self.kind, self.name, self.source.load())):
                return factory
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            raise PluginError(f"The {self} of {self.distribution} failed to load: {error!r}") from error
        raise PluginError(
            f"The {self} of {self.distribution} has no htefs_{self.kind} hook in {self.source.value} that is marked "
            "with @hookimpl and returns a class or a function."
        )

    def missing_extra(self) -> str | None:
        """The install command, if the plugin needs an extra that is absent."""
        extra, *modules = get_declarations(self.factory()).extra or ("",)
        return None if all(find_spec(module.partition(".")[0]) for module in modules) else f'pip install ".[{extra}]"'

    def build(self, parameters: Mapping[str, Any]) -> Any:
        factory = self.factory()
        if command := self.missing_extra():
            raise PluginError(
                f"The {self} needs an extra. In the source directory of {self.distribution}, run: {command}"
            )
        accepted = get_signature(factory).parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
            for key in sorted(parameters.keys() - accepted.keys()):
                raise PluginError(f"The {self} has no parameter {key!r}. {suggest_choices(key, accepted)}")
        try:
            plugin = factory(**parameters)
        except (TypeError, ValueError) as error:
            raise PluginError(f"The {self} cannot be set up: {error.args[0] if error.args else error}") from error
        except (Exception, SystemExit) as error:
            raise PluginError(f"The {self} cannot be set up: {error!r}") from error
        if not hasattr(plugin, _get_required_member(self.kind)):
            raise PluginError(f"The {self} must have `{_get_required_member(self.kind)}`, but it is {plugin!r}.")
        return plugin


@cache  # every fit asks for dozens of factories
def _call_hook(kind: str, name: str, module: object) -> Any:
    """Call the hook of `module` alone, inside the wrappers of the modules in the entry point group htefs.wrappers."""
    wrappers = [entry_point.load() for entry_point in _scan_entry_points().select(group="htefs.wrappers")]
    for plugin in (module, *wrappers):
        if not _manager.is_registered(plugin):
            _manager.register(plugin)
    hook = getattr(_manager.hook, f"htefs_{kind}")
    implementations = [
        implementation
        for implementation in hook.get_hookimpls()
        if implementation.plugin is module or (implementation.wrapper and implementation.plugin in wrappers)
    ]
    excluded = _manager.get_plugins() - {implementation.plugin for implementation in implementations}
    return _manager.subset_hook_caller(hook.name, excluded)(name=name)


def _get_required_member(kind: str) -> str:
    return KINDS[kind] or "stages"


# What `register` added in this process. A study sends these to its workers.
registered: dict[tuple[str, str], Entry] = {}


_scan_entry_points = cache(entry_points)


def clear_caches() -> None:
    """Forget the package metadata that was read, so that newly installed plugins are found."""
    _scan_entry_points.cache_clear()
    _list_installed_entries.cache_clear()
    _call_hook.cache_clear()


@cache
def _list_installed_entries() -> tuple[Entry, ...]:
    # Each look at a distribution's name or version parses its metadata again.
    release = cache(lambda distribution: (distribution.name, distribution.version))
    entries = []
    for point in _scan_entry_points().select(group="htefs"):
        kind, _, name = point.name.partition(".")
        # Once any library has imported the backport importlib_metadata, `point` is of the backport's class.
        source = EntryPoint(point.name, point.value, point.group)
        entries.append(Entry(kind, name, *release(point.dist), source=source))
    return tuple(entries)


def list_entries(kind: str | None = None, *, with_blocked: bool = False) -> list[Entry]:
    """Every plugin, or those of one kind, without importing any."""
    known = (entry for entry in (*_list_installed_entries(), *registered.values()) if kind in (None, entry.kind))
    return [entry for entry in known if with_blocked or not entry.blocked]


def installed(kind: str) -> list[str]:
    """The names of all plugins of one kind that are installed or registered, and not blocked."""
    check_kind(kind)
    return sorted({entry.name for entry in list_entries(kind)})


def check_kind(kind: str) -> None:
    if kind not in KINDS:
        raise PluginError(f"There is no kind of plugin called {kind!r}. {suggest_choices(kind, KINDS)}")


def list_named_entries(kind: str, name: str, *, with_blocked: bool = False) -> list[Entry]:
    check_kind(kind)
    return [
        entry
        for entry in list_entries(kind, with_blocked=with_blocked)
        if normalize_name(entry.name) == normalize_name(name)
    ]


def find_entry(kind: str, name: str) -> Entry:
    if not list_named_entries(kind, name):
        clear_caches()  # a notebook may have installed it since the list was read
    matches = list_named_entries(kind, name)
    if not matches:
        for entry in list_named_entries(kind, name, with_blocked=True):
            raise PluginError(f"The {entry} of {entry.distribution} is blocked by the variable {BLOCK_VARIABLE}.")
        raise PluginError(
            f"There is no {kind} called {name!r}. {suggest_choices(name, (e.name for e in list_entries(kind)))}"
        )
    if len(matches) > 1:
        owners = " and ".join(entry.distribution for entry in matches)
        raise PluginError(
            f"{owners} both have a {kind} called {name!r}. Uninstall one, or name it in the variable {BLOCK_VARIABLE}."
        )
    return matches[0]


def resolve_plugin(kind: str, spec: Any) -> tuple[Entry, Any]:
    """Build the plugin that `spec` asks for, and say where it came from."""
    check_kind(kind)
    if isinstance(spec, str | Mapping):
        name, parameters = split_spec(spec)
        entry = find_entry(kind, name)
        return entry, entry.build(parameters)
    if inspect.isfunction(spec):
        entry = Entry(kind, spec.__name__, "(object)", "", _create_factory(kind, spec))
        return entry, entry.build({})
    if adapter := _find_adapter(kind, spec):
        return adapter, adapter.build({"model": spec})
    if isinstance(spec, type) or not hasattr(spec, _get_required_member(kind)):
        raise PluginError(
            f"The {kind} must be a name, or an object with `{_get_required_member(kind)}`, but it is {spec!r}."
        )
    return Entry(kind, type(spec).__name__, "(object)", "", type(spec)), spec


def _find_adapter(kind: str, spec: object) -> Entry | None:
    """Another library's object goes, as `model`, to the plugin that is named after that library."""
    for library in (base.__module__.partition(".")[0] for base in type(spec).__mro__):
        if list_named_entries(kind, library):
            entry = find_entry(kind, library)
            if entry.factory() not in type(spec).__mro__ and "model" in get_signature(entry.factory()).parameters:
                return entry
    return None


def build(kind: str, spec: Any) -> Any:
    """The plugin for a name, a name with parameters, or an object that meets the kind's contract."""
    return resolve_plugin(kind, spec)[1]


def register[F: Factory](kind: str, name: str, version: str = "0") -> Callable[[F], F]:
    """Decorate a class or a function to make it a plugin, with no packaging.

    A function stands for the one method of the kind's contract, and its further arguments, which need a default or
    must be keyword-only, are the plugin's parameters. Registering a name again replaces the earlier one, so a notebook
    cell can be run twice.

    Args:
        kind: The kind of plugin, such as "scorer".
        name: The name to ask for it by. No installed plugin of that kind may have it.
        version: What results record. A study runs a plugin again when its version or its own source changes.
    """
    if not isinstance(name, str) or not normalize_name(name) or ":" in name:
        raise PluginError(f"A plugin's name must be some text without a colon, but it is {name!r}.")
    for entry in list_named_entries(kind, name):
        if isinstance(entry.source, EntryPoint):
            raise PluginError(f"{entry.distribution} already has the {entry}. Choose another name.")

    def add_entry(target: F) -> F:
        if not callable(target):
            raise PluginError(f"The {kind} {name!r} must be a class or a function, but it is {target!r}.")
        registered[kind, normalize_name(name)] = Entry(
            kind, name, "(registered)", version, _create_factory(kind, target)
        )
        return target

    return add_entry


def _create_factory(kind: str, target: Factory) -> Factory:
    method = KINDS[kind]
    return FunctionFactory(target, method) if method and not isinstance(target, type) else target
