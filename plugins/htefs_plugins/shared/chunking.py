"""Passes over the rows, a chunk at a time. A long table is shared among threads, which leaves the sums the same."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np
from threadpoolctl import threadpool_limits

from htefs_core import Array

# A chunk of this many cells stays in the last cache, and keeps NumPy at work long enough for threads to gain.
CHUNK_CELLS = 1_000_000
MIN_CHUNK_WIDTH, MIN_CHUNK_ROWS = 10, 2048
THREADED_ROWS = 100_000
BATCHES = 8

# Freeing one large block raises glibc's thresholds for returning memory (see mallopt(3)). Without that, every chunk's
# scratch arrays are paged in anew, which costs a tenth of a small fit.
np.empty(30 << 20, np.uint8)


def sum_chunks(work: Callable[[slice], Sequence[Array]], n_rows: int, width: int, every: int = 1) -> Sequence[Array]:
    """The sum of each array that `work` returns, over `every`-th chunk. It needs `width` values for a row."""

    def add_totals(totals: Sequence[Array], increments: Sequence[Array]) -> Sequence[Array]:
        return [np.add(total, values, dtype=float) for total, values in zip(totals, increments, strict=True)]

    totals = reduce(
        add_totals,
        _map_batches(lambda chunks: reduce(add_totals, map(work, chunks)), _split_chunks(n_rows, width)[::every]),
    )
    return [np.asarray(total, float) for total in totals]


def join_chunks(work: Callable[[slice], Array], n_rows: int, width: int) -> Array:
    """The chunks' arrays, joined along their last axis."""
    first, *others = _split_chunks(n_rows, width)
    start = work(first)
    if not others:
        return start
    joined = np.empty((*start.shape[:-1], n_rows), start.dtype)
    joined[..., first] = start

    def fill_chunks(chunks: Sequence[slice]) -> None:
        for rows in chunks:
            joined[..., rows] = work(rows)

    list(_map_batches(fill_chunks, others))
    return joined


def _split_chunks(n_rows: int, width: int) -> list[slice]:
    size = max(CHUNK_CELLS // max(width, MIN_CHUNK_WIDTH), MIN_CHUNK_ROWS)
    return [slice(start, start + size) for start in range(0, max(n_rows, 1), size)]


def _map_batches[T](work: Callable[[Sequence[slice]], T], chunks: Sequence[slice]) -> Iterator[T]:
    """The batches depend on the chunks alone, and so do the sums."""
    if (len(chunks) - 1) * (chunks[0].stop - chunks[0].start) < THREADED_ROWS:
        yield work(chunks)
        return
    from joblib import cpu_count  # knows a container's share; slow to import, and a short table needs none

    batches = [chunks[start::BATCHES] for start in range(min(BATCHES, len(chunks)))]
    with threadpool_limits(1), ThreadPoolExecutor(min(cpu_count(), BATCHES)) as pool:
        yield from pool.map(work, batches)


def compute_weighted_gram(values: Array, weights: Array) -> Array:
    """The weighted sums of products of the rows of `values`, which it overwrites."""
    values *= np.sqrt(weights)
    return values @ values.T
