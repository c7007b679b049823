"""Recognises clusters that were assigned whole."""

import re
from collections.abc import Hashable, Iterator
from typing import ClassVar

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from htefs_core import Array, InputError, Parts, Problem, Recast, hookimpl
from htefs_plugins.shared.levels import encode_levels, get_arm_codes, get_unpooled_values, is_constant_within
from htefs_plugins.shared.names import extract_words

from ..utilities import get_identifier_codes

UNIT = re.compile(
    "cluster|school|class(room)?|teacher|village|town|city|county|district|region|province|state|country|site|centre"
    "|center|clinic|hospital|practice|ward|physician|doctor|household|family|litter|cage|herd|farm|plot|firm|company"
    "|store|shop|branch|team|market|community|neighbou?rhood|precinct|subject|patient|person|participant|user|customer"
)
MIN_CLUSTERS_PER_ARM = 5
# So many rows of each arm must repeat a level before coincidence is ruled out.
MIN_REPEATED_ROWS = 20
# So many text levels are units, whatever they are called. Fewer may be kinds, such as diagnoses.
MANY_LEVELS = 20
# A value of a measurement that is so many times as common as the average is a cap or a round figure, and no cluster.
MAX_SIZE_RATIO = 10
PROBE_COUNT, INTEGER_PROBE_COUNT = 3, 20


@frozen(eq=False)
class _Clustering:
    label: Hashable
    node: int | None
    """None for an identifier that is not a feature."""
    codes: Array
    count_per_arm: Array
    is_named: bool
    """Whether the column's name is that of a unit."""
    is_category: bool
    is_identifier: bool
    """False for a measurement of the clusters, such as a school's size."""


@frozen
class Clusters:
    """Takes as groups the levels of a column that each lie wholly in one arm, such as schools in a cluster trial."""

    order: ClassVar = 60

    def recast(self, problem: Problem, parts: Parts) -> Recast | None:
        clusterings = [
            clustering for column in _list_candidates(problem) if (clustering := _cluster_by(problem, *column))
        ]
        if not clusterings:
            return None
        # Of nested units the largest were assigned.
        chosen = min(
            clusterings,
            key=lambda clustering: (
                clustering.count_per_arm.min() < MIN_CLUSTERS_PER_ARM,
                not clustering.is_identifier,
                clustering.count_per_arm.sum(),
            ),
        )
        nodes = [
            clustering.node for clustering in clusterings if clustering.is_identifier and clustering.node is not None
        ]
        unusable = dict.fromkeys(nodes, "names clusters that each lie wholly in one arm")
        if problem.groups is not None and not _contains_groups(chosen, problem.groups):
            return Recast(problem, unusable=unusable)
        _check_clustering(problem, chosen)
        note = (
            f"Each of the {chosen.count_per_arm.sum():,} values of {chosen.label!r} lies wholly in one arm, so they "
            "were taken as clusters. The intervals count each cluster once."
        )
        return Recast(evolve(problem, groups=chosen.codes, groups_label=chosen.label), (note,), unusable=unusable)


def _list_candidates(problem: Problem) -> Iterator[tuple[Hashable, int | None, Array, Array]]:
    """The label, the node, the values and the missing mask of each column that may define clusters."""
    identifiers = dict(get_identifier_codes(problem))
    rarer_rows = np.flatnonzero(problem.treatment == (problem.treatment.mean() < 0.5))
    for node, column in problem.columns.items():
        if (codes := identifiers.pop(column.label, None)) is not None:
            yield column.label, node, codes, (codes < 0) | problem.gaps(node)
        elif column.kind != "binary" and _probe_for_clusters(problem, node, rarer_rows):
            yield column.label, node, get_unpooled_values(problem, node), problem.gaps(node)
    for label, codes in identifiers.items():
        if problem.groups is None or label != problem.groups_label:
            yield label, None, codes, codes < 0


def _probe_for_clusters(problem: Problem, node: int, rows: Array) -> bool:
    """Whether the values of a few of `rows` recur, and only in their own arm."""
    values, missing_mask, recurs = get_unpooled_values(problem, node), problem.gaps(node), False
    # Most values of a numeric identifier may occur once.
    probe_count = PROBE_COUNT if (values[rows[:PROBE_COUNT]] % 1).any() else INTEGER_PROBE_COUNT
    probes = rows[np.linspace(0, len(rows) - 1, probe_count).astype(int)]
    for probe in probes[~missing_mask[probes]]:
        arms = problem.treatment[(values == values[probe]) & ~missing_mask]
        if arms.min() != arms.max():
            return False
        recurs |= len(arms) > 1
    return recurs


def _cluster_by(
    problem: Problem, label: Hashable, node: int | None, values: Array, missing_mask: Array
) -> _Clustering | None:
    """The clustering that a column defines, or None if its levels mix the arms or may be unmixed for another reason."""
    values, arm_codes = values[~missing_mask], get_arm_codes(problem)[~missing_mask]
    is_category = node is None or problem.kind(node) == "categorical"
    if not len(values) or (is_category and not is_constant_within(arm_codes, values)):
        return None
    levels = encode_levels(values)
    # Rows that share their outcome as well are copies.
    if not is_constant_within(arm_codes, levels) or is_constant_within(problem.outcome[~missing_mask], levels):
        return None
    sizes, level_arms = np.bincount(levels), np.empty(levels.max() + 1, np.intp)
    level_arms[levels] = arm_codes
    arm_count = get_arm_codes(problem).max() + 1
    count_per_arm, rows_per_arm = (np.bincount(codes, minlength=arm_count) for codes in (level_arms, arm_codes))
    # A dose or a sub-arm has one level for all the controls.
    if count_per_arm.min() < 2 or (rows_per_arm - count_per_arm).min() < MIN_REPEATED_ROWS:
        return None
    has_enough = count_per_arm.min() >= MIN_CLUSTERS_PER_ARM
    if has_enough and (sizes > 0.8 * rows_per_arm[level_arms]).any():
        return None
    is_integer = not (values % 1).any()
    is_named = is_integer and _is_unit_name(extract_words(label))
    if not is_named and not (has_enough and (is_category or _are_interleaved(level_arms))):
        return None
    is_identifier = is_named or is_category or (is_integer and np.ptp(values) < 2 * len(sizes))
    if not is_identifier and sizes.max() > MAX_SIZE_RATIO * sizes.mean():
        return None
    codes = np.empty(problem.n_rows, np.intp)
    codes[~missing_mask], codes[missing_mask] = levels, len(sizes) + np.arange(problem.n_rows - len(values))
    # Numbered as they first appear, as declared groups are.
    return _Clustering(label, node, pd.factorize(codes)[0], count_per_arm, is_named, is_category, is_identifier)


def _is_unit_name(words: frozenset[str]) -> bool:
    """True for `school`, `schoolid` and `clinic_code`, and not for `school_size`."""
    rest = {word.removesuffix("id") or word for word in words} - {"no", "nr", "num", "number", "code", "name"}
    return "id" in rest or (bool(rest) and all(map(UNIT.fullmatch, rest)))


def _are_interleaved(level_arms: Array) -> bool:
    """Whether the arm changes along the numbers about as often as at random, and not rarely, as at an age limit."""
    shares = np.bincount(level_arms) / len(level_arms)
    return bool(np.count_nonzero(np.diff(level_arms)) >= max(3, len(level_arms) * float(1 - shares @ shares) / 3))


def _contains_groups(clustering: _Clustering, groups: Array) -> bool:
    is_enough = clustering.count_per_arm.min() >= MIN_CLUSTERS_PER_ARM
    return bool(is_enough and clustering.codes.max() < groups.max() and is_constant_within(clustering.codes, groups))


def _check_clustering(problem: Problem, clustering: _Clustering) -> None:
    label, count = clustering.label, clustering.count_per_arm.sum()
    start = f"Each of the {count} values of {label!r} lies wholly in one arm"
    if clustering.count_per_arm.min() < MIN_CLUSTERS_PER_ARM:
        raise InputError(
            f"{start}, and one arm has only {clustering.count_per_arm.min()} of them, so the effect cannot be told "
            "from the differences between them. As groups (--groups or groups=), each arm needs "
            f"{MIN_CLUSTERS_PER_ARM}. If they do not differ, leave that column out."
        )
    if clustering.is_category and count < MANY_LEVELS and not (clustering.is_named or problem.randomized):
        raise InputError(
            f"{start}. If they are clusters that were assigned whole, name that column with --groups or groups=. If it "
            "only describes the treatment, leave it out. If it decided the treatment, there is no overlap."
        )


@hookimpl
def htefs_design() -> type[Clusters]:
    return Clusters
