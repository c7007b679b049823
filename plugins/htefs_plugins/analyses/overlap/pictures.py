"""The arms' propensities, and their standardized mean differences."""

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from htefs_core import Array, Problem, Result, drawing, wording
from htefs_plugins.shared.chunking import sum_chunks
from htefs_plugins.shared.nuisance import Scores

from .balance import LARGE_SMD, SMALL_SMD

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MIN_BARS, MAX_BARS, ROWS_PER_BAR = 10, 40, 10


def draw_propensities(problem: Problem, scores: Scores, ax: Axes) -> None:
    """The treated above the line and the control below."""
    treated = problem.treatment == 1
    bars = int(np.clip(min(treated.sum(), (~treated).sum()) // ROWS_PER_BAR, MIN_BARS, MAX_BARS))

    def count_rows(rows: slice) -> list[Array]:
        cells = (bars * scores.propensity[rows]).astype(np.intp).clip(max=bars - 1) + bars * treated[rows]
        weights = None if problem.weights is None else problem.weights[rows]
        return [np.bincount(cells, item, 2 * bars).reshape(2, bars) for item in (None, weights)]

    sizes, weights = sum_chunks(count_rows, problem.n_rows, 1)
    shares = list(map(_merge_small_bars, sizes, weights / weights.sum(axis=1, keepdims=True), strict=False))
    for arm, name, colour, sign in ((1, "treated", drawing.BLUE, 1), (0, "control", drawing.ORANGE, -1)):
        ax.stairs(sign * shares[arm], np.linspace(0, 1, bars + 1), fill=True, color=colour, alpha=0.8, label=name)
    for end, bound in enumerate(scores.overlap_bounds):
        ax.axvspan(end, bound, color=drawing.FAINT, alpha=0.6, linewidth=0, zorder=0)
    ax.set_xlim(0, 1)
    ax.set_xlabel("Propensity score")
    ax.set_ylabel("Share of the arm")
    drawing.percentages(ax.xaxis, ax.yaxis)
    ax.yaxis.set_major_formatter(lambda share, _: f"{abs(share):.0%}")
    drawing.legend_above(ax)


def _merge_small_bars(sizes: Array, shares: Array) -> Array:
    """Bars of few rows are joined with their neighbours. Leaving them out would show gaps where the arms overlap."""
    filled = np.flatnonzero(sizes)
    cuts, rows, merged = [filled[0]], 0, np.zeros(len(sizes))
    for bar in filled:
        rows += sizes[bar]
        if min(rows, sizes[bar + 1 :].sum()) >= wording.MIN_DISPLAYED_ROWS:
            cuts, rows = [*cuts, bar + 1], 0
    for start, stop in pairwise([*cuts, filled[-1] + 1]):
        merged[start:stop] = shares[start:stop].mean()
    return merged


def draw_balance(result: Result, balance: pd.DataFrame, is_weighted: bool, ax: Axes) -> None:
    rows, raw, weighted = np.arange(len(balance)), balance.raw_gap.to_numpy(), balance.gap.to_numpy()
    drawing.name_rows(ax, [drawing.column_label(result, node, 18) for node in balance.index])
    ax.tick_params(axis="y", pad=7)
    ax.axvspan(0, SMALL_SMD, color=drawing.FAINT, alpha=0.6, linewidth=0, zorder=0)
    if is_weighted:
        ax.hlines(rows, raw, weighted, color=drawing.GREY, linewidth=1)
        ax.plot(raw, rows, "o", color=drawing.GREY, markerfacecolor="white", label="as they are", clip_on=False)
    ax.plot(weighted, rows, "o", color=drawing.BLUE, label="weighted", clip_on=False)
    ax.set_xlim(0, max(LARGE_SMD, 1.08 * max(raw.max(), weighted.max())))
    ax.set_xlabel("Standardized mean difference")
    if is_weighted:
        drawing.legend_above(ax)
