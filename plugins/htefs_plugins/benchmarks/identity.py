"""The hashes that identify draws and runs, and the seeds derived from them."""

import hashlib
import inspect
import json
import pickle
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import Any

import cloudpickle
import joblib

from htefs_core.plugin_api.registry import Entry, find_entry, installed, resolve_plugin
from htefs_core.plugin_api.specs import split_spec

from .class_specs import instantiate_classes, is_class_spec, iterate_class_versions

SEED_LIMIT = 2**31
"""Every library accepts a seed below this."""


def compute_digest(*values: Any) -> str:
    """Return a hash that is independent of the process and of key order. A Path is hashed by its content."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=_hash_object).encode()).hexdigest()[:24]


def derive_seed(*values: Any) -> int:
    return int(compute_digest(*values), 16) % SEED_LIMIT


def describe_plugin(kind: str, spec: Any) -> list[Any]:
    """Return what a plugin's results depend on: name, version, parameters, and its source unless it is packaged."""
    if isinstance(spec, str | Mapping) and not is_class_spec(spec):
        name, parameters = split_spec(spec)
        entry = find_entry(kind, name)
    else:
        entry, parameters = resolve_plugin(kind, instantiate_classes(spec))[0], spec
    return [kind, entry.name, entry.version, _read_sources(entry), parameters, *sorted(iterate_class_versions(spec))]


def describe_installed_plugins(kind: str) -> list[Any]:
    """Describe every plugin of a kind that a fit may use although no config names it."""
    return [describe_plugin(kind, name) for name in installed(kind)]


def _read_sources(entry: Entry) -> list[str]:
    if isinstance(entry.source, EntryPoint) or entry.distribution.endswith(".py"):  # its version identifies its code
        return []
    target = inspect.unwrap(entry.source)
    sources = []
    # A class from a notebook has no source, but its methods have.
    for member in [target, *vars(target).values()] if isinstance(target, type) else [target]:
        with suppress(OSError, TypeError):
            sources.append(inspect.getsource(member))
    return sources


def _hash_object(value: object) -> str:
    if isinstance(value, Path) and value.is_dir():
        return compute_digest({path.relative_to(value).as_posix(): path for path in value.rglob("*") if path.is_file()})
    if isinstance(value, Path):
        with value.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    try:
        return joblib.hash(value)
    except pickle.PicklingError, AttributeError:
        return joblib.hash(cloudpickle.dumps(value))
