"""The worker process, which isolates the study from a method that hangs or crashes.

It reads pickled jobs from its standard input, and answers each method with one line of JSON that has its run's key.
"""

import errno
import json
import os
import pickle
import queue
import threading
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from htefs_core.errors import PluginError, describe_error
from htefs_core.plugin_api import registry

from .jobs import Job
from .runs import Record, execute_run
from .splits import SplitSample
from .timeout import TimeLimit


def serve_jobs() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w", encoding="utf-8")
    # A plugin's reads and prints must not touch the request and reply streams.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    warnings.simplefilter("ignore")
    jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()
    threading.Thread(target=_receive_jobs, args=(requests, jobs), daemon=True).start()
    while True:
        for record in _execute_job(jobs.get(), replies):
            print(json.dumps(record, default=str), file=replies, flush=True)


def _receive_jobs(requests: IO[bytes], jobs: queue.SimpleQueue[Job]) -> None:
    """Queue incoming jobs, and exit, even during a run, as soon as the parent process has died."""
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            jobs.put(pickle.load(requests))
    os._exit(0)


def _execute_job(job: Job, replies: IO[str]) -> Iterator[Record]:
    try:
        registered, versions, measures = pickle.loads(job.common)
        registry.registered.update(registered)
        _check_versions(versions)
        dataset = pickle.loads(job.dataset)
        runs = {key: (pickle.loads(method), stored) for key, (method, stored) in job.runs.items()}
    except Exception as error:
        yield {"status": "unusable", "error": describe_error(error)}
        return
    try:
        split = SplitSample.from_dataset(dataset, job.seed, job.shares)
    except (Exception, SystemExit) as error:
        failure = _build_failure_record(error, "The dataset failed: ")
        yield from ({"key": key} | failure for key in runs)
        return
    for key, (method, stored) in runs.items():
        try:
            with TimeLimit(job.time_limit, replies):
                record = execute_run(split, method, measures, stored)
        except (Exception, SystemExit) as error:
            record = _build_failure_record(error)
        yield {"key": key} | record | {"settings": dict(split.sample.settings)}


def _build_failure_record(error: BaseException, prefix: str = "") -> Record:
    is_disk_full = isinstance(error, OSError) and error.errno == errno.ENOSPC  # not a failure of the plugin
    return {"status": "unusable" if is_disk_full else "failed", "error": prefix + describe_error(error)}


def _check_versions(versions: dict[tuple[str, str], str]) -> None:
    for (kind, name), version in versions.items():
        if (entry := registry.find_entry(kind, name)).version != version:
            raise PluginError(f"It has version {entry.version} of the {entry}, and the study has {version}.")
