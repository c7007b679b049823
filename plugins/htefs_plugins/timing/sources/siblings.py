"""Timing from that of related columns: correlated, similarly named, or adjacent in the file."""

from typing import ClassVar

import numpy as np
from attrs import frozen

from htefs_core import Array, Problem, hookimpl

from ..evidence.associations import compute_associations
from ..evidence.beliefs import TYPICAL_POST_SHARE, Beliefs
from ..evidence.fitted import FittedSource, Signal
from ..evidence.shifts import score_shifts
from ..names.table import parse_table

# The total similarity to columns of typical timing that every column starts with.
PRIOR_SIMILARITY = 0.3
MIN_STATED_SIMILARITY = 0.04
# A log likelihood ratio. The correlates of a column that is so clearly shifted are its causes.
CLEAR_SHIFT_THRESHOLD = 8.0
PREFIX_LENGTH = 4
# The similarity of adjacent columns, and its decay with each column between.
ADJACENCY_DECAY = 0.5
# Fewer names may be in alphabetical order by chance.
MIN_SORTED_NAME_COUNT = 5


@frozen
class Kin(FittedSource):
    """Propagates each column's timing to those that correlate with it, are named like it, or are adjacent to it.

    Args:
        weights: The log-odds of each signal. By default, those fitted on real and simulated studies.
    """

    name: ClassVar = "kin"

    def compute_signals(self, beliefs: Beliefs) -> dict[str, Signal]:
        problem = beliefs.problem
        p_post, nodes = beliefs.p_post * (score_shifts(beliefs) < CLEAR_SHIFT_THRESHOLD), list(problem.columns)

        def average_neighbors(similarity: Array, relation: str, discount: Array | float = 1.0) -> Signal:
            def explain_neighbor(index: int) -> str:
                other = int(np.argmax(scores := similarity[index] * p_post * (p_post > 0.5)))
                verb = "comes" if nodes[other] in problem.post else "seems to come"
                reason = f"{relation} `{problem.label(nodes[other])}`, which {verb} after the treatment"
                return reason if scores[other] > MIN_STATED_SIMILARITY else ""

            mean = similarity @ (p_post - TYPICAL_POST_SHARE) / (similarity.sum(axis=1) + PRIOR_SIMILARITY)
            return Signal(np.minimum(mean, discount * mean), explain_neighbor)

        correlation, names, adjacency = problem.memo("similarities", lambda: _compute_similarities(problem))
        return {
            "correlated columns": average_neighbors(correlation, "it correlates with", beliefs.baseline_discount),
            "similar names": average_neighbors(names, "it is named like"),
            "adjacent columns": average_neighbors(adjacency, "in the file it is near"),
        }


def _compute_similarities(problem: Problem) -> tuple[Array, Array, Array]:
    associations = compute_associations(problem)
    correlation = np.maximum(associations.column_correlations**2 - 4 / associations.effective_row_count, 0)
    names, adjacency = _compute_name_similarity(problem), _compute_adjacency(problem)
    for matrix in (names, adjacency):
        np.fill_diagonal(matrix, 0)
    return correlation, names, adjacency


def _compute_name_similarity(problem: Problem) -> Array:
    """A half each for a shared prefix and a shared last word. `bmi_pre` is unlike `bmi_post`, so times must match."""
    texts, similarity = parse_table(problem), np.zeros((len(problem.columns),) * 2, np.float32)
    for use_prefix in (True, False):
        keys = []
        for node in problem.columns:
            text = texts[node]
            word = text.stem and (text.stem[0][:PREFIX_LENGTH] if use_prefix else text.stem[-1])
            keys.append(repr((word, text.marker_sign, [time.value for time in text.timestamps[:1]]) if word else node))
        codes = np.unique(keys, return_inverse=True)[1]
        similarity += np.equal.outer(codes, codes) / np.float32(2)
    return similarity


def _compute_adjacency(problem: Problem) -> Array:
    """Zero for placeholder names, and if the columns were sorted by name, which loses their order of recording."""
    texts, positions = parse_table(problem), np.array([column.place for column in problem.columns.values()])
    labels = [texts[node].label for node in sorted(problem.columns, key=lambda node: problem.columns[node].place)]
    is_sorted = len(labels) >= MIN_SORTED_NAME_COUNT and labels in (sorted(labels), sorted(labels, key=str.lower))
    is_used = np.array([texts[node].is_informative and not is_sorted for node in problem.columns], bool)
    adjacency = np.zeros((len(labels),) * 2, np.float32)
    adjacency[np.ix_(is_used, is_used)] = ADJACENCY_DECAY ** np.abs(positions[is_used, None] - positions[is_used])
    return adjacency


@hookimpl
def htefs_timing() -> type[Kin]:
    return Kin
