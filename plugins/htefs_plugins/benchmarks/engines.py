"""Runs jobs on this machine or on a Dask cluster. Either way, records are yielded as their runs end."""

import queue
import threading
import uuid
from collections.abc import Generator, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import cache
from itertools import islice
from typing import Any

from attrs import evolve

from htefs_core.errors import InputError
from htefs_plugins.shared.dask_cluster import connect_client

from .jobs import Job
from .runs import Record
from .supervisor import Supervisor
from .worker_pool import acquire_supervisor, stop_study

MAX_SUBMITTED_JOBS = 2000


def run_locally(jobs: Iterator[Job], worker_count: int) -> Generator[Record]:
    jobs_lock, stopped = threading.Lock(), threading.Event()
    events: queue.SimpleQueue[Record | Future[None]] = queue.SimpleQueue()
    supervisors = [Supervisor() for _ in range(worker_count)]

    def take_job() -> Job | None:
        with jobs_lock:
            return None if stopped.is_set() else next(jobs, None)

    def run_jobs(supervisor: Supervisor) -> None:
        with closing(supervisor):
            while job := take_job():
                for record in supervisor.run_job(job):
                    events.put(record)

    with ThreadPoolExecutor(worker_count) as threads:
        try:
            for supervisor in supervisors:
                threads.submit(run_jobs, supervisor).add_done_callback(events.put)
            running_count = len(supervisors)
            while running_count:
                event = _wait_for_event(events)
                if isinstance(event, Future):
                    event.result()
                    running_count -= 1
                else:
                    yield event
        finally:
            stopped.set()
            for supervisor in supervisors:
                supervisor.cancel()


def _wait_for_event(events: queue.SimpleQueue[Any]) -> Any:
    while True:
        with suppress(queue.Empty):
            return events.get(timeout=1)  # on Windows, Ctrl-C cannot break a wait that has no timeout


def run_on_dask(jobs: Iterator[Job], address: str) -> Generator[Record]:
    """A record arrives early as an event, and reliably with its job's result, so it may be yielded twice."""
    with connect_client(address) as client:
        from distributed import KilledWorker

        study_id = f"htefs-{uuid.uuid4().hex}"
        try:
            yield from _gather_records(client, jobs, study_id)
        except (KilledWorker, CancelledError) as error:
            raise InputError(f"The cluster failed. Finished runs are stored; run again to go on. {error}") from error
        finally:
            if client.status == "running":
                with suppress(OSError):
                    client.run(stop_study, study_id, on_error="ignore")


def _gather_records(client: Any, jobs: Iterator[Job], study_id: str) -> Generator[Record]:
    events = queue.SimpleQueue[Any]()
    client.subscribe_topic(study_id, lambda event: events.put(event[1]))
    # A task, unlike scattered data, is recomputed if the worker that holds it dies.
    submit_dataset = cache(lambda pickled: client.submit(bytes, pickled, pure=False))
    running = set[Any]()
    while True:
        for job in islice(jobs, MAX_SUBMITTED_JOBS - len(running)):
            dataset = submit_dataset(job.dataset)
            future = client.submit(_run_dask_task, evolve(job, dataset=b""), dataset, study_id, pure=False)
            future.add_done_callback(events.put)
            running.add(future)
        if not running:
            return
        event = _wait_for_event(events)
        if isinstance(event, dict):
            yield event
        else:
            running.remove(event)
            yield from event.result()


def _run_dask_task(job: Job, dataset: bytes, study_id: str) -> list[Record]:
    from distributed import get_worker

    records = []
    with acquire_supervisor(study_id) as supervisor, closing(supervisor.run_job(evolve(job, dataset=dataset))) as runs:
        for record in runs:
            get_worker().log_event(study_id, record)
            records.append(record)
    return records
