"""Timing from the columns' names and descriptions."""

from collections.abc import Sequence
from typing import Literal

from attrs import field, frozen

from htefs_core import OUTCOME, Evidence, Problem, hookimpl

from ..evidence.beliefs import Weights, load_weights
from ..names.cues import find_cues
from ..names.table import group_series, parse_table


@frozen
class Words:
    """Reads a column's timing from its name and description.

    It gives no evidence on a column that has a name such as `x7` and no description.

    Args:
        weights: The log-odds of each kind of cue. By default, those fitted on real studies.
    """

    weights: Weights | None = field(default=None, hash=False)

    def weigh(self, problem: Problem, columns: Sequence[int]) -> dict[int, Evidence]:
        weights, cues = load_weights()["words"] if self.weights is None else self.weights, find_cues(problem)
        outcome_series = next((series for series in group_series(parse_table(problem)) if OUTCOME in series), ())
        evidence = {}
        for node in columns:
            terms = [(weights.get(cue.signal, 0.0) * cue.value, cue.reason) for cue in cues[node]]
            if total := sum(value for value, _ in terms):
                _, reason = max(terms, key=lambda term: term[0] * total)
                side: Literal["earlier", "later"] = "later" if total > 0 else "earlier"
                evidence[node] = Evidence(total, reason, side if node in outcome_series else None)
        return evidence


@hookimpl
def htefs_timing() -> type[Words]:
    return Words
