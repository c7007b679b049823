"""A run's time limit, which excludes imports and JIT compilation."""

import builtins
import faulthandler
import sys
import threading
import time
from contextlib import ExitStack
from typing import IO, Any

from .metering import measure_cpu_time

_MAX_TIMER_SECONDS = 2e6  # approximately the limit on Windows


class TimeLimit:
    """Writes a line that starts with "Timeout" to `replies` and exits, if its block takes more than `seconds`.

    faulthandler's timer needs no GIL, so it stops compiled code too. Importing a library and numba's compiling count
    neither for the limit nor for the time metric: they are incurred by whichever method runs first in a process.
    """

    def __init__(self, seconds: float, replies: IO[str]) -> None:
        self._remaining_seconds, self._replies = seconds, replies
        self._real_import, self._thread = builtins.__import__, threading.current_thread()
        self._pauses: list[ExitStack] = []
        self._compiler_listener: Any = None

    def __enter__(self) -> None:
        self._start_timer()

    def __exit__(self, *_: object) -> None:
        self._stop_timer()
        if self._compiler_listener:
            sys.modules["numba.core.event"].unregister("numba:compiler_lock", self._compiler_listener)

    def pause_timer(self, *_: object) -> None:
        if threading.current_thread() is self._thread:
            self._pauses.append(stack := ExitStack())
            if len(self._pauses) == 1:
                self._stop_timer()
                stack.callback(self._start_timer)
                stack.enter_context(measure_cpu_time())

    def resume_timer(self, *_: object) -> None:
        if threading.current_thread() is self._thread:
            self._pauses.pop().close()

    def _start_timer(self) -> None:
        if not self._compiler_listener and (events := sys.modules.get("numba.core.event")):
            callbacks = {"on_start": self.pause_timer, "on_end": self.resume_timer}
            self._compiler_listener = type("Listener", (events.Listener,), callbacks)()
            events.register("numba:compiler_lock", self._compiler_listener)
        builtins.__import__, self._started = self._import_with_timer_paused, time.monotonic()
        faulthandler.dump_traceback_later(
            min(max(self._remaining_seconds, 1e-3), _MAX_TIMER_SECONDS), exit=True, file=self._replies
        )

    def _stop_timer(self) -> None:
        faulthandler.cancel_dump_traceback_later()
        builtins.__import__ = self._real_import
        self._remaining_seconds -= time.monotonic() - self._started

    def _import_with_timer_paused(self, name: str, *args: Any, **kwargs: Any) -> Any:
        if name in sys.modules:
            return self._real_import(name, *args, **kwargs)
        self.pause_timer()
        try:
            return self._real_import(name, *args, **kwargs)
        finally:
            self.resume_timer()
