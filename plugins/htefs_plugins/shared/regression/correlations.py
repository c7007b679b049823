"""Means, spreads and correlations, summed a chunk of rows at a time."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from attrs import frozen

from htefs_core import Array, Problem

# Few enough to stay in the processor's cache, unless the table is wide.
CHUNK_CELLS, MIN_CHUNK_ROWS = 2**18, 2048


@frozen(eq=False)
class Moments:
    """A constant has a spread of 1 and a row of zeros."""

    means: Array
    spreads: Array
    correlations: Array

    @classmethod
    def from_chunks(cls, chunks: Iterable[tuple[Array, Array | None]], origin: Array | float = 0.0) -> Moments:
        """Each chunk has a row for each variable, less its `origin`, and comes with its weights."""
        total: float = 0.0
        sums = products = np.zeros(())
        for block, weights in chunks:
            weighted = block if weights is None else block * weights
            total += block.shape[1] if weights is None else weights.sum()
            sums, products = sums + weighted.sum(axis=1), products + weighted @ block.T
        means = sums / total
        covariances = products / total - np.outer(means, means)
        spreads = np.sqrt(np.where(covariances.diagonal() > 0, covariances.diagonal(), 1.0))
        return cls(origin + means, spreads, covariances / np.outer(spreads, spreads))


def compute_problem_moments(problem: Problem, positions: Sequence[int], weighted: bool = False) -> Moments:
    """Of the treatment, the outcome, and then the features at `positions`."""
    weights = problem.weights if weighted else None

    def iterate_chunks(vectors: Sequence[Array]) -> Iterator[tuple[Array, Array | None]]:
        buffer = np.empty((len(vectors), min(problem.n_rows, max(CHUNK_CELLS // len(vectors), MIN_CHUNK_ROWS))))
        for start in range(0, problem.n_rows, buffer.shape[1]):
            rows, block = slice(start, start + buffer.shape[1]), buffer[:, : problem.n_rows - start]
            for row, vector in zip(block, vectors, strict=True):
                # Measuring from the first row keeps the digits of a column far from 0, and makes a constant exactly 0.
                np.subtract(vector[rows], vector[0], out=row)
            yield block, None if weights is None else weights[rows]

    def compute_moments() -> Moments:
        vectors = [problem.treatment, problem.outcome, *(problem.features[:, position] for position in positions)]
        return Moments.from_chunks(iterate_chunks(vectors), np.array([vector[0] for vector in vectors]))

    return problem.memo(("moments", weights is None, *positions), compute_moments)
