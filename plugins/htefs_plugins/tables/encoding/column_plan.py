"""How one column will be encoded."""

from collections.abc import Hashable, Iterator, Mapping

from attrs import frozen

from htefs_core.data.problem import Array

from .codecs import Codec
from .missing_values import format_imputed_codes_note

EMPTY, CONSTANT = "empty: no row has a value", "constant: the same in every row"


@frozen(eq=False)
class ColumnPlan:
    """How one column will be encoded."""

    codec: Codec
    relevance: float
    """The association with the outcome, from `Featurizer.relevance`."""
    gaps: Array | None
    parsed: Array | None
    """The usable rows' numbers or level codes, or None if the column needs no conversion."""
    rare_rows: int = 0
    may_be_codes: bool = False
    """True for integers that were encoded as continuous."""
    was_found_coded: bool = False
    fine_codes: Array | None = None
    """For a pooled column, each usable row's level, with the levels that are too small to be named kept apart."""
    fine_table: Array | None = None
    """The features of each of those levels. They serve the fit, and are never stored."""
    notes: tuple[str, ...] = ()
    """The assumptions made in parsing the column."""
    imputed_codes: tuple[float, ...] = ()
    """The undeclared codes that were read as missing values."""


def format_identifier_reason(distinct_count: int, row_count: int) -> str:
    return f"an identifier or free text: {distinct_count:,} different values in {row_count:,} rows"


def generate_column_notes(plans: Mapping[Hashable, ColumnPlan]) -> Iterator[str]:
    """Yield the assumptions made in parsing. A survey repeats its missing value codes, so they share one note."""
    if codes := {label: plan.imputed_codes for label, plan in plans.items() if plan.imputed_codes}:
        yield format_imputed_codes_note(codes)
    for plan in plans.values():
        yield from plan.notes
