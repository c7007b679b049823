"""Access to the rows whose outcome is missing."""

from htefs_core import Dropouts, Problem


def get_dropouts(problem: Problem) -> Problem:
    state = problem.get_state(Dropouts)
    assert state
    return state.problem
