"""Statistics of a continuous treatment. `Problem.treatment` is then only a 0/1 coarsening, for column selection."""

from htefs_core import Array, Problem


def has_dose(problem: Problem) -> bool:
    return problem.get_vector("dose") is not None


def get_doses(problem: Problem) -> Array:
    """Each row's dose. The treatment of `problem` must be one."""
    vector = problem.get_vector("dose")
    assert vector is not None
    return vector.values
