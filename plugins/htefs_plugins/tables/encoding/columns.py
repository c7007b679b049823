"""Decides how each column is encoded, or why it cannot be used."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve

from htefs_core.data.problem import Array
from htefs_core.plugin_api.featurizer import Featurizer

from ..limits import MAX_MAGNITUDE, MIN_NAMED_ROWS
from ..missing_codes import compute_plausible_range
from ..type_inference import SAMPLE_SIZE
from ..values import (
    Labels,
    Numbers,
    check_finite,
    convert_to_labels,
    format_value,
    generate_parsing_notes,
    get_value_labels,
    interpret_column,
    is_plain_number,
    normalize_spelling,
)
from .codecs import LevelCodec, NumberCodec
from .column_plan import CONSTANT, EMPTY, ColumnPlan, format_identifier_reason
from .identifiers import are_integers, is_confounding_sequence, is_numeric_identifier
from .levels import plan_labels
from .missing_values import find_undeclared_codes, get_declaration, requires_levels
from .study_columns import Study

NUMERIC_IDENTIFIER = "an identifier or row number: each row has its own whole number"
NEARLY_EMPTY = f"nearly empty: fewer than {MIN_NAMED_ROWS} rows have a value"


def plan_column(
    series: pd.Series, study: Study, featurizer: Featurizer, is_declared: bool, is_category: bool = False
) -> ColumnPlan | str:
    """Return a Plan, or the reason to exclude the column. With `is_declared`, numbers are never an identifier."""
    if distinct_count := _count_unique_texts(series):
        return format_identifier_reason(distinct_count, len(series))
    column = convert_to_labels(series) if is_category or _is_numeric_category(series) else interpret_column(series)
    if isinstance(column, Numbers) and column.are_digit_codes:
        column = convert_to_labels(series)
    if isinstance(column, Labels):
        return _plan_levels(series, column, study, featurizer)
    return _plan_numbers(series, column, study, featurizer, is_declared)


def plan_confounding_identifiers(
    plans: Mapping[Hashable, ColumnPlan | str],
    columns: Mapping[Hashable, pd.Series],
    study: Study,
    featurizer: Featurizer,
) -> dict[Hashable, ColumnPlan | str]:
    """Return a Plan for each sequence number that was excluded as an identifier, but confounds."""
    new_plans = {}
    for label in [label for label, plan in plans.items() if plan == NUMERIC_IDENTIFIER]:
        numbers = interpret_column(columns[label])
        assert isinstance(numbers, Numbers)
        others = (columns[other].iloc[study.rows] for other, plan in plans.items() if isinstance(plan, ColumnPlan))
        if is_confounding_sequence(study.select_rows(numbers.values), study.treatment, study.outcome, others):
            new_plans[label] = plan_column(columns[label], study, featurizer, is_declared=True)
    return new_plans


def _count_unique_texts(series: pd.Series) -> int:
    """Return the distinct count of a long, almost unique text column, which is too slow to parse; otherwise 0."""
    if len(series) < 10 * SAMPLE_SIZE or not isinstance(series.dtype, pd.StringDtype):
        return 0
    sample = series.iloc[:: len(series) // SAMPLE_SIZE]
    if not sample.is_unique or not isinstance(interpret_column(sample), Labels):
        return 0
    distinct_count = series.nunique()
    return distinct_count if distinct_count > 0.95 * len(series) else 0


def _is_numeric_category(series: pd.Series) -> bool:
    """The dtype `category` declares that numbers are codes."""
    if not isinstance(series.dtype, pd.CategoricalDtype):
        return False
    texts = [format_value(value) for value in series.cat.remove_unused_categories().cat.categories]
    return len(texts) > 2 and all(text.lstrip("-").replace(".", "", 1).isdigit() for text in texts)


def _plan_levels(series: pd.Series, labels: Labels, study: Study, featurizer: Featurizer) -> ColumnPlan | str:
    plan = plan_labels(series.name, labels, study, featurizer)
    if isinstance(plan, str):
        return plan
    assert isinstance(plan.codec, LevelCodec)
    counts = np.bincount(study.select_rows(labels.codes) + 1, minlength=len(labels.texts) + 1)[1:]
    private = frozenset(normalize_spelling(labels.texts[index]) for index in np.flatnonzero(counts < MIN_NAMED_ROWS))
    declared: dict[str | None, int] = dict.fromkeys(
        map(normalize_spelling, get_declaration(series).texts), plan.codec.places[None]
    )
    aliases = _build_aliases(series, labels.texts)
    return evolve(
        plan, codec=evolve(plan.codec, places={**declared, **plan.codec.places}, private=private, aliases=aliases)
    )


def _build_aliases(series: pd.Series, texts: Collection[str] | None = None) -> dict[str, str]:
    """New rows may have the codes of a column that had value labels at fitting, or the reverse."""
    if not (labels := get_value_labels(series)):
        return {}
    if texts is None:
        texts = [
            format_value(value) for value, row_count in series.value_counts().items() if row_count >= MIN_NAMED_ROWS
        ]
    missing = {code: "" for code, label in labels.items() if label is None}
    if is_plain_number(series):
        return missing | {label: code for code, label in labels.items() if label and code in texts}
    return missing | {
        code: label for code, label in labels.items() if label and label in texts and code not in labels.values()
    }


def _plan_numbers(
    series: pd.Series, numbers: Numbers, study: Study, featurizer: Featurizer, is_declared: bool
) -> ColumnPlan | str:
    label, all_values = series.name, numbers.values
    table_range = _compute_range(all_values)
    if max(table_range[1], -table_range[0]) > MAX_MAGNITUDE:
        check_finite(label, all_values)
    if codes := find_undeclared_codes(series, numbers, *table_range):
        if requires_levels(label, all_values, codes):
            return _plan_levels(series, convert_to_labels(series), study, featurizer)
        all_values = np.where(np.isin(all_values, codes), np.nan, all_values)
        table_range = _compute_range(all_values)
    values = study.select_rows(all_values)
    is_missing = np.isnan(values)
    missing_mask = is_missing if is_missing.any() else None
    observed = values if missing_mask is None else values[~missing_mask]
    if len(observed) < MIN_NAMED_ROWS:
        return NEARLY_EMPTY if len(observed) else EMPTY
    low, high = table_range if study.is_whole_table else _compute_range(observed)
    if low == high and missing_mask is None:
        return CONSTANT

    is_binary = _is_binary(observed, low, high)
    may_be_codes = not (is_binary or numbers.is_date) and are_integers(observed)
    if may_be_codes and not is_declared and is_numeric_identifier(label, observed):
        return NUMERIC_IDENTIFIER

    if is_binary:
        fields = _build_binary_fields(label, observed, low, high, numbers.is_date, missing_mask)
    else:
        names = _build_feature_names(label, str(label), missing_mask)
        fields = {"kind": "continuous", "feature_names": names, "fill": featurizer.fill(observed)}
    declaration = get_declaration(series)
    declared_codes = declaration.parse_numbers(numbers.is_date, numbers.notation)
    file_codes = [
        float(code) for code, text in get_value_labels(series).items() if text is None and is_plain_number(series)
    ]
    accepts_any_number = numbers.is_date or (declaration.is_complete and not declaration.texts)
    codec = NumberCodec(
        **fields,
        is_date=numbers.is_date,
        notation=numbers.notation,
        # Rows that were excluded from the fit get an effect too.
        is_bounded=is_binary and (low, high) == table_range,
        gap_codes=(*codes, *declared_codes, *file_codes),
        usual=None if accepts_any_number else compute_plausible_range(all_values, *table_range),
        strays=(*numbers.unparsed_counts, *declaration.texts),
        aliases=_build_aliases(series),
        private=frozenset(
            normalize_spelling(text) for text, rows in numbers.unparsed_counts.items() if rows < MIN_NAMED_ROWS
        ),
    )
    imputed = values if missing_mask is None else np.where(missing_mask, codec.fill, values)
    return ColumnPlan(
        codec,
        featurizer.relevance(imputed, study.outcome),
        missing_mask,
        parsed=None if is_plain_number(series) and not codes else values,
        may_be_codes=may_be_codes,
        notes=tuple(generate_parsing_notes(label, numbers)),
        imputed_codes=codes,
    )


def _compute_range(values: Array) -> tuple[float, float]:
    if np.isnan(low := values.min()):  # The NaN-aware reductions are slower.
        return float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    return float(low), float(values.max())


def _is_binary(observed: Array, low: float, high: float) -> bool:
    """Both values are stored and printed, so a value that few rows have must be a conventional code such as 1."""
    if not set(observed[:20].tolist()) <= {low, high}:
        return False
    counts = {value: np.count_nonzero(observed == value) for value in (low, high)}
    is_storable = all(row_count >= MIN_NAMED_ROWS or value in (-1, 0, 1, 2) for value, row_count in counts.items())
    return low == high or (is_storable and sum(counts.values()) == len(observed))


def _build_binary_fields(
    label: Hashable, observed: Array, low: float, high: float, is_date: bool, missing_mask: Array | None
) -> dict[str, Any]:
    if low == high:  # A checkbox: the single value means yes, and a missing value means no.
        names, fill = (f"{label} is given",), 0.0 if low else 1.0
        return {"kind": "binary", "feature_names": names, "fill": fill, "zero_and_one": (fill, low)}
    name = str(label)
    if (low, high) != (0, 1):
        name = f"{label} = {np.datetime64(int(high), 'D') if is_date else format_value(high)}"
    return {
        "kind": "binary",
        "feature_names": _build_feature_names(label, name, missing_mask),
        "fill": high if 2 * np.count_nonzero(observed == high) > len(observed) else low,
        "zero_and_one": (low, high),
    }


def _build_feature_names(label: Hashable, name: str, missing_mask: Array | None) -> tuple[str, ...]:
    return (name,) if missing_mask is None else (name, f"{label} is missing")
