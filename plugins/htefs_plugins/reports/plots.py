"""The report's pictures. Each takes a fitted model or a Result, and optional matplotlib axes, and returns the axes.

Where a picture does not apply to a fit, the axes hold a sentence that says why. With several arms, pass one of
`model.result_.comparisons`.
"""

import textwrap
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from htefs_core.errors import NotApplicable
from htefs_core.pipeline.analyses import analyse
from htefs_core.plugin_api.finding import Picture

from . import drawing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "balance",
    "calibration",
    "causal_graph",
    "column_shifts",
    "draw",
    "effect_by",
    "effect_comparison",
    "effect_distribution",
    "overlap",
    "qini",
    "sensitivity",
    "subgroup_plane",
    "subgroup_tree",
]


def draw(model: Any, analysis: Any, picture: str | None = None, ax: Axes | None = None) -> Axes:
    """A picture of any analysis, by its name; by default the first.

    Args:
        model: A fitted model, or a Result.
        analysis: A name, or a name with parameters, such as `{"name": "subgroups", "by": ["sex"]}`.
        picture: The `name` of one of the finding's pictures.
        ax: Where to draw. By default, on a new pyplot figure.
    """
    try:
        finding = analyse(model, analysis)
    except NotApplicable as reason:
        chosen = _build_text_picture(str(reason))
    else:
        matches = (candidate for candidate in finding.pictures if picture in (None, candidate.name))
        chosen = next(matches, _build_text_picture(f"There is no such picture for this fit. {finding.verdict}."))
    if ax is None:
        from matplotlib import pyplot

        size = chosen.width or drawing.WIDTH, chosen.height or drawing.HEIGHT
        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    chosen.draw(ax)
    return drawing.as_plain_text(ax)


def effect_comparison(model: Any, ax: Axes | None = None) -> Axes:
    """The model's average effect, beside least squares on the kept columns, on all columns and on none."""
    return draw(model, "choice", "effect_comparison", ax)


def column_shifts(model: Any, ax: Axes | None = None) -> Axes:
    """How far keeping each dropped column would have moved the average effect, for those that move it most."""
    return draw(model, "choice", "column_shifts", ax)


def causal_graph(model: Any, ax: Axes | None = None) -> Axes:
    """The columns nearest to the treatment and the outcome, coloured by role. Dropped ones have a dashed edge."""
    return draw(model, "graph", "causal_graph", ax)


def effect_by(model: Any, ax: Axes | None = None, *, column: Hashable | None = None) -> Axes:
    """The effect against one kept column: the model's with its band, and in black as measured without the model.

    The default column is the modifier that moves the effect most.
    """
    return draw(model, {"name": "modifiers", "column": column}, "effect_by", ax)


def effect_distribution(model: Any, ax: Axes | None = None) -> Axes:
    """A histogram of the effects predicted for the fitted rows."""
    return draw(model, "modifiers", "effect_distribution", ax)


def subgroup_tree(model: Any, ax: Axes | None = None) -> Axes:
    """The subgroups that differ most, two splits deep, each with its effect and 95% interval."""
    return draw(model, "tree", "subgroup_tree", ax)


def subgroup_plane(model: Any, ax: Axes | None = None, *, columns: tuple[Hashable, Hashable] | None = None) -> Axes:
    """The tree's subgroups in the plane of two kept columns. The default is the first two that the tree splits on."""
    return draw(model, {"name": "tree", "columns": columns}, "subgroup_plane", ax)


def calibration(model: Any, ax: Axes | None = None) -> Axes:
    """The effect observed in held-out rows against that predicted for them, in bins of the prediction."""
    return draw(model, "ranking", "calibration", ax)


def qini(model: Any, ax: Axes | None = None) -> Axes:
    """What treating the top of the ranking gains over treating as many rows at random, on held-out rows."""
    return draw(model, "ranking", "qini", ax)


def overlap(model: Any, ax: Axes | None = None) -> Axes:
    """Each arm's histogram of the propensity score, the treated above the line and the control below."""
    return draw(model, "overlap", "overlap", ax)


def balance(model: Any, ax: Axes | None = None) -> Axes:
    """The standardized mean difference in the columns that differ most, before and after weighting."""
    return draw(model, "overlap", "balance", ax)


def sensitivity(model: Any, ax: Axes | None = None) -> Axes:
    """The strengths of a hidden confounder that would erase the effect, beside those of the kept columns."""
    return draw(model, "sensitivity", "sensitivity", ax)


def _build_text_picture(text: str) -> Picture:
    def write_text(ax: Axes) -> None:
        ax.set_axis_off()
        ax.text(
            0.5, 0.5, textwrap.fill(text, 48), ha="center", va="center", color=drawing.MUTED, transform=ax.transAxes
        )

    return Picture(write_text, text)
