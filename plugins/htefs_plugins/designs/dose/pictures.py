"""The marks that the pictures of a dose share."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from htefs_core import OUTCOME, TREATMENT, Array, Result, drawing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

HISTOGRAM_BIN_COUNT, HISTOGRAM_HEIGHT = 30, 0.12


def draw_curve(axes: Axes, curve: pd.DataFrame, colour: str = drawing.BLUE, label: str | None = None) -> None:
    """`curve` has the columns dose, mean, low and high."""
    axes.fill_between(curve["dose"], curve["low"], curve["high"], color=colour, alpha=0.15, linewidth=0)
    axes.plot(curve["dose"], curve["mean"], color=colour, linewidth=2, label=label)


def draw_dose_histogram(axes: Axes, doses: Array, support: tuple[float, float]) -> None:
    """Along the bottom of the axes, below what has been drawn."""
    counts, edges = np.histogram(doses, HISTOGRAM_BIN_COUNT, support)
    low, high = axes.get_ylim()
    axes.set_ylim(low - 1.2 * HISTOGRAM_HEIGHT * (high - low), high)
    heights = HISTOGRAM_HEIGHT * counts / counts.max()
    axes.stairs(heights, edges, fill=True, color=drawing.FAINT, transform=axes.get_xaxis_transform())


def label_axes(axes: Axes, result: Result, prefix: str = "Mean") -> None:
    axes.set_xlabel(drawing.column_label(result, TREATMENT, 40))
    axes.set_ylabel(f"{prefix} {drawing.column_label(result, OUTCOME, 22)}")
    drawing.plain_numbers(axes.xaxis, axes.yaxis)
