"""Runs jobs in a child process, and restarts it after a crash or a timeout."""

import json
import os
import pickle
import subprocess
import sys
from collections.abc import Generator
from contextlib import suppress

from attrs import evolve

from htefs_core.errors import PluginError

from .jobs import Job
from .runs import Record

_THREADED_LIBRARIES = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA", "NUMEXPR")
_SINGLE_THREAD_ENVIRONMENT = {f"{library}_NUM_THREADS": "1" for library in _THREADED_LIBRARIES} | {
    "VECLIB_MAXIMUM_THREADS": "1",
    "LOKY_MAX_CPU_COUNT": "1",
}


class Supervisor:
    """Owns one worker process, and starts another whenever a method terminates it."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._cancelled = False

    def run_job(self, job: Job) -> Generator[Record]:
        """Yield the record of each of the job's runs as soon as it ends."""
        remaining, crashed = dict(job.runs), set[str]()
        try:
            while remaining and not self._cancelled:
                process = self._send_job(evolve(job, runs=remaining))
                while remaining and (
                    record := self._receive_record(process, next(iter(remaining)), job.time_limit, crashed)
                ):
                    del remaining[record["key"]]
                    yield record
                    if self._process is not process:
                        break
        finally:
            if remaining:  # the worker is still running, and its replies must not reach a later job
                self.close()

    def _receive_record(
        self, process: subprocess.Popen[bytes], key: str, limit: float, crashed: set[str]
    ) -> Record | None:
        """Return the record of the current run, or None if the run is to be retried in a new process."""
        assert process.stdout is not None
        line = process.stdout.readline()
        if line.startswith(b"{") and line.endswith(b"\n"):
            record = json.loads(line)
            if record["status"] == "unusable":
                raise PluginError(f"A worker cannot run this study. {record['error']}")
            if record["key"] != key:
                raise RuntimeError(f"A worker answered for the run {record['key']}, but it was asked for {key}.")
            return record
        self.close()
        if self._cancelled:
            return None
        if line.startswith(b"Timeout"):
            error = f"It exceeded the time limit of {limit:g} s."
            return {"key": key, "status": "timeout", "error": error, "limit": limit}
        if key in crashed:  # a single crash may have an external cause, such as the OOM killer
            error = f"It terminated its process twice, with exit status {process.returncode}."
            return {"key": key, "status": "failed", "error": error}
        crashed.add(key)
        return None

    def cancel(self) -> None:
        """Make `run_job` return, from another thread."""
        self._cancelled = True
        if process := self._process:
            process.kill()

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()
            process.wait()

    def _send_job(self, job: Job) -> subprocess.Popen[bytes]:
        if self._process is None:
            python_path = os.pathsep.join(path or os.curdir for path in sys.path)
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__package__}.worker import serve_jobs; serve_jobs()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | _SINGLE_THREAD_ENVIRONMENT | {"PYTHONPATH": python_path},
                process_group=0,  # Ctrl-C is for the parent to handle
            )
        process = self._process
        assert process.stdin is not None
        if self._cancelled:
            process.kill()
        with suppress(OSError):  # a dead worker is detected when its reply is read
            pickle.dump(job, process.stdin)
            process.stdin.flush()
        return process
