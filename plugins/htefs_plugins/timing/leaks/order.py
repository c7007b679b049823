"""Which members of an identity were measured with the outcome, and which is a baseline."""

import re

import numpy as np

from htefs_core import OUTCOME, Problem, guarded, installed
from htefs_plugins.shared.names import extract_words
from htefs_plugins.shared.regression.balance import compute_correlation, compute_imbalance

from .identities import Identity

BALANCED_Z = 2.0
IMBALANCED_Z = 3.0
# In log-odds.
STRONG_LOG_ODDS = 2.5
# An amount that was set, such as a loan, has so many times fewer different values than what is left of it.
MIN_DISTINCT_VALUE_RATIO = 4
DECREASE_WORDS = re.compile("los[st]|reduction|drop|decline|decrease|fall|(re)?paid|spent|used|consumed|eaten")
REMAINDER_WORDS = re.compile("balance|remain(ing|der)|left(over)?|outstanding|un(used|paid|spent)")


def find_post_members(problem: Problem, identity: Identity) -> tuple[set[int], float]:
    """The members of an identity for the outcome that come after the treatment, and the log-odds of that.

    At least one must. Of a difference or a ratio it is the later measurement, of a baseline and its change it is the
    change, and of any other sum it is every part.
    """
    members = set(identity.members)
    if len(members) > 2:
        return members - problem.pre, np.inf
    a, b = identity.members
    for known, other in ((a, b), (b, a)):
        if known in problem.pre:
            return {other} - problem.pre, np.inf
    if identity.signs[0] != identity.signs[1]:
        if declared := members & problem.post:
            return declared, np.inf
        log_odds = _compute_order_log_odds(problem, a, b, identity.signs[0]) + _compute_name_log_odds(problem, a, b)
        return {a if log_odds >= 0 else b}, abs(log_odds)
    correlation = compute_correlation(problem.values(a), problem.values(b))
    changes = {node for node in members if _is_change(problem, node)}
    return (changes if len(changes) == 1 and correlation <= 0.1 else members), np.inf


def _compute_order_log_odds(problem: Problem, a: int, b: int, sign: float) -> float:
    """Positive if `a` rather than `b` is the later of two measurements whose difference is the outcome.

    Spread grows with time, so the later one goes more closely with the change. Only the later one can differ between
    arms that began alike. If the outcome is what was used up of an amount, the amount is the rounder of the two.
    """
    correlations = [abs(compute_correlation(problem.values(node), problem.values(OUTCOME))) for node in (a, b)]
    evidence = sign * _infer_change_direction(problem) + 1.5 * np.tanh((correlations[0] - correlations[1]) / 0.25)
    low, high = sorted((abs(compute_imbalance(problem.values(node), problem.treatment)), node) for node in (a, b))
    if low[0] < BALANCED_Z and high[0] > IMBALANCED_Z:
        evidence += STRONG_LOG_ODDS if high[1] == a else -STRONG_LOG_ODDS
    total, remainder = (a, b) if sign > 0 else (b, a)
    if problem.outcome.min() >= 0:
        is_rounder = MIN_DISTINCT_VALUE_RATIO * len(np.unique(problem.values(total))) < len(
            np.unique(problem.values(remainder))
        )
        is_named = any(
            map(
                REMAINDER_WORDS.fullmatch, extract_words(problem.label(remainder)) - extract_words(problem.label(total))
            )
        )
        evidence -= sign * STRONG_LOG_ODDS * (is_rounder + is_named)
    return float(evidence)


def _infer_change_direction(problem: Problem) -> int:
    """1 for later less earlier, as a change is mostly written. What is never negative may be growth or use alike."""
    if any(map(DECREASE_WORDS.fullmatch, extract_words(problem.outcome_label))):
        return -1
    return 0 if problem.outcome.min() >= 0 else 1


def _compute_name_log_odds(problem: Problem, a: int, b: int) -> float:
    """The log-odds from the names that `a`, and not `b`, is the later measurement."""
    by_node = guarded("timing", "words").weigh(problem, [a, b]) if "words" in installed("timing") else {}
    return sum(sign * by_node[node].log_odds for node, sign in ((a, 1), (b, -1)) if node in by_node)


def _is_change(problem: Problem, node: int) -> bool:
    values = problem.values(node)
    return bool((values < 0).mean() > 0.02 and (values > 0).mean() > 0.02 and abs(values.mean()) < 2 * values.std())
