"""Columns with an exact relation to the dose: its recodings, and the clusters that it was assigned to."""

from collections.abc import Iterator

import numpy as np
from scipy.special import gammaln

from htefs_core import Array, Problem
from htefs_plugins.shared.dose import get_doses
from htefs_plugins.shared.levels import encode_levels, get_unpooled_values, is_constant_within

SAMPLE_ROW_COUNT = 20_000
# Along the sorted doses, a recoding changes direction at most this often, as a square or a flag for a range does.
MAX_TURN_COUNT = 2
# The negative log probability by chance from which a pattern counts as exact.
MIN_LOG_EVIDENCE = 12.0
# With fewer levels, a column that labels the doses is a recoding; with more, it may as well identify clusters.
MIN_CLUSTER_COUNT = 10


def find_dose_components(problem: Problem) -> dict[int, str]:
    """The columns that are part of the treatment, with the reasons. A column declared as pre is exempt."""
    rng = np.random.default_rng(problem.seed)
    # Ties in the dose are shuffled, since the table may be sorted by another column.
    rows = rng.choice(problem.n_rows, min(problem.n_rows, SAMPLE_ROW_COUNT), replace=False)
    rows = rows[np.argsort(get_doses(problem)[rows], kind="stable")]
    doses, outcome = get_doses(problem)[rows], problem.outcome[rows]
    combined = {name: np.argsort(values, kind="stable") for name, values in _combine_columns(outcome, doses)}
    is_untreated, reasons = doses == 0, {}
    for node in problem.columns.keys() - problem.pre - problem.post:
        values, is_recorded = get_unpooled_values(problem, node)[rows], ~problem.gaps(node)[rows]
        is_ordered = problem.kind(node) != "categorical"
        if _is_function(values[is_recorded], is_ordered):
            reasons[node] = "a recoding of the dose"
        elif is_untreated.any() and _is_fixed_at_zero(np.where(is_recorded, values, np.inf), is_untreated):
            reasons[node] = "part of the treatment: it never varies where the dose is 0"
        elif problem.kind(node) == "continuous":
            for name, order in combined.items():
                if _is_function(values[order][is_recorded[order]], is_ordered):
                    reasons[node] = f"target leakage: a function of {name}"
    return reasons


def _combine_columns(outcome: Array, doses: Array) -> Iterator[tuple[str, Array]]:
    """Such as revenue, which is quantity times price."""
    yield "the outcome times the dose", outcome * doses
    if doses.all():
        yield "the outcome divided by the dose", outcome / doses


def _is_function(values: Array, is_ordered: bool) -> bool:
    """Whether `values`, sorted by another variable, are a simple function of it beyond chance."""
    steps = np.diff(values)
    signs = np.sign(steps[steps != 0])
    if is_ordered and np.count_nonzero(np.diff(signs)) > MAX_TURN_COUNT:
        return False
    counts = np.unique(values, return_counts=True)[1]
    if not is_ordered and len(signs) != len(counts) - 1:
        return False
    # The log number of arrangements of the values, against that of the arrangements that pass.
    log_arrangements = gammaln(len(values) + 1) - gammaln(counts + 1).sum()
    log_passing = np.log(len(values) + 1) * np.count_nonzero(np.diff(signs)) if is_ordered else gammaln(len(counts) + 1)
    return bool(log_arrangements - log_passing > MIN_LOG_EVIDENCE)


def _is_fixed_at_zero(values: Array, is_untreated: Array) -> bool:
    """Whether the rows without a dose share a value that most rows with one do not have."""
    is_same = values == values[is_untreated][0]
    if not is_same[is_untreated].all() or is_same[~is_untreated].mean() > 0.5:
        return False
    return bool(-np.count_nonzero(is_untreated) * np.log(is_same.mean()) > MIN_LOG_EVIDENCE)


def find_assignment_clusters(problem: Problem) -> tuple[int, Array] | None:
    """The coarsest column within whose levels the dose is constant, and its codes; None if there is none."""
    doses, clusterings = get_doses(problem), []
    # The dose of clusters repeats.
    if len(np.unique(doses)) > problem.n_rows / 2:
        return None
    for node in problem.columns.keys() - problem.post:
        values = get_unpooled_values(problem, node)
        if problem.gaps(node).any() or np.ptp(doses[values == values[0]]):
            continue
        codes = encode_levels(values)
        if not MIN_CLUSTER_COUNT <= codes.max() + 1 <= problem.n_rows / 2 or not is_constant_within(doses, codes):
            continue
        # Rows that share their outcome too are duplicates.
        if is_constant_within(problem.outcome, codes):
            continue
        # A number that the dose follows closely is its recoding or its cause.
        level_doses = doses[np.unique(codes, return_index=True)[1]]
        steps = np.diff(level_doses)
        if (
            problem.kind(node) == "categorical"
            or np.count_nonzero(np.diff(np.sign(steps[steps != 0]))) > MAX_TURN_COUNT
        ):
            clusterings.append((int(codes.max()), problem.kind(node) != "categorical", node, codes))
    return min(clusterings, key=lambda entry: entry[:3])[2:] if clusterings else None
