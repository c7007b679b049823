"""How the effect differs between rows. No bar stands for fewer than ten, and no axis ends at a row's own value."""

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from htefs_core import Array, InputError, drawing, wording
from htefs_plugins.shared.diagnostics.bins import bin_column

from .curves import Curve, RowEffects

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MIN_BIN_COUNT, MAX_BIN_COUNT, ROWS_PER_BIN = 5, 20, 120
MAX_BAR_COUNT, ROWS_PER_BAR = 30, 40


def draw_line(coarse: Curve, ax: Axes) -> None:
    from matplotlib.ticker import MaxNLocator

    effects, node = coarse.effects, coarse.bins.node
    result, values = effects.result, effects.result.problem.values(node)[effects.rows]
    fine = Curve(
        effects, bin_column(result, node, int(np.clip(len(values) // ROWS_PER_BIN, MIN_BIN_COUNT, MAX_BIN_COUNT)))
    )
    is_value_bin = _mask_value_bins(fine)
    positions, predicted, low, high = (
        fine.compute_means(array) for array in (values, effects.predicted, *effects.intervals)
    )
    ax.fill_between(
        positions[is_value_bin], low[is_value_bin], high[is_value_bin], color=drawing.BLUE, alpha=0.18, linewidth=0
    )
    ax.plot(positions[is_value_bin], predicted[is_value_bin], color=drawing.BLUE, linewidth=2, marker="o", markersize=3)
    centres, (measured, low, high) = (
        coarse.compute_means(values)[_mask_value_bins(coarse)],
        _tabulate_estimates(coarse)[:, _mask_value_bins(coarse)],
    )
    ax.plot(centres, measured, "D", color=drawing.INK, markersize=4)
    if not is_value_bin.all():
        ax.axhline(predicted[-1], color=drawing.ORANGE, linestyle=":", label="rows with no value")
        drawing.legend_above(ax)
    ax.axhline(result.ate, **drawing.REFERENCE_LINE)
    ax.axhline(0, color=drawing.GREY, linewidth=0.8, zorder=0)
    # One wide interval must not flatten the curve, so the axis grows by at most half for them.
    bottom, top = ax.get_ylim()
    margin = (top - bottom) / 4
    ax.vlines(centres, low, high, color=drawing.INK, linewidth=1)
    ax.set_ylim(np.clip(ax.get_ylim(), bottom - margin, top + margin).tolist())
    _draw_strip(ax, values[~result.problem.gaps(node)[effects.rows]])
    ax.set_xlabel(drawing.column_label(result, node, 40))
    ax.set_ylabel(drawing.effect_title(result, 20))
    drawing.plain_numbers(ax.yaxis)
    # Dates and large numbers are long, so they get fewer ticks.
    is_long = len(wording.value(result, node, round(positions[is_value_bin][-1]))) > 6
    ax.xaxis.set_major_locator(MaxNLocator(3 if is_long else 5, steps=[1, 2, 5, 10], integer=not (values % 1).any()))
    ax.xaxis.set_major_formatter(lambda value, _: wording.value(result, node, value))


def draw_levels(curve: Curve, ax: Axes) -> None:
    effects, result = curve.effects, curve.effects.result
    names = [f"{drawing.short(name, 16)} ({share:.0%})" for name, share in zip(curve.names, curve.shares, strict=True)]
    drawing.name_rows(ax, names)
    drawing.intervals_in_rows(
        ax, np.transpose([curve.compute_means(array) for array in (effects.predicted, *effects.intervals)])
    )
    rows, (measured, low, high) = np.arange(len(names)) + 0.3, _tabulate_estimates(curve)
    ax.hlines(rows, low, high, color=drawing.INK, linewidth=1)
    ax.plot(measured, rows, "D", color=drawing.INK, markersize=4)
    ax.axvline(result.ate, **drawing.REFERENCE_LINE)
    ax.set_xlabel(drawing.effect_title(result, 20))
    ax.set_title(drawing.column_label(result, curve.bins.node, 30), loc="left", fontsize=11)


def draw_distribution(effects: RowEffects, ax: Axes) -> None:
    predicted, rows = effects.predicted, len(effects.rows)
    tail = min(max(0.005, wording.MIN_DISPLAYED_ROWS / rows), 0.25)
    low, high = np.quantile(predicted, [tail, 1 - tail])
    shown = predicted.clip(low, high) if low < high else predicted
    sizes, edges = np.histogram(shown, int(np.clip(rows // ROWS_PER_BAR, 3, MAX_BAR_COUNT)))
    shares = np.histogram(shown, edges, weights=effects.weights / effects.weights.sum())[0]
    ax.stairs(shares * (sizes >= wording.MIN_DISPLAYED_ROWS), edges, fill=True, color=drawing.BLUE, alpha=0.75)
    ax.axvline(effects.result.ate, **drawing.REFERENCE_LINE)
    ax.set_xlabel(drawing.effect_title(effects.result))
    ax.set_ylabel("Share of rows")
    drawing.plain_numbers(ax.xaxis)
    drawing.percentages(ax.yaxis)


def _mask_value_bins(curve: Curve) -> Array:
    """Which of the shown bins hold values, and not the missing ones."""
    assert curve.bins.cuts is not None
    return np.flatnonzero(curve.shown) <= len(curve.bins.cuts)


def _tabulate_estimates(curve: Curve) -> Array:
    """The values, the low ends and the high ends; NaN where the rows allow no doubly robust scores."""
    with suppress(InputError):
        return np.transpose([(mean.value, *mean.interval()) for mean in curve.estimate_effects()])
    return np.full((3, curve.shown.sum()), np.nan)


def _draw_strip(ax: Axes, values: Array) -> None:
    """A low histogram along the bottom. Whole numbers get bars of a whole width, which would otherwise look ragged."""
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    start, step = left, (right - left) / np.clip(len(values) // ROWS_PER_BAR, 3, MAX_BAR_COUNT)
    if not (values % 1).any():
        start, step = np.floor(left) - 0.5, np.ceil(step)
    edges = start + step * np.arange(np.ceil((right - start) / step) + 1)
    sizes, height = np.histogram(values, edges)[0], 0.12 * (top - bottom)
    heights = height * sizes * (sizes >= wording.MIN_DISPLAYED_ROWS) / (sizes.max() or 1)
    ax.stairs(bottom - height + heights, edges, baseline=bottom - height, fill=True, color=drawing.FAINT)
    ax.axis((left, right, bottom - height, top))
