"""Rows that are copies of one another, as a join, oversampling or a bootstrap leaves them."""

import numpy as np
import pandas as pd
from attrs import evolve

from htefs_core import Array, Problem
from htefs_plugins.shared.levels import encode_level_pairs, get_unpooled_values

# Rows with the same columns are copies if they differ in treatment or outcome this much less often than by chance.
MAX_CHANCE_RATIO = 0.1
MIN_EXPECTED_COUNT = 20
# No value of a finely measured outcome has more of the rows.
FINE_SHARE = 0.05


def group_duplicate_rows(problem: Problem) -> Problem:
    """The problem with each row and its copies as one group, since a copy is no new evidence."""
    if problem.groups is not None or (copies := find_duplicate_rows(problem)) is None:
        return problem
    return problem.memo("copies grouped", lambda: evolve(problem, groups=copies))


def find_duplicate_rows(problem: Problem) -> Array | None:
    """A code from 0 for each row, which its copies share; None if there are no copies.

    In a table of a few coarse columns, different people have equal rows too. Those are no copies.
    """
    return problem.memo("copies", lambda: _compute_duplicate_codes(problem)) if problem.columns else None


def count_duplicate_rows(grouped: Problem) -> int:
    assert grouped.groups is not None
    return grouped.n_rows - int(grouped.groups.max()) - 1


def _compute_duplicate_codes(problem: Problem) -> Array | None:
    # A random weighted sum of the features hashes each row, and one sort shows whether any two are equal.
    fingerprints, rng = np.zeros(problem.n_rows), np.random.default_rng(0)
    for node in problem.columns:
        values = get_unpooled_values(problem, node)
        fingerprints += (values - values[0]) * (rng.uniform(1, 2) / (np.ptp(values) or 1.0))
    if np.count_nonzero(np.diff(np.sort(fingerprints)) == 0) < MIN_EXPECTED_COUNT:
        return None
    profiles = pd.factorize(fingerprints)[0]
    outcomes, order = pd.factorize(problem.outcome)[0], np.random.default_rng(problem.seed).permutation(problem.n_rows)
    doses = problem.get_vector("dose")
    arms = pd.factorize(doses.values)[0] if doses else problem.treatment.astype(np.intp)
    results = encode_level_pairs(outcomes, arms)
    rows = encode_level_pairs(profiles, results)
    splits, by_chance = rows.max() - profiles.max(), encode_level_pairs(profiles, results[order]).max() - profiles.max()
    if by_chance >= MIN_EXPECTED_COUNT and splits <= MAX_CHANCE_RATIO * by_chance:
        return rows
    # Coarse columns do not distinguish the rows, but a finely measured outcome does.
    if np.bincount(outcomes).max() > FINE_SHARE * problem.n_rows:
        return None
    shuffled = encode_level_pairs(encode_level_pairs(profiles, arms), outcomes[order])
    repeats, by_chance = (problem.n_rows - 1 - codes.max() for codes in (rows, shuffled))
    return rows if repeats >= MIN_EXPECTED_COUNT and by_chance <= MAX_CHANCE_RATIO * repeats else None
