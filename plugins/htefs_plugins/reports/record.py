"""The result as result.json holds it."""

import json
import math
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from htefs_core.data.result import Result
from htefs_core.files import replace_atomically
from htefs_core.pipeline.analyses import Section
from htefs_core.plugin_api.hookspecs import SLOTS

from . import outline
from .cells import flatten_labels

FORMAT_VERSION = 1
OPTIONS = (
    *SLOTS,
    *("pre", "post", "randomized", "adjust", "population", "horizon", "event_value", "blank_outcome", "after"),
    *("treatment_type", "study"),
)
NAMED_OPTIONS = ("language_model", "timing", "outcome_model", "propensity_model")
"""Only their names are stored: the parameters of a source or of a model may hold a credential."""


def format_record(
    result: Result, sections: Sequence[Section], predictions: Sequence[Mapping[str, Any]] | None = None
) -> str:
    return format_json(build_record(result, sections) | ({} if predictions is None else {"predictions": predictions}))


def format_json(record: Mapping[str, Any]) -> str:
    return json.dumps(_convert_to_json_types(record), indent=2, allow_nan=False, default=str)


def build_record(result: Result, sections: Sequence[Section]) -> dict[str, Any]:
    """One comparison is described at the top level, and several under "arms"."""
    problem, arms = (
        result.problem,
        [_describe_comparison(result, comparison, sections) for comparison in result.comparisons],
    )
    record = {
        "format_version": FORMAT_VERSION,
        "htefs_version": version("htefs"),
        "treatment": problem.treatment_label,
        "outcome": problem.outcome_label,
        "control": result.prepared.control,
        **(arms[0] if len(arms) == 1 else {"arms": arms}),
        "questions": [question.label for question in outline.list_questions(result)],
        "findings": [_describe_finding(section) for section in sections],
        "recipe": result.parts.entry("recipe").name,
        "seed": problem.seed,
        "options": {name: result.options.get(name) for name in OPTIONS}
        | {name: _get_option_name(result.options.get(name)) for name in NAMED_OPTIONS}
        | {"missing": _list_missing_codes(result.options.get("missing"))},
        "plugins": [
            {"kind": entry.kind, "name": entry.name, "distribution": entry.distribution, "version": entry.version}
            for entry in outline.list_plugins(result)
        ],
    }
    if "dose" in problem.states:
        # Its arms are only a coarsening for column selection.
        rows = {"input": len(result.prepared.table), "used": problem.n_rows}
        record |= {"treatment_type": "dose", "control": None, "treated": None, "rows": rows}
    return record


def write_record(result: Result, sections: Sequence[Section], path: Path) -> None:
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(format_record(result, sections) + "\n", encoding="utf-8")


def _describe_comparison(result: Result, comparison: Result, sections: Sequence[Section]) -> dict[str, Any]:
    problem, shifts = comparison.problem, outline.find_number(sections, "shifts", result, comparison) or {}
    missing_counts = {
        column.label: int(column.gaps.sum()) for column in problem.columns.values() if column.gaps is not None
    }
    treated = int(problem.treatment.sum())
    by_columns = {question.columns: question for question in outline.list_questions(comparison)}
    return {
        "treated": comparison.prepared.treated,
        "ate": comparison.ate,
        "ate_interval": comparison.ate_interval(),
        "ordinary_interval": comparison.ordinary_interval(),
        "all_columns_ate": outline.find_number(sections, "all_columns_ate", result, comparison),
        "population": comparison.population,
        "rows": {"input": len(comparison.prepared.table), "treated": treated, "control": problem.n_rows - treated},
        "features": comparison.features,
        "modifiers": comparison.modifiers,
        "roles": {
            label: {**row, "gaps": missing_counts.get(label, 0), "shift": shifts.get(str(label))}
            for label, row in comparison.roles.to_dict("index").items()
        },
        "open_questions": [
            {"columns": columns, "ate_if_before": question.if_before, "ate_if_after": question.if_after}
            for columns, question in by_columns.items()
        ],
        "notes": comparison.notes,
    }


def _list_missing_codes(missing: Mapping[Any, Any] | None) -> dict[Any, list[str]] | None:
    """Each column's codes as texts, so that a flag and a parameter give the same record."""
    if missing is None:
        return None
    return {name: [] if codes is None else list(map(str, np.ravel(codes))) for name, codes in missing.items()}


def _get_option_name(value: Any) -> Any:
    """The name in a plugin's specification, the class of an object, or a list of those."""
    match value:
        case None:
            return None
        case str():
            return value.partition(":")[0] if "=" in value else value
        case Mapping():
            return value.get("model", value.get("name"))
        case list() | tuple():
            return list(map(_get_option_name, value))
    return type(value).__name__


def _describe_finding(section: Section) -> dict[str, Any]:
    finding = section.finding
    return {
        "analysis": section.analysis,
        "arm": section.arm,
        "status": section.status,
        "question": finding.question,
        "verdict": finding.verdict,
        "is_warning": finding.is_warning,
        "sentences": finding.sentences,
        "numbers": finding.numbers,
        "table": None if finding.table is None else flatten_labels(finding.table).to_dict("records"),
    }


def _convert_to_json_types(value: Any) -> Any:
    """With NumPy's values as Python's, and null for a number that JSON lacks."""
    if isinstance(value, np.ndarray | np.generic):
        return _convert_to_json_types(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): _convert_to_json_types(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_to_json_types(member) for member in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
