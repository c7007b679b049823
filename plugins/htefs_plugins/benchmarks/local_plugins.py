"""Plugins from the Python files that a study's config names."""

import ast
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from traceback import extract_tb
from types import ModuleType

from attrs import evolve

from htefs_core.errors import InputError, PluginError
from htefs_core.plugin_api import registry
from htefs_core.plugin_api.registry import Entry
from htefs_core.plugin_api.specs import normalize_name

from .identity import compute_digest

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@contextmanager
def register_local_plugins(paths: Iterable[Path]) -> Iterator[None]:
    """Within the block, the registry also has what the files register."""
    previous = dict(registry.registered)
    try:
        for path in paths:
            _load_plugin_file(path)
        yield
    finally:
        registry.registered.clear()
        registry.registered.update(previous)


def _load_plugin_file(path: Path) -> None:
    previous = dict(registry.registered)
    statements = _execute_file(path)
    added = {key: entry for key, entry in registry.registered.items() if previous.get(key) is not entry}
    if not added:
        raise PluginError(f'{path.name} registers no plugin. Put @register("metric", "my-name") above a function.')
    for key, entry in added.items():
        if key in previous:
            raise PluginError(f"{path.name} and {previous[key].distribution} both have the {entry}. Rename one.")
        if [name for statement in statements for name in _iterate_registrations(statement)].count(key) > 1:
            raise PluginError(f"{path.name} registers the {entry} twice. Rename one.")
        code = compute_digest([ast.dump(statement) for statement in _find_dependencies(entry, statements)])
        registry.registered[key] = evolve(entry, distribution=path.name, version=f"{entry.version}+{code[:8]}")


def _execute_file(path: Path) -> list[ast.stmt]:
    """Run the file as a module that cannot be imported afterwards, so that its code is pickled for the workers."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    module = ModuleType(f"_htefs_local_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    try:
        tree = ast.parse(path.read_bytes(), path)
        exec(compile(tree, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in extract_tb(error.__traceback__) if frame.filename == str(path)]
        location = f" at line {lines[-1]}" if lines else ""
        is_sibling_module = isinstance(error, ModuleNotFoundError) and (path.parent / f"{error.name}.py").exists()
        advice = ". Only this file is sent to the workers, so move that code into it." if is_sibling_module else ""
        raise PluginError(f"{path.name} failed{location}: {type(error).__name__}: {error}{advice}") from error
    finally:
        del sys.modules[module.__name__]
    return tree.body


def _find_dependencies(entry: Entry, statements: list[ast.stmt]) -> list[ast.stmt]:
    """Return the plugin's own statements and, transitively, those that bind the names that they reference."""
    required = {normalize_name(entry.name), "*"}  # `from module import *` may bind anything
    if not any(
        (entry.kind, normalize_name(entry.name)) in _iterate_registrations(statement) for statement in statements
    ):
        return statements  # its name is computed, so any statement may matter
    while True:
        dependencies = [statement for statement in statements if required & _find_bound_names(statement)]
        referenced = required.union(*map(_find_referenced_names, dependencies))
        if referenced == required:
            return dependencies
        required = referenced


def _find_referenced_names(statement: ast.stmt) -> set[str]:
    """Return its variables, and its strings, any of which may name a plugin."""
    nodes = list(ast.walk(statement))
    strings = (node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    return _find_variables(statement) | {normalize_name(text.partition(":")[0]) for text in strings}


def _find_bound_names(statement: ast.stmt) -> set[str]:
    """Return the variables that it may bind or change, and the plugins that it registers."""
    plugins = {name for _, name in _iterate_registrations(statement)}
    if isinstance(statement, _DEFINITIONS):
        return plugins | {statement.name}
    if isinstance(statement, ast.Assign):
        return plugins.union(*map(_find_variables, statement.targets))
    nodes = list(ast.walk(statement))
    imported = {(node.asname or node.name).partition(".")[0] for node in nodes if isinstance(node, ast.alias)}
    defined = {node.name for node in nodes if isinstance(node, _DEFINITIONS)}
    return plugins | imported | defined | _find_variables(statement)


def _find_variables(code: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(code) if isinstance(node, ast.Name)}


def _iterate_registrations(statement: ast.stmt) -> Iterator[tuple[str, str]]:
    for node in ast.walk(statement):
        match node:
            case ast.Call(
                ast.Name("register") | ast.Attribute(attr="register"),
                [ast.Constant(str(kind)), ast.Constant(str(name)), *_],
            ):
                yield kind, normalize_name(name)
