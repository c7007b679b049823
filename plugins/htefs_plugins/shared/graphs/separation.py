"""The search for a set that makes two nodes independent, with any test."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from itertools import chain, combinations

import numpy as np

from htefs_core import OUTCOME, TREATMENT, Array, HasSetSearch, Problem, Test, supports

RANKING_ROWS = 2000
THRIFTY_SIZE = 1
THRIFTY_NEIGHBOURS = 8
INDIRECT = "some of the links that it found may be indirect"


def format_bound_note(parameter: str, bound: str, consequence: str) -> str:
    setting = f" ({parameter})" if parameter else ""
    return f"The search for the graph reached its bound of {bound}{setting}, so {consequence}."


def sort_nodes_canonically(problem: Problem) -> list[int]:
    """The nodes in an order that comes from their values, for breaking ties whatever the order of the columns."""

    def sort_nodes() -> list[int]:
        rows = slice(None, None, max(problem.n_rows // RANKING_ROWS, 1))
        values = np.array([problem.values(node)[rows] for node in (OUTCOME, *problem.columns)], dtype=float)
        values -= values.mean(axis=1, keepdims=True)
        squares = np.einsum("ij,ij->i", values, values)
        strengths = (values @ values[0]) ** 2 / np.maximum(squares * squares[0], np.finfo(float).tiny)
        strength = dict(zip(problem.columns, strengths[1:].round(10).tolist(), strict=True))
        return [TREATMENT, OUTCOME, *sorted(strength, key=lambda node: (-strength[node], str(problem.label(node))))]

    return problem.memo("canonical order", sort_nodes)


def weakest(
    test: Test, a: int, others: Sequence[int], pool: Sequence[int], fixed: Sequence[int], sizes: range, enough: float
) -> tuple[list[float], Array]:
    """For each of `others`, the largest log p-value with `a`, given `fixed` and a subset of `pool`, and that subset.

    Subsets come smallest first, and the search for a node ends when its log p-value reaches `enough`. A subset is a
    row padded with -1. A test may bring a faster version of this function, as a method of the same name.
    """
    best, chosen = [-math.inf] * len(others), np.full((len(others), sizes.stop), -1)
    for which, b in enumerate(others):
        rest = [node for node in pool if node != b]
        for subset in chain.from_iterable(combinations(rest, size) for size in sizes):
            p = test(min(a, b), max(a, b), tuple(sorted((*fixed, *subset))))
            if p > 0 and math.log(p) > best[which]:
                best[which], chosen[which, : len(subset)] = math.log(p), subset
                if best[which] >= enough:
                    break
    return best, chosen


def get_set_search(test: Test) -> Callable[..., tuple[list[float], Array]]:
    """`weakest` for this test: its own fast version, if it has one."""
    return test.weakest if supports(test, HasSetSearch) else partial(weakest, cache(test))


@cache
def _count_subsets(members: int, sizes: range) -> int:
    return sum(math.comb(members, size) for size in sizes)


class Separator:
    """Asks a test about conditioning sets, within bounds, and notes each bound that holds it back."""

    def __init__(
        self,
        problem: Problem,
        test: Test,
        alpha: float,
        max_size: int | None,
        max_neighbours: int | None = None,
        max_tests: int | None = None,
    ) -> None:
        self.nodes = sort_nodes_canonically(problem)
        self.threshold = math.log(alpha)
        self.max_size = max_size or len(self.nodes)
        self.max_neighbours = max_neighbours or len(self.nodes)
        self.max_tests = max_tests or math.inf
        self.tests = 0
        self.notes: dict[str, str] = {}
        self._search = get_set_search(test)

    @property
    def exhausted(self) -> bool:
        return self.tests > self.max_tests

    def record_bound(self, parameter: str, bound: str, consequence: str) -> None:
        """Note a bound. Once the tests are used up, that one note stands for the narrower bounds that follow."""
        if not self.exhausted:
            self.notes[parameter] = format_bound_note(parameter, bound, consequence)

    def find_associations(
        self, node: int, others: Sequence[int], pool: Sequence[int] = (), fixed: Sequence[int] = (), size: int = -1
    ) -> dict[int, float]:
        """Those of `others` that stay dependent on `node` given `fixed` and any subset of `pool`, of `size` if given.

        The values are the log p-values at their weakest, so lower is stronger.
        """
        sizes = range(size, size + 1) if size >= 0 else range(min(len(pool), self.max_size - len(fixed)) + 1)
        if not others or not sizes:
            return dict.fromkeys(others, -math.inf)
        log_p, _ = self._find_weakest(node, others, pool, fixed, sizes, self.threshold)
        return {other: value for other, value in zip(others, log_p, strict=True) if value < self.threshold}

    def are_dependent(self, a: int, b: int, given: Sequence[int]) -> bool:
        return bool(self.find_associations(a, [b], fixed=given, size=0))

    def find_best_set(self, a: int, b: int, pools: Iterable[Sequence[int]]) -> tuple[int, ...] | None:
        """The subset of a pool that separates the two with the largest p-value, if any separates them."""
        best, result = self.threshold, None
        for pool in pools:
            pool = [node for node in pool if node != a]
            (log_p,), chosen = self._find_weakest(a, [b], pool, (), range(min(len(pool), self.max_size) + 1), 0.0)
            if log_p >= best:
                best, result = log_p, tuple(node for node in chosen[0].tolist() if node >= 0)
            if best == 0:
                break
        return result

    def keep_strongest(self, nodes: list[int]) -> list[int]:
        """As many of `nodes`, which come strongest first, as one node may have for neighbours."""
        if len(nodes) > self.max_neighbours:
            self.record_bound(
                "max_neighbours", f"{self.max_neighbours} links for one column", "it may have missed weak ones"
            )
        return nodes[: self.max_neighbours]

    def _find_weakest(
        self, a: int, others: Sequence[int], pool: Sequence[int], fixed: Sequence[int], sizes: range, enough: float
    ) -> tuple[list[float], Array]:
        self.tests += len(others) * _count_subsets(len(pool), sizes)
        if self.exhausted and "max_tests" not in self.notes:
            self.notes["max_tests"] = format_bound_note(
                "max_tests", f"{self.max_tests:,} tests", "the rest is a rough sketch"
            )
            self.max_size = THRIFTY_SIZE
            self.max_neighbours = min(self.max_neighbours, THRIFTY_NEIGHBOURS)
            sizes = range(sizes.start, min(sizes.stop, THRIFTY_SIZE + 1))
        return self._search(a, others, pool, fixed, sizes, enough)
