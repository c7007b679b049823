"""Detects a column that holds the time until a binary outcome, or until the end of follow-up."""

import numpy as np

from htefs_core import OUTCOME, Array, Problem
from htefs_plugins.shared.sampling import subsample_problem

MAX_ROW_COUNT = 5000
MIN_EVENT_COUNT = 10
# The share of the rows without an event that may have been censored early.
EARLY_CENSORING_SHARE = 0.2
# The excess of early events over which the score rises from 0 to 1.
EXCESS_RANGE = (0.25, 0.6)


def score_follow_up_times(problem: Problem) -> Array:
    """For each column, from 0 to 1, how exclusively its lowest values, down to nearly 0, belong to the events.

    An event may occur at once, while follow-up rarely ends so soon, and has no long tail because the study ends. Either
    value of the outcome may be the event.
    """
    if problem.kind(OUTCOME) != "binary":
        return np.zeros(len(problem.columns))
    sample = subsample_problem(problem, MAX_ROW_COUNT)
    excess = problem.memo("early events", lambda: [_compute_early_excess(sample, node) for node in problem.columns])
    return np.interp(excess, EXCESS_RANGE, [0, 1])


def _compute_early_excess(problem: Problem, node: int) -> float:
    if problem.kind(node) != "continuous":
        return 0.0
    is_observed = ~problem.gaps(node)
    values, is_one = problem.values(node)[is_observed], problem.outcome[is_observed] == 1
    if not MIN_EVENT_COUNT <= is_one.sum() <= len(is_one) - MIN_EVENT_COUNT:
        return 0.0
    events, censored = sorted((np.sort(values[is_one]), np.sort(values[~is_one])), key=np.mean)
    cutoff = censored[int(EARLY_CENSORING_SHARE * len(censored))]
    if min(events[0], censored[0]) < 0 or cutoff <= 0 or np.count_nonzero(np.diff(events)) < MIN_EVENT_COUNT:
        return 0.0
    excess = np.mean(events < cutoff) - EARLY_CENSORING_SHARE - 1 / np.sqrt(len(events))
    relative_start = events[len(events) // 20] / np.median(events[events > 0])
    relative_tail = censored[int(0.99 * len(censored))] / np.median(censored)
    plausibility = np.interp(relative_start, [0.25, 0.5], [1, 0]) * np.interp(relative_tail, [2.5, 4.5], [1, 0])
    return float(max(excess, 0) / (1 - EARLY_CENSORING_SHARE) * plausibility)
