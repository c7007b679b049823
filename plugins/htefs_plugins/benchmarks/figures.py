"""The plots of a study's report."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from htefs_core.data.problem import Array
from htefs_core.drawing import BLUE, FAINT, GREY, INK, ORANGE, short

LABEL_WIDTH = 40


def find_indistinct_groups(differ: Array) -> list[tuple[int, int]]:
    """Return the first and last index of each maximal range of methods, by rank, of which no two differ."""
    groups: list[tuple[int, int]] = []
    for first in range(len(differ)):
        last = max(end for end in range(first, len(differ)) if not differ[first : end + 1, first : end + 1].any())
        if last > first and (not groups or last > groups[-1][1]):
            groups.append((first, last))
    return groups


def plot_mean_ranks(ax: Axes, ranks: pd.Series, groups: Sequence[tuple[int, int]]) -> None:
    """`ranks` are the sorted mean ranks. The better half is named on the left, and the rest on the right."""
    count, values = len(ranks), ranks.to_list()
    top = 0.9 + 0.4 * len(groups)
    for index, (label, rank) in enumerate(ranks.items()):
        on_left = index < count / 2
        depth, edge = (top + index, 1) if on_left else (top + count - 1 - index, count)
        ax.plot([rank, rank, edge], [0, depth, depth], color=GREY, linewidth=1, clip_on=False)
        name = short(label, LABEL_WIDTH)
        text, side, offset = (f"{name}  {rank:.2f}", "right", -6) if on_left else (f"{rank:.2f}  {name}", "left", 6)
        ax.annotate(text, (edge, depth), (offset, 0), textcoords="offset points", ha=side, va="center")
    for level, (first, last) in enumerate(groups):
        ax.plot([values[first], values[last]], [0.5 + 0.4 * level] * 2, color=BLUE, linewidth=4, clip_on=False)
    ax.set(xlim=(1, count), ylim=(top + math.ceil(count / 2) - 0.5, 0), yticks=[])
    ax.set_xlabel("mean rank")
    ax.xaxis.set(ticks_position="top", label_position="top", major_locator=MaxNLocator(integer=True))
    ax.spines[:].set_visible(False)
    ax.spines["top"].set_visible(True)


def plot_error_against_time(ax: Axes, errors: pd.Series, seconds: pd.Series) -> None:
    """A numbered point for each method, with the names in a key, since many points would hide their labels."""
    for number, label in enumerate(errors.index, 1):
        point = (max(seconds[label], 1e-5), errors[label])
        ax.plot(*point, "o", color=BLUE, markersize=15, markeredgecolor="white", zorder=-2 * number)
        ax.annotate(str(number), point, color="white", ha="center", va="center", size=9, zorder=1 - 2 * number)
        ax.plot([], [], " ", label=f"{number}  {short(label, LABEL_WIDTH)}")
    ax.set(xlabel="median CPU seconds", ylabel=short(errors.name), xscale="log")
    _set_error_scale(ax, "y", errors)
    _set_plain_ticks(ax, "x")
    ax.margins(0.08)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), handlelength=0, labelspacing=0.35)


def plot_errors(ax: Axes, errors: dict[str, pd.Series], name: str) -> None:
    style = {"whis": (5, 95), "showfliers": False, "patch_artist": True, "widths": 0.6}
    colours = {"boxprops": {"facecolor": FAINT, "edgecolor": GREY}, "medianprops": {"color": INK}}
    ax.boxplot(list(errors.values()), orientation="horizontal", **style, **colours)  # type: ignore[arg-type]
    ax.set_yticks(range(1, len(errors) + 1), [short(label, LABEL_WIDTH) for label in errors])
    ax.invert_yaxis()
    ax.set_xlabel(short(name))
    _set_error_scale(ax, "x", pd.concat(errors.values()))


def plot_means(ax: Axes, means: pd.Series) -> None:
    bars = ax.barh(range(len(means)), means, color=ORANGE)
    ax.bar_label(bars, fmt="{:.2g}", padding=4)
    ax.set_yticks(range(len(means)), [short(label, LABEL_WIDTH) for label in means.index])
    ax.invert_yaxis()
    ax.set_xlabel(f"mean {short(means.name)}")
    ax.margins(x=0.1)


def _set_error_scale(ax: Axes, axis: str, errors: pd.Series) -> None:
    if errors.min() > 0 and errors.max() > 10 * errors.min():
        ax.set(**{f"{axis}scale": "log"})
        _set_plain_ticks(ax, axis)


def _set_plain_ticks(ax: Axes, axis: str) -> None:
    """Write a log axis without mathematical text, which the report shows as typed."""
    ticks = getattr(ax, f"{axis}axis")
    low, high = np.log10(ticks.get_data_interval())
    if high - low < 2.5:
        ticks.get_major_locator().set_params(subs=(1, 2, 5))
    ticks.set_major_formatter("{x:g}")
    ticks.set_minor_formatter("")
