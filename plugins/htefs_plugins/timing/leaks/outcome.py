"""Columns that are computed from the outcome, or from which it is computed."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import expit

from htefs_core import OUTCOME, Problem, Verdict
from htefs_plugins.shared.regression.balance import compute_correlation
from htefs_plugins.shared.sampling import sample_row_indices, subsample_problem

from .audit import IDENTITY_ROW_COUNT, Audit
from .functions import compute_explained_share, determines_outcome, get_recorded_values, is_constant_within, is_function
from .identities import find_identity
from .order import find_post_members

MAX_SOURCE_COUNT = 12
MIN_POINT_MASS_SHARE = 0.2
# The screen's bins blur a cutoff, so its threshold is low.
SCREEN_ROW_COUNT, MIN_EXPLAINED_SHARE = 1500, 0.15
# In log-odds, for the order of two measurements.
MIN_ORDER_LOG_ODDS = 1.5


def check_outcome(audit: Audit) -> None:
    """Drop what is computed from the outcome, then what is computed from each later measurement so found."""
    for node, reason in list(_find_constants_by_outcome(audit.problem, audit.remaining)):
        audit.drop_column(node, reason)
    sources = [OUTCOME]
    for source in sources:
        if len(sources) > MAX_SOURCE_COUNT:
            break
        _drop_functions(audit, source)
        if source == OUTCOME:
            sources += _drop_outcome_origins(audit)
        sources += _drop_identity_members(audit, source)


def _find_constants_by_outcome(problem: Problem, columns: list[int]) -> Iterator[tuple[int, str]]:
    """Columns that never vary where an event happened, as "ever died" does where "died in a month" is true."""
    outcome, median = problem.outcome, np.median(problem.outcome)
    mode = median if np.mean(outcome == median) > MIN_POINT_MASS_SHARE else outcome.min()
    is_mode = outcome == mode
    if is_mode.mean() <= MIN_POINT_MASS_SHARE or is_mode.all():
        return
    for node in columns:
        values, missing_mask = get_recorded_values(problem, node), problem.gaps(node)
        for rows, relation in ((is_mode, "is"), (~is_mode, "is not")):
            where = f"where the outcome {relation} {mode:g}"
            if is_constant_within(values, rows):
                yield node, f"target leakage: constant {where}"
                break
            if missing_mask.any() and is_constant_within(missing_mask.astype(float), rows):
                yield node, f"target leakage: {'always' if missing_mask[rows][0] else 'never'} missing {where}"
                break


def _drop_functions(audit: Audit, source: int) -> None:
    values = get_recorded_values(audit.problem, source)
    shuffled = np.random.default_rng(audit.problem.seed).permutation(np.flatnonzero(~np.isnan(values)))
    order = shuffled[np.argsort(values[shuffled], kind="stable")]
    for node in list(audit.remaining):
        if is_function(get_recorded_values(audit.problem, node)[order]):
            audit.drop_column(node, f"target leakage: a function of {_format_source(audit, source)}")


def _drop_outcome_origins(audit: Audit) -> list[int]:
    """The columns of which the outcome is a coarser form, as "passed" is of a mark. Returns the numeric ones."""
    problem = audit.problem
    if np.count_nonzero(np.diff(np.sort(problem.outcome)) == 0) < problem.n_rows * MIN_POINT_MASS_SHARE:
        return []
    rows = sample_row_indices(problem, SCREEN_ROW_COUNT)
    ranks = pd.Series(problem.outcome[rows]).rank().to_numpy() - (len(rows) + 1) / 2
    origins = [
        node
        for node in audit.remaining
        if compute_explained_share(problem, node, rows, ranks) > MIN_EXPLAINED_SHARE
        and determines_outcome(problem, node)
    ]
    for node in origins:
        audit.drop_column(node, "target leakage: the outcome is computed from it")
    return [node for node in origins if problem.kind(node) == "continuous" and node not in problem.pre]


def _drop_identity_members(audit: Audit, source: int) -> list[int]:
    problem, sample = audit.problem, subsample_problem(audit.problem, IDENTITY_ROW_COUNT)

    def compute_source_correlation(node: int) -> float:
        return abs(compute_correlation(problem.values(node), problem.values(source)))

    dropped: list[int] = []
    candidates = [*audit.remaining, *(audit.dropped if source == OUTCOME else ())]
    while identity := find_identity(sample, source, candidates):
        members = identity.members
        later, log_odds = (
            find_post_members(problem, identity)
            if source == OUTCOME
            else ({max(members, key=compute_source_correlation)}, np.inf)
        )
        for node in sorted(later - audit.dropped.keys()):
            others = ", ".join(audit.format_name(other) for other in members if other != node)
            audit.drop_column(node, f"target leakage: with {others} it gives {_format_source(audit, source)}")
        if source == OUTCOME and len(members) == 2 and len(later) == 1:
            _keep_baseline(audit, min(later), min({*members} - later), log_odds)
        dropped += sorted(later - problem.pre - {*dropped})
        # The others remain candidates, since they may be in a further identity.
        candidates.remove(max(later or members, key=compute_source_correlation))
    return dropped


def _keep_baseline(audit: Audit, later: int, earlier: int, log_odds: float) -> None:
    """`log_odds` is the log-odds that they are in this order."""
    if earlier not in audit.remaining or earlier in audit.problem.post:
        return
    if log_odds >= MIN_ORDER_LOG_ODDS:
        audit.p_post[earlier] = 0.0
        return
    reason = "the outcome is its difference from {}, and it is likelier the {} of the two"
    audit.dropped[later] = Verdict("uncertain", reason.format(audit.format_name(earlier), "later"))
    audit.kept_verdicts[earlier] = Verdict("uncertain", reason.format(audit.format_name(later), "earlier"))
    audit.p_post |= {later: float(expit(log_odds)), earlier: float(expit(-log_odds))}
    audit.ambiguous_pairs.append((later, earlier))


def _format_source(audit: Audit, source: int) -> str:
    return "the outcome" if source == OUTCOME else f"{audit.format_name(source)}, which is computed with the outcome"
