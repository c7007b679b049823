"""The files of one fit: the report, result.json, the plan, the model, the per-row effects and a paper's parts."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from attrs import evolve

from htefs_core.data.result import Result
from htefs_core.data.rule import Rule
from htefs_core.errors import InputError
from htefs_core.model.monitoring import DriftMonitors, compute_profiles
from htefs_core.model.serialization import SerializedModel
from htefs_core.pipeline.analyses import Section
from htefs_core.plugin_api.finding import Finding
from htefs_plugins import reports
from htefs_plugins.plans.backup import back_up_edited_plan
from htefs_plugins.reports.paper import PAPER_FILES, TABLE_SUFFIXES, stage_paper_files
from htefs_plugins.reports.staging import StagedDirectory
from htefs_plugins.shared.decisions import compute_arm_scores
from htefs_plugins.shared.dose import has_dose
from htefs_plugins.tables.readers.chunk import Piece
from htefs_plugins.tables.writers.formats import encode_csv, is_parquet, write_csv
from htefs_plugins.tables.writers.predictions import PredictionJob, PredictionTotals, format_arm_column, write_scored
from htefs_plugins.tables.writers.streaming import map_on_threads

FILES = (
    *("report.html", "result.json", "plan.toml", "model.htefs", "model.pkl"),
    *("subgroups.csv", "subgroups.pdf", "subgroups.png"),
    *(f"{rows}.{suffix}" for rows in ("effects", "predictions") for suffix in ("csv", "parquet")),
    *(f"scorecard.{suffix}" for suffix in ("html", "json", *TABLE_SUFFIXES)),
    *(f"paper/{name}" for name in PAPER_FILES),
)


def get_requested_finding(sections: Iterable[Section], analysis: str) -> Finding | None:
    requested = (section for section in sections if section.analysis == analysis and section.was_asked)
    return next((section.finding for section in requested if section.status == "ok"), None)


def get_policy_rule(sections: Iterable[Section]) -> Rule | None:
    """The rule of whom to treat, if the user asked for one."""
    finding = get_requested_finding(sections, "policy")
    return finding.value.rule if finding else None


def create_prediction_job(result: Result, sections: Sequence[Section]) -> PredictionJob:
    return PredictionJob(
        result.scoring,
        get_policy_rule(sections),
        DriftMonitors.from_profiles(compute_profiles(result.problem, result.selection.kept)),
    )


def stage_plan(directory: StagedDirectory, name: str, text: str) -> None:
    back_up_edited_plan(directory.path / name)
    directory.stage_file(name).write_text(text, "utf-8")


def stage_fit_files(
    stage_file: Callable[[str], Path],
    result: Result,
    sections: Sequence[Section],
    fitted_rows: Iterable[Piece],
    new_rows: Iterable[Piece] | None = None,
    suffix: str = "csv",
) -> PredictionTotals | None:
    """Write every file but the plan, to the paths that `stage_file` gives. Return the totals of `new_rows`."""

    def write_rows(path: Path, job: PredictionJob, pieces: Iterable[Piece]) -> PredictionTotals:
        return write_scored(map_on_threads(evolve(job, is_parquet=is_parquet(path)), pieces), path)

    def write_documents() -> None:
        reports.write_report(result, sections, page_path)
        stage_paper_files(result, lambda name: stage_file(f"paper/{name}"))

    saved = SerializedModel.from_result(result, reports.format_summary(result, sections), get_policy_rule(sections))
    page_path, record_path, effects_path = map(stage_file, ("report.html", "result.json", f"effects.{suffix}"))
    job = PredictionJob(result.scoring, saved.rule, flags=_build_fit_columns(result))
    # Drawing is Python's work, and scoring is Arrow's and NumPy's, so they share two cores well.
    with ThreadPoolExecutor(1) as pool:
        documents = pool.submit(write_documents)
        write_rows(effects_path, job, fitted_rows)
        documents.result()
    reports.write_record(result, sections, record_path)
    totals = None
    if new_rows is not None:
        totals = write_rows(stage_file(f"predictions.{suffix}"), create_prediction_job(result, sections), new_rows)
    if subgroups := get_requested_finding(sections, "subgroups"):
        table = pa.Table.from_pandas(subgroups.table, preserve_index=False)
        write_csv([encode_csv(table, with_header=True)], stage_file("subgroups.csv"))
        for name in ("subgroups.pdf", "subgroups.png"):
            reports.save_picture(subgroups.pictures[0], stage_file(name))
    if not saved.needs_pickle:
        saved.write(stage_file("model.htefs"))
    else:
        from htefs_core.model.estimator import HTEFS

        HTEFS._from_serialized(saved).save(stage_file("model.pkl"))
    return totals


def _build_fit_columns(result: Result) -> dict[str, Any]:
    """For every input row: whether each comparison used it, and its cross-fitted propensity scores."""
    columns, prepared = {}, result.prepared
    for comparison in result.comparisons:
        is_used = np.zeros(len(prepared.table), np.int8)
        is_used[comparison.prepared.rows] = 1
        columns[format_arm_column("used_in_fit", comparison.prepared.treated, prepared.arms)] = is_used
    if has_dose(result.problem):
        return columns
    with suppress(InputError):  # The arms do not overlap, which only an estimator other than the default allows.
        for arm, propensities in zip(prepared.arms[1:], compute_arm_scores(result).propensities.T[1:], strict=True):
            values = np.full(len(prepared.table), np.nan, np.float32)
            values[prepared.rows] = propensities
            columns[format_arm_column("fitted_propensity", arm, prepared.arms)] = pa.array(values, from_pandas=True)
    return columns
