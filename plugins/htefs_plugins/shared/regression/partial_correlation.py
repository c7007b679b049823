"""Tests of partial correlation, compiled, on one correlation matrix whose nodes may have several features."""

import math
from collections.abc import Sequence

import numpy as np
from attrs import frozen

from htefs_core import OUTCOME, TREATMENT, Array, Problem
from htefs_plugins.shared.compilation import compile_cached

from .balance import compute_problem_correlations, get_stacked_indices

NO_VARIANCE = 1e-10


@frozen(eq=False)
class Correlations:
    """The correlation matrix of all features. Node v has the rows `spans[v, 0]` up to `spans[v, 1]`."""

    matrix: Array
    spans: Array
    n_rows: int

    def compute_log_p_value(self, a: int, b: int, given: Sequence[int]) -> float:
        """The log p-value: minus infinity exactly if `given` determines one of the two."""
        if not 0 <= min(a, b, *given) <= max(a, b, *given) < len(self.spans):  # compiled code checks no index
            raise IndexError(f"The problem lacks one of the nodes {(a, b, *given)}.")
        return self.weakest(a, [b], (), list(dict.fromkeys(given)), range(1), 0.0)[0][0]

    def fit_regression(self, node: int, given: Sequence[int]) -> tuple[float, int]:
        """The log determinant of the node's residual covariance, and the number of slopes."""
        return _fit_regression(self.matrix, self.spans, np.array([*given, node], dtype=np.int64))

    def weakest(
        self, a: int, others: Sequence[int], pool: Sequence[int], fixed: Sequence[int], sizes: range, enough: float
    ) -> tuple[list[float], Array]:
        """As `separation.weakest`."""
        nodes = np.array([*others, *pool, *fixed], dtype=np.int64)
        split = len(others), len(others) + len(pool)
        log_p, chosen = _find_weakest(
            self.matrix, self.spans, self.n_rows, a, nodes, *split, sizes.start, sizes.stop, enough
        )
        return log_p.tolist(), chosen


def build_partial_correlations(problem: Problem) -> Correlations:
    return problem.memo("correlations", lambda: _build_correlations(problem))


def _build_correlations(problem: Problem) -> Correlations:
    spans = np.zeros((max(problem.nodes) + 1, 2), dtype=np.int64)
    spans[TREATMENT], spans[OUTCOME] = (0, 1), (1, 2)
    for node, indices in get_stacked_indices(problem, list(problem.columns)).items():
        spans[node] = indices[0], indices[-1] + 1
    return Correlations(compute_problem_correlations(problem, list(problem.columns)), spans, problem.n_rows)


@compile_cached()
def _find_weakest(
    matrix: Array,
    spans: Array,
    n_rows: int,
    a: int,
    nodes: Array,
    pool_start: int,
    fixed_start: int,
    min_size: int,
    size_stop: int,
    enough: float,
) -> tuple[Array, Array]:
    widest = spans[a, 1] - spans[a, 0]
    for node in nodes:
        widest = max(widest, spans[node, 1] - spans[node, 0])
    n_fixed = len(nodes) - fixed_start
    room = min(widest * (n_fixed + size_stop + 1), len(matrix) + 2 * widest)
    work, rows = np.empty((room, room)), np.empty(room, np.int64)
    pool, picks = np.empty(len(nodes), np.int64), np.empty(size_stop, np.int64)
    members = np.empty(n_fixed + size_stop + 1, np.int64)
    for i in range(n_fixed):
        members[i] = nodes[fixed_start + i]
    best, chosen = np.full(pool_start, -np.inf), np.full((pool_start, size_stop), -1, np.int64)

    for which in range(pool_start):
        b, n_pool = nodes[which], 0
        for node in nodes[pool_start:fixed_start]:
            if node != b:
                pool[n_pool] = node
                n_pool += 1
        for size in range(min_size, min(size_stop, n_pool + 1)):
            for i in range(size):
                picks[i] = i
            members[n_fixed + size], members[n_fixed + size + 1] = a, b
            while best[which] < enough:
                for i in range(size):
                    members[n_fixed + i] = pool[picks[i]]
                log_p = _compute_log_p_value(matrix, spans, n_rows, members, n_fixed + size, work, rows)
                if log_p > best[which]:
                    best[which] = log_p
                    for i in range(size):
                        chosen[which, i] = pool[picks[i]]
                if not _advance_subset(picks, size, n_pool):
                    break
    return best, chosen


@compile_cached(inline="always")
def _advance_subset(picks: Array, size: int, n_pool: int) -> bool:
    """Step to the next subset in the order of `itertools.combinations`, if there is one."""
    i = size - 1
    while i >= 0 and picks[i] == n_pool - size + i:
        i -= 1
    if i < 0:
        return False
    picks[i] += 1
    for j in range(i + 1, size):
        picks[j] = picks[j - 1] + 1
    return True


@compile_cached(error_model="numpy")
def _compute_log_p_value(
    matrix: Array, spans: Array, n_rows: int, members: Array, n_given: int, work: Array, rows: Array
) -> float:
    """Test the two nodes that follow the first `n_given` of `members`."""
    a_start, b_start, end = _gather_correlations(matrix, spans, members, n_given + 2, work, rows)
    a_varies = b_varies = False
    for i in range(a_start, end):
        a_varies |= i < b_start and work[i, i] > 0
        b_varies |= i >= b_start and work[i, i] > 0

    spare_rows = n_rows - _orthogonalize_features(work, 0, a_start, end, 0, end)
    a_rank = _orthogonalize_features(work, a_start, b_start, b_start, a_start, end)
    b_rank = _orthogonalize_features(work, b_start, end, end, a_start, end)
    if not (a_varies and b_varies) or spare_rows <= 3:
        return 0.0
    if a_rank == 0 or b_rank == 0:
        return -np.inf
    shared = 0.0  # the sum of the squared canonical correlations
    for i in range(a_start, b_start):
        for j in range(b_start, end):
            if work[i, i] > NO_VARIANCE and work[j, j] > NO_VARIANCE:
                shared += work[i, j] ** 2 / (work[i, i] * work[j, j])
    if a_rank * b_rank > 1:
        return _compute_log_chi2_tail((spare_rows - 1) * shared, a_rank * b_rank)
    return _compute_log_chi2_tail((spare_rows - 3) * math.atanh(math.sqrt(min(shared, 1 - NO_VARIANCE))) ** 2, 1)


@compile_cached()
def _fit_regression(matrix: Array, spans: Array, members: Array) -> tuple[float, int]:
    room = 0
    for node in members:
        room += spans[node, 1] - spans[node, 0]
    work, rows = np.empty((room, room)), np.empty(room, np.int64)
    _, start, end = _gather_correlations(matrix, spans, members, len(members), work, rows)
    rank = _orthogonalize_features(work, 0, start, end, 0, end)
    _orthogonalize_features(work, start, end, end, start, end)
    log_determinant = 0.0
    for i in range(start, end):
        log_determinant += math.log(max(work[i, i], NO_VARIANCE))
    return log_determinant, rank * (end - start)


@compile_cached(inline="always")
def _gather_correlations(
    matrix: Array, spans: Array, members: Array, count: int, work: Array, rows: Array
) -> tuple[int, int, int]:
    """Copy the correlations of `count` members to `work`. Return where the last two start, and where all end."""
    end = last_but_one = last = 0
    for i in range(count):
        last_but_one, last = last, end
        for row in range(spans[members[i], 0], spans[members[i], 1]):
            rows[end] = row
            end += 1
    for i in range(end):
        for j in range(end):
            work[i, j] = matrix[rows[i], rows[j]]
    return last_but_one, last, end


@compile_cached(inline="always")
def _orthogonalize_features(work: Array, start: int, stop: int, reach: int, first: int, end: int) -> int:
    """Regress each feature from `start` to `stop` out of the later ones up to `reach`, and count those that vary.

    `work` holds covariances, and is kept up to date from `first` to `end`.
    """
    rank = 0
    for pivot in range(start, stop):
        if work[pivot, pivot] <= NO_VARIANCE:
            continue
        rank += 1
        for i in range(pivot + 1, reach):
            slope = work[i, pivot] / work[pivot, pivot]
            for j in range(first, end):
                work[i, j] -= slope * work[pivot, j]
            for j in range(first, end):
                work[j, i] -= slope * work[j, pivot]
    return rank


@compile_cached()
def _compute_log_chi2_tail(statistic: float, degrees: int) -> float:
    """The log of the p-value, which still ranks associations where the p-value itself is 0."""
    half = statistic / 2
    if half <= 0:
        return 0.0
    total = -np.inf
    if degrees % 2:
        total = math.log(math.erfc(math.sqrt(half))) if half < 600 else -half - math.log(math.pi * half) / 2
    for twice in range(degrees % 2, degrees, 2):
        total = np.logaddexp(total, twice / 2 * math.log(half) - half - math.lgamma(twice / 2 + 1))
    return min(total, 0.0)
