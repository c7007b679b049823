"""Cross-fitting folds in which every training set has every arm."""

import numpy as np
from attrs import evolve

from htefs_core import Array, InputError, Problem
from htefs_plugins.shared.levels import get_arm_codes

# From this many rows, a model gains little from four fifths of them over a half, which takes a quarter of the time.
LARGE_SAMPLE_ROW_COUNT = 20_000


def checked_folds(problem: Problem, count: int) -> Array:
    """Each row's fold, out of `count`, or fewer if there are fewer groups."""
    arm_codes = get_arm_codes(problem)
    # With this many rows in each arm, unstratified folds are balanced enough and much faster.
    if problem.groups is None and np.bincount(arm_codes, minlength=2).min() > LARGE_SAMPLE_ROW_COUNT:
        return np.random.default_rng(problem.seed).integers(count, size=problem.n_rows, dtype=np.int16)
    stratified = problem if problem.arms is None else evolve(problem, treatment=arm_codes.astype(float))
    folds = problem.memo(("folds", count), lambda: stratified.folds(count))
    for arm in range(max(arm_codes.max(), 1) + 1):
        if (occupied_count := np.count_nonzero(np.bincount(folds[arm_codes == arm]))) < 2:
            units = f"{'treated' if arm else 'control'} {'rows' if problem.groups is None else 'groups'}"
            raise InputError(
                f"There are too few {units}: cross-fitting with {count} folds needs them in at least 2 folds, "
                f"but they are in {occupied_count}."
            )
    return folds


def nuisance_folds(problem: Problem) -> Array:
    """The folds on which scikit-learn nuisance models are cross-fitted."""
    return checked_folds(problem, 5 if problem.n_rows < LARGE_SAMPLE_ROW_COUNT else 2)
