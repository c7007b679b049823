"""A seeded sample of rows, for work that gains nothing from more."""

import numpy as np

from htefs_core import TREATMENT, Array, Problem

SAMPLE_ROWS = 50_000


def subsample_rows(rows: Array, most: int = SAMPLE_ROWS, seed: int = 0) -> Array:
    """At most so many of the rows, in their order."""
    return rows if len(rows) <= most else np.sort(np.random.default_rng(seed).choice(rows, most, replace=False))


def sample_row_indices(problem: Problem, most: int) -> Array:
    """All rows, or a simple random sample of `most`."""
    return subsample_rows(np.arange(problem.n_rows), most, problem.seed)


def sample_rows_by_arm(problem: Problem, n_rows: int) -> Array:
    """About `n_rows` rows drawn at random, though never fewer than a tenth of that from an arm that has them."""
    if problem.n_rows <= n_rows:
        return np.arange(problem.n_rows)
    if problem.kind(TREATMENT) != "binary":
        return sample_row_indices(problem, n_rows)
    rng, arms = np.random.default_rng(problem.seed), [np.flatnonzero(problem.treatment == arm) for arm in (0, 1)]
    sizes = [min(max(len(arm) * n_rows // problem.n_rows, n_rows // 10), len(arm)) for arm in arms]
    rows = np.concatenate([rng.choice(arm, size, replace=False) for arm, size in zip(arms, sizes, strict=True)])
    # A very rare event must not vanish altogether, or the outcome would be a constant.
    extremes = [] if np.ptp(problem.outcome[rows]) else [problem.outcome.argmin(), problem.outcome.argmax()]
    return np.union1d(rows, extremes).astype(np.intp)


def subsample_problem(problem: Problem, n_rows: int) -> Problem:
    if problem.n_rows <= n_rows:
        return problem
    return problem.memo(("at most", n_rows), lambda: problem.take(sample_rows_by_arm(problem, n_rows)))
