"""Sets the process up for one short command, before any numerical library is imported."""

import gc
import os
import sys

import click

MIN_ADDRESS_SPACE = 2**30


def prepare_process() -> None:
    """Refuses a cap on memory in which the libraries would hang or abort as they load."""
    # Importing makes many objects and next to no garbage, and collecting it is a tenth of a small command's time.
    gc.set_threshold(200_000, 50, 100)
    # OpenBLAS's idle threads otherwise spin after each call, and take the cores from ours and Arrow's.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    if sys.platform == "win32":
        return
    import resource

    cap, _ = resource.getrlimit(resource.RLIMIT_AS)
    if cap == resource.RLIM_INFINITY:
        return
    if cap < MIN_ADDRESS_SPACE:
        raise click.ClickException(f"Out of memory: ulimit -v allows {cap / 2**30:.1f} GB, and htefs needs 1 GB.")
    # Arrow's own allocator reserves a gigabyte at a time, and OpenBLAS a buffer for each core.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
