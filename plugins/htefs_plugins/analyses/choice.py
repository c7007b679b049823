"""What the choice of columns did to the average effect."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd
from attrs import frozen

from htefs_core import Finding, Picture, Result, drawing, hookimpl, wording
from htefs_plugins.shared.diagnostics.influence import compute_effect_shifts, estimate_least_squares_effect

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_BAR_COUNT = 8
OWN, KEPT, ALL, NONE = "This model", "Kept columns", "All columns", "No columns"


@frozen
class Choice:
    """The average effect beside least squares on the kept columns, on all and on none, and each dropped one's shift."""

    order: ClassVar = 50

    def analyse(self, result: Result) -> Finding:
        problem, kept, all_columns = result.problem, result.selection.kept, tuple(sorted(result.problem.columns))
        # Where two of these sets are the same, the later name stands.
        names = {kept: KEPT, all_columns: ALL, (): NONE}
        fits = {columns: estimate_least_squares_effect(problem, columns) for columns in names}
        rows = [(OWN, result.ate, *result.ate_interval())]
        rows += [(names[columns], fit.value, *fit.interval()) for columns, fit in fits.items()]
        table = pd.DataFrame(rows, columns=["columns", "effect", "low", "high"])
        shifts, with_kept, with_all = compute_effect_shifts(problem, kept), fits[kept], fits[all_columns]

        mattered = abs(with_all.value - with_kept.value) > with_kept.standard_error
        own, kept_text, all_text = (wording.effect(result, x) for x in (result.ate, with_kept.value, with_all.value))
        caption = "The average effect and its 95% interval. The rows below the first are plain least squares."
        draw = partial(_draw_averages, result, table, drawing.RED if mattered else drawing.GREY)
        pictures = [Picture(draw, caption, drawing.rows_height(len(table), 0.5), name="effect_comparison")]
        verdict = "No usable column was dropped"
        sentences = ["No usable column was dropped, so the answer is the one with all columns."]
        if shifts:
            verdict = f"Yes, a regression on all columns would give {all_text}"
            if not mattered:
                verdict = f"Little: a regression gives {all_text} on all columns, and {kept_text} on the kept ones"
            sentences = [
                f"Adjusting for all {wording.count(len(all_columns), 'usable column')} would have given {all_text}, "
                f"against {own} from this model, which keeps {len(kept) or 'none'}."
            ]
            caption = "How far the least-squares effect moves when one dropped column joins the kept ones."
            draw = partial(_draw_shifts, result, dict(list(shifts.items())[:MAX_BAR_COUNT]), with_kept.standard_error)
            pictures.append(Picture(draw, caption, name="column_shifts"))
        if abs(result.ate - with_kept.value) > with_kept.standard_error:
            sentences.append(
                f"Least squares on the kept columns gives {kept_text}, so the method matters too: least squares "
                "assumes straight lines, and counts most the rows whose treatment is hardest to predict."
            )
        if later := [node for node in shifts if _get_role(result, node) == "post-treatment"]:
            sentences.append(
                f"The model drops {wording.columns(result, later, 5)} as post-treatment: adjusting for something that "
                "the treatment changes removes or distorts part of the effect."
            )
        if np.isinf(with_all.standard_error):
            sentences.append("The figure for all columns has no interval: together they give the treatment away.")
        by_label = {str(problem.label(node)): shift for node, shift in shifts.items()}
        numbers = {"all_columns_ate": with_all.value, "shifts": by_label}
        return Finding("Did the choice of columns matter?", verdict, sentences, table, numbers, pictures, headings={})


def _get_role(result: Result, node: int) -> str:
    verdict = result.selection.verdicts.get(node)
    return "uncertain" if verdict is None else verdict.role


def _draw_averages(result: Result, table: pd.DataFrame, all_columns_colour: str, ax: Axes) -> None:
    colours = {OWN: drawing.BLUE, ALL: all_columns_colour}
    drawing.name_rows(ax, list(table["columns"]))
    row_colours = [colours.get(name, drawing.GREY) for name in table["columns"]]
    drawing.intervals_in_rows(ax, table[["effect", "low", "high"]], row_colours)
    background = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
    for row, effect in enumerate(table.effect):
        drawing.write(ax, wording.effect(result, effect), (effect, row), (0, 11), bbox=background)
    ax.set_xlabel(drawing.effect_title(result))


def _draw_shifts(result: Result, shifts: Mapping[int, float], standard_error: float, ax: Axes) -> None:
    from matplotlib.patches import Patch

    roles = [_get_role(result, node) for node in shifts]
    drawing.name_rows(ax, [drawing.column_label(result, node, 18) for node in shifts])
    ax.barh(range(len(shifts)), list(shifts.values()), 0.65, color=[drawing.ROLE_COLOURS[role] for role in roles])
    ax.axvline(0, color=drawing.GREY, linewidth=0.8)
    for row, shift in enumerate(shifts.values()):
        drawing.write(ax, wording.effect(result, shift, signed=True), (max(shift, 0), row), (4, 0), ha="left")
    # The axis spans at least the estimate's own error, so that trifling shifts look trifling.
    error = standard_error if np.isfinite(standard_error) else 0.0
    low, high = min(*shifts.values(), -error), max(*shifts.values(), error)
    if low < high:
        ax.set_xlim(low - 0.03 * (high - low), high + 0.25 * (high - low))
    ax.set_ylim(bottom=max(len(shifts), 4) - 0.4)
    ax.set_xlabel("Change in the effect, if kept")
    keys = [Patch(color=drawing.ROLE_COLOURS[role], label=wording.format_role(role)) for role in dict.fromkeys(roles)]
    drawing.legend_above(ax, handles=keys)


@hookimpl
def htefs_analysis() -> type[Choice]:
    return Choice
