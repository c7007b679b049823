"""Charges each method the CPU time that it would take alone, although the methods of a draw share their work."""

import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from attrs import define, field, fields, frozen

from htefs_core.data.graph import reach
from htefs_core.data.problem import Problem


@define(eq=False)
class Work:
    """One computation: its own CPU seconds, and the shared computations whose results it used."""

    seconds: float = 0.0
    dependencies: set[Work] = field(factory=set)

    def compute_total_seconds(self) -> float:
        """Sum the seconds of this work and of its transitive dependencies, each counted once."""
        return sum(work.seconds for work in reach([self], lambda work: work.dependencies))


_current_work: ContextVar[Work | None] = ContextVar("work", default=None)


@contextmanager
def measure_cpu_time() -> Iterator[Work]:
    """Time the block, and subtract that time from the enclosing block's."""
    work, outer = Work(), _current_work.get()
    token, start = _current_work.set(work), time.process_time()
    try:
        yield work
    finally:
        elapsed = time.process_time() - start
        _current_work.reset(token)
        work.seconds += elapsed
        if outer is not None:
            outer.seconds -= elapsed


@frozen(eq=False)
class MeteredProblem(Problem):
    """A problem that charges each memo to every computation that requests it, not only to the first."""

    @classmethod
    def from_problem(cls, problem: Problem) -> MeteredProblem:
        return cls(**{f.name: getattr(problem, f.name) for f in fields(Problem) if f.init})

    def memo[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        def compute_with_time() -> tuple[T, Work]:
            with measure_cpu_time() as work:
                return compute(), work

        value, work = super().memo(key, compute_with_time)
        if (caller := _current_work.get()) is not None:
            caller.dependencies.add(work)
        return value
