"""The rows that a check examines, where it gains nothing from all of a very large table."""

import numpy as np

from htefs_core import Array, NotApplicable, Problem, Result
from htefs_plugins.shared.sampling import sample_rows_by_arm

MAX_ROW_COUNT = 100_000
MAX_CELL_COUNT = 4_000_000
MIN_ROW_COUNT = 5_000


def sample_diagnostic_rows(result: Result) -> Array:
    """All rows, or a random part of very many."""
    problem = result.problem
    width = max(len(problem.positions(result.selection.kept)), 1)
    limit = int(np.clip(MAX_CELL_COUNT // width, MIN_ROW_COUNT, MAX_ROW_COUNT))
    return problem.memo(("examined rows", limit), lambda: sample_rows_by_arm(problem, limit))


def require_arms(problem: Problem, min_row_count: int, purpose: str) -> None:
    """Each arm requirements `min_row_count` rows and, if rows come in groups, a third as many groups."""
    arms = [problem.treatment == arm for arm in (0, 1)]
    requirements = {"rows": (min_row_count, min(np.count_nonzero(arm) for arm in arms))}
    if problem.groups is not None:
        requirements["groups"] = (
            min_row_count // 3,
            min(np.count_nonzero(np.bincount(problem.groups, arm)) for arm in arms),
        )
    for unit, (required, actual) in requirements.items():
        if actual < required:
            raise NotApplicable(f"{purpose} takes at least {required} {unit} in each arm, and one arm has {actual}.")
