"""Columns that are tied to the treatment: its copies and doses, and marks of eligibility."""

import numpy as np

from htefs_core import Array, Verdict
from htefs_plugins.shared.regression.balance import compute_correlation_matrix, compute_imbalance

from .audit import IDENTITY_ROW_COUNT, Audit
from .functions import get_recorded_values, is_constant_within


def check_constants_within_arms(audit: Audit) -> None:
    is_treated = audit.problem.treatment == 1
    arms, eligibility_nodes = {"control": ~is_treated, "treated": is_treated}, []
    for node in list(audit.remaining):
        values = get_recorded_values(audit.problem, node)
        constant_arms = [arm for arm, rows in arms.items() if is_constant_within(values, rows)]
        if len(constant_arms) == 2:
            audit.drop_column(node, "a copy of the treatment")
        elif constant_arms == ["treated"] and _marks_eligibility(audit, node, is_treated):
            eligibility_nodes.append(node)
        elif constant_arms:
            audit.drop_column(node, f"part of the treatment: it never varies in the {constant_arms[0]} arm")
    if eligibility_nodes:
        _record_eligibility(audit, eligibility_nodes, int(is_treated.argmax()))


def _marks_eligibility(audit: Audit, node: int, is_treated: Array) -> bool:
    """Whether the treated rows share a level with some controls. A dose has many values, and a sub-arm its own."""
    problem, values = audit.problem, get_recorded_values(audit.problem, node)
    if problem.kind(node) == "continuous" or node in problem.post or problem.gaps(node)[is_treated].any():
        return False
    return bool((values[~is_treated] == values[is_treated][0]).any())


def _record_eligibility(audit: Audit, nodes: list[int], treated_row: int) -> None:
    problem, reason = audit.problem, "marks who could be treated: all treated rows have one value of it"
    audit.kept_verdicts |= dict.fromkeys(nodes, Verdict("confounder", reason))
    audit.p_post |= dict.fromkeys(nodes, 0.0)
    values = np.array([get_recorded_values(problem, node) for node in nodes])
    share = (values == values[:, [treated_row]]).all(axis=0).mean()
    advice = " If it marks an offer of the treatment, pass it as `assigned` (--assigned)."
    may_be_offer = problem.get_vector("assigned") is None and any(problem.kind(node) == "binary" for node in nodes)
    audit.notes.append(
        f"All treated rows have the same value of {' and of '.join(map(audit.format_name, nodes))}, so the effect"
        f" describes only the {share:.0%} of the rows that are like them in that." + advice * may_be_offer
    )


def check_duplicates_within_arms(audit: Audit) -> None:
    """Drop a column that repeats another in one arm only, as the change in a dose does among those who stop."""
    problem = audit.problem
    nodes = [node for node in audit.remaining if problem.kind(node) == "continuous"]
    if len(nodes) < 2:
        return
    arms = [np.flatnonzero(problem.treatment == arm)[:IDENTITY_ROW_COUNT] for arm in (0, 1)]
    tables = [np.column_stack([problem.values(node)[rows] for node in nodes]) for rows in arms]
    correlations = [np.abs(compute_correlation_matrix(table)) for table in tables]
    for arm, arm_name in enumerate(("control", "treated")):
        for i, j in np.argwhere(np.triu((correlations[arm] > 1 - 1e-9) & (correlations[1 - arm] < 0.95), 1)):
            pair = nodes[i], nodes[j]
            if {*pair} <= {*audit.remaining} and len(np.unique(tables[arm][:, i])) >= 5:
                original, duplicate = sorted(
                    pair, key=lambda node: abs(compute_imbalance(problem.values(node), problem.treatment))
                )
                reason = f"part of the treatment: it repeats {audit.format_name(original)} in the {arm_name} arm alone"
                audit.drop_column(duplicate, reason)
