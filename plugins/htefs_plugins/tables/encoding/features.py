"""Writes the planned columns as features, and says what was assumed."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve

from htefs_core.data.problem import Array, Column, Problem
from htefs_core.errors import InputError

from ..limits import MAX_CELLS
from .column_plan import ColumnPlan, generate_column_notes
from .encoder import Encoder, LevelCodec
from .levels import MIN_LEVEL_ROWS
from .study_columns import Study

THREADED_ROWS = 200_000


def map_columns[T](function: Callable[[Any], T], columns: Iterable[Any], row_count: int) -> list[T]:
    """A long table's columns are taken two at a time. More would hold too many copies at once."""
    if row_count < THREADED_ROWS:
        return list(map(function, columns))
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(function, columns))


def encode_dropouts(problem: Problem, dropouts: Study, encoder: Encoder, frame: pd.DataFrame) -> Problem:
    """The rows without an outcome, encoded as new rows are. A level that no other row has gets the code -1."""
    table, columns = frame.iloc[dropouts.rows], {}
    for node, column in problem.columns.items():
        codec, series = encoder.codecs[node], table[column.label]
        codes = None
        if isinstance(codec, LevelCodec):
            codes = codec.read(series)[0]
            codes[codes >= len(codec.levels)] = -1
        columns[node] = evolve(column, codes=codes, fine_codes=None, gaps=series.isna().to_numpy())
    return Problem(
        encoder.encode_marked(table, list(problem.columns))[0],
        columns,
        dropouts.treatment,
        dropouts.outcome,
        dropouts.weights,
        arms=dropouts.arms,
        states=dict(dropouts.vectors.items()),
    )


def encode_columns(
    series: Mapping[Hashable, pd.Series],
    plans: Mapping[Hashable, ColumnPlan],
    labels: Mapping[int, Hashable],
    study: Study,
) -> tuple[Array, dict[int, Column]]:
    width = sum(len(plan.codec.feature_names) for plan in plans.values())
    if len(study.rows) * width > MAX_CELLS:
        raise InputError(
            f"With a feature for each level of its categories, the table has {len(study.rows):,} rows and {width:,} "
            f"features. The limit is {MAX_CELLS:,} cells. Use a random sample of the rows, or fewer columns."
        )
    features = np.empty((len(study.rows), width), order="F")
    ends = dict(
        zip(labels, accumulate(len(plans[label].codec.feature_names) for label in labels.values()), strict=True)
    )

    def write_column(node: int) -> Column:
        label, end = labels[node], ends[node]
        plan, codec = plans[label], plans[label].codec
        start = end - len(codec.feature_names)
        values = (
            study.select_rows(series[label].to_numpy(float, na_value=np.nan)) if plan.parsed is None else plan.parsed
        )
        if plan.fine_table is None:
            codec.write(values, features[:, start:end])
        else:
            for position, by_level in enumerate(plan.fine_table.T, start):
                features[:, position] = by_level[plan.fine_codes]
        codes = values if codec.kind == "categorical" else None
        pooled = isinstance(codec, LevelCodec) and codec.pooled
        return Column(
            label,
            codec.kind,
            tuple(range(start, end)),
            codec.feature_names,
            codes,
            plan.gaps,
            pooled,
            fine_codes=plan.fine_codes,
        )

    return features, dict(zip(labels, map_columns(write_column, labels, len(study.rows)), strict=True))


def list_encoding_notes(plans: Mapping[Hashable, ColumnPlan]) -> Iterable[str]:
    missing_mask = {label: int(plan.gaps.sum()) for label, plan in plans.items() if plan.gaps is not None}
    if missing_mask:
        yield f"Rows with missing values were kept, and the missing values flagged: {_format_counts(missing_mask)}."
    yield from generate_column_notes(plans)
    if rare := {label: plan.rare_rows for label, plan in plans.items() if plan.rare_rows}:
        yield f"Values that occur in fewer than {MIN_LEVEL_ROWS} rows count as one level: {_format_counts(rare)}."
    if coded := [repr(label) for label, plan in plans.items() if plan.was_found_coded]:
        yield f"Read as codes, since neighbouring numbers are no more alike than distant ones: {', '.join(coded)}."


def _format_counts(counts: Mapping[Hashable, int], max_listed: int = 3) -> str:
    order = sorted(counts, key=lambda label: (-counts[label], str(label)))
    listed = ", ".join(f"{counts[label]:,} in {label!r}" for label in order[:max_listed])
    rest = order[max_listed:]
    return f"{listed}, {sum(counts[label] for label in rest):,} in {len(rest)} more" if rest else listed
