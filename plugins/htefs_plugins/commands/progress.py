"""Shows the steps of long work on standard error, and ends it cleanly on Ctrl-C or SIGTERM."""

import logging
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from rich.progress import Progress

QUIET_SECONDS = 5
"""Where standard error is a file or a pipe, work that ends sooner leaves nothing in it."""
INTERRUPTED = 130


class _Steps(logging.Handler):
    def __init__(self, display: Progress) -> None:
        super().__init__()
        self.display, self.task, self.started = display, display.add_task("Starting"), time.monotonic()
        self.printed: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        from htefs_core.wording import printable

        step = printable(record.getMessage())
        self.display.update(self.task, description=step)
        is_slow = self.display.disable and time.monotonic() - self.started > QUIET_SECONDS
        if (is_slow and step not in self.printed) or record.levelno > logging.INFO:
            self.printed.add(step)
            print(step, file=sys.stderr, flush=True)


@contextmanager
def progress() -> Iterator[None]:
    """Show each step that is logged to "htefs" inside the block."""
    log = logging.getLogger("htefs")
    level, handlers = log.level, list(log.handlers)
    try:
        with _unwind_on_termination(), _create_display() as display:
            log.addHandler(_Steps(display))
            log.setLevel(logging.INFO)
            yield
    except KeyboardInterrupt:
        click.echo("Stopped.", err=True)
        raise SystemExit(INTERRUPTED) from None
    except MemoryError:
        raise click.ClickException("Out of memory. Use a random sample of the rows, or fewer columns.") from None
    finally:
        log.handlers = handlers
        log.setLevel(level)


@contextmanager
def _unwind_on_termination() -> Iterator[None]:
    """By default SIGTERM skips every `finally`, which would leave the drafts of files behind, with the user's rows."""
    is_main = threading.current_thread() is threading.main_thread()
    endings = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if is_main and hasattr(signal, name)]
    fatal = [ending for ending in endings if signal.getsignal(ending) == signal.SIG_DFL]
    for ending in fatal:
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for ending in fatal:
            signal.signal(ending, signal.SIG_DFL)


def _create_display() -> Progress:
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    return Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal)
