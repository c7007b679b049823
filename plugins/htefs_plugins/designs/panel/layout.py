"""Recognises units and periods that together decide the treatment."""

import re
from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from attrs import evolve, frozen

from htefs_core import Array, InputError, Problem
from htefs_plugins.shared.levels import encode_level_pairs, encode_levels, get_unpooled_values, is_constant_within
from htefs_plugins.shared.names import extract_words

from ..utilities import get_identifier_codes

PERIOD = re.compile(
    "period|time(point)?|t|year|yr|quarter|qtr|month|week|day|date|wave|round|visit|season|semester|term|phase"
    "|post|after|before|pre(post)?"
)
FILLER = re.compile(
    "is|id|no|index|number|flag|dummy|calendar|fiscal|survey|study|policy|reform|treatment|intervention|launch"
)
MAX_PERIODS = 1000
MIN_CLUSTERS = 5
MIN_ROWS = 10
SCREEN_ROWS = 4000


class UnitColumn(NamedTuple):
    """A column that may identify the units."""

    label: Hashable
    node: int | None
    """None if it is not a feature."""
    values: Array


@frozen(eq=False)
class Layout:
    """The state of a difference in differences: each row's unit and period."""

    period_node: int
    periods: Array
    """Codes from 0, in the order of time as far as it is known."""
    unit_node: int | None
    unit_label: Hashable
    units: Array
    is_usable: Array
    """True in the rows whose unit and period both have untreated rows."""
    are_clusters: bool
    """Whether enough units are treated for the intervals to count each unit once."""

    def take(self, rows: Array) -> Layout:
        periods, units = encode_levels(self.periods[rows]), encode_levels(self.units[rows])
        return evolve(self, periods=periods, units=units, is_usable=self.is_usable[rows])


def is_named_as_period(problem: Problem, node: int) -> bool:
    """By its name, or by its levels, such as "before" and "after"."""
    column = problem.columns[node]
    return _is_period_name(column.label) or _is_period_name(column.feature_names[0].partition(" = ")[2])


@lru_cache(4096)
def _is_period_name(text: Hashable) -> bool:
    words = [word for word in extract_words(text) if not FILLER.fullmatch(word)]
    return bool(words) and all(map(PERIOD.fullmatch, words))


def list_unit_columns(problem: Problem, period_node: int) -> Iterator[UnitColumn]:
    """The declared groups, the treated cohort, and the other columns that have no missing value."""
    identifiers = get_identifier_codes(problem)
    if problem.groups is not None:
        identifiers.pop(problem.groups_label, None)
        yield UnitColumn(problem.groups_label, None, problem.groups)
    if cohort := problem.get_vector("cohort"):
        yield UnitColumn(cohort.label, None, cohort.values)
    for node, column in problem.columns.items():
        codes = identifiers.pop(column.label, None)
        if node not in problem.post and node != period_node and not problem.gaps(node).any():
            yield UnitColumn(column.label, node, get_unpooled_values(problem, node) if codes is None else codes)
    yield from (UnitColumn(label, None, codes) for label, codes in identifiers.items() if codes.min() >= 0)


def find_layout(problem: Problem, after_node: int | None = None) -> Layout | None:
    """The layout of a difference in differences; an InputError if two columns decide the treatment in another way.

    `after_node` is a column that the user declared as the period.
    """
    period_nodes = sorted({*_screen_period_nodes(problem), *([] if after_node is None else [after_node])})
    layouts = [layout for node in period_nodes for layout in _list_layouts(problem, node)]
    if not layouts:
        return None

    def is_evident(layout: Layout) -> bool:
        cell_count = encode_level_pairs(layout.units, layout.periods).max() + 1
        is_panel = layout.are_clusters and cell_count == problem.n_rows
        is_declared = (
            layout.period_node == after_node or {layout.period_node, layout.unit_node} - {None} <= problem.adjust
        )
        return is_named_as_period(problem, layout.period_node) or is_panel or is_declared

    def count_signs_of_time(layout: Layout) -> int:
        """A full panel is symmetric, so a covariate with one value per unit could pass for the period."""
        periods = encode_levels(get_unpooled_values(problem, layout.period_node))
        return is_named_as_period(problem, layout.period_node) + is_absorbing(layout.units, periods, problem.treatment)

    # Declared groups take precedence. Otherwise the largest units that are still many enough were the ones assigned.
    best = min(
        layouts,
        key=lambda layout: (
            not is_evident(layout),
            -count_signs_of_time(layout),
            -layout.periods.max(),
            problem.groups is None or layout.unit_label != problem.groups_label,
            not layout.are_clusters,
            layout.units.max() if layout.are_clusters else -layout.units.max(),
        ),
    )
    if not is_evident(best):
        pair = f"{best.unit_label!r} and {problem.label(best.period_node)!r}"
        raise InputError(
            f"Together, {pair} decide the treatment, so there is no overlap. If one is the group and the other the "
            "period, only parallel trends identify the effect: to assume them, name both with --adjust or adjust=. If "
            "either came after the treatment, declare it as post."
        )
    return best


def _screen_period_nodes(problem: Problem) -> Iterator[int]:
    """The columns that are called a period, or that have many rows at an end with no treated row."""
    rows = slice(None, None, 1 + problem.n_rows // SCREEN_ROWS | 1)
    treated = np.flatnonzero(problem.treatment[rows])
    for node in problem.columns.keys() - problem.post:
        values = problem.values(node)[rows]
        if is_named_as_period(problem, node):
            yield node
        elif len(treated):
            treated_values = values[treated]
            if problem.kind(node) == "categorical":
                untreated_count = np.count_nonzero(np.bincount(treated_values, minlength=values.max() + 1)[values] == 0)
            else:
                untreated_count = max(
                    np.count_nonzero(values < treated_values.min()), np.count_nonzero(values > treated_values.max())
                )
            # Had the treatment no regard to the column, so many rows would hold at least ten treated ones.
            if untreated_count * len(treated) >= MIN_ROWS * len(values):
                yield node


def _list_layouts(problem: Problem, period_node: int) -> Iterator[Layout]:
    values, treatment = get_unpooled_values(problem, period_node), problem.treatment
    if len(np.unique(values[: 2 * MAX_PERIODS])) > MAX_PERIODS or problem.gaps(period_node).any():
        return
    periods = encode_levels(values)
    shares = np.bincount(periods, treatment) / np.bincount(periods)
    if len(shares) > min(MAX_PERIODS, len(values) / 2) or not np.ptp(shares) or not (shares % 1).any():
        return
    if problem.kind(period_node) != "continuous" or len(shares) == 2:
        periods = np.argsort(np.argsort(shares, kind="stable"))[periods]
    has_untreated_period, is_named = shares.min() == 0, is_named_as_period(problem, period_node)
    if not has_untreated_period and (not is_named or np.corrcoef(periods, treatment)[0, 1] <= 0):
        return
    for label, node, units in list_unit_columns(problem, period_node):
        if not _may_decide_treatment(units, periods, treatment):
            continue
        units = encode_levels(units)
        cells = encode_level_pairs(units, periods)
        if not is_constant_within(treatment, cells):
            continue
        is_filled = cells.max() + 1 >= (units.max() + 1) * len(shares) / 2
        has_repeats = np.count_nonzero(treatment) - np.count_nonzero(np.bincount(cells, treatment)) >= MIN_ROWS
        is_grid = is_filled and (has_repeats or cells.max() + 1 > 0.95 * len(cells))
        if not ((has_untreated_period and is_grid) or (is_named and is_absorbing(units, periods, treatment))):
            continue
        usable = (np.bincount(units, 1 - treatment) > 0)[units] & (np.bincount(periods, 1 - treatment) > 0)[periods]
        adopter_count = np.count_nonzero(np.bincount(units, treatment * usable))
        if treatment @ usable >= max(MIN_ROWS, treatment.sum() / (4 if is_named else 2)):
            are_clusters = adopter_count >= MIN_CLUSTERS and units.max() + 1 >= 2 * MIN_CLUSTERS
            yield Layout(period_node, periods, node, label, units, usable, bool(are_clusters))


def _may_decide_treatment(units: Array, periods: Array, treatment: Array) -> bool:
    """Whether the units of a few treated rows recur, and have no control in the same period."""
    treated, recurs = np.flatnonzero(treatment), False
    for probe in treated[:: 1 + len(treated) // 4]:
        rows = np.flatnonzero(units == units[probe])
        if not treatment[rows[periods[rows] == periods[probe]]].all():
            return False
        recurs |= len(rows) > 1
    return recurs


def is_absorbing(units: Array, periods: Array, treatment: Array) -> bool:
    """Whether a unit stays treated once it is."""
    return bool(((periods >= find_first_treated_periods(units, periods, treatment)[units]) == (treatment == 1)).all())


def find_first_treated_periods(units: Array, periods: Array, treatment: Array) -> Array:
    """Each unit's first treated period, or one past the last."""
    first = np.full(units.max() + 1, periods.max() + 1)
    np.minimum.at(first, units[treatment == 1], periods[treatment == 1])
    return first
