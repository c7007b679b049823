"""The colours and marks that the report's pictures share. Importing this does not import matplotlib."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import wording

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

    from htefs_core.data.result import Result

INK = "#1d2733"
MUTED = "#5b6776"
FAINT = "#d9dee5"
GREY = "#8b96a3"
# Okabe and Ito's colours, which readers with any colour vision can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"

ROLE_COLOURS = {
    "confounder": BLUE,
    "predictor": GREEN,
    "instrument": PURPLE,
    "uncertain": ORANGE,
    "post-treatment": RED,
    "irrelevant": GREY,
    "unusable": FAINT,
}
REFERENCE_LINE: dict[str, Any] = {"color": MUTED, "linewidth": 1, "linestyle": (0, (4, 3))}
"""The look of a line to compare with, such as the average effect."""

WIDTH = 5.0
"""Inches. A picture this wide is legible on a phone, and two fit side by side on a laptop or on paper."""
HEIGHT = 3.2
SMALL = 10

STYLE: dict[str, Any] = {
    "font.size": 11,
    "text.color": INK,
    "text.parse_math": False,
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "legend.frameon": False,
    "svg.fonttype": "none",
}


def arm_colour(place: int) -> str:
    """The colour of the arm at a place in `result.prepared.arms`. The control's is grey."""
    return (BLUE, ORANGE, GREEN, PURPLE, RED, SKY)[(place - 1) % 6] if place else GREY


def short(label: object, width: int = 22) -> str:
    """A label on one line. A long one loses its middle, since names often differ only at the end."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(label))
    tail = width // 3
    return text if len(text) <= width else f"{text[: width - tail - 1]}…{text[-tail:]}"


def column_label(result: Result, node: int, width: int = 18) -> str:
    """A column's name for a picture. A description that does not fit gives way to a name such as `wt82`."""
    name, label = wording.column(result, node), str(result.problem.label(node))
    is_mnemonic = sum(map(str.isalpha, label)) == 2
    return short(label if len(name) > width and is_mnemonic else name, width)


def as_plain_text(ax: Axes) -> Axes:
    """Make every label show as it was typed, so that `$x$` is not read as mathematics."""
    from matplotlib.text import Text

    for text in ax.findobj(Text):
        text.set_parse_math(False)
        text.set_usetex(False)
    return ax


def effect_title(result: Result, width: int = 26) -> str:
    """The title of an axis of effects. It names what they are effects on, if that fits in `width` letters."""
    quantity = wording.quantity(result).replace("the probability", "chance", 1).removeprefix("the ")
    return f"Effect on {short(quantity, width)}" if len(quantity) <= width else "Effect"


def plain_numbers(*axes: Axis) -> None:
    """Few ticks, written in full, so that no reader must spot a multiplier in a corner."""
    from matplotlib.ticker import MaxNLocator

    for axis in axes:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(lambda value, _: f"{value:,.10g}".replace("-", "−"))


def percentages(*axes: Axis) -> None:
    """Few ticks, with shares written as percentages."""
    plain_numbers(*axes)
    for axis in axes:
        axis.set_major_formatter(lambda share, _: f"{100 * share:.6g}%".replace("-", "−"))


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    """Label rows 0, 1, 2 and so on, from the top."""
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.4, -0.7)
    ax.tick_params(axis="y", length=0)
    ax.spines[["left", "top", "right"]].set_visible(False)
    plain_numbers(ax.xaxis)


def rows_height(rows: int, per_row: float = 0.3) -> float:
    """The height in inches of a picture of so many rows."""
    return max(0.9 + per_row * rows, 1.7)


def intervals_in_rows(
    ax: Axes, estimates: Any, colours: str | Sequence[str] = BLUE, rows: Sequence[float] | None = None
) -> None:
    """A dot and a bar for each (value, low, high), and a line at 0. An end that is not finite leaves the bar out."""
    import numpy as np

    values, low, high = np.asarray(estimates, dtype=float).reshape(-1, 3).T
    positions = np.arange(len(values)) if rows is None else np.asarray(rows)
    row_colours, bounded = np.broadcast_to(colours, len(values)), np.isfinite(high - low)
    ax.hlines(
        positions[bounded], low[bounded], high[bounded], row_colours[bounded].tolist(), linewidth=2.5, capstyle="round"
    )
    ax.scatter(values, positions, 64, row_colours.tolist(), edgecolors="white", zorder=3)
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    ax.margins(x=0.12)


def write(ax: Axes, text: str, at: tuple[float, float], offset: tuple[float, float] = (0, 0), **style: Any) -> None:
    """One line of small text, `offset` points from a place in the data."""
    from matplotlib.transforms import offset_copy

    place = offset_copy(ax.transData, ax.get_figure(root=True), *offset, units="points")
    ax.text(*at, text, transform=place, **{"ha": "center", "va": "center", "fontsize": SMALL, **style})


def legend_above(ax: Axes, **options: Any) -> None:
    """A legend over the axes, where it covers no mark."""
    spacing = {"handlelength": 1.3, "handletextpad": 0.5, "columnspacing": 1.1, "borderaxespad": 0.1}
    ax.legend(
        **{"ncols": 2, **options}, loc="lower right", bbox_to_anchor=(1, 1), fontsize=SMALL, frameon=False, **spacing
    )
