"""The forest plot of a trial paper: a line for each subgroup, with its figures beside it."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from attrs import evolve, field, frozen

from htefs_core import Array, Picture, Result, analyse, drawing, wording

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_LEVEL_COUNT = 30
HEADINGS = ("Subgroup", "Rows", "Control", "Treated", "", "Effect (95% interval)", "p for\ninteraction")
PLOT_COLUMN = HEADINGS.index("")
FONT_SIZE = 9
# In inches.
LINE_HEIGHT, CHARACTER_WIDTH, GUTTER, PLOT_WIDTH = 0.25, 0.075, 0.15, 2.2


def _pad_texts(texts: Sequence[str]) -> tuple[str, ...]:
    return (*texts, *[""] * (len(HEADINGS) - len(texts)))


@frozen
class Line:
    texts: tuple[str, ...] = field(converter=_pad_texts)
    is_heading: bool = False
    estimate: Array = field(factory=lambda: np.full(3, np.nan))
    share: float = 0
    """Of the arm's rows, which sets the size of the mark."""
    arm: int = 1


def build_forest_plot(result: Result, blocks: Sequence[pd.DataFrame], test_count: int) -> Picture:
    """`blocks` has a table of levels for each arm and column."""
    lines = list(_build_lines(result, blocks))
    caption = (
        "The effect in each subgroup, with its 95% interval, beside the mean that each arm would have. A square's "
        "area follows the number of rows, and the dashed line is the average effect."
    )
    if test_count > 1:
        caption += f" The p-values allow for {test_count} tests (Holm-Šidák)."
    height = 1.1 + LINE_HEIGHT * len(lines)
    return Picture(partial(_draw_forest, result, lines), caption, height, float(_compute_widths(lines).sum()), "forest")


def _build_lines(result: Result, blocks: Sequence[pd.DataFrame]) -> Iterator[Line]:
    unit = 100 if result.problem.is_probability else 1
    scale = unit * np.nanmax(
        [*pd.concat(blocks).effect.abs(), *(abs(comparison.ate) for comparison in result.comparisons)]
    )

    def build_line(name: str, rows: int, means: Sequence[float], estimate: Sequence[float], arm: int) -> Line:
        values = unit * np.array(estimate)
        shown = [
            "" if np.isnan(mean) else _format_number(mean, scale) if unit == 1 else f"{mean:.1%}" for mean in means
        ]
        effect = "{} ({} to {})".format(*(_format_number(value, scale) for value in values))
        texts = (name, f"{rows:,}", *shown, "", "no estimate" if np.isnan(values[0]) else effect)
        return Line(texts, False, values, rows / result.comparisons[arm - 1].problem.n_rows, arm)

    for arm, comparison in enumerate(result.comparisons, 1):
        name, overall = drawing.short(comparison.prepared.arms[1]), analyse(comparison, "headline").numbers
        means = [overall[mean]["value"] if mean in overall else np.nan for mean in ("control_mean", "treated_mean")]
        overall_line = build_line(
            "All rows" if comparison is result else name,
            comparison.problem.n_rows,
            means,
            (comparison.ate, *comparison.ate_interval()),
            arm,
        )
        yield evolve(overall_line, is_heading=True)
        for levels in (block for block in blocks if block.arm_index[0] == arm):
            p_values = [wording.p_value(p) for p in levels.p_interaction.head(1).dropna()]
            yield Line((drawing.short(levels.title[0], 38), *[""] * 5, *p_values), True, arm=arm)
            for level in levels.nlargest(MAX_LEVEL_COUNT, "rows").sort_index().itertuples():
                means, estimate = [level.control_mean, level.treated_mean], (level.effect, level.low, level.high)
                yield build_line(f"   {drawing.short(level.level, 30)}", level.rows, means, estimate, arm)
            if len(levels) > MAX_LEVEL_COUNT:
                yield Line((f"   and {len(levels) - MAX_LEVEL_COUNT} smaller",), arm=arm)


def _format_number(value: float, scale: float) -> str:
    return wording.number(value, scale).replace("-", "−")


def _compute_widths(lines: Sequence[Line]) -> Array:
    """Of each column, in inches. One with nothing in it has none."""
    character_counts = np.array([[len(text) for text in line.texts] for line in lines]).max(axis=0)
    headings = [max(map(len, heading.split("\n"))) for heading in HEADINGS]
    widths = np.where(character_counts, np.maximum(character_counts, headings) * CHARACTER_WIDTH + GUTTER, 0)
    widths[PLOT_COLUMN] = PLOT_WIDTH + GUTTER
    return widths


def _draw_forest(result: Result, lines: Sequence[Line], page: Axes) -> None:
    limits, widths = (len(lines) - 0.4, -0.7), _compute_widths(lines)
    ends = widths.cumsum()
    page.set(xlim=(0, ends[-1]), ylim=limits)
    page.set_axis_off()
    for column in np.flatnonzero(widths):
        x = ends[column] if column else 0
        style: dict[str, Any] = {"ha": "right" if column else "left", "fontsize": FONT_SIZE}
        drawing.write(page, HEADINGS[column], (x, limits[1]), (0, 2), va="bottom", color=drawing.MUTED, **style)
        for row, line in enumerate(lines):
            if text := line.texts[column]:
                drawing.write(page, text, (x, row), weight="bold" if line.is_heading and not column else None, **style)
    starts = [row - 0.5 for row, line in enumerate(lines) if line.is_heading]
    page.hlines(starts, 0, ends[-1], drawing.FAINT, linewidth=0.8)

    ax = page.inset_axes(((ends[PLOT_COLUMN] - PLOT_WIDTH) / ends[-1], 0, PLOT_WIDTH / ends[-1], 1))
    _draw_estimates(ax, lines)
    ax.set(ylim=limits, yticks=[], facecolor="none")
    ax.spines[["left", "top", "right"]].set_visible(False)
    drawing.plain_numbers(ax.xaxis)
    ax.tick_params(labelsize=FONT_SIZE)
    points = ", in percentage points" if result.problem.is_probability else ""
    ax.set_xlabel(drawing.effect_title(result, 50) + points, fontsize=FONT_SIZE)
    drawing.as_plain_text(page)


def _draw_estimates(ax: Axes, lines: Sequence[Line]) -> None:
    values, low, high = np.array([line.estimate for line in lines]).T
    # One tiny subgroup must not squeeze the rest: its interval ends in an arrow.
    margin = np.nan_to_num(2 * np.nanmedian(high - low), posinf=np.nanmax(np.abs(values)))
    left = min(0, max(np.nanmin(low), np.nanmin(values) - margin))
    right = max(0, min(np.nanmax(high), np.nanmax(values) + margin))
    ax.set_xlim(left - (right - left) / 20, right + (right - left) / 20)
    ax.axvline(0, color=drawing.GREY, linewidth=0.8)
    rows, colours = np.arange(len(lines)), np.array([drawing.arm_colour(line.arm) for line in lines])
    parts = np.array([not line.is_heading for line in lines]) & ~np.isnan(values)
    ax.hlines(rows[parts], low[parts].clip(left), high[parts].clip(max=right), colours[parts].tolist(), linewidth=1.3)
    sizes = np.array([max(110 * line.share, 8) for line in lines])
    ax.scatter(values[parts], rows[parts], sizes[parts], colours[parts], marker="s", linewidths=0)
    for end, beyond, marker in ((left, low < left, "<"), (right, high > right, ">")):
        ax.scatter(np.full(beyond.sum(), end), rows[beyond], 16, colours[beyond], marker=marker)
    for row in np.flatnonzero(~parts & ~np.isnan(values)).tolist():
        corners = np.clip([low[row], values[row], high[row], values[row]], left, right)
        ax.fill(corners, row + np.array([0, 0.3, 0, -0.3]), color=colours[row])
        last = max(index for index, line in enumerate(lines) if line.arm == lines[row].arm)
        ax.plot([values[row]] * 2, [row, last + 0.5], **drawing.REFERENCE_LINE, zorder=0)
