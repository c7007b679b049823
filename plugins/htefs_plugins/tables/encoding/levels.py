"""Encodes a column of categories."""

from collections.abc import Hashable

import numpy as np
from attrs import evolve

from htefs_core.data.problem import Array
from htefs_core.plugin_api.featurizer import Featurizer

from ..limits import MIN_NAMED_ROWS
from ..values import Labels, normalize_spelling
from .codecs import LevelCodec
from .column_plan import CONSTANT, EMPTY, ColumnPlan, format_identifier_reason
from .study_columns import Study

MAX_DUMMY_LEVELS = 40
MIN_LEVEL_ROWS = MIN_NAMED_ROWS
"""A smaller level has no name and no features of its own for new rows."""
TINY_LEVEL_ROWS = 4
MAX_SMALL_LEVEL_SHARE = 0.1
"""Small levels that hold more of the rows than this are worth fixed effects, so their column is pooled."""
MISSING_LEVEL, RARE_LEVEL = "(missing)", "(rare values)"


def plan_labels(label: Hashable, labels: Labels, study: Study, featurizer: Featurizer) -> ColumnPlan | str:
    label_codes = study.select_rows(labels.codes)
    missing_mask = label_codes < 0
    counts = np.bincount(label_codes + 1, minlength=len(labels.texts) + 1)[1:]
    if not counts.any():
        return EMPTY
    if _is_identifier(label_codes, counts, study):
        return format_identifier_reason(int(np.count_nonzero(counts)), int(counts.sum()))

    is_rare = (counts > 0) & (counts < MIN_LEVEL_ROWS)
    named_levels = np.flatnonzero(counts >= MIN_LEVEL_ROWS)
    is_small, rare_rows = is_rare & (counts > 1), int(counts[is_rare].sum())
    levels = (
        [labels.texts[i] for i in named_levels]
        + [RARE_LEVEL] * (rare_rows > 0)
        + [MISSING_LEVEL] * bool(missing_mask.any())
    )
    pooled = len(levels) > MAX_DUMMY_LEVELS + 1 or (
        is_small.sum() > 1 and counts[is_small].sum() > MAX_SMALL_LEVEL_SHARE * len(label_codes)
    )
    if len(levels) == 1 and not pooled:
        return CONSTANT
    average_index = len(levels)
    level_indices = np.append(
        np.where(is_rare, len(named_levels), average_index), average_index - 1 if missing_mask.any() else average_index
    )
    level_indices[named_levels] = np.arange(len(named_levels))
    codes = level_indices[label_codes]
    sizes = np.bincount(codes)

    is_binary = not pooled and (len(levels) == 2 or (len(levels) == 3 and levels[-1] == MISSING_LEVEL))
    if pooled:
        names, table = _build_pooled_names(label), _encode_pooled(codes, study, featurizer)
        is_named = (sizes >= MIN_LEVEL_ROWS) & [level != RARE_LEVEL for level in levels]
        fallback_features = sizes @ table / len(codes)
        table[~is_named], table[is_named, 2] = fallback_features, 1 + np.arange(is_named.sum())
    else:
        names, table = _encode_binary(label, levels, sizes) if is_binary else _encode_dummies(label, levels, sizes)
        fallback_features = table[sizes.argmax()] if is_binary else sizes @ table / len(codes)
    codec = LevelCodec(
        kind="binary" if is_binary else "categorical",
        feature_names=names,
        levels=tuple(levels),
        places=dict(zip([*map(normalize_spelling, labels.texts), None], level_indices.tolist(), strict=True)),
        table=np.asfortranarray(np.vstack([table, fallback_features])),
        pooled=bool(pooled),
    )
    relevance = featurizer.relevance((np.bincount(codes, study.outcome) / sizes)[codes], study.outcome)
    plan = ColumnPlan(codec, relevance, missing_mask if missing_mask.any() else None, codes, rare_rows)
    if not pooled or not is_small.any():
        return plan
    level_indices[:-1][is_small] = len(levels) + np.arange(is_small.sum())
    fine_codes = level_indices[label_codes]
    fine_table = _encode_pooled(fine_codes, study, featurizer)
    fine_table[: len(levels), 2] = table[:, 2]
    return evolve(plan, fine_codes=fine_codes, fine_table=fine_table, rare_rows=int(counts[counts == 1].sum()))


def _is_identifier(label_codes: Array, counts: Array, study: Study) -> bool:
    """Return True if nearly all levels are too small to estimate, and few of them contain both arms."""
    is_tiny = counts < TINY_LEVEL_ROWS
    if counts[is_tiny].sum() <= 0.8 * counts.sum() or np.count_nonzero(counts) <= min(
        MAX_DUMMY_LEVELS, len(label_codes) / 2
    ):
        return False
    treated = np.bincount(label_codes + 1, study.treatment, len(counts) + 1)[1:]
    return counts[(treated > 0) & (treated < counts)].sum() < 0.25 * counts.sum()


def _encode_binary(label: Hashable, levels: list[str], sizes: Array) -> tuple[tuple[str, ...], Array]:
    if len(levels) == 3:
        mode = float(sizes[1] > sizes[0])
        return (f"{label} = {levels[1]}", f"{label} is missing"), np.array([[0, 0], [1, 0], [mode, 1]])
    positive_index = 0 if levels[1] == MISSING_LEVEL else 1
    return (f"{label} = {levels[positive_index]}",), np.eye(2)[:, [positive_index]]


def _encode_dummies(label: Hashable, levels: list[str], sizes: Array) -> tuple[tuple[str, ...], Array]:
    others = np.delete(np.arange(len(levels)), sizes.argmax())
    names = tuple(f"{label} is missing" if levels[i] == MISSING_LEVEL else f"{label} = {levels[i]}" for i in others)
    return names, np.eye(len(levels))[:, others]


def _build_pooled_names(label: Hashable) -> tuple[str, ...]:
    return f"{label}: share treated", f"{label}: mean outcome", f"{label}: level number"


def _encode_pooled(codes: Array, study: Study, featurizer: Featurizer) -> Array:
    """Return each level's two pooled features, and a column of zeros for its level number."""
    table = featurizer.pool(codes, study.treatment, study.outcome, study.weights)
    return np.column_stack([table, np.zeros(len(table))])
