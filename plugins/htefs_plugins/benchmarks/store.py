"""The finished runs in an output directory: an append-only file of JSON lines, and a predictions file per run."""

import json
import logging
import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from htefs_core.errors import InputError
from htefs_core.files import replace_atomically

from .plan import Draw, Method, Study
from .runs import Record, StoredRun

RUNS_FILE = "runs.jsonl"
PREDICTIONS_DIRECTORY = "predictions"
HEADER = {"format": "htefs-runs", "version": 1}

log = logging.getLogger("htefs")


def read_records(directory: Path) -> dict[str, Record]:
    """Return the latest record of each run. A truncated line is skipped, so its run counts as pending."""
    path = directory / RUNS_FILE
    if not path.exists():
        return {}
    with path.open("rb") as file:
        header = _parse_line(file.readline())
        if header.get("format") != HEADER["format"]:
            raise InputError(f"{path} is not a file of htefs runs. Choose another directory.")
        if header != HEADER:
            raise InputError(
                f"{path} has format version {header.get('version')}, and this htefs reads version {HEADER['version']}. "
                "Use the htefs that wrote it, or choose another directory."
            )
        return {record["key"]: record for record in map(_parse_line, file) if "key" in record}


def get_labels(record: Record) -> tuple[str, int, str]:
    return record["dataset"], record["repeat"], record["method"]


def match_records_by_label(study: Study, records: Mapping[str, Record]) -> dict[str, Record]:
    """Return for each run of the study the last record with its labels, whichever plugin versions made it."""
    by_labels = {get_labels(record): record for record in records.values()}
    matched = {}
    for draw in study.iterate_draws():
        for method in study.methods:
            key = draw.get_run_key(method)
            record = records.get(key) or by_labels.get((draw.setting.label, draw.repeat, method.label))
            if record is None:
                raise InputError(f"No run of {method.label} on {draw.setting.label}, repeat {draw.repeat}, is stored.")
            stored = record.get("metrics", {})
            by_name = {stored_key.rpartition("@")[0] or stored_key: value for stored_key, value in stored.items()}
            # 0.1.0 stored a scorer's loss under its name alone, without its parameters.
            legacy = {m.key: by_name.get(m.entry.name) for m in study.metrics if m.entry}
            values = {m.key: by_name.get(m.name, legacy.get(m.key)) for m in study.measures}
            matched[key] = record | {"metrics": values | stored}
    return matched


def find_pending_runs(
    study: Study, records: Mapping[str, Record], retry_failed: bool = False
) -> list[tuple[Draw, list[Method]]]:
    """Return each draw that has a missing or incomplete run, with the methods of those runs."""
    required_keys = {measure.key for measure in study.measures}

    def is_complete(record: Record | None) -> bool:
        if record is None or (retry_failed and record["error"]) or record.get("limit", math.inf) < study.time_limit:
            return False
        return record["status"] != "ok" or required_keys <= record["metrics"].keys()

    pending = (
        (draw, [method for method in study.methods if not is_complete(records.get(draw.get_run_key(method)))])
        for draw in study.iterate_draws()
    )
    return [(draw, methods) for draw, methods in pending if methods]


def has_predictions(directory: Path, record: Record | None) -> bool:
    return record is not None and record["status"] == "ok" and _get_predictions_path(directory, record["key"]).exists()


def load_stored_run(directory: Path, record: Record | None) -> StoredRun:
    if record is None or not has_predictions(directory, record):
        return StoredRun()
    return StoredRun(_get_predictions_path(directory, record["key"]).read_bytes(), record["metrics"])


def write_predictions(directory: Path, run_key: str, content: bytes) -> None:
    with replace_atomically(_get_predictions_path(directory, run_key)) as temporary_path:
        temporary_path.write_bytes(content)


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Hold an exclusive lock, which the operating system releases if the process dies."""
    directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(directory / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.warning("Another command is working in %s. Waiting for it to end.", directory)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def open_record_writer(directory: Path) -> Iterator[Callable[[Record], None]]:
    """Yield a function that appends a record and flushes it."""
    path = directory / RUNS_FILE
    if not path.exists():
        with replace_atomically(path) as temporary_path:
            temporary_path.write_bytes(_encode_line(HEADER))
    with path.open("a+b") as file:
        file.seek(-1, os.SEEK_END)
        if file.read(1) != b"\n":
            file.write(b"\n")

        def write_record(record: Record) -> None:
            file.write(_encode_line(record))
            file.flush()

        yield write_record
        file.flush()
        os.fsync(file.fileno())


def _get_predictions_path(directory: Path, run_key: str) -> Path:
    return directory / PREDICTIONS_DIRECTORY / f"{run_key}.npz"


def _parse_line(line: bytes) -> Record:
    with suppress(ValueError):
        if isinstance(value := json.loads(line), dict):
            return value
    return {}


def _encode_line(record: Record) -> bytes:
    return json.dumps(record, separators=(",", ":")).encode() + b"\n"
