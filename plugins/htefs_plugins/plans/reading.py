"""Reads a plan, and applies it to a table."""

import inspect
import logging
import tomllib
from collections.abc import Hashable, Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from pydantic import BaseModel, ConfigDict, ValidationError

from htefs_core import HTEFS, wording
from htefs_core.errors import InputError, suggest_choices
from htefs_plugins.tables.frames import convert_to_frame

from .dataset import compute_checksum
from .writing import FORMAT_VERSION, NULL

log = logging.getLogger("htefs")


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Data(_Section):
    checksum: str | None = None
    categorical: list[str] = []


class ColumnLine(_Section):
    timing: Literal["pre", "post", "adjust", "ignore", "probably pre", "probably post", "unknown"]
    probability: float | None = None
    reason: str = ""
    description: str = ""


class Record(_Section):
    columns: list[str] = []
    """The columns that the checksum covers."""
    guessed_post: list[str] = []


class Plan(_Section):
    """The contents of plan.toml. docs/reference/plan.md describes each table."""

    format_version: Literal[1]
    htefs_version: str | None = None
    data: Data = Data()
    vectors: dict[str, str | int | float] = {}
    options: dict[str, Any] = {}
    python_objects: dict[str, str] = {}
    flags: dict[str, Any] = {}
    columns: dict[str, ColumnLine] = {}
    record: Record = Record()
    reply: dict[str, Any] | None = None

    @classmethod
    def load(cls, path: str | Path) -> Plan:
        path = Path(path).expanduser()
        try:
            contents = tomllib.loads(path.read_text("utf-8-sig"))
        except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
            raise InputError(f"Cannot read the plan {path}: {error}") from error
        if isinstance(format_version := contents.get("format_version"), int) and format_version > FORMAT_VERSION:
            raise InputError(
                f"{path} has format_version {format_version}, and this htefs reads up to {FORMAT_VERSION}. "
                "Upgrade htefs."
            )
        try:
            plan = cls.model_validate(contents)
        except ValidationError as error:
            violation = error.errors()[0]
            location = ".".join(map(str, violation["loc"]))
            raise InputError(f"The plan {path} is invalid at {location!r}: {violation['msg']}.") from None
        _validate_options(plan, path)
        if plan.htefs_version not in (None, version("htefs")):
            log.warning(
                "The plan is from htefs %s. This is %s, whose fit may differ.", plan.htefs_version, version("htefs")
            )
        return plan

    def get_columns(self, timing: str) -> list[str]:
        """The columns that are declared to have `timing`. A guess that was reversed counts as a declaration."""
        guessed_post = set(self.record.guessed_post)
        reversed_guesses = {("probably pre", True): "pre", ("probably post", False): "post"}
        return [
            name
            for name, line in self.columns.items()
            if reversed_guesses.get((line.timing, name in guessed_post), line.timing) == timing
        ]

    def get_options(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """The parameters of `HTEFS`, with `overrides` in place of the plan's."""
        for name in self.python_objects.keys() - overrides.keys():
            raise InputError(
                f"The plan's fit had a Python object as {name} ({self.python_objects[name]!r}), which a plan cannot "
                f"hold. Pass it again, as in HTEFS.from_plan(path, {name}=...)."
            )
        options = _restore_nulls(self.options)
        options |= {timing: self.get_columns(timing) for timing in ("pre", "post", "adjust")}
        descriptions = {name: line.description for name, line in self.columns.items() if line.description}
        options["descriptions"] = {**self.options.get("descriptions", {}), **descriptions} or None
        if isinstance(missing := options.get("missing"), Mapping):
            ignored = self.get_columns("ignore")
            options["missing"] = {name: codes for name, codes in missing.items() if name not in ignored}
        if self.reply is not None and (language_model := options.get("language_model")):
            parameters = language_model if isinstance(language_model, Mapping) else {"model": language_model}
            options["language_model"] = {**parameters, "reply": self.reply}
        return options | dict(overrides)

    def apply(self, table: Any, vectors: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
        """The arguments of `HTEFS.fit` with the plan's columns, and its names for the vectors that are None."""
        frame = convert_to_frame(table)
        vectors = self.vectors | {role: values for role, values in vectors.items() if values is not None}
        vector_names = [name for name in vectors.values() if isinstance(name, str)]
        excluded = self.find_excluded_columns([label for label in frame if label not in vector_names])
        self.require_columns(frame.columns)
        self.verify_checksum(frame, vectors)
        categorical = {label: "category" for label in frame if str(label) in self.data.categorical}
        if excluded or categorical:
            table = frame.astype(categorical).drop(columns=excluded)
        return table, vectors

    def find_excluded_columns(self, labels: Iterable[Hashable]) -> list[Hashable]:
        """Those of `labels` that the plan ignores or does not list. A plan that lists no column excludes none."""
        lines = {label: self.columns.get(str(label)) for label in labels} if self.columns else {}
        excluded = [label for label, line in lines.items() if line is None or line.timing == "ignore"]
        if unlisted := [label for label in excluded if lines[label] is None and label not in self.vectors.values()]:
            log.warning("Left out, because the plan does not list them: %s.", wording.names(map(repr, unlisted)))
        return excluded

    def require_columns(self, labels: Iterable[Hashable]) -> None:
        names = set(map(str, labels))
        for name in [name for name, line in self.columns.items() if line.timing != "ignore" and name not in names]:
            raise InputError(
                f"The plan lists the column {name!r}, which the table lacks. {suggest_choices(name, names)}"
            )

    def verify_checksum(self, table: pd.DataFrame, vectors: Mapping[str, Any]) -> None:
        """A mismatch is only reported, because a plan may be applied to a later extract of the same table."""
        covered = {*self.record.columns, *(name for name in vectors.values() if isinstance(name, str))}
        covered_table = table[[label for label in table if str(label) in covered]]
        if self.data.checksum is not None and self.data.checksum != compute_checksum(covered_table, vectors):
            log.warning("The data do not match the plan's checksum, so this fit may differ from the plan's.")


def _validate_options(plan: Plan, path: Path) -> None:
    parameters = inspect.signature(HTEFS).parameters.keys() - {"pre", "post", "adjust"}
    for name in sorted(plan.options.keys() - parameters):
        advice = "Set a column's timing in [columns]." if name in ("pre", "post", "adjust") else None
        raise InputError(
            f"The plan {path} has no option {name!r}. {advice or suggest_choices(name, sorted(parameters))}"
        )
    if not isinstance(plan.options.get("descriptions", {}), Mapping):
        raise InputError(f"The option descriptions in {path} must be a table from a column's name to its text.")


def _restore_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return None if value == NULL else {key: _restore_nulls(member) for key, member in value.items()}
    return list(map(_restore_nulls, value)) if isinstance(value, list) else value
