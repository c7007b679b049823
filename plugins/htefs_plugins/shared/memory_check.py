"""Raises MemoryError where LLVM would abort the process for lack of memory."""

import mmap


def require_free_memory(megabytes: int) -> None:
    """Raise MemoryError unless `megabytes` can be reserved. Untouched pages cost nothing."""
    try:
        mmap.mmap(-1, megabytes * 2**20).close()
    except OSError as error:
        raise MemoryError(f"Compiled code needs {megabytes} MB more than this process may have.") from error
