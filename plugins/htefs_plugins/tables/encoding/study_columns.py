"""The treatment, the outcome and the design, checked, on the rows that can be used."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from htefs_core.data.problem import Array, Vector
from htefs_core.errors import InputError
from htefs_plugins.shared.plurals import count

from ..limits import MAX_ROWS, MIN_ARM_GROUPS, MIN_ARM_ROWS
from .arms import Arms, read_arms
from .blank_outcomes import check_blank_times, fill_blank_outcomes
from .design_columns import VECTOR_READERS, read_counts, read_event, read_groups, read_offer, read_vector, read_weights
from .outcome import read_outcome

MAX_EXPANDED_ROWS = 2_000_000
"""Counts that come to more than `MAX_ROWS` are expanded to about so many weighted rows."""


@frozen
class RowFlow:
    """What became of the table's rows. A row with a count is counted that many times."""

    excluded_counts: Mapping[str, int]
    """By reason, such as "of other arms"."""
    assigned_counts: list[int]
    """By arm, including the rows without an outcome."""
    usable_counts: list[int]


@frozen(eq=False)
class Study:
    """Every array has one value per usable row."""

    rows: Array
    """Their positions in the table. A row with a count stands that many times."""
    is_whole_table: bool
    treatment: Array
    """The offer, where the treatment was only offered."""
    outcome: Array
    weights: Array | None
    groups: Array | None
    arms: Array | None
    """Each row's index among `arm_values`, if there are three or more."""
    arm_values: tuple[Any, ...]
    """The control, and then the treated arms."""
    event: str | None
    """The label that counts as 1, if the outcome came as two labels."""
    vectors: Mapping[str, Vector]
    """What `Problem.get_vector` returns, by name."""
    dropouts: Study | None = None
    """The rows that lack only an outcome."""
    expansion_factor: float = 1.0
    row_flow: RowFlow | None = None
    notes: tuple[str, ...] = ()

    def select_rows(self, values: Array) -> Array:
        """The usable rows of an array that has every row."""
        return values if self.is_whole_table else values[self.rows]


def read_study(
    vectors: Mapping[str, pd.Series],
    control: Any,
    treated: Any,
    options: Mapping[str, Any],
    event_label: Any,
    is_declared_missing: Array,
) -> Study:
    """`vectors` has the treatment, the outcome and the other per-row arguments, by role.

    `is_declared_missing` marks the outcomes that had a missing-value code, which `blank_outcome` does not replace.
    """
    arms = read_arms(vectors["treatment"], control, treated, options.get("treatment_type", "auto"), "count" in vectors)
    compared = arms.select_compared(control, treated)
    parsed = read_outcome(vectors["outcome"], event_label)
    outcome, outcome_name, notes = parsed.values, vectors["outcome"].name, [*arms.notes, *parsed.notes]
    if (blank_outcome := options.get("blank_outcome")) is not None:
        outcome = np.where(is_declared_missing, np.nan, fill_blank_outcomes(outcome, blank_outcome))
    events = read_event(vectors["event"], options.get("event_value")) if "event" in vectors else None
    if events is None and options.get("event_value") is not None:
        raise InputError("event_value is a value of the event column. Name that column with --event or event=.")
    if events is not None and blank_outcome is None:
        check_blank_times(vectors["outcome"], np.isnan(outcome), vectors["event"], events)
    offers = _read_offers(vectors["offer"], arms) if "offer" in vectors else None

    # Each row's index among the compared arms, or -1. The last entry is for the code of a missing value.
    index_by_code = np.full(len(arms.values) + 1, -1, dtype=np.int8)
    index_by_code[list(compared)] = np.arange(len(compared))
    arm_indices, is_used = index_by_code[arms.codes], np.ones(len(outcome), dtype=bool)
    is_missing = np.isnan(outcome) if events is None else np.isnan(outcome + events)
    counts = read_counts(vectors["count"], is_used) if "count" in vectors else None

    excluded_counts = {}

    def count_rows_by_arm() -> list[int]:
        codes = arm_indices[is_used] if offers is None else offers[is_used].astype(np.intp)
        return np.bincount(codes, None if counts is None else counts[is_used]).astype(int).tolist()

    def exclude_rows(rows: Array, reason: str) -> None:
        if excluded_count := int(np.count_nonzero(rows & is_used) if counts is None else counts @ (rows & is_used)):
            notes.append(f"Left out {count(excluded_count, 'row')} {reason}.")
            is_used[rows], excluded_counts[reason] = False, excluded_count

    exclude_rows(arms.codes < 0, f"with a missing value for the treatment {arms.name!r}")
    exclude_rows(arm_indices < 0, "of other arms")
    if offers is not None:
        exclude_rows(np.isnan(offers), f"with a missing value for the offer {vectors['offer'].name!r}")
    assigned_counts = count_rows_by_arm()
    weights = read_weights(vectors["weight"], is_used & ~is_missing) if "weight" in vectors else None
    if weights is not None:
        exclude_rows((weights == 0) & ~is_missing, "with a weight of zero")
    # A survey gives no weight to those who did not answer: its other weights stand for them already.
    is_dropout = is_used & is_missing & (True if weights is None else weights > 0)
    exclude_rows(is_missing, f"with a missing value for the outcome {outcome_name!r}")
    row_flow = RowFlow(excluded_counts, assigned_counts, count_rows_by_arm())

    further_vectors = {name: read_vector(name, vectors[name], is_used) for name in VECTOR_READERS if name in vectors}
    declared = {name: Vector(vectors[name].name, values) for name, values in further_vectors.items()}
    if arms.doses is not None:
        declared["dose"] = Vector(arms.name, arms.doses)
    if events is not None:
        declared["event"] = Vector(vectors["event"].name, events)
    if offers is not None:
        declared["assigned"] = Vector(vectors["offer"].name, offers)
        declared["received"] = Vector(arms.name, (arm_indices > 0).astype(float))

    expansion_factor = 1.0
    if counts is not None and (total := counts @ (is_used | is_dropout)) > MAX_ROWS:
        expansion_factor, full_counts = total / MAX_EXPANDED_ROWS, counts
        counts = np.ceil(counts / expansion_factor).astype(np.intp)
        weights = full_counts / np.maximum(counts, 1) * (1 if weights is None else weights)
        notes.append(
            f"The counts come to {total:,} rows, for which {MAX_EXPANDED_ROWS:,} stand. The intervals of single rows "
            "and of subgroups are as wide as those would give."
        )

    def expand_rows(mask: Array) -> Array:
        return np.flatnonzero(mask) if counts is None else np.repeat(np.flatnonzero(mask), counts[mask])

    rows = expand_rows(is_used)
    mean_weight = 1.0 if weights is None or not len(rows) else weights[rows].mean()

    def build_study(rows: Array, is_whole_table: bool = False) -> Study:
        selected = slice(None) if is_whole_table else rows
        taken = (arm_indices[selected] > 0).astype(float)
        return Study(
            rows=rows,
            is_whole_table=is_whole_table,
            treatment=taken if offers is None else offers[selected],
            outcome=outcome[selected],
            weights=None if weights is None else weights[selected] / mean_weight,
            groups=None,
            arms=arm_indices[selected].astype(np.intp) if len(compared) > 2 else None,
            arm_values=tuple(arms.values[arm] for arm in compared),
            event=parsed.event,
            vectors={name: vector.take(rows) for name, vector in declared.items()},
        )

    study = build_study(rows, counts is None and len(rows) == len(is_used))
    groups = read_groups(vectors["group"], rows) if "group" in vectors else None
    for index, arm in enumerate(compared):
        _check_arm(
            f"The arm {arms.values[arm]!r} of {arms.name!r}", study.select_rows(arm_indices) == index, groups, notes
        )
    for offer in () if offers is None else (0, 1):
        _check_arm(f"The arm {offer} of the offer {vectors['offer'].name!r}", study.treatment == offer, groups, notes)
    if study.outcome.min() == study.outcome.max():
        raise InputError(f"The outcome {outcome_name!r} is the same in every row, so there is no effect to estimate.")
    dropout_rows = expand_rows(is_dropout)
    return evolve(
        study,
        groups=groups,
        expansion_factor=expansion_factor,
        row_flow=row_flow,
        dropouts=evolve(build_study(dropout_rows), outcome=np.zeros(len(dropout_rows))) if len(dropout_rows) else None,
        notes=tuple(notes),
    )


def _read_offers(series: pd.Series, arms: Arms) -> Array:
    if arms.doses is not None:
        raise InputError(f"The offer {series.name!r} (assigned=) is not supported with the dose {arms.name!r}.")
    if len(arms.values) > 2:
        raise InputError(
            f"With the offer {series.name!r}, the treatment {arms.name!r} must be taken or not, but it has "
            f"{len(arms.values)} values. Recode it as two, or name the offer as the treatment."
        )
    return read_offer(series)


def _check_arm(arm: str, in_arm: Array, groups: Array | None, notes: list[str]) -> None:
    if (rows := int(np.count_nonzero(in_arm))) < MIN_ARM_ROWS:
        prefix = f"{arm} has only {count(rows, 'usable row')}"
        raise InputError(" ".join([f"{prefix}, and each arm needs at least {MIN_ARM_ROWS}.", *notes]))
    if groups is not None and (group_count := len(pd.unique(groups[in_arm]))) < MIN_ARM_GROUPS:
        raise InputError(f"{arm} has rows from only {group_count} of the groups, and needs at least {MIN_ARM_GROUPS}.")
