"""The effect in subgroups that the user names."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from attrs import field, frozen

from htefs_core import Array, Finding, NotApplicable, Result, find_columns, hookimpl, wording
from htefs_plugins.shared.decisions import (
    CONTROL,
    TREATED,
    Strata,
    adjust_p_values,
    compute_interval_widening,
    get_mean_range,
    has_arm_means,
)
from htefs_plugins.shared.dose import has_dose
from htefs_plugins.shared.effects import get_effect_limit
from htefs_plugins.shared.parameters import require_integer

from .forest import build_forest_plot
from .levels import Levels, build_levels

HEADINGS = {
    "column": "Column",
    "level": "Subgroup",
    "rows": "Rows",
    "control_mean": "Control mean",
    "effect": "Effect",
    "low": "low",
    "high": "high",
    "p_interaction": "p for interaction",
}
MIN_TERTILE_ROW_COUNT, MIN_QUARTILE_ROW_COUNT = 300, 2000


@frozen
class Subgroups:
    """The effect in each level of some columns, on all rows, with a test of interaction and a forest plot.

    Args:
        by: The columns. None may follow the treatment.
        parts: Into how many parts a number is cut, at round values. By default two to four, by the number of rows.
    """

    order: ClassVar = 25
    offers: ClassVar = ("dose",)
    across_arms: ClassVar = True

    by: Any = None
    parts: int | None = field(default=None, validator=require_integer(2, 20))

    def analyse(self, result: Result) -> Finding:
        labels = dict.fromkeys(find_columns(self.by, result.prepared.labels))
        if not labels and not has_dose(result.problem):
            raise NotApplicable("No column was named to form subgroups by.")
        row_count = result.problem.n_rows
        parts = self.parts or 2 + (row_count >= MIN_TERTILE_ROW_COUNT) + (row_count >= MIN_QUARTILE_ROW_COUNT)
        columns = [build_levels(result, label, parts) for label in labels]
        if has_dose(result.problem):
            from htefs_plugins.designs.dose.subgroups import analyse_dose_subgroups, list_leading_modifiers

            columns = columns or [build_levels(result, label, parts) for label in list_leading_modifiers(result)]
            return analyse_dose_subgroups(result, columns, were_named=bool(labels))
        arms = range(1, len(result.prepared.arms))
        blocks = [pd.DataFrame(_estimate_levels(result, arm, levels)) for arm in arms for levels in columns]
        adjusted = adjust_p_values(np.array([block.p[0] for block in blocks]))
        blocks = [block.assign(p_interaction=p) for block, p in zip(blocks, adjusted, strict=True)]
        tests = pd.concat(block.head(1) for block in blocks).dropna(subset="p")
        table = pd.concat(blocks, ignore_index=True)

        if differing := dict.fromkeys(tests.title[tests.p_interaction < 0.05]):
            verdict = f"The effect differs by {wording.names(differing, quote='`')}"
        elif len(tests):
            verdict = f"No clear difference in the effect by {wording.names(dict.fromkeys(tests.title), quote='`')}"
        else:
            verdict = "Too few subgroups hold both arms to compare them"
        return Finding(
            "Does the effect differ between the subgroups that you named?",
            verdict,
            list(_list_notes(table, columns, len(tests))),
            table[["arm"] * (len(arms) > 1) + list(HEADINGS)],
            {"p_unadjusted": tests[["arm", "column", "p"]].to_dict("records")},
            [build_forest_plot(result, blocks, len(tests))],
            headings={"arm": "Arm"} | HEADINGS if len(arms) > 1 else HEADINGS,
        )


def _estimate_levels(result: Result, arm: int, levels: Levels) -> Iterator[dict[str, Any]]:
    comparison, count = result.comparisons[arm - 1], len(levels.names)
    codes = levels.codes if comparison is result else levels.codes[result.problem.rows_of(arm)]
    strata = Strata(comparison.problem, comparison.selection.kept, codes, count)
    p = strata.test_interaction()
    below, above = compute_interval_widening(comparison)
    limit = get_effect_limit(comparison.problem)
    controls, treated = (_estimate_arm_means(strata, arm) for arm in (CONTROL, TREATED))
    sizes = np.bincount(codes, minlength=count)
    for index, effect in enumerate(strata.effects):
        low, high = effect.interval()
        value, low, high = np.clip([effect.value, low - below, high + above], -limit, limit)
        yield {
            "arm_index": arm,
            "title": levels.title,
            "arm": result.prepared.arms[arm],
            "column": levels.label,
            "level": levels.names[index],
            "rows": sizes[index],
            "control_mean": controls[index],
            "treated_mean": treated[index],
            "effect": value,
            "low": low,
            "high": high,
            "p": p,
        }


def _estimate_arm_means(strata: Strata, arm: tuple[int, int]) -> Array:
    if not has_arm_means(strata.problem):
        return np.full(strata.level_count, np.nan)
    return np.clip([mean.value for mean in strata.estimate_means(arm)], *get_mean_range(strata.problem))


def _list_notes(table: pd.DataFrame, columns: Sequence[Levels], test_count: int) -> Iterator[str]:
    allowance = f", and allows for the {test_count} tests that were made" if test_count > 1 else ""
    yield (
        f"The p-value for interaction tests that all levels of a column have the same effect{allowance}. "
        "Go by it, and not by which intervals hold 0: a small subgroup's often does, whatever its effect."
    )
    if table.effect.isna().any():
        yield "A subgroup has no estimate if it has under ten rows, hardly any of one arm, or no sign of compliers."
    if uncertain := [levels.title for levels in columns if levels.is_timing_open]:
        yield (
            f"The subgroups of {wording.names(uncertain, quote='`')} mean something only if the treatment could not "
            "change which of them a row is in, and the data leave that open."
        )


@hookimpl
def htefs_analysis() -> type[Subgroups]:
    return Subgroups
