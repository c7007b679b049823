"""The processes that studies keep on a Dask worker. Each serves one study's jobs, and ends with that study."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from .supervisor import Supervisor

IDLE_TIMEOUT_SECONDS = 30.0
"""A process that gets no job for this long ends, since a study that is killed cannot call `stop_study`."""

_lock = threading.Lock()
_busy: dict[Supervisor, str] = {}
_idle: dict[Supervisor, tuple[str, threading.Timer]] = {}
_stopped_study_ids: set[str] = set()


@contextmanager
def acquire_supervisor(study_id: str) -> Iterator[Supervisor]:
    """Yield an idle supervisor of this study, or a new one."""
    with _lock:
        supervisor = next((idle for idle, (owner, _) in _idle.items() if owner == study_id), None) or Supervisor()
        if supervisor in _idle:
            _idle.pop(supervisor)[1].cancel()
        if study_id in _stopped_study_ids:
            supervisor.cancel()
        _busy[supervisor] = study_id
    try:
        yield supervisor
    finally:
        with _lock:
            del _busy[supervisor]
            if study_id in _stopped_study_ids:
                supervisor.close()
            else:
                timer = threading.Timer(IDLE_TIMEOUT_SECONDS, _close_idle_supervisor, [supervisor])
                timer.daemon = True
                _idle[supervisor] = study_id, timer
                timer.start()


def stop_study(study_id: str) -> None:
    """Kill the study's processes, even during a run, and start none for its queued jobs."""
    with _lock:
        _stopped_study_ids.add(study_id)
        idle = [supervisor for supervisor, (owner, _) in _idle.items() if owner == study_id]
        for supervisor, owner in _busy.items():
            if owner == study_id:
                supervisor.cancel()
    for supervisor in idle:
        _close_idle_supervisor(supervisor)


def _close_idle_supervisor(supervisor: Supervisor) -> None:
    with _lock:
        if supervisor in _idle:
            _idle.pop(supervisor)[1].cancel()
            supervisor.close()
