"""Whether the trends of a difference in differences were parallel before the treatment."""

from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np
import pandas as pd
from attrs import frozen

from htefs_core import OUTCOME, Array, Finding, NotApplicable, Picture, Result, drawing, hookimpl, supports, wording

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ALPHA = 0.05
MAX_TICKS = 6


class _HasLevels(Protocol):
    """The codec of a text column."""

    kind: str
    levels: tuple[str, ...]
    table: Array


@frozen
class Trends:
    """The treated units' outcome by period, beside what parallel trends imply, and a test of the earlier periods."""

    order: ClassVar = 14
    across_arms: ClassVar = True

    def analyse(self, result: Result) -> Finding:
        facts = result.prepared.facts.get("trends")
        if facts is None:
            raise NotApplicable("The study is not a difference in differences.")
        table = pd.DataFrame({"period": _get_period_names(result), "rows": facts["rows"].astype(int)})
        table = table.assign(treated_share=facts["treated"], observed=facts["observed"], expected=facts["expected"])
        table = table[table.rows >= wording.MIN_DISPLAYED_ROWS].reset_index(drop=True)
        drift, numbers, is_divergent = facts["drift"], {}, False
        check = "which one untreated period cannot check"
        if drift is not None:
            low, high = drift.interval(ALPHA)
            numbers, is_divergent = {"drift": {"value": drift.value, "low": low, "high": high}}, not low <= 0 <= high
            check = (
                f"{'but they were not parallel' if is_divergent else 'and they look parallel'} before the treatment: "
                f"the gap changed by {wording.effect(result, drift.value, signed=True)} a period "
                f"(95% interval {wording.interval(result, low, high)})"
            )
        draw = partial(
            _draw_trends, table=table, period=str(facts["period label"]), outcome=wording.column(result, OUTCOME)
        )
        caption = "The mean outcome of the units that are treated at some time, and what it would have been untreated."
        return Finding(
            "Were the trends parallel?",
            f"The effect rests on parallel trends, {check}",
            [f"Without the treatment, each value of `{facts['unit']}` is taken to have changed as the others did."],
            table,
            numbers,
            [Picture(draw, caption, name="trends")] if len(table) > 1 else [],
            is_warning=is_divergent,
            headings={"period": "Period", "rows": "Rows", "treated_share": "Treated"}
            | {"observed": "Mean outcome", "expected": "Without the treatment"},
        )


def _get_period_names(result: Result) -> list[str]:
    facts = result.prepared.facts["trends"]
    codec: Any = result.prepared.encoder.codecs[facts["period"]]
    if supports(codec, _HasLevels):
        get_level_index = codec.table[:, 0].tolist().index if codec.kind == "binary" else int
        return [codec.levels[get_level_index(time)] for time in facts["times"]]
    zero, one = codec.zero_and_one
    times = zero + (one - zero) * facts["times"]
    return [str(np.datetime64(int(time), "D")) if codec.is_date else f"{time:.10g}" for time in times]


def _draw_trends(ax: Axes, table: pd.DataFrame, period: str, outcome: str) -> None:
    ax.plot(table.expected, color=drawing.GREY, linestyle="--", marker="o", markersize=4, label="Without the treatment")
    ax.plot(table.observed, color=drawing.BLUE, linewidth=2, marker="o", markersize=4, label="Observed")
    ticks = table.period[:: -(-len(table) // MAX_TICKS)]
    ax.set_xticks(ticks.index, [drawing.short(name, 10) for name in ticks])
    ax.set(xlabel=drawing.short(period, 40), ylabel=drawing.short(outcome, 26))
    drawing.plain_numbers(ax.yaxis)
    drawing.legend_above(ax)


@hookimpl
def htefs_analysis() -> type[Trends]:
    return Trends
