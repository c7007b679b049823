"""Runs a job over a file's pieces, in order and in bounded memory: on threads, or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from typing import Any

from htefs_plugins.shared.dask_cluster import connect_client

from ..readers.chunk import Chunk, Piece

type Work[T] = Callable[[Chunk, int], T]
"""Takes a chunk, and the number of rows before it."""
type Scan = Callable[[Work[Any]], Iterator[Any]]
"""Applies work to every chunk of one file, in order."""

MAX_CELL_COUNT = 1_000_000
THREAD_COUNT = 2
"""Besides the one that reads and writes, which more would only wait for."""


def map_on_threads[T](work: Work[T], pieces: Iterable[Piece]) -> Iterator[T]:
    def submit_tasks() -> Iterator[Any]:
        first_row = 0
        for chunk in (part for piece in pieces for part in piece().split(MAX_CELL_COUNT)):
            yield pool.submit(work, chunk, first_row)
            first_row += len(chunk.cells)

    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        yield from _gather_in_order(submit_tasks(), THREAD_COUNT)


def map_on_dask[T](work: Work[T], pieces: Iterable[Piece], scheduler: str) -> Iterator[T]:
    """The workers parse the pieces too. Those of a Parquet file they read themselves, from the same path."""

    def submit_tasks() -> Iterator[Any]:
        first_row = 0
        for piece in pieces:
            # Every later piece waits for this one's count of rows, which must not queue behind its scoring.
            chunk = client.submit(piece, pure=False, priority=1)
            next_row = client.submit(_add_row_count, chunk, first_row, pure=False, priority=2)
            yield client.submit(_map_parts, work, chunk, first_row, pure=False)
            first_row = next_row

    with connect_client(scheduler) as client:
        for parts in _gather_in_order(submit_tasks(), 2 * max(sum(client.nthreads().values()), 1)):
            yield from parts


def _map_parts[T](work: Work[T], chunk: Chunk, first_row: int) -> list[T]:
    """A part is too short to be shared among threads, so the task keeps to the one that Dask gave it."""
    parts = list(chunk.split(MAX_CELL_COUNT))
    return [*map(work, parts, accumulate((len(part.cells) for part in parts), initial=first_row), strict=False)]


def _add_row_count(chunk: Chunk, first_row: int) -> int:
    return first_row + len(chunk.cells)


def _gather_in_order(futures: Iterable[Any], max_pending_count: int) -> Iterator[Any]:
    running: deque[Any] = deque()
    for future in futures:
        running.append(future)
        if len(running) > max_pending_count:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()
