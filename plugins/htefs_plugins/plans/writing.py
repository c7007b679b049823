"""Writes the plan of a fit."""

import math
from collections.abc import Hashable, Mapping
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomlkit

from htefs_core.data.result import Result
from htefs_core.files import replace_atomically
from htefs_plugins.tables.encoding.declarations import resolve_declared_timing, validate_descriptions

from .backup import append_checksum, back_up_edited_plan
from .dataset import DatasetRecord

FORMAT_VERSION = 1
# TOML has no null. This stands for a None inside an option.
NULL = {"null": True}
# These options are stored on the lines of [columns].
COLUMN_OPTIONS = ("pre", "post", "adjust", "descriptions")

HEADER = "# The plan of an htefs fit. To repeat the fit: htefs fit DATA --plan plan.toml"
COLUMNS_COMMENT = """\
# Was each column measured before the treatment (pre) or after it (post)? Doubtful columns come first.
# To correct or confirm a guess, set its timing to "pre" or "post". "adjust" forces a column into the adjustment set,
# and "ignore" leaves it out. A guess that you leave is made again, and the interval still allows for its doubt.
# probability (of being post-treatment) and reason are for the reader: editing them has no effect."""
RECORD_COMMENT = "# What follows lets htefs recognize your edits and repeat the fit offline. Leave it as it is."


class _NotStorableError(TypeError):
    """A value has no TOML form."""


def save_plan(path: str | Path, result: Result, vectors: Mapping[str, Any]) -> None:
    """Write the plan of a fit from Python. `vectors` are its arguments other than the table."""
    write_plan(Path(path).expanduser(), format_plan(result, DatasetRecord.from_table(result.prepared.table, vectors)))


def write_plan(path: Path, text: str) -> None:
    back_up_edited_plan(path)
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(text, "utf-8")


def format_plan(result: Result, dataset: DatasetRecord, flags: Mapping[str, Any] | None = None) -> str:
    """The text of the plan. `flags` are those of `htefs fit` that are no parameters of `HTEFS`."""
    options = {name: value for name, value in result.options.items() if name not in COLUMN_OPTIONS}
    options["random_state"] = result.problem.seed
    options["language_model"], reply = _split_reply(options.get("language_model"))
    vector_names = list(dataset.vectors.values())
    described = validate_descriptions(result.options["descriptions"], [*result.prepared.labels, *vector_names])
    descriptions = {str(label): text for label, text in {**dataset.descriptions, **described}.items()}
    options["descriptions"] = {name: descriptions[name] for name in vector_names if name in descriptions} or None
    stored_options, python_objects = _split_storable(options)

    columns = _describe_columns(result, vector_names) | {name: {"timing": "ignore"} for name in dataset.ignored}
    for name in columns.keys() & descriptions.keys():
        columns[name]["description"] = descriptions[name]
    record = {
        "columns": [name for name in columns if name not in dataset.ignored],
        "guessed_post": [name for name, line in columns.items() if line["timing"] == "probably post"],
    }
    sections = [
        HEADER,
        _format_entries({"format_version": FORMAT_VERSION, "htefs_version": version("htefs")}),
        _format_table("data", {"checksum": dataset.checksum, "categorical": dataset.categorical or None}),
        _format_table("vectors", dataset.vectors),
        _format_table("options", stored_options),
        _format_table("python_objects", python_objects),
        _format_table("flags", flags or {}),
        f"{COLUMNS_COMMENT}\n[columns]\n{_format_entries(columns)}",
        f"{RECORD_COMMENT}\n{_format_table('record', record)}",
    ]
    if reply:
        sections += [_format_table("reply", {"randomized": reply["randomized"]})]
        sections += [f"[reply.columns]\n{_format_entries(reply['columns'])}"]
    return append_checksum("".join(f"{section}\n\n" for section in sections if section))


def _describe_columns(result: Result, vector_names: list[Any]) -> dict[str, dict[str, Any]]:
    """A line for each column: the questions, the other guesses from the least certain, and then the rest."""
    options, selection = result.options, result.selection
    labels = result.prepared.labels
    pre, post, adjust = resolve_declared_timing(options["pre"], options["post"], options["adjust"], labels)
    declared = dict.fromkeys(pre, "pre") | dict.fromkeys(post, "post") | dict.fromkeys(adjust, "adjust")
    guesses: dict[Hashable, dict[str, Any]] = {}
    others: dict[Hashable, dict[str, Any]] = {}
    for label, probability, reason in zip(result.roles.index, result.roles.p_post, result.roles.reason, strict=True):
        if str(label) in vector_names and label in result.prepared.unusable:
            continue
        if label in declared:
            others[label] = {"timing": declared[label], "probability": float(label in post), "reason": reason}
        elif not math.isnan(probability):
            timing = "probably post" if probability >= 0.5 else "probably pre"
            guesses[label] = {"timing": timing, "probability": round(probability, 2), "reason": reason}
        else:
            others[label] = {"timing": "unknown", "reason": reason}
    questions = [result.problem.label(member) for node in selection.questions for member in selection.get_family(node)]
    by_doubt = sorted(guesses, key=lambda label: abs(guesses[label]["probability"] - 0.5))
    lines = guesses | others
    return {str(label): lines[label] for label in [*questions, *by_doubt, *others] if label in lines}


def _split_reply(language_model: Any) -> tuple[Any, Mapping[str, Any] | None]:
    if not isinstance(language_model, Mapping):
        return language_model, None
    parameters = {name: value for name, value in language_model.items() if name != "reply" and value is not None}
    return parameters["model"] if parameters.keys() == {"model"} else parameters, language_model.get("reply")


def _split_storable(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """The options that TOML can hold, and the class of each other one."""
    stored, python_objects = {}, {}
    for name, value in options.items():
        try:
            stored[name] = value if value is None else _to_toml(value).unwrap()
        except _NotStorableError:
            python_objects[name] = f"{type(value).__module__}.{type(value).__qualname__}"
    return stored, python_objects


def _format_table(name: str, entries: Mapping[str, Any]) -> str:
    text = _format_entries(entries)
    return text and f"[{name}]\n{text}"


def _format_entries(entries: Mapping[str, Any]) -> str:
    """One line for each entry that is not None."""
    present = {key: value for key, value in entries.items() if value is not None}
    return "\n".join(
        f"{tomlkit.key(key).as_string()} = {_to_toml(value).as_string()}" for key, value in present.items()
    )


def _to_toml(value: Any) -> Any:
    """A TOML item that fits on one line."""
    match value:
        case None:
            return _to_toml(NULL)
        case np.generic():
            return _to_toml(value.item())
        case str() | bool() | int() | float() | date():
            return tomlkit.item(value)
        case Mapping() if all(isinstance(key, str | int) for key in value):
            table = tomlkit.inline_table()
            table.update({str(key): _to_toml(member) for key, member in value.items()})
            return table
        case list() | tuple() | range() | np.ndarray() | pd.Index():
            array = tomlkit.array()
            array.extend(map(_to_toml, value))
            return array
    raise _NotStorableError(type(value))
