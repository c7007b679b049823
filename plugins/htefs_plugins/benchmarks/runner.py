"""Runs a study: executes the runs that its output directory lacks, and writes the results."""

import base64
import logging
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import joblib

from htefs_core.errors import InputError
from htefs_core.files import check_output_paths

from . import store
from .config import read_study
from .engines import run_locally, run_on_dask
from .jobs import build_jobs
from .outputs import OUTPUT_FILES, write_outputs
from .plan import Study
from .results import Results
from .runs import Record

OUTDATED_WARNING = (
    "%d stored runs are run again, since a plugin's version or another setting has changed. "
    "With --stored they are shown as they are."
)

log = logging.getLogger("htefs")


def compare(
    study: str | Path | Mapping[str, Any],
    out: str | Path,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    repeats: int | None = None,
    retry_failed: bool = False,
    progress: Callable[[int, int], None] | None = None,
    stored: bool = False,
) -> Results:
    """Run every method on every repeat of every dataset, and rank the methods.

    Runs that `out` already holds are not run again, and a new metric or scorer is computed from their stored
    predictions. The directory gets results.csv, report.html, tables.md and tables.tex.

    Args:
        study: A TOML file, or a dict of the same shape, whose slots may also hold objects.
        out: The output directory.
        jobs: Worker processes on this machine; by default, or with -1, one for each core.
        scheduler: The address of a Dask scheduler, to run on its workers instead.
        repeats: Overrides the config's repeats.
        retry_failed: Run the recorded failures again.
        progress: Called with the number of finished runs and the number of all runs.
        stored: Run nothing, and give the runs in `out` as they are, even if other versions of the plugins made them.
    """
    worker_count = _get_worker_count(jobs, scheduler)
    plan, directory = read_study(study, repeats), Path(out)
    check_output_paths([directory / name for name in OUTPUT_FILES], plan.input_files)
    with store.lock_directory(directory):
        records = store.read_records(directory)
        if stored:
            records = store.match_records_by_label(plan, records)
        pending = [] if stored else store.find_pending_runs(plan, records, retry_failed)
        labels = {
            draw.get_run_key(method): {"dataset": draw.setting.label, "repeat": draw.repeat, "method": method.label}
            for draw, methods in pending
            for method in methods
        }
        refitted = [labels[key] for key in labels if not store.has_predictions(directory, records.get(key))]
        _warn_of_outdated_runs(refitted, records)
        report_progress = progress or (lambda done, total: None)
        report_progress(plan.run_count - len(labels), plan.run_count)
        if pending:
            work = build_jobs(plan, pending, lambda key: store.load_stored_run(directory, records.get(key)))
            replies = run_on_dask(work, scheduler) if scheduler else run_locally(work, worker_count)
            with store.open_record_writer(directory) as write_record, closing(replies):
                for reply in replies:
                    if (key := reply["key"]) in labels:
                        if predictions := reply.pop("predictions", None):
                            store.write_predictions(directory, key, base64.b64decode(predictions))
                        records[key] = _merge_records(plan, records.get(key), labels.pop(key) | reply)
                        write_record(records[key])
                        report_progress(plan.run_count - len(labels), plan.run_count)
        results = Results.from_records(plan, records, is_stored=stored)
        write_outputs(results, directory)
    return results


def _merge_records(study: Study, previous: Record | None, reply: Record) -> Record:
    """Keep a finished run's time, and keep its metrics if computing further ones crashes or times out."""
    if previous is None or previous["status"] != "ok":
        return reply
    previous = {key: value for key, value in previous.items() if key != "limit"}
    if reply["status"] == "ok":
        return previous | reply
    metrics = dict.fromkeys(measure.key for measure in study.measures) | previous["metrics"]
    return previous | reply | {"status": "ok", "error": f"The new metrics failed: {reply['error']}", "metrics": metrics}


def _warn_of_outdated_runs(refitted: list[Record], records: Mapping[str, Record]) -> None:
    finished = {store.get_labels(record) for record in records.values() if not record["error"]}
    if outdated := finished.intersection(map(store.get_labels, refitted)):
        log.warning(OUTDATED_WARNING, len(outdated))


def _get_worker_count(jobs: int | None, scheduler: str | None) -> int:
    if jobs is not None and scheduler:
        raise InputError("Give jobs or a scheduler, not both. A cluster's size is set where its workers start.")
    if jobs is None or jobs == -1:
        return joblib.cpu_count()
    if jobs < 1:
        raise InputError(f"jobs must be at least 1, or -1 for all cores, but it is {jobs}.")
    return jobs
