"""Compiles with numba, with a cache that cannot be stale or fatal, and logs that compilation is in progress."""

import functools
import inspect
import logging
import pickle
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from htefs_plugins.shared.memory_check import require_free_memory

# For LLVM itself, and then for each function that it compiles.
LOADING_MEGABYTES, COMPILING_MEGABYTES = 500, 200
require_free_memory(LOADING_MEGABYTES)

import numba  # noqa: E402
from numba.core import event  # noqa: E402
from numba.core.caching import FunctionCache  # noqa: E402
from numba.extending import is_jitted  # noqa: E402

_CACHE_ERRORS = (OSError, EOFError, pickle.UnpicklingError)


def compile_cached(fastmath: bool = False, **options: Any) -> Callable[[Any], Any]:
    """Return a decorator like `numba.njit(cache=True)`.

    numba invalidates a cached function when its own file changes, but not when a callee in another file does. The
    cache key includes the qualified name, so a digest of the imported compiled functions is appended to that name.
    """

    def decorate_function(function: Any) -> Any:
        digest = 0
        for callee in function.__globals__.values():
            if is_jitted(callee) and callee.__module__ != function.__module__:
                source = Path(inspect.getfile(callee.py_func)).read_bytes()
                digest = zlib.crc32(callee.__qualname__.encode() + source, digest)
        function.__qualname__ += f"_{digest:x}"
        dispatcher = numba.njit(fastmath=fastmath, **options)(function)
        try:
            dispatcher._cache = _FaultTolerantCache(function)  # cache=True sets this attribute to a FunctionCache.
        except RuntimeError:  # Neither the package directory nor the home directory is writable.
            _warn_of_unwritable_cache()
        return dispatcher

    return decorate_function


class _FaultTolerantCache(FunctionCache):
    """Treats a truncated or unreadable entry as a cache miss, and a failed write (a full disk) as a warning."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except _CACHE_ERRORS:
            self._try_write(self.flush)  # Saving reads the index too.
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        self._try_write(functools.partial(super().save_overload, sig, data))

    def _try_write(self, write: Callable[[], None]) -> None:
        try:
            write()
        except _CACHE_ERRORS:
            _warn_of_unwritable_cache()


@functools.cache
def _warn_of_unwritable_cache() -> None:
    logging.getLogger("htefs").warning(
        "Compiled code cannot be cached, so each start compiles again. Set NUMBA_CACHE_DIR to a writable directory."
    )


class _CompilationListener(event.Listener):
    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("htefs_plugins"):
            require_free_memory(COMPILING_MEGABYTES)
            logging.getLogger("htefs").info("Compiling, which happens once after installing")

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationListener())
