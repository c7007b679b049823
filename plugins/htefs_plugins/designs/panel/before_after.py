"""A treatment column that marks a group in both periods, beside a column that says before or after."""

import re
from collections.abc import Hashable

import numpy as np
from attrs import evolve

from htefs_core import Array, Dropouts, InputError, Problem, Vector, find_columns
from htefs_plugins.shared.levels import encode_levels, get_arm_codes, has_both_arms, is_constant_within
from htefs_plugins.shared.names import extract_words

from .layout import FILLER, MIN_CLUSTERS, MIN_ROWS, PERIOD, is_named_as_period, list_unit_columns

_BEFORE = re.compile(r"before|pre|baseline")
_AFTER = re.compile(r"after|post|prepost|endline|followup|follow|up")
# A column of one of these names that is coded 0 and 1 counts periods from a baseline.
_PERIOD_INDEX = re.compile(r"period|time(point)?|t|wave|phase")


def treat_after_only(problem: Problem, label: Hashable) -> tuple[Problem, int]:
    """The problem with the treated groups untreated in the earlier period, and the node of the column `label`."""
    nodes = {column.label: node for node, column in problem.columns.items()}
    node = nodes[find_columns([label], nodes, " (after=) with two values")[0]]
    after_value = _infer_after_value(problem, node) if problem.kind(node) == "binary" else None
    if after_value is None or problem.gaps(node).any():
        raise InputError(
            f"The column {label!r} (after=) must have two values and none missing: numbers or dates, of which the "
            'larger is the later, or labels such as "before" and "after".'
        )

    def restrict_treatment(part: Problem) -> Problem:
        is_after = part.values(node) == after_value
        return evolve(
            part, treatment=part.treatment * is_after, arms=None if part.arms is None else part.arms * is_after
        )

    if dropouts := problem.get_state(Dropouts):
        problem = problem.with_state(Dropouts(restrict_treatment(dropouts.problem)))
    cohort = Vector(problem.treatment_label, get_arm_codes(problem))
    return restrict_treatment(problem).with_state(cohort, "cohort"), node


def check_pooled_periods(problem: Problem) -> None:
    """Raise InputError if both arms occur on both sides of a before/after column."""
    for node in sorted(problem.columns.keys() - problem.post - problem.adjust):
        if problem.kind(node) != "binary":
            continue
        is_flag = _is_named_before_after(problem, node)
        if not is_flag and not is_named_as_period(problem, node):
            continue
        cells = (2 * problem.treatment + problem.values(node)).astype(np.intp)
        if np.bincount(cells, minlength=4).min() >= MIN_ROWS and (is_flag or _has_repeated_units(problem, node)):
            label = problem.label(node)
            raise InputError(
                f"{label!r} looks like a before/after column, but {problem.treatment_label!r} marks rows as treated in "
                "both periods. If it marks a group that was treated in the later period only, get the difference in "
                f"differences with --after {label} or after=. If those rows were treated in both periods, name "
                f"{label!r} with --adjust or adjust=. If it is a measurement made after the treatment, declare it as "
                "post."
            )


def _get_level_name(problem: Problem, node: int) -> str:
    """The value of a binary column that is encoded as 1; empty if that is 1 itself."""
    return problem.columns[node].feature_names[0].partition(" = ")[2]


def _is_named_before_after(problem: Problem, node: int) -> bool:
    level_words, name_words = extract_words(_get_level_name(problem, node)), extract_words(problem.label(node))
    if level_words and all(_BEFORE.fullmatch(word) or _AFTER.fullmatch(word) for word in level_words - {"period"}):
        return level_words not in ({"period"}, {"up"})
    words = {word for word in name_words if not FILLER.fullmatch(word)}
    # t6 and post2 belong to a set of dummies or of items. In post2008 the number is a year.
    is_numbered = re.search(r"\d", re.sub(r"(?i)(post|after|pre|before)[\W_]?\d{2,}", "", str(problem.label(node))))
    if not words or is_numbered or not all(map(PERIOD.fullmatch, words)):
        return False
    # A flag called `pre` or `before` alone is usually a baseline measurement.
    is_before = any(map(_BEFORE.fullmatch, words)) and len(name_words) > 1
    is_index = not _get_level_name(problem, node) and all(map(_PERIOD_INDEX.fullmatch, words))
    return is_before or is_index or any(map(_AFTER.fullmatch, words))


def _infer_after_value(problem: Problem, node: int) -> int | None:
    """The encoded value of the later period, or None if the labels do not tell."""
    level = _get_level_name(problem, node)
    is_ordered = re.fullmatch(r"(?i)[-+.\de]*|yes|true", level)
    words = extract_words(problem.label(node) if is_ordered else level)
    if any(map(_AFTER.fullmatch, words)):
        return 1
    if any(map(_BEFORE.fullmatch, words)):
        return 0
    return 1 if is_ordered else None


def _has_repeated_units(problem: Problem, period_node: int) -> bool:
    """Whether some column has many units that each stay in one arm, most of them seen in both periods."""

    def is_repeated(units: Array) -> bool:
        in_both_periods = has_both_arms(units, problem.values(period_node))
        is_many = len(in_both_periods) >= 2 * MIN_CLUSTERS
        return is_many and bool(in_both_periods.mean() > 0.5) and is_constant_within(problem.treatment, units)

    return any(is_repeated(encode_levels(column.values)) for column in list_unit_columns(problem, period_node))
