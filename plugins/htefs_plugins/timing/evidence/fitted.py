"""A timing source whose log-odds are a weighted sum of signals."""

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

import numpy as np
from attrs import field, frozen

from htefs_core import Array, Evidence, Problem

from .beliefs import Beliefs, Weights, build_beliefs, load_weights


@frozen(eq=False)
class Signal:
    values: Array
    """One for each of `problem.columns`."""
    explain: Callable[[int], str] = lambda _: ""
    """The reason for a positive value at that index, or "" if it is too weak to state."""


@frozen
class FittedSource:
    name: ClassVar[str]

    weights: Weights | None = field(default=None, hash=False)

    def compute_signals(self, beliefs: Beliefs) -> Mapping[str, Signal]:
        raise NotImplementedError

    def get_weights(self) -> Weights:
        return load_weights()[self.name] if self.weights is None else self.weights

    def weigh(self, problem: Problem, columns: Sequence[int]) -> Mapping[int, Evidence]:
        return self.weigh_given(build_beliefs(problem), columns)

    def weigh_given(self, beliefs: Beliefs, columns: Sequence[int]) -> Mapping[int, Evidence]:
        """The reason is that of the largest positive term that has one."""
        weights, signals = self.get_weights(), self.compute_signals(beliefs)
        terms = np.array([weights.get(name, 0.0) * signal.values for name, signal in signals.items()])
        explainers, requested, evidence = [signal.explain for signal in signals.values()], set(columns), {}
        for index, (node, values) in enumerate(zip(beliefs.problem.columns, terms.T.tolist(), strict=True)):
            if node in requested:
                ranking = sorted(range(len(values)), key=values.__getitem__, reverse=True) if sum(values) > 0 else ()
                reasons = (explainers[signal](index) for signal in ranking if values[signal] > 0)
                evidence[node] = Evidence(sum(values), next(filter(None, reasons), ""))
        return evidence
