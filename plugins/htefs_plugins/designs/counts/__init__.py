"""Recognises a collapsed table whose counts were not declared."""

from typing import ClassVar

import numpy as np
from attrs import frozen

from htefs_core import InputError, Parts, Problem, hookimpl
from htefs_plugins.shared.levels import encode_level_pairs, encode_levels, get_arm_codes, get_unpooled_values
from htefs_plugins.shared.names import extract_words

COUNT_WORDS = frozenset({"n", "count", "counts", "cnt", "freq", "frequency", "size", "total", "rows", "users", "cases"})
# The pairs of equal rows that uncollapsed data must be expected to have.
MIN_EXPECTED_TIES = 8
# Nobody collapses a table over a fine measurement.
SCREEN_ROWS, MAX_DISTINCT_VALUES = 1000, 300


@frozen
class Counts:
    """Stops at a table with one row for each combination of values and a column of counts that was not declared."""

    order: ClassVar = 10
    offers: ClassVar = ("dose",)

    def recast(self, problem: Problem, parts: Parts) -> None:
        for node in problem.columns.keys() - problem.pre - problem.post:
            if extract_words(label := problem.label(node)) & COUNT_WORDS and _is_frequency_column(problem, node):
                raise InputError(
                    f"The table has one row for each combination of values, so {label!r} seems to count the rows that "
                    f"each stands for. Name it with --counts or counts=. If it is a measurement, declare it as pre."
                )


def _is_frequency_column(problem: Problem, node: int) -> bool:
    """Whether rows often share all their other columns, and yet never their outcome too, as single rows would."""
    if problem.kind(node) != "continuous" or (problem.values(node) % 1).any():
        return False
    others, profiles = problem.columns.keys() - {node}, get_arm_codes(problem)
    if doses := problem.get_vector("dose"):
        profiles = encode_levels(doses.values)
    if any(len(np.unique(problem.values(other)[:SCREEN_ROWS])) > MAX_DISTINCT_VALUES for other in others):
        return False
    for other in others:
        profiles = encode_level_pairs(profiles, encode_levels(get_unpooled_values(problem, other)))
        if problem.n_rows - profiles.max() < MIN_EXPECTED_TIES:
            return False
    outcomes, sizes = encode_levels(problem.outcome), np.bincount(profiles)
    expected_ties = sizes @ (sizes - 1) / 2 * np.sum((np.bincount(outcomes) / problem.n_rows) ** 2)
    return bool(
        expected_ties >= MIN_EXPECTED_TIES and encode_level_pairs(profiles, outcomes).max() + 1 == problem.n_rows
    )


@hookimpl
def htefs_design() -> type[Counts]:
    return Counts
